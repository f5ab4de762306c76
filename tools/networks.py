"""PyTorch networks with made-up weights, and their export to ONNX. Nothing here needs a download."""

import logging
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tools import decoder_sizes, diffusion_networks, language_networks, samples

CONTEXT = 512


@dataclass
class Network:
    """A module with example inputs, named in the order that `forward` takes them."""

    module: nn.Module
    inputs: dict[str, Tensor]
    outputs: tuple[str, ...]
    dynamic_shapes: Any = None


class Fields(nn.Module):
    """Gives a Transformers model positional inputs and a plain tuple of outputs."""

    def __init__(self, model: nn.Module, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, values, strict=True)))
        return tuple(result[name] for name in self.outputs)


def transformer(model: nn.Module, inputs: samples.Arrays, outputs: tuple[str, ...]) -> Network:
    tensors = {name: torch.from_numpy(value) for name, value in inputs.items()}
    return Network(Fields(model, tuple(inputs), outputs).eval(), tensors, outputs)


def classifier(model: nn.Module, batch: int) -> Network:
    return Network(model.eval(), {"input": torch.from_numpy(samples.images(batch))}, ("logits",))


@torch.no_grad()
def randomise(model: nn.Module) -> None:
    """Replaces the zeros and ones of a fresh model, which would hide a dropped bias or scale."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            # Leaning positive keeps most ReLUs open. Centred ones make a deep random network chaotic.
            layer.weight.uniform_(0.4, 0.8)
            layer.bias.uniform_(0.2, 1.0)
        elif isinstance(layer, nn.LayerNorm | nn.GroupNorm):
            layer.weight.uniform_(0.7, 1.3)
            layer.bias.normal_(0, 0.1)
        elif isinstance(layer, nn.Linear):
            layer.weight.normal_(0, layer.in_features**-0.5)
    for parameter in model.parameters():
        if not parameter.any():
            parameter.normal_(0, 0.1)


@torch.no_grad()
def calibrate(model: nn.Module) -> None:
    """Sets batch-norm statistics from sample images, so that activations stay near unit size."""
    norms = [layer for layer in model.eval().modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        model(torch.from_numpy(samples.images(4, seed=1)))


def products(rows: int, narrow: int, wide: int) -> Network:
    """Bare matrix products, out and back, and enough of them to drown what starting a run costs."""
    sizes = [(narrow, wide), (wide, narrow)] * 8
    model = nn.Sequential(*(nn.Linear(*size, bias=False) for size in sizes))
    randomise(model)
    return Network(model.eval(), {"input": torch.randn(rows, narrow)}, ("output",))


def language_model(batch: int, tokens: int) -> Network:
    """At the sizes of Qwen2.5-0.5B. The tokens are the last of CONTEXT, and the cache has the others."""
    sizes = decoder_sizes.QWEN_HALF_BILLION
    slots = [f"{layer}.{part}" for layer in range(sizes.layers) for part in ("key", "value")]
    inputs = {"input_ids": torch.randint(sizes.vocabulary, (batch, tokens))}
    for slot in slots if tokens < CONTEXT else ():
        inputs[f"past_key_values.{slot}"] = torch.randn(batch, sizes.groups, CONTEXT - tokens, sizes.head)
    outputs = ("logits", *(f"present.{slot}" for slot in slots))
    return Network(language_networks.LanguageModel(sizes), inputs, outputs)


def denoiser(batch: int) -> Network:
    inputs = {"latents": torch.randn(batch, 4, 64, 64), "step": torch.full((batch,), 7)}
    return Network(diffusion_networks.UNet(), inputs | {"context": torch.randn(batch, 77, 768)}, ("noise",))


def from_noise(module: nn.Module, *shape: int) -> Network:
    return Network(module, {"input": torch.randn(shape)}, ("output",))


GENERATIVE: dict[str, Callable[[int], Network]] = {
    "qwen_token": lambda batch: language_model(batch, 1),
    "qwen_prompt": lambda batch: language_model(batch, CONTEXT),
    "whisper_encoder": lambda batch: from_noise(language_networks.SpeechEncoder(), batch, 80, 3000),
    "small_decoder": lambda batch: from_noise(diffusion_networks.small_decoder(), batch, 4, 64, 64),
    "vae_decoder": lambda batch: from_noise(diffusion_networks.vae_decoder(), batch, 4, 64, 64),
    "unet": denoiser,
}


def made_up(name: str, batch: int) -> Network:
    """One of GENERATIVE, `minilm`, `products_ROWSxNARROWxWIDE` or a torchvision classifier, the same at
    every call."""
    torch.manual_seed(0)
    if name in GENERATIVE:
        network = GENERATIVE[name](batch)
        randomise(network.module.eval())
        return network
    if name.startswith("products_"):
        rows, narrow, wide = map(int, name.removeprefix("products_").split("x"))
        return products(rows * batch, narrow, wide)
    if name == "minilm":
        from transformers import BertConfig, BertModel

        config = BertConfig(
            hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
        )
        model: nn.Module = BertModel(config, add_pooling_layer=False)
        randomise(model)
        return transformer(model, samples.sentences(batch, 128), ("last_hidden_state",))

    from torchvision.models import get_model

    model = get_model(name)
    randomise(model)
    calibrate(model)
    return classifier(model, batch)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a place to write `path` and its side files. They appear only once all are complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        for file in sorted(draft.parent.iterdir(), key=lambda file: file == draft):
            shutil.move(file, path.parent / file.name)


def export(network: Network, path: Path) -> None:
    """Writes `path` with the default settings of PyTorch's exporter."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with staged(path) as draft, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.module,
            tuple(network.inputs.values()),
            draft,
            input_names=list(network.inputs),
            output_names=list(network.outputs),
            dynamic_shapes=network.dynamic_shapes,
            verbose=False,
        )


def quantise(classifier: Path, path: Path, batch: int = 1, unsigned: bool = False) -> None:
    """Writes the QDQ form that ONNX Runtime's static quantiser gives, with a scale for each channel."""
    from onnxruntime import quantization

    class Pictures(quantization.CalibrationDataReader):
        seeds = iter(range(max(4 // batch, 1)))

        def get_next(self) -> samples.Arrays | None:
            seed = next(self.seeds, None)
            return None if seed is None else {"input": samples.images(batch, seed=seed)}

    activations = quantization.QuantType.QUInt8 if unsigned else quantization.QuantType.QInt8
    with staged(path) as draft:
        quantization.quantize_static(
            classifier, draft, Pictures(), per_channel=True, activation_type=activations
        )
