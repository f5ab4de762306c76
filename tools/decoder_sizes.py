"""The sizes of real language models, for benchmarks with made-up weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    width: int
    hidden: int
    layers: int
    heads: int
    groups: int
    vocabulary: int = 151936
    positions: int = 2048

    @property
    def head(self) -> int:
        return self.width // self.heads


QWEN_HALF_BILLION = Sizes(width=896, hidden=4864, layers=24, heads=14, groups=2)
QWEN_THREE_BILLION = Sizes(width=2048, hidden=11008, layers=36, heads=16, groups=2)
