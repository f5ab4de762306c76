"""Text generation, from token ids to token ids."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from inlay_runtime import _native
from inlay_runtime._errors import error_of
from inlay_runtime._info import Port, ports_from
from inlay_runtime._model import Model
from inlay_runtime._process import Holder, opencl
from inlay_runtime._profile import Profile, record

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def whole(what: str, value: Any, end: int = 2**63) -> int:
    if not hasattr(value, "__index__") or not 0 <= operator.index(value) < end:
        raise error_of(
            "invalid_argument", f"{what} must be a whole number from 0 to {end - 1}, not {value!r}"
        )
    return operator.index(value)


def token_ids(tokens: Any) -> list[int]:
    """From one id, a list, or an array, which tokenisers give with a batch of one."""
    if isinstance(tokens, str | bytes):
        raise error_of("invalid_argument", "a generator takes token ids, so tokenise the text first")
    tokens = tokens.tolist() if hasattr(tokens, "tolist") else tokens
    ids = list(tokens) if isinstance(tokens, Iterable) else [tokens]
    if len(ids) == 1 and isinstance(ids[0], list):
        ids = ids[0]
    return [whole("a token id", token) for token in ids]


class Generator(Holder):
    """Extends rows of tokens with a decoder, and keeps its cache. Use it from one thread at a time.

    A call that fails or is interrupted loses nothing: `tokens` has what was made, and you can carry on.
    """

    _handle: _native.Generator

    def __init__(self, model: Model, *, batch: int = 1, max_length: int = 0, capacity: int = 0) -> None:
        """Takes another generator's `model`, to share its weights.

        `max_length` limits a row; 0 leaves that to the model. `capacity` reserves room for so many tokens.
        """
        self.model = model
        self.batch = whole("batch", batch)
        limits = whole("max_length", max_length), whole("capacity", capacity)
        self._handle = model._handle.generator(self.batch, *limits)
        opencl.adopt(self, model)

    @property
    def max_length(self) -> int:
        return self._handle.max_length()

    @property
    def inputs(self) -> list[Port]:
        """What `set_input` must give before the first token, such as an encoder's output."""
        return ports_from(self._handle.inputs())

    def set_input(self, name: str, array: Any) -> None:
        """Copies one of `inputs`, and empties every row."""
        self._handle.set_input(name, array)

    def set_sampling(
        self, *, temperature: float = 0, top_k: int = 0, top_p: float = 1, seed: int = 0
    ) -> None:
        """By default the next token is the likeliest. A draw depends on the seed, row and position alone."""
        self._handle.set_sampling(temperature, whole("top_k", top_k), top_p, whole("seed", seed, 2**64))

    def append(self, tokens: Iterable[int] | int, row: int = 0) -> None:
        """Adds a prompt or the next turn. The model reads it when logits are needed."""
        self._handle.append(token_ids(tokens), self._row(row))

    def tokens(self, row: int = 0) -> list[int]:
        return self._handle.tokens(self._row(row))

    def rewind(self, length: int, row: int = 0) -> None:
        """Keeps the first `length` tokens."""
        self._handle.rewind(whole("length", length), self._row(row))

    def logits(self, row: int = 0, *, timeout: float | None = None) -> NDArray[np.float32]:
        """The scores of the next token, for choosing it yourself."""
        return self._handle.logits(self._row(row), timeout)

    def next(self, row: int = 0, *, timeout: float | None = None) -> int:
        """Chooses a token, and appends it."""
        return self._handle.next(self._row(row), timeout, None)

    def stream(self, count: int, *, stop: Iterable[int] | int = (), row: int = 0) -> Iterator[int]:
        """Yields up to `count` new tokens as they are made. One of `stop` is the last."""
        last = token_ids(stop)
        for _ in range(whole("count", count)):
            yield (token := self.next(row))
            if token in last:
                return

    def generate(
        self, count: int, *, stop: Iterable[int] | int = (), timeout: float | None = None
    ) -> list[list[int]]:
        """Extends all rows together in the same way, and gives the new tokens of each."""
        return self._handle.generate(whole("count", count), token_ids(stop), timeout)

    def profile(self, row: int = 0) -> Profile:
        """Does what `next` does, and times each step."""
        return record(lambda recorder: self._handle.next(self._row(row), None, recorder))

    def _row(self, row: int) -> int:
        return whole("row", row, self.batch)
