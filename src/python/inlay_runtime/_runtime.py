"""Loading."""

from __future__ import annotations

import os
import warnings
from typing import IO, Any, TypeAlias

from inlay_runtime import _native
from inlay_runtime._errors import Error, MissingFileError, error_of
from inlay_runtime._generator import Generator
from inlay_runtime._info import Device
from inlay_runtime._model import Model
from inlay_runtime._options import normalised, to_json
from inlay_runtime._process import AFTER_FORK, Holder, opencl

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
"""A path, the file's contents, or an open binary file."""


class Runtime(Holder):
    """Holds threads, devices, and default options for the models that it loads. Any thread may use it."""

    _handle: _native.Runtime

    def __init__(self, **options: Any) -> None:
        self._options = normalised(options)
        self._handle = _native.Runtime.create(to_json(self._options))
        self._process = os.getpid()

    def load(self, source: Source, /, **options: Any) -> Model:
        """Loads an ONNX, TFLite or `.inlay` model. The options are laid over the runtime's."""
        return self._load(source, normalised(options), generation=False)

    def load_generator(
        self, source: Source, /, *, batch: int = 1, max_length: int = 0, capacity: int = 0, **options: Any
    ) -> Generator:
        """Loads a decoder, and makes a `Generator` for it."""
        model = self._load(source, normalised(options), generation=True)
        return Generator(model, batch=batch, max_length=max_length, capacity=capacity)

    def devices(self) -> list[Device]:
        opencl.is_open = True
        return [Device(*fields) for fields in self._own_handle().devices()]

    def _own_handle(self) -> _native.Runtime:
        """A forked child has none of its parent's threads, so it starts its own."""
        if self._process != os.getpid():
            _native.leak(self._handle)
            self._handle, self._process = _native.Runtime.create(to_json(self._options)), os.getpid()
        return self._handle

    def _load(self, source: Source, options: dict[str, Any], generation: bool) -> Model:
        merged = self._options | options
        backends = merged.get("backends")
        may_use_opencl = isinstance(backends, list) and ("opencl" in backends or "auto" in backends)
        if may_use_opencl and opencl.is_lost:
            options = options | {"backends": without_opencl(merged)}
        opencl.is_open |= may_use_opencl
        model = Model(open_source(self._own_handle(), source, to_json(options), generation))
        if may_use_opencl and any(node.backend == "opencl" for node in model.info.nodes):
            opencl.users.add(model)
        return model


def without_opencl(options: dict[str, Any]) -> list[str]:
    others = [name for name in options["backends"] if name not in ("opencl", "auto")]
    if not others and not options.get("fallback", True):
        raise error_of("unavailable", AFTER_FORK)
    warnings.warn(f"Inlay runs this model without OpenCL. {AFTER_FORK}.", RuntimeWarning, stacklevel=4)
    return others or ["cpu"]


def open_source(runtime: _native.Runtime, source: Source, options: str, generation: bool) -> _native.Model:
    if not isinstance(source, str | os.PathLike):
        contents = source.read() if hasattr(source, "read") else source
        if not isinstance(contents, bytes | bytearray | memoryview):
            kinds = "a path, bytes or a file that is open in binary mode"
            raise error_of("invalid_argument", f"a model must be {kinds}, not {type(source).__name__}")
        return runtime.load_bytes(bytes(contents), options, generation)
    if b"\0" in (path := os.fsencode(source)):
        raise error_of(
            "invalid_argument", "a path cannot hold a null character; pass a model's contents as bytes"
        )
    try:
        return runtime.load_file(path, options, generation)
    except Error as error:
        if error.code != "not_found" or os.path.exists(source):
            raise
        missing = MissingFileError(*error.args)
        vars(missing).update(vars(error))
        raise missing from None


_shared = Runtime()


def load(source: Source, /, **options: Any) -> Model:
    """Loads an ONNX, TFLite or `.inlay` model, from a path, from bytes or from an open file.

    The keywords are Inlay's options, such as `backends=["opencl", "cpu"]` or `cpu={"threads": 2}`.
    """
    return _shared.load(source, **options)


def load_generator(
    source: Source, /, *, batch: int = 1, max_length: int = 0, capacity: int = 0, **options: Any
) -> Generator:
    """Loads a decoder, and makes a `Generator` for it."""
    return _shared.load_generator(source, batch=batch, max_length=max_length, capacity=capacity, **options)


def devices() -> list[Device]:
    """What each back end can run on."""
    return _shared.devices()
