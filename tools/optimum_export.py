"""Exports decoders as optimum and torch.onnx spell them, each into a folder.

They have two layers and made-up weights. A name that ends in `-eager` is traced without PyTorch's
scaled_dot_product_attention, which gives another graph. One that ends in `-fp16` computes in halves.
"""

import argparse
import logging
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from tools.overlays import InstallError, overlay
from tools.paths import CACHE

FOLDER = CACHE / "models" / "optimum"
WINDOW = 8

LLAMA = {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
ALTERNATING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
GEMMA = LLAMA | {"head_dim": 32, "tie_word_embeddings": False}
GPT2 = {"vocab_size": 256, "n_embd": 64, "n_layer": 2, "n_head": 4, "bos_token_id": 1, "eos_token_id": 2}

# The model type and its settings. optimum cannot export LFM2.
DECODERS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("llama", LLAMA),
    "gpt2": ("gpt2", GPT2),
    "mistral": ("mistral", LLAMA | {"sliding_window": WINDOW}),
    "qwen2": ("qwen2", LLAMA | {"num_key_value_heads": 1}),
    "qwen3": ("qwen3", LLAMA | {"head_dim": 32}),
    "phi": ("phi", LLAMA | {"num_key_value_heads": 4, "partial_rotary_factor": 0.5}),
    "phi3": ("phi3", LLAMA | {"partial_rotary_factor": 0.75}),
    "granite": ("granite", LLAMA | {"attention_multiplier": 0.3, "residual_multiplier": 0.6}),
    "gemma": ("gemma", GEMMA),
    "gemma2": ("gemma2", GEMMA | ALTERNATING | {"attn_logit_softcapping": 3.0, "query_pre_attn_scalar": 24}),
    "gemma3": ("gemma3_text", GEMMA | ALTERNATING | {"query_pre_attn_scalar": 24}),
    "gpt_oss": (
        "gpt_oss",
        LLAMA | ALTERNATING | {"head_dim": 16, "num_local_experts": 4, "num_experts_per_tok": 2},
    ),
    # These two turn neighbouring elements, instead of the halves of a head.
    "glm": ("glm", LLAMA | {"head_dim": 16}),
    "gptj": ("gptj", GPT2 | {"rotary_dim": 8, "n_positions": 1024}),
}

ENCODER_DECODERS: dict[str, tuple[str, dict[str, Any]]] = {
    "whisper": (
        "AutoModelForSpeechSeq2Seq",
        {"vocab_size": 256, "d_model": 64, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
        | {"decoder_start_token_id": 1, "begin_suppress_tokens": None}
        | {f"{half}_layers": 2 for half in ("encoder", "decoder")}
        | {f"{half}_attention_heads": 4 for half in ("encoder", "decoder")}
        | {f"{half}_ffn_dim": 96 for half in ("encoder", "decoder")},
    ),
    "t5": (
        "AutoModelForSeq2SeqLM",
        {"vocab_size": 256, "d_model": 64, "d_kv": 16, "d_ff": 96, "num_layers": 2, "num_heads": 4}
        | {"decoder_start_token_id": 0, "tie_word_embeddings": False},
    ),
}
TASKS = {
    "AutoModelForCausalLM": "text-generation-with-past",
    "AutoModelForSpeechSeq2Seq": "automatic-speech-recognition-with-past",
    "AutoModelForSeq2SeqLM": "text2text-generation-with-past",
}

TORCH_OPSETS = {"torch20": 20, "torch23": 23}
NAMES = [
    *DECODERS,
    "llama-eager",
    "gpt2-eager",
    "gemma2-eager",
    "llama-fp16",
    *ENCODER_DECODERS,
    *TORCH_OPSETS,
]


def use_optimum() -> None:
    """Puts optimum, and the older transformers that it needs, ahead of the installed packages."""
    try:
        sys.path.insert(0, str(overlay("optimum")))
    except InstallError:
        sys.exit(os.EX_UNAVAILABLE)


def randomise(model: Any) -> None:
    """A fresh model's weights are so small that it attends evenly, and repeats one token."""
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            parameter.data += parameter.new_empty(parameter.shape).normal_(0, 1 if "sinks" in name else 0.1)
        else:
            parameter.data.normal_(0, 0.15)


def export_made_up(name: str, folder: Path) -> None:
    import transformers
    from optimum.exporters.onnx import onnx_export_from_model

    family = name.partition("-")[0]
    if family in DECODERS:
        kind, (model_type, settings) = "AutoModelForCausalLM", DECODERS[family]
    else:
        model_type, (kind, settings) = family, ENCODER_DECODERS[family]
    config = transformers.AutoConfig.for_model(model_type, **settings)
    attention = {"attn_implementation": "eager"} if name.endswith("-eager") else {}
    model = getattr(transformers, kind).from_config(config, **attention).eval()
    randomise(model)
    if name.endswith("-fp16"):
        model.half()
    onnx_export_from_model(model, folder, task=TASKS[kind], do_validation=False)


def export_speech(source: str, folder: Path) -> None:
    from optimum.exporters.onnx import main_export

    try:
        main_export(source, folder, task=TASKS["AutoModelForSpeechSeq2Seq"], do_validation=False)
    except OSError as error:
        print(f"cannot read {source}: {error}", file=sys.stderr)
        sys.exit(os.EX_UNAVAILABLE)


def make(name: str, folder: Path, is_speech: bool = False) -> None:
    import torch

    from tools import torch_decoder

    torch.manual_seed(0)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, warnings.catch_warnings(action="ignore"):
        draft = Path(scratch) / "draft"
        draft.mkdir()
        if is_speech:
            export_speech(name, draft)
        elif name in TORCH_OPSETS:
            model = torch_decoder.Decoder().eval()
            randomise(model)
            torch_decoder.export(model, draft / "model.onnx", TORCH_OPSETS[name])
        else:
            export_made_up(name, draft)
        draft.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev export optimum", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(NAMES)}; by default all")
    parser.add_argument("--speech", metavar="SOURCE", help="export this Whisper repository or folder instead")
    parser.add_argument("--out", type=Path, help="the parent of the folders; with --speech, the folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(NAMES):
        parser.error(f"there is no model named {min(unknown)}")
    if arguments.speech and (arguments.models or not arguments.out):
        parser.error("--speech needs --out, and takes no other model")
    use_optimum()
    logging.disable(logging.WARNING)
    if arguments.speech:
        make(arguments.speech, arguments.out, is_speech=True)
        return
    for name in arguments.models or NAMES:
        folder = (arguments.out or FOLDER) / name
        if not folder.exists():
            make(name, folder)
        print(folder, flush=True)


if __name__ == "__main__":
    main()
