"""Turns what callers pass into arrays that Inlay can read. A dense NumPy array never comes here."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inlay_runtime import _native
from inlay_runtime._errors import Error, error_of


def dtype_of(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError as error:
        raise error_of("unavailable", "NumPy has bfloat16 only through the package ml_dtypes") from error
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def type_name_of(array: NDArray[Any]) -> str:
    return array.dtype.name


def wrong(name: str, why: str) -> Error:
    return error_of("invalid_argument", f"'{name}' {why}")


def as_dict(inputs: object, ports: Sequence[tuple[Any, ...]]) -> dict[Any, Any]:
    if isinstance(inputs, Mapping):
        return dict(inputs)
    example = ", ".join(f"{port[0]!r}: ..." for port in ports)
    raise error_of("invalid_argument", f"give the inputs as {{{example}}}, not as {type(inputs).__name__}")


def share(tensor: Any) -> NDArray[Any] | None:
    """An array over the memory of a DLPack tensor or capsule, if it is on the host."""
    if not hasattr(tensor, "__dlpack__"):
        return _native.from_capsule(tensor)
    # nanobind would ask for the capsule in a frame where the interpreter's exit cannot end a daemon thread.
    for keywords in ({"max_version": (1, 1)}, {}):
        with contextlib.suppress(BufferError, RuntimeError, TypeError, ValueError):
            return _native.from_capsule(tensor.__dlpack__(**keywords))
    return None


def from_dlpack(name: str, tensor: Any) -> NDArray[Any]:
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    # PyTorch may put a negation off, which DLPack cannot express.
    array = share(tensor.resolve_neg() if hasattr(tensor, "resolve_neg") else tensor)
    if array is None:
        kind = f"{getattr(tensor, 'dtype', 'a tensor')} on {getattr(tensor, 'device', 'its device')}"
        raise wrong(
            name, f"was given {kind}, but takes a dense tensor in host memory, of one of Inlay's types"
        )
    return array


def from_numbers(name: str, numbers: object, type_name: str) -> NDArray[Any]:
    """Python's numbers have no width, so they take the port's. Only floats may be rounded."""
    try:
        given = np.asarray(numbers)
    except (ValueError, TypeError, RuntimeError) as error:
        raise wrong(name, f"was given a list that makes no array: {error}") from error
    if given.dtype.kind not in "biuf" and given.dtype.name != "bfloat16":
        raise wrong(name, f"has type {type_name}, but was given values that are not such numbers")
    with np.errstate(all="ignore"):
        array = given.astype(dtype_of(type_name))
        lost = np.isfinite(given) & ~np.isfinite(array) if "float" in type_name else array != given
    if lost.any():
        raise wrong(name, f"has type {type_name}, which cannot hold {given[lost].flat[0]}")
    return array


def as_array(name: str, value: Any, type_name: str | None, may_copy: bool) -> NDArray[Any]:
    """An array with a type of its own keeps it: a conversion could hide a mistake, like unscaled pixels."""
    if isinstance(value, np.ndarray):
        array = value
    elif hasattr(value, "__dlpack__") or type(value).__name__ == "PyCapsule":
        array = from_dlpack(name, value)
    elif isinstance(value, bytes | bytearray | memoryview):
        array = np.asarray(memoryview(value))
    elif isinstance(value, int | float | list | tuple | range):
        if not may_copy:
            raise wrong(name, f"would have to be copied, since a {type(value).__name__} is not an array")
        array = from_numbers(name, value, type_name or "float64")
    else:
        array = np.asarray(value)
        if array.dtype.kind in "OSU":
            raise wrong(name, f"must be an array or numbers, not {type(value).__name__}")
        if not may_copy and array.flags.owndata:
            raise wrong(name, f"would have to be copied, since a {type(value).__name__} shares no memory")

    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    if not may_copy:
        raise wrong(
            name, "would have to be copied, since it is not C-contiguous, aligned and in native byte order"
        )
    return np.array(array, array.dtype.newbyteorder("="), order="C")
