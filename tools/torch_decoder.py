"""A small Llama in plain PyTorch, whose cache comes in and goes out as tensors, and its export."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY, WIDTH, HIDDEN, LAYERS, POSITIONS = 256, 64, 96, 2, 1024
HEADS, GROUPS, HEAD = 4, 2, 16


def rotate(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, fused: bool) -> Tensor:
    if fused:
        turned: Tensor = torch.onnx.ops.rotary_embedding(x, cos, sin, positions)
        return turned
    cos, sin = cos[positions].unsqueeze(1), sin[positions].unsqueeze(1)
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.before, self.between = nn.RMSNorm(WIDTH, 1e-5), nn.RMSNorm(WIDTH, 1e-5)
        self.query = nn.Linear(WIDTH, HEADS * HEAD, bias=False)
        self.key, self.value = (nn.Linear(WIDTH, GROUPS * HEAD, bias=False) for _ in range(2))
        self.out = nn.Linear(HEADS * HEAD, WIDTH, bias=False)
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fused = False  # Whether to call ONNX's RotaryEmbedding.
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm, self.head = nn.RMSNorm(WIDTH, 1e-5), nn.Linear(WIDTH, VOCABULARY, bias=False)
        angles = torch.outer(torch.arange(POSITIONS), 10000 ** -(torch.arange(0, HEAD, 2) / HEAD))
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, input_ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        (batch, length), seen = input_ids.shape, past[0].shape[2]
        places = torch.arange(seen, seen + length)
        visible = torch.arange(seen + length) <= places[:, None]
        angles = (self.cos, self.sin, places.expand(batch, length), self.fused)
        x, present = self.embed(input_ids), []
        for layer, keys, values in zip(self.layers, past[::2], past[1::2], strict=True):
            normal = layer.before(x)
            q, k, v = (
                project(normal).view(batch, length, -1, HEAD).transpose(1, 2)
                for project in (layer.query, layer.key, layer.value)
            )
            k, v = torch.cat([keys, rotate(k, *angles)], dim=2), torch.cat([values, v], dim=2)
            present += [k, v]
            y = functional.scaled_dot_product_attention(rotate(q, *angles), k, v, visible, enable_gqa=True)
            x = x + layer.out(y.transpose(1, 2).reshape(batch, length, HEADS * HEAD))
            normal = layer.between(x)
            x = x + layer.down(functional.silu(layer.gate(normal)) * layer.up(normal))
        return self.head(self.norm(x)), *present


def export(model: Decoder, path: Path, opset: int) -> None:
    model.fused = opset >= 23
    slots = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
    torch.onnx.export(
        model,
        (torch.ones(2, 3, dtype=torch.int64), *(torch.zeros(2, GROUPS, 5, HEAD) for _ in slots)),
        path,
        input_names=["input_ids", *(f"past_key_values.{slot}" for slot in slots)],
        output_names=["logits", *(f"present.{slot}" for slot in slots)],
        dynamic_shapes={
            "input_ids": {0: "batch", 1: "length"},
            "past": tuple({0: "batch", 2: "past_length"} for _ in slots),
        },
        opset_version=opset,
        external_data=False,
        verbose=False,
    )
