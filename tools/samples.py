"""Repeatable made-up inputs, and the measure of error between outputs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]

FP32_TOLERANCE = 1e-4
FP16_TOLERANCE = 1e-2
QUANTISED_TOLERANCE = 3e-2
MOST_QUANTISED_TOLERANCE = 0.25


def images(batch: int, height: int = 224, width: int = 224, seed: int = 0) -> Array:
    """Normalised NCHW pictures with detail at several scales. White noise would pool to one answer."""
    random = np.random.default_rng(seed)
    pictures = np.zeros((batch, 3, height, width), np.float32)
    for cell in (1, 4, 16, 64):
        coarse = random.standard_normal((batch, 3, -(-height // cell), -(-width // cell)), np.float32)
        pictures += 0.5 * coarse.repeat(cell, 2).repeat(cell, 3)[:, :, :height, :width]
    return pictures


def sentences(batch: int, length: int) -> Arrays:
    """BERT's three inputs. Each row ends in padding, so that a dropped mask shows."""
    random = np.random.default_rng(0)
    used = length - random.integers(length // 8, length // 4 + 1, (batch, 1))
    mask = (np.arange(length) < used).astype(np.int64)
    return {
        "input_ids": random.integers(1000, 30000, (batch, length)) * mask,
        "attention_mask": mask,
        "token_type_ids": (np.arange(length) >= used // 2) * mask,
    }


def relative_error(got: Array, want: Array) -> float:
    """|got - want| / |want| in the 2-norm. Infinite if shapes differ, or NaNs and infinities do."""
    if got.shape != want.shape:
        return math.inf
    got, want = got.astype(np.float64), want.astype(np.float64)
    finite = np.isfinite(want) & np.isfinite(got)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return math.inf
    difference = float(np.linalg.norm(got[finite] - want[finite]))
    size = float(np.linalg.norm(want[finite]))
    if size == 0:
        return math.inf if difference else 0.0
    return difference / size
