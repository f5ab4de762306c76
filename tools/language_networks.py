"""A language model and a speech encoder in plain PyTorch, as people write them by hand."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tools.decoder_sizes import Sizes


class RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(width).uniform_(0.7, 1.3))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def split_heads(x: Tensor, size: int) -> Tensor:
    return x.unflatten(-1, (-1, size)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat([-second, first], dim=-1) * sin


class DecoderLayer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, width = sizes, sizes.width
        self.before, self.between = RmsNorm(width), RmsNorm(width)
        self.query = nn.Linear(width, width)
        self.key, self.value = (nn.Linear(width, sizes.groups * sizes.head) for _ in range(2))
        self.out = nn.Linear(width, width, bias=False)
        self.gate, self.up = (nn.Linear(width, sizes.hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(sizes.hidden, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, *past: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        normal = self.before(x)
        q, k, v = (split_heads(part(normal), self.sizes.head) for part in (self.query, self.key, self.value))
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        if past:
            k, v = torch.cat([past[0], k], dim=2), torch.cat([past[1], v], dim=2)
        repeated = (part.repeat_interleave(self.sizes.heads // self.sizes.groups, dim=1) for part in (k, v))
        x = x + self.out(
            join_heads(functional.scaled_dot_product_attention(q, *repeated, is_causal=len(past) == 0))
        )
        normal = self.between(x)
        return x + self.down(functional.silu(self.gate(normal)) * self.up(normal)), k, v


class LanguageModel(nn.Module):
    """Takes a prompt, or one token and the cache. Gives the next token's logits and the new cache."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.embed = nn.Embedding(sizes.vocabulary, sizes.width)
        self.layers = nn.ModuleList(DecoderLayer(sizes) for _ in range(sizes.layers))
        self.norm, self.head = RmsNorm(sizes.width), nn.Linear(sizes.width, sizes.vocabulary, bias=False)
        speeds = 1e6 ** -(torch.arange(0, sizes.head, 2) / sizes.head)
        angles = torch.outer(torch.arange(sizes.positions), speeds).repeat(1, 2)
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, input_ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        seen = past[0].shape[2] if past else 0
        cos, sin = (table[seen : seen + input_ids.shape[1]] for table in (self.cos, self.sin))
        x, present = self.embed(input_ids), []
        for number, layer in enumerate(self.layers):
            x, *cache = layer(x, cos, sin, *past[2 * number : 2 * number + 2])
            present += cache
        return self.head(self.norm(x[:, -1:])), *present


class EncoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.before, self.between = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.value, self.out = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=False)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        normal = self.before(x)
        heads = (split_heads(part(normal), 64) for part in (self.query, self.key, self.value))
        x = x + self.out(join_heads(functional.scaled_dot_product_attention(*heads)))
        y: Tensor = x + self.mlp(self.between(x))
        return y


class SpeechEncoder(nn.Module):
    """Whisper's: 3,000 frames of 80 bands become 1,500 positions."""

    def __init__(self, width: int = 512, layers: int = 6) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv1d(80, width, 3, padding=1), nn.GELU(), nn.Conv1d(width, width, 3, 2, 1), nn.GELU()
        )
        self.positions = nn.Parameter(0.5 * torch.randn(1500, width))
        self.layers = nn.Sequential(*(EncoderLayer(width) for _ in range(layers)), nn.LayerNorm(width))

    def forward(self, bands: Tensor) -> Tensor:
        y: Tensor = self.layers(self.stem(bands).transpose(1, 2) + self.positions)
        return y
