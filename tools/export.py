"""Makes the large test models: pretrained ones from Hugging Face, exported as a user would."""

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import Dim

from tools import decoders, networks, samples
from tools.networks import Network, export, staged
from tools.paths import CACHE


class DownloadError(Exception):
    pass


def fetch(load: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return load(*arguments, **options)
    except OSError as error:
        raise DownloadError(f"cannot download {arguments[0]}: {error}") from error


def pretrained(kind: str, repository: str, **options: Any) -> Any:
    import transformers

    return fetch(getattr(transformers, kind).from_pretrained, repository, **options)


def download(repository: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    with staged(path) as draft:
        shutil.copyfile(fetch(hf_hub_download, repository, file), draft)


def resnet50_network() -> Network:
    import timm

    return networks.classifier(fetch(timm.create_model, "resnet50.a1_in1k", pretrained=True), 1)


def resnet50(path: Path) -> None:
    export(resnet50_network(), path)


def resnet50_qdq(path: Path) -> None:
    """With signed activations, OpenVINO would compute it in floats on a processor that has AMX."""
    networks.quantise(make("resnet50"), path, unsigned=True)


def mobilenet_v2(path: Path) -> None:
    export(networks.made_up("mobilenet_v2", 1), path)


def mobilenet_v2_qdq(path: Path) -> None:
    networks.quantise(make("mobilenet_v2"), path, unsigned=True)


def minilm_network() -> Network:
    model = pretrained("AutoModel", "sentence-transformers/all-MiniLM-L6-v2")
    network = networks.transformer(model, samples.sentences(2, 16), ("last_hidden_state",))
    axes = {0: Dim("batch"), 1: Dim("length", max=512)}
    network.dynamic_shapes = {"values": (axes, axes, axes)}
    return network


def minilm(path: Path) -> None:
    export(minilm_network(), path)


def minilm_xenova(path: Path) -> None:
    download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", path)


def minilm_xenova_int8(path: Path) -> None:
    download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", path)


def kokoro(path: Path) -> None:
    download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", path)


def vit_b_16(path: Path) -> None:
    model = pretrained("ViTForImageClassification", "google/vit-base-patch16-224")
    export(networks.transformer(model, {"pixel_values": samples.images(1)}, ("logits",)), path)


def vit_b_16_int8(path: Path) -> None:
    from onnxruntime import quantization

    with staged(path) as draft:
        quantization.quantize_dynamic(
            make("vit_b_16"), draft, op_types_to_quantize=["MatMul"], per_channel=True
        )


def detr(path: Path) -> None:
    model = pretrained("DetrForObjectDetection", "facebook/detr-resnet-50")
    inputs = {"pixel_values": samples.images(1, 320, 416)}
    export(networks.transformer(model, inputs, ("logits", "pred_boxes")), path)


def whisper_encoder(path: Path) -> None:
    model = pretrained("WhisperModel", "openai/whisper-tiny").encoder
    inputs = {"input_features": np.zeros((1, 80, 3000), np.float32)}
    export(networks.transformer(model, inputs, ("last_hidden_state",)), path)


class CachedDecoder(nn.Module):
    """A language model whose key-value cache comes in and goes out as plain tensors."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        from transformers import DynamicCache

        cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(input_ids, attention_mask=attention_mask, past_key_values=cache).logits
        return logits, *(tensor for keys, values, *_ in cache for tensor in (keys, values))


def distilgpt2(path: Path) -> None:
    model = pretrained("GPT2LMHeadModel", "distilbert/distilgpt2")
    slots = [f"{layer}.{part}" for layer in range(model.config.n_layer) for part in ("key", "value")]
    inputs = {"input_ids": torch.tensor([[1, 2, 3]]), "attention_mask": torch.ones(1, 7, dtype=torch.int64)}
    inputs |= {f"past.{slot}": torch.zeros(1, model.config.n_head, 4, 64) for slot in slots}
    shapes = {
        "input_ids": {1: "length"},
        "attention_mask": {1: "total_length"},
        "past": tuple({2: "past_length"} for _ in slots),
    }
    outputs = ("logits", *(f"present.{slot}" for slot in slots))
    export(Network(CachedDecoder(model).eval(), inputs, outputs, shapes), path)


RECIPES = {
    recipe.__name__: recipe
    for recipe in (
        resnet50,
        mobilenet_v2,
        minilm,
        minilm_xenova,
        minilm_xenova_int8,
        vit_b_16,
        resnet50_qdq,
        mobilenet_v2_qdq,
        vit_b_16_int8,
        detr,
        whisper_encoder,
        distilgpt2,
        kokoro,
    )
}


def make(name: str) -> Path:
    if name == "decoders":  # All at once, since starting the builder takes longer than they do.
        for decoder in decoders.NAMES:
            decoders.make(decoder)
        return decoders.FOLDER
    path = CACHE / "models" / f"{name}.onnx"
    if not path.exists():
        RECIPES[name](path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev export", description=__doc__)
    parser.add_argument("models", nargs="+", choices=[*RECIPES, "decoders"])
    try:
        for name in parser.parse_args().models:
            print(make(name), flush=True)
    except DownloadError as error:
        print(error, file=sys.stderr)
        sys.exit(os.EX_UNAVAILABLE)


if __name__ == "__main__":
    main()
