"""Notices when the weights that a model was prepared from have changed."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from inlay_runtime._arrays import share

SAMPLES = 32


def sample_of(tensor: Any) -> Any:
    """A view of the bytes of a few elements from all over a tensor."""
    span = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    count = min(span, SAMPLES) if tensor.numel() else 0
    step = max(1, (span - 1) // max(1, count - 1))
    elements = tensor.detach().as_strided((count,), (step,))
    integers = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()]
    # Unlike `numpy()`, this leaves the storage resizable.
    return share(elements.view(integers))


class Watch:
    """PyTorch counts a tensor's changes, except those through `.data` or NumPy, which only samples show."""

    def __init__(self, weights: Sequence[Any]) -> None:
        self.samples = [sample_of(weight) for weight in weights]
        self.counted = [not weight.is_inference() for weight in weights]
        self.places = [weight.data_ptr() for weight in weights]
        self.marks = self.marks_of(weights)

    def marks_of(self, weights: Sequence[Any]) -> tuple[list[int], list[bytes]]:
        versions = [weight._version for weight in itertools.compress(weights, self.counted)]
        return versions, [sample.tobytes() for sample in self.samples]

    def sees_change(self, weights: Sequence[Any]) -> bool:
        # In this order, since the samples of a tensor that has moved may point at freed memory.
        return [weight.data_ptr() for weight in weights] != self.places or self.marks_of(
            weights
        ) != self.marks
