"""The networks of latent diffusion in plain PyTorch: decoders from latents to pixels, and a UNet."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from tools.language_networks import join_heads, split_heads


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


def activated(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), convolution(inputs, outputs))


def enlarging(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Upsample(scale_factor=2), convolution(inputs, outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, time_width: int = 0) -> None:
        super().__init__()
        self.first, self.second = activated(inputs, outputs), activated(outputs, outputs)
        self.time = nn.Linear(time_width, outputs) if time_width else None
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor, time: Tensor | None = None) -> Tensor:
        y = self.first(x)
        if self.time is not None and time is not None:
            y = y + self.time(functional.silu(time))[:, :, None, None]
        result: Tensor = self.skip(x) + self.second(y)
        return result


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, context_width: int = 0) -> None:
        super().__init__()
        self.size = width // heads
        self.query, self.out = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.key, self.value = (nn.Linear(context_width or width, width, bias=False) for _ in range(2))

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        context = x if context is None else context
        heads = (
            split_heads(part, self.size) for part in (self.query(x), self.key(context), self.value(context))
        )
        y: Tensor = self.out(join_heads(functional.scaled_dot_product_attention(*heads)))
        return y


class PixelAttention(nn.Module):
    """One head over all pixels, as in the middle of an autoencoder."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.attention = nn.GroupNorm(32, width), Attention(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.attention(self.norm(x).flatten(2).transpose(1, 2))
        return x + y.transpose(1, 2).reshape(x.shape)


def small_decoder() -> nn.Module:
    widths = (128, 128, 64, 32)
    stages = [layer for a, b in pairwise(widths) for layer in (Residual(a, a), enlarging(a, b))]
    return nn.Sequential(convolution(4, widths[0]), *stages, activated(widths[-1], 3))


def vae_decoder() -> nn.Module:
    """At the sizes of Stable Diffusion's."""
    layers = [convolution(4, 512), Residual(512, 512), PixelAttention(512), Residual(512, 512)]
    for before, width in pairwise((512, 512, 512, 256, 128)):
        layers += [Residual(before, width), Residual(width, width), Residual(width, width)]
        if width > 128:
            layers.append(enlarging(width, width))
    return nn.Sequential(*layers, activated(128, 3))


class Transformer(nn.Module):
    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.GroupNorm(32, width), nn.Conv2d(width, width, 1))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.own, self.cross = Attention(width, 8), Attention(width, 8, context_width)
        self.up, self.down = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)
        self.leave = nn.Conv2d(width, width, 1)

    def forward(self, image: Tensor, context: Tensor) -> Tensor:
        x = self.enter(image).flatten(2).transpose(1, 2)
        x = x + self.own(self.norms[0](x))
        x = x + self.cross(self.norms[1](x), context)
        value, gate = self.up(self.norms[2](x)).chunk(2, dim=-1)
        x = x + self.down(value * functional.gelu(gate))
        y: Tensor = image + self.leave(x.transpose(1, 2).reshape(image.shape))
        return y


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, time_width: int, context_width: int) -> None:
        super().__init__()
        self.residual = Residual(inputs, outputs, time_width)
        self.transformer = Transformer(outputs, context_width)

    def forward(self, x: Tensor, time: Tensor, context: Tensor) -> Tensor:
        y: Tensor = self.transformer(self.residual(x, time), context)
        return y


class UNet(nn.Module):
    """One denoising step, at the sizes of Segmind's Tiny-SD: Stable Diffusion 1.5 with three levels."""

    def __init__(self, widths: tuple[int, ...] = (320, 640, 1280), context_width: int = 768) -> None:
        super().__init__()
        first, terms = widths[0], (4 * widths[0], context_width)
        self.speeds = nn.Buffer(torch.exp(-math.log(1e4) * torch.arange(first // 2) / (first // 2)))
        self.time = nn.Sequential(nn.Linear(first, 4 * first), nn.SiLU(), nn.Linear(4 * first, 4 * first))
        self.enter, self.leave = convolution(4, first), activated(first, 4)
        steps = list(pairwise((first, *widths)))
        self.down = nn.ModuleList(Block(a, b, *terms) for a, b in steps)
        self.shrink = nn.ModuleList(convolution(width, width, 2) for width in widths[:-1])
        self.up, below = nn.ModuleList(), widths[-1]
        for a, b in reversed(steps):
            self.up.extend([Block(below + b, b, *terms), Block(b + a, b, *terms)])
            below = b
        self.enlarge = nn.ModuleList(enlarging(width, width) for width in widths[:0:-1])

    def forward(self, latents: Tensor, step: Tensor, context: Tensor) -> Tensor:
        angles = step[:, None] * self.speeds.float()
        time = self.time(torch.cat([angles.cos(), angles.sin()], dim=-1).to(latents.dtype))
        x, skips = self.enter(latents), []
        for level, block in enumerate(self.down):
            skips += [x, x := block(x, time, context)]
            if level < len(self.shrink):
                x = self.shrink[level](x)
        for number, block in enumerate(self.up):
            x = block(torch.cat([x, skips.pop()], dim=1), time, context)
            if number % 2 == 1 and skips:
                x = self.enlarge[number // 2](x)
        y: Tensor = self.leave(x)
        return y
