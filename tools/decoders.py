"""Two-layer decoders of today's families, with made-up weights, through onnxruntime-genai's builder."""

import contextlib
import importlib
import importlib.util
import io
import logging
import os
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tools.paths import CACHE
from tools.pretrained import drafted

FOLDER = CACHE / "models" / "decoders"
VOCABULARY = 320
WINDOW = 24

SIZES: dict[str, Any] = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
    "tie_word_embeddings": False,
}


@dataclass(frozen=True)
class Family:
    """A model class of Transformers, and how its configuration differs from `SIZES`."""

    architecture: str
    settings: dict[str, Any] = field(default_factory=dict)
    precisions: tuple[str, ...] = ("fp32", "int4")
    # What the builder reads from the configuration, and Transformers 5 leaves out or spells otherwise.
    for_builder: dict[str, Any] = field(default_factory=dict)


def long_rope(pairs: int, short_context: int, **more: Any) -> dict[str, Any]:
    """Beyond `short_context` tokens, LongRoPE changes from its short tables to its long ones."""
    factors = {
        "short_factor": [1 + index / 50 for index in range(pairs)],
        "long_factor": [1 + index / 2 for index in range(pairs)],
    }
    return {
        "original_max_position_embeddings": short_context,
        "rope_parameters": {"rope_type": "longrope", "type": "longrope", "rope_theta": 1e4} | factors | more,
    }


ALTERNATING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
GEMMA = {"head_dim": 64, "tie_word_embeddings": True}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
LFM2 = {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False}
QWEN3_5 = {
    "head_dim": 64,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 48,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.25,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}

# For the CPU in fp16, the builder spells attention out around MultiHeadAttention.
FAMILIES = {
    "llama": Family(
        "LlamaForCausalLM", {"tie_word_embeddings": True}, ("fp32", "fp16", "fp16_cuda", "int8", "int4")
    ),
    "mistral": Family(
        "MistralForCausalLM",
        {"sliding_window": WINDOW},
        for_builder={"layer_types": ["sliding_attention"] * 2},
    ),
    "qwen2": Family("Qwen2ForCausalLM"),
    "qwen3": Family("Qwen3ForCausalLM", {"head_dim": 48}, ("fp32", "fp16", "fp16_cuda", "int4")),
    "qwen3_5": Family("Qwen3_5ForConditionalGeneration", QWEN3_5),
    "qwen3_5_moe": Family(
        "Qwen3_5MoeForConditionalGeneration", QWEN3_5 | EXPERTS | {"shared_expert_intermediate_size": 96}
    ),
    "phi2": Family("PhiForCausalLM", {"num_key_value_heads": 4, "partial_rotary_factor": 0.5}),
    "phi3": Family("Phi3ForCausalLM", {"original_max_position_embeddings": 1024, "sliding_window": WINDOW}),
    "phi3_5": Family("Phi3ForCausalLM", long_rope(16, 48)),
    "phi4": Family("Phi3ForCausalLM", long_rope(24, 280, partial_rotary_factor=0.75) | {"hidden_size": 256}),
    "granite": Family(
        "GraniteForCausalLM",
        {
            "embedding_multiplier": 3.0,
            "attention_multiplier": 0.125,
            "residual_multiplier": 0.5,
            "logits_scaling": 2.0,
        },
    ),
    "granite_moe": Family(
        "GraniteMoeHybridForCausalLM",
        {
            "layer_types": ["attention", "attention"],
            "position_embedding_type": "rope",
            "num_local_experts": 8,
            "shared_intermediate_size": 96,
            "attention_multiplier": 0.125,
            "mamba_n_heads": 8,
        },
    ),
    "gemma": Family("GemmaForCausalLM", GEMMA | {"num_key_value_heads": 1}),
    "gemma2": Family(
        "Gemma2ForCausalLM",
        GEMMA | ALTERNATING | {"attn_logit_softcapping": 3.0, "query_pre_attn_scalar": 48},
    ),
    "gemma3": Family(
        "Gemma3ForCausalLM",
        GEMMA | ALTERNATING | {"query_pre_attn_scalar": 48},
        for_builder={
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
            "rope_local_base_freq": 1e4,
        },
    ),
    "lfm2": Family("Lfm2ForCausalLM", LFM2),
    "lfm2_moe": Family("Lfm2MoeForCausalLM", LFM2 | EXPERTS | {"num_dense_layers": 1}),
    "gpt_oss": Family(
        "GptOssForCausalLM",
        ALTERNATING | {"head_dim": 64, "num_local_experts": 8, "num_experts_per_tok": 2},
    ),
}
NAMES = [f"{name}-{precision}" for name, family in FAMILIES.items() for precision in family.precisions]


def path_of(name: str) -> Path:
    return FOLDER / name / "model.onnx"


def randomise(model: Any) -> None:
    """Keeps activations near unit size, and leaves no scale at one and no bias at zero."""
    # Tied embeddings are small, or the model would only ever repeat its last token.
    embedding = 0.02 if model.config.tie_word_embeddings else 0.5
    embedding /= float(getattr(model.get_input_embeddings(), "embed_scale", 1))
    for name, parameter in model.named_parameters():
        if "embed_tokens" in name:
            parameter.normal_(0, embedding)
        elif parameter.dim() == 1 or name.endswith("bias"):
            parameter.add_(parameter.clone().normal_(0, 0.2))
        else:
            parameter.normal_(0, parameter.shape[-1] ** -0.5)
    for name, buffer in model.named_buffers():
        if name.endswith("expert_bias"):
            buffer.normal_(0, 0.1)


def add_mxfp4_experts(file: Path) -> None:
    """The builder quantises gpt-oss from the 4-bit floats that it was published in."""
    import torch
    from safetensors.torch import load_file, save_file

    tensors = load_file(file)
    for name in [name for name in tensors if name.endswith("_proj") and ".experts." in name]:
        experts, depth, width = tensors[name].shape
        blocks = (experts, width, depth // 32)
        tensors[f"{name}_blocks"] = torch.randint(0, 256, (*blocks, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.randint(121, 123, blocks, dtype=torch.uint8)
    save_file(tensors, file, {"format": "pt"})


def save_checkpoint(family: Family, folder: Path) -> None:
    """Writes what a download from Hugging Face would hold."""
    import tokenizers
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = getattr(transformers, family.architecture)
    settings = SIZES | family.settings
    if "text_config" in kind.config_class.sub_configs:
        vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 1}
        settings = {"text_config": settings, "vision_config": vision, "tie_word_embeddings": False}
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings))
    with torch.no_grad():
        randomise(model)
    model.save_pretrained(folder)
    if family.architecture.startswith("GptOss"):
        add_mxfp4_experts(folder / "model.safetensors")
    words = tokenizers.models.WordLevel({f"w{index}": index for index in range(VOCABULARY)}, "w0")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))
    tokenizer.save_pretrained(folder)


def build(checkpoint: Path, precision: str, folder: Path, settings: dict[str, Any] | None = None) -> None:
    """Runs the builder in this process, for the CPU unless the precision names another provider."""
    precision, _, provider = precision.partition("_")
    package = importlib.util.find_spec("onnxruntime_genai")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("onnxruntime_genai")
    scripts = str(Path(package.origin).parent / "models")
    if scripts not in sys.path:  # The builder imports its neighbours by their bare names.
        sys.path.append(scripts)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    builder = importlib.import_module("builder")
    logging.disable(logging.INFO)
    chatter = io.StringIO()
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.redirect_stdout(chatter),
        contextlib.redirect_stderr(chatter),
    ):
        arguments = (None, str(checkpoint), str(folder), precision, provider or "cpu", f"{scratch}/cache")
        options = builder.parse_extra_options(*arguments, ["hf_token=false", "exclude_embeds=false"])
        vars(options["hf_details"]["hf_config"]).update(settings or {})
        builder.create_model(*arguments, **options)


def make(name: str) -> Path:
    """The model called FAMILY-PRECISION, from the cache if it is there."""
    path = path_of(name)
    if not path.exists():
        family, precision = name.split("-")
        with drafted(path.parent) as draft:
            checkpoint = draft.parent / "checkpoint"
            save_checkpoint(FAMILIES[family], checkpoint)
            build(checkpoint, precision, draft, FAMILIES[family].for_builder)
    return path
