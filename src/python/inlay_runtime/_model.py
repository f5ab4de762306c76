"""Models and runners."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from inlay_runtime import _native
from inlay_runtime._errors import error_of
from inlay_runtime._info import ModelInfo, Port, info_from
from inlay_runtime._options import to_json
from inlay_runtime._process import Holder, opencl
from inlay_runtime._profile import Profile, record

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Model(Holder):
    """What `load` gives. Any number of threads may run it at once. Leaving a `with` block unloads it."""

    _handle: _native.Model

    def __init__(self, handle: _native.Model) -> None:
        self._handle = handle

    def run(self, inputs: Mapping[str, Any], *, timeout: float | None = None) -> list[NDArray[Any]]:
        """Runs once from the model's initial state, and gives new arrays in the order of `outputs`.

        An input is a NumPy array or a DLPack tensor of the model's own type, or a list or a number.
        After `timeout` seconds it stops with `DeadlineError`.
        """
        return self._handle.run(inputs, timeout, None)

    def profile(self, inputs: Mapping[str, Any]) -> Profile:
        """Runs once to warm up, and then times each step of another run."""
        self.run(inputs)
        return record(lambda recorder: self._handle.run(inputs, None, recorder))

    def runner(self, share_state_with: Runner | None = None) -> Runner:
        """A new stream of runs. It may work on the state of a runner of this model or of its signatures."""
        return Runner(self, share_state_with)

    @functools.cached_property
    def info(self) -> ModelInfo:
        return info_from(self._handle.info())

    @property
    def inputs(self) -> list[Port]:
        return list(self.info.inputs)

    @property
    def outputs(self) -> list[Port]:
        return list(self.info.outputs)

    def extra_files(self) -> dict[str, bytes]:
        """What travels with the model, such as its labels."""
        return self._handle.extra_files()

    def signature(self, name: str, /, **options: Any) -> Model:
        """Loads another signature of a TFLite file, which shares its weights with this one."""
        other = Model(self._handle.signature(name, to_json(options)))
        opencl.adopt(other, self)
        return other

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        prepared: bool = True,
        extra_files: Mapping[str, bytes | str] | None = None,
    ) -> None:
        """Writes a `.inlay` file. `prepared` adds the packed weights and programs for this machine."""
        files = {
            name: file.encode() if isinstance(file, str) else memoryview(file).tobytes()
            for name, file in (extra_files or {}).items()
        }
        self._handle.save(os.fsencode(path), bool(prepared), files)

    def unload(self) -> None:
        """Waits for the runs in flight, refuses new ones, and frees what no runner holds."""
        self._handle.unload()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.unload()

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(port.name for port in ports) for ports in (self.inputs, self.outputs))
        return f"<inlay Model {self.info.name!r}: ({inputs}) -> ({outputs})>"


class Runner(Holder):
    """One stream of runs, with its own state and bound arrays. Use it from one thread at a time."""

    _handle: _native.Runner

    def __init__(self, model: Model, share_state_with: Runner | None = None) -> None:
        self.model = model
        self._handle = model._handle.runner(share_state_with._handle if share_state_with else None)
        opencl.adopt(self, model)

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        outputs: Sequence[str] | None = None,
        timeout: float | None = None,
    ) -> list[NDArray[Any]]:
        """Runs, and carries the state on. An input that is left out keeps its last array.

        Gives all outputs, or those that are named. One that is bound is the bound array; the rest are new.
        """
        return self._handle.run(inputs, None if outputs is None else self._positions(outputs), timeout, None)

    def profile(self, inputs: Mapping[str, Any] | None = None) -> Profile:
        """Makes the next run, and times each of its steps."""
        return record(lambda recorder: self._handle.run(inputs, [], None, recorder))

    def bind(self, name: str, array: Any) -> None:
        """Makes every later run read an input from, or write an output into, this array's own memory."""
        self._handle.bind(name, array)

    def copy_reason(self, name: str) -> str | None:
        """Why a run has to copy what is bound to `name`, or None if it does not."""
        return self._handle.copy_reason(name)

    def forbid_copies(self, forbidden: bool = True) -> None:
        """Makes a run fail rather than copy an input or a bound output."""
        self._handle.forbid_copies(bool(forbidden))

    def reset(self) -> None:
        """Puts the state back to what the model starts with."""
        self._handle.reset()

    def save(self) -> list[tuple[str, NDArray[Any]]]:
        """A copy of the state, as names and arrays. A TFLite model's variables may share a name."""
        return self._handle.save()

    def restore(self, state: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Sets the state that is named, and leaves the rest."""
        self._handle.restore(list(state.items() if isinstance(state, Mapping) else state))

    @functools.cached_property
    def _position_of(self) -> dict[str, int]:
        return {port.name: position for position, port in enumerate(self.model.outputs)}

    def _positions(self, names: Sequence[str]) -> list[int]:
        try:
            return [self._position_of[name] for name in ([names] if isinstance(names, str) else names)]
        except KeyError as error:
            known = ", ".join(map(repr, self._position_of))
            raise error_of(
                "invalid_argument", f"the model has no output named {error}, only {known}"
            ) from None
