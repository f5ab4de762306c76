"""What a model and a runtime say of themselves."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Quantization:
    """real = (stored - zero point) * scale: for the tensor, along `axis`, or in blocks along it."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int
    block: int


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    type: str
    """NumPy's name for the element type."""
    shape: tuple[int | str | None, ...] | None
    """An open size is its name, or None. So is the whole, if the rank is open."""
    quantization: Quantization | None

    @property
    def dtype(self) -> np.dtype[Any]:
        from inlay_runtime._arrays import dtype_of

        return dtype_of(self.type)


@dataclass(frozen=True)
class Node:
    """One step that computes, and where it runs."""

    name: str
    op: str
    """The main operator, then what was fused into it, joined by "+"."""
    backend: str
    reason: str
    """Why the preferred back ends did not take it; empty if it is on the first."""


@dataclass(frozen=True)
class MemoryNeeds:
    """The weights, and one runner's memory for the shapes that were planned at load."""

    weight_bytes: int
    arena_bytes: int
    scratch_bytes: int


@dataclass(frozen=True)
class ModelInfo:
    name: str
    format: str
    signature: str
    signatures: list[str]
    metadata: dict[str, str]
    inputs: list[Port]
    outputs: list[Port]
    defaults: list[Port]
    """The inputs that have a value in the model. A run may give them too."""
    nodes: list[Node]
    backend_choice: str
    """With `backends="auto"`: which was put first, and why."""
    memory: MemoryNeeds
    cache: Literal["off", "miss", "hit"]
    cache_reason: str
    precompiled: bool


@dataclass(frozen=True)
class Device:
    """Something that a back end can run on, or the reason why it has nothing."""

    backend: str
    name: str
    available: bool
    reason: str
    properties: dict[str, str]


def ports_from(rows: list[tuple[Any, ...]]) -> list[Port]:
    return [Port(name, kind, shape, coding and Quantization(*coding)) for name, kind, shape, coding in rows]


def info_from(fields: dict[str, Any]) -> ModelInfo:
    for key in ("inputs", "outputs", "defaults"):
        fields[key] = ports_from(fields[key])
    fields["nodes"] = [Node(*node) for node in fields["nodes"]]
    fields["memory"] = MemoryNeeds(*fields["memory"])
    return ModelInfo(**fields)
