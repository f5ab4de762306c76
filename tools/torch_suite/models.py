"""Transformers' architectures at two layers, with made-up weights."""

import copy
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers

from tools.torch_suite.cases import SEED, draw
from tools.torch_suite.exporting import NEW_OPSETS, OLD_OPSETS, Form, Job, as_array, export, tensors_in
from tools.torch_suite.oracles import Trial, store_cases

Shapes = dict[str, tuple[int | tuple[int, int], ...]]
Settings = dict[str, Any]

VOCABULARY = 96

# Each configuration takes those that it has.
SIZES: Settings = {
    **dict.fromkeys(("hidden_size", "d_model", "embedding_size", "projection_dim", "pooler_hidden_size"), 32),
    **dict.fromkeys(("intermediate_size", "d_ff", "encoder_ffn_dim", "decoder_ffn_dim", "hidden_dim"), 48),
    **dict.fromkeys(("num_hidden_layers", "encoder_layers", "decoder_layers", "num_decoder_layers"), 2),
    **dict.fromkeys(("num_attention_heads", "encoder_attention_heads", "decoder_attention_heads"), 4),
    **dict.fromkeys(("bos_token_id", "cls_token_id", "decoder_start_token_id"), 1),
    **dict.fromkeys(("eos_token_id", "sep_token_id"), 2),
    "pad_token_id": 0,
    "num_key_value_heads": 2,
    "vocab_size": VOCABULARY,
    "image_size": 32,
    "num_queries": 6,
    "use_cache": False,
}


@dataclass(frozen=True)
class Architecture:
    """A model class, and the shapes of its inputs. A size given as a pair is open, and takes both values."""

    name: str
    inputs: Shapes
    settings: Settings = field(default_factory=dict)
    first_opset: int = 13


BATCH = (2, 3)
TEXT: Shapes = dict.fromkeys(("input_ids", "attention_mask"), (BATCH, (12, 19)))
TARGET: Shapes = {"decoder_input_ids": (BATCH, (5, 7))}
MASKED_TARGET: Shapes = TARGET | {"decoder_attention_mask": TARGET["decoder_input_ids"]}
IMAGE: Shapes = {"pixel_values": (BATCH, 3, 32, 32)}
ANY_IMAGE: Shapes = {"pixel_values": (BATCH, 3, (64, 96), (96, 64))}
SOUND: Shapes = {"input_values": (BATCH, (800, 1130))}
FEATURES: Shapes = {"input_features": (BATCH, (40, 52), 16)}

STAGES: Settings = {"depths": [1, 1], "hidden_sizes": [16, 32], "num_stages": 2}
RESNET: Settings = {
    "model_type": "resnet",
    "embedding_size": 16,
    "depths": [1] * 4,
    "hidden_sizes": [16, 16, 32, 32],
}
PYRAMID: Settings = RESNET | {"out_features": ["stage2", "stage3", "stage4"]}
DETR = {"backbone_config": RESNET | {"out_features": ["stage4"]}}
PATCHES: Settings = {"patch_size": 8}
SWIN: Settings = {"embed_dim": 16, "depths": [2, 1], "num_heads": [2, 4], "window_size": 4, "patch_size": 2}
WAVE: Settings = {
    "conv_dim": [16, 16],
    "conv_stride": [5, 4],
    "conv_kernel": [10, 4],
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
}
MELS: Settings = {"num_mel_bins": 16}

ARCHITECTURES = [
    # Text.
    Architecture("BertForMaskedLM", TEXT),
    Architecture("AlbertModel", TEXT),
    Architecture(
        "DebertaV2Model",
        TEXT,
        {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8},
    ),
    Architecture("MPNetModel", TEXT),
    Architecture("ModernBertModel", TEXT, {"local_attention": 8}),
    Architecture("RoFormerModel", TEXT),
    Architecture("ConvBertModel", TEXT),
    Architecture("SqueezeBertModel", TEXT),
    Architecture("FNetModel", {"input_ids": TEXT["input_ids"]}),
    Architecture("LongformerModel", TEXT, {"attention_window": 4}),
    Architecture("XLNetModel", TEXT, {"d_head": 8, "d_inner": 48}),
    Architecture("GPT2ForSequenceClassification", TEXT),
    Architecture("BloomForCausalLM", TEXT),
    Architecture("FalconForCausalLM", TEXT),
    Architecture("LlamaForCausalLM", TEXT, {"head_dim": 8}),
    Architecture(
        "MixtralForCausalLM", TEXT, {"num_local_experts": 4, "experts_implementation": "batched_mm"}
    ),
    Architecture("MambaForCausalLM", {"input_ids": (BATCH, 5)}, {"intermediate_size": 64, "state_size": 4}),
    Architecture("T5ForConditionalGeneration", TEXT | TARGET, {"d_kv": 8}),
    Architecture("BartForConditionalGeneration", TEXT | TARGET),
    # Vision.
    Architecture("ViTForImageClassification", IMAGE, PATCHES),
    Architecture("BeitModel", IMAGE, PATCHES | {"use_relative_position_bias": True}),
    Architecture("Dinov2Model", ANY_IMAGE, PATCHES),
    Architecture("SwinModel", IMAGE, SWIN),
    Architecture("Swinv2Model", IMAGE, SWIN),
    Architecture("ConvNextV2ForImageClassification", ANY_IMAGE, STAGES),
    Architecture("RegNetForImageClassification", ANY_IMAGE, STAGES | {"groups_width": 8}),
    Architecture(
        "MobileNetV2ForSemanticSegmentation", ANY_IMAGE, {"depth_multiplier": 0.25, "output_stride": 8}
    ),
    Architecture(
        "MobileViTModel",
        ANY_IMAGE,
        {"hidden_sizes": [16, 16, 16], "neck_hidden_sizes": [8, 8, 16, 16, 16, 16, 32]},
    ),
    Architecture("PoolFormerModel", ANY_IMAGE, STAGES | {"num_encoder_blocks": 2}),
    Architecture(
        "SegformerForSemanticSegmentation",
        ANY_IMAGE,
        STAGES | {"num_encoder_blocks": 2, "num_attention_heads": [1, 2], "decoder_hidden_size": 16},
    ),
    Architecture(
        "Swin2SRForImageSuperResolution",
        {"pixel_values": (BATCH, 3, 8, 8)},
        SWIN | {"patch_size": 1, "image_size": 8},
    ),
    Architecture("VideoMAEModel", {"pixel_values": (BATCH, 4, 3, 32, 32)}, PATCHES | {"num_frames": 4}),
    Architecture("CLIPModel", TEXT | IMAGE, {"text_config": SIZES, "vision_config": SIZES | PATCHES}),
    Architecture("SiglipVisionModel", IMAGE, PATCHES),
    # Detection.
    Architecture("DetrForObjectDetection", ANY_IMAGE, DETR),
    Architecture("ConditionalDetrForObjectDetection", ANY_IMAGE, DETR),
    Architecture(
        "DeformableDetrForObjectDetection",
        # A level one cell high is exported with a division of 0 by 0.
        {"pixel_values": (BATCH, 3, (96, 128), (128, 96))},
        {"backbone_config": PYRAMID, "d_model": 64},
        first_opset=16,
    ),
    Architecture(
        "RTDetrForObjectDetection",
        {"pixel_values": (BATCH, 3, 64, 64)},
        {
            "backbone_config": PYRAMID | {"model_type": "rt_detr_resnet"},
            "encoder_hidden_dim": 32,
            "encoder_layers": 1,
            "decoder_in_channels": [32] * 3,
        },
        first_opset=16,
    ),
    Architecture(
        "YolosForObjectDetection", ANY_IMAGE, PATCHES | {"image_size": [32, 32], "num_detection_tokens": 4}
    ),
    Architecture(
        "OwlViTForObjectDetection",
        TEXT | IMAGE,
        {"text_config": SIZES | {"max_position_embeddings": 32}, "vision_config": SIZES | PATCHES},
    ),
    # Audio.
    Architecture("Wav2Vec2ForCTC", SOUND, WAVE),
    Architecture(
        "WavLMForXVector",
        SOUND,
        WAVE
        | {"tdnn_dim": [16, 16], "tdnn_kernel": [5, 3], "tdnn_dilation": [1, 2], "xvector_output_dim": 16},
    ),
    Architecture("Wav2Vec2ConformerModel", SOUND, WAVE | {"max_source_positions": 64}),
    Architecture("SEWModel", SOUND, WAVE),
    Architecture("ASTModel", {"input_values": (BATCH, 40, 16)}, MELS | PATCHES | {"max_length": 40}),
    Architecture(
        "WhisperForConditionalGeneration",
        {"input_features": (BATCH, 16, 40)} | MASKED_TARGET,
        MELS | {"max_source_positions": 20},
    ),
    Architecture("Speech2TextModel", FEATURES | TARGET, {"input_feat_per_channel": 16, "conv_channels": 32}),
    Architecture(
        "MoonshineModel",
        {"input_values": (BATCH, (3000, 4100))} | MASKED_TARGET,
        {
            "encoder_num_hidden_layers": 2,
            "decoder_num_hidden_layers": 2,
            "encoder_num_attention_heads": 2,
            "decoder_num_attention_heads": 2,
            "encoder_num_key_value_heads": 2,
            "decoder_num_key_value_heads": 2,
        },
    ),
    Architecture(
        "ParakeetEncoder", FEATURES, MELS | {"subsampling_conv_channels": 8, "num_key_value_heads": 4}
    ),
    Architecture(
        "EncodecModel",
        {"input_values": (BATCH, 1, (320, 480))},
        {
            "num_filters": 4,
            "upsampling_ratios": [4, 2],
            "codebook_size": 16,
            "codebook_dim": 32,
            "target_bandwidths": [24.0],
        },
    ),
    Architecture(
        "SpeechT5HifiGan",
        {"spectrogram": (BATCH, (10, 13), 80)},
        {"upsample_initial_channel": 32, "upsample_rates": [4, 2], "upsample_kernel_sizes": [8, 4]},
    ),
]


class Positional(torch.nn.Module):
    """Takes the inputs in order, and gives the first few of the model's tensors."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *arguments: Any) -> tuple[Any, ...]:
        return tuple(tensors_in(self.model(**dict(zip(self.names, arguments, strict=True))))[:3])


def randomise(model: Any) -> None:
    """Keeps activations near unit size, and leaves no scale at one and no bias at zero."""
    for parameter in model.parameters():
        if parameter.dim() < 2:
            parameter.add_(torch.randn_like(parameter), alpha=0.2)
        else:
            parameter.normal_(0, parameter[0].numel() ** -0.5)
    for name, buffer in model.named_buffers():
        if name.endswith(("running_mean", "running_var", "codebook.embed")):
            buffer.add_(torch.rand_like(buffer), alpha=0.4)


def build(architecture: Architecture, attention: str) -> Any:
    kind = getattr(transformers, architecture.name)
    defaults = kind.config_class()
    aliases = kind.config_class.attribute_map
    sizes = {aliases.get(key, key): value for key, value in SIZES.items()}
    settings = {key: value for key, value in sizes.items() if key in vars(defaults)} | architecture.settings
    config = kind.config_class(**copy.deepcopy(settings))
    has_sdpa = kind._supports_sdpa and "backbone_config" not in settings
    config._attn_implementation = attention if has_sdpa else "eager"
    torch.manual_seed(SEED)
    model = kind(config)
    randomise(model)
    return Positional(model, list(architecture.inputs)).eval()


def made_up(architecture: Architecture, run: int) -> dict[str, Any]:
    inputs = {}
    for name, sizes in architecture.inputs.items():
        shape = [size if isinstance(size, int) else size[run] for size in sizes]
        if name.endswith("attention_mask"):
            inputs[name] = torch.ones(shape, dtype=torch.int64)
            inputs[name][-1, -3:] = 0
        else:
            inputs[name] = torch.randint(3, VOCABULARY, shape) if name.endswith("ids") else torch.randn(shape)
    return inputs


def make(architecture: Architecture, form: Form, attention: str, folder: Path) -> None:
    transformers.logging.set_verbosity_error()
    module = build(architecture, attention)
    runs = [made_up(architecture, run) for run in range(1 + form.open_shapes)]
    outputs = [{f"out{at}": as_array(item) for at, item in enumerate(module(*run.values()))} for run in runs]
    if not any(abs(value).max() > 0.1 for value in outputs[0].values()):
        raise ValueError("the outputs are too small to be judged")
    axes = {
        name: [axis for axis, size in enumerate(sizes) if isinstance(size, tuple)]
        for name, sizes in architecture.inputs.items()
    }
    model = export(module, runs[0], list(outputs[0]), form, axes)
    inputs = [{name: as_array(tensor) for name, tensor in run.items()} for run in runs]
    store_cases(model, [Trial(inputs, outputs)], folder / attention)


def jobs(exporter: str) -> list[Job]:
    """TorchScript exports each with an old and a new opset, and the slow dynamo exporter with one of them."""
    found = []
    for architecture in ARCHITECTURES:
        random = draw(f"{exporter} {architecture.name}")
        old = int(random.choice((13, 14) if exporter == "torchscript" else OLD_OPSETS[exporter]))
        new = int(random.choice([opset for opset in NEW_OPSETS[exporter] if opset >= 16]))
        pairs = list(zip(random.permutation([old, new]), random.permutation(2), strict=True))
        for opset, open_shapes in pairs if exporter == "torchscript" else pairs[:1]:
            form = Form(exporter, max(int(opset), architecture.first_opset), bool(open_shapes))
            attention = "sdpa" if opset >= 14 and random.integers(3) else "eager"
            job = functools.partial(make, architecture, form, attention)
            found.append(Job(f"{architecture.name}-{form}", job, 120))
    return found
