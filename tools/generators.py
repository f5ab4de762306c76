"""Timed greedy generation by Inlay, ONNX Runtime and llama.cpp, each in a fresh process."""

import ctypes
import json
import multiprocessing
import re
import statistics
import tempfile
import time
from abc import ABC, abstractmethod
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tools import llama_build
from tools.driver import Inlay, Json, merged
from tools.peers import OnnxRuntime
from tools.samples import Array, Arrays


@dataclass(frozen=True)
class Request:
    model: Path
    threads: int
    prompt: list[int]
    count: int
    # Tokens to take in place of the runtime's own choices.
    forced: list[int] | None = None
    keep_logits: bool = False
    # Other continuations of the prompt, for a peer to judge after it has been timed.
    others: tuple[tuple[int, ...], ...] = ()
    # What else the decoder takes: an encoder's output.
    inputs: Arrays = field(default_factory=dict)


@dataclass
class Outcome:
    tokens: list[int]
    load_ms: float
    prompt_ms: float
    token_ms: float
    peak_bytes: int
    logits: Array | None = None
    # A peer's: for each continuation that it took, how far each token's logit was below the highest.
    shortfalls: dict[tuple[int, ...], list[float]] = field(default_factory=dict)


def by_inlay(inlay: Inlay, options: Json, request: Request) -> Outcome:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "prompt.npy", np.array(request.prompt))
        flags: list[str | Path] = ["--prompt", folder / "prompt.npy", "--new", str(request.count), "--json"]
        if request.forced:
            np.save(folder / "forced.npy", np.array(request.forced))
            flags += ["--force", folder / "forced.npy"]
        if request.keep_logits:
            flags += ["--logits", folder / "logits.npy"]
        options = merged({"backends": ["cpu"], "cpu": {"threads": request.threads}}, options)
        report = json.loads(inlay.on_model("generate", request.model, request.inputs, options, *flags))
        logits = np.load(folder / "logits.npy").reshape(request.count, -1) if request.keep_logits else None
    times = report["load_ms"], report["prompt_ms"], report["token_ms"]
    return Outcome(report["tokens"], *times, report["peak_rss_bytes"], logits)


class Decoder(ABC):
    """A peer with one sequence. Each of its `settings` is the fastest at something."""

    title: ClassVar[str]
    settings: ClassVar[tuple[str, ...]]

    @staticmethod
    def library() -> Any:
        """Imports the peer, which counts neither as time nor as memory."""
        return OnnxRuntime.library()

    @abstractmethod
    def __init__(self, request: Request, setting: str) -> None: ...

    @abstractmethod
    def append(self, tokens: list[int]) -> Array:
        """The logits of the next token, valid until the next call."""


class SharedCache(Decoder):
    """A builder's export in ONNX Runtime. Each past and its present share a buffer, just long enough."""

    title = "ORT"
    settings = ("whole prompt", "chunks of 256")

    def __init__(self, request: Request, setting: str) -> None:
        self.chunk = len(request.prompt) if setting == "whole prompt" else 256
        self.session = OnnxRuntime(request.model, request.threads).session
        self.binding = self.session.io_binding()
        self.wrap = self.library().OrtValue.ortvalue_from_numpy
        model = json.loads((request.model.parent / "genai_config.json").read_text())["model"]
        capacity = len(request.prompt) + request.count
        shape = (1, model["decoder"]["num_key_value_heads"], capacity, model["decoder"]["head_size"])
        dtype = np.float16 if "float16" in self.session.get_outputs()[0].type else np.float32
        self.cache = {}
        for port in self.session.get_inputs():
            if port.name.startswith("past"):
                self.cache[port.name] = value = self.wrap(np.zeros(shape, dtype))
                self.binding.bind_ortvalue_input(port.name, value)
                self.binding.bind_ortvalue_output(port.name.replace("past_key_values", "present"), value)
        self.mask, self.length = np.ones((1, capacity), np.int64), 0
        self.logits = np.empty((1, min(self.chunk, len(request.prompt)), model["vocab_size"]), dtype)

    def shortfalls(self, prompt: list[int], tokens: tuple[int, ...]) -> list[float]:
        """Reuses the cache of the prompt."""
        self.length = len(prompt) - 1
        rows = (self.append([token]) for token in (prompt[-1], *tokens[:-1]))
        return [float(row.max() - row[token]) for row, token in zip(rows, tokens, strict=True)]

    def append(self, tokens: list[int]) -> Array:
        for start in range(0, len(tokens), self.chunk):
            ids = np.array([tokens[start : start + self.chunk]])
            self.length += ids.size
            self.binding.bind_cpu_input("input_ids", ids)
            self.binding.bind_cpu_input("attention_mask", self.mask[:, : self.length])
            self.binding.bind_ortvalue_output("logits", self.wrap(self.logits[:, : ids.size]))
            self.session.run_with_iobinding(self.binding)
        return np.asarray(self.logits[0, ids.size - 1], np.float32)


class MergedDecoder(Decoder):
    """optimum's decoder of an encoder-decoder in ONNX Runtime. The cache stays in its own values."""

    title = "ORT"
    settings = ("",)

    def __init__(self, request: Request, setting: str) -> None:
        self.session = OnnxRuntime(request.model, request.threads).session
        self.binding = self.session.io_binding()
        self.outputs = [port.name for port in self.session.get_outputs()]
        self.inputs = request.inputs | {
            port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
            for port in self.session.get_inputs()
            if port.name.startswith("past")
        }
        for name, value in self.inputs.items():
            self.binding.bind_cpu_input(name, value)
        self.has_positions = any(port.name == "cache_position" for port in self.session.get_inputs())
        self.length = 0

    def append(self, tokens: list[int]) -> Array:
        step = {"input_ids": np.array([tokens]), "use_cache_branch": np.array([self.length > 0])}
        if self.has_positions:
            step["cache_position"] = np.arange(self.length, self.length + len(tokens))
        for name, value in step.items():
            self.binding.bind_cpu_input(name, value)
        self.binding.clear_binding_outputs()
        for name in self.outputs:
            self.binding.bind_output(name)
        self.session.run_with_iobinding(self.binding)
        values = dict(zip(self.outputs, self.binding.get_outputs(), strict=True))
        for name, result in values.items():
            if ".decoder." in name or (".encoder." in name and self.length == 0):
                self.binding.bind_ortvalue_input(name.replace("present", "past_key_values"), result)
        self.length += len(tokens)
        return np.asarray(values["logits"].numpy()[0, -1])


class LlamaCpp(Decoder):
    title = "llama.cpp"
    settings = ("plain attention", "flash attention")

    @staticmethod
    def library() -> Any:
        return llama_build.bindings()

    def __init__(self, request: Request, setting: str) -> None:
        self.llama = llama = self.library()
        model = llama.llama_model_load_from_file(bytes(request.model), llama.llama_model_default_params())
        options = llama.llama_context_default_params()
        options.n_ctx = options.n_batch = len(request.prompt) + request.count
        options.n_threads = options.n_threads_batch = request.threads
        flash = "ENABLED" if setting == "flash attention" else "DISABLED"
        options.flash_attn_type = getattr(llama, f"LLAMA_FLASH_ATTN_TYPE_{flash}")
        self.context = model and llama.llama_init_from_model(model, options)
        if not self.context:
            raise RuntimeError(f"llama.cpp cannot load {request.model}")
        self.vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def append(self, tokens: list[int]) -> Array:
        ids = (ctypes.c_int32 * len(tokens))(*tokens)
        if self.llama.llama_decode(self.context, self.llama.llama_batch_get_one(ids, len(tokens))):
            raise RuntimeError("llama.cpp cannot decode")
        return np.ctypeslib.as_array(self.llama.llama_get_logits_ith(self.context, -1), (self.vocabulary,))


def resident_bytes(key: str) -> int:
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def in_this_process(peer: type[Decoder], setting: str, request: Request) -> Outcome:
    peer.library()
    before, start = resident_bytes("VmRSS"), time.perf_counter()
    decoder = peer(request, setting)
    times = [time.perf_counter() - start]
    tokens: list[int] = []
    shortfalls, rows = [], []
    for index in range(request.count):
        start = time.perf_counter()
        logits = decoder.append(tokens[-1:] or request.prompt)
        choice = int(logits.argmax())
        times.append(time.perf_counter() - start)
        tokens.append(request.forced[index] if request.forced else choice)
        shortfalls.append(float(logits[choice] - logits[tokens[-1]]))
        if request.keep_logits:
            rows.append(logits.copy())
    milliseconds = times[0] * 1e3, times[1] * 1e3, statistics.median(times[2:]) * 1e3
    added = resident_bytes("VmHWM") - before
    judged = {tuple(tokens): shortfalls}
    if isinstance(decoder, SharedCache):
        judged |= {
            other: decoder.shortfalls(request.prompt, other) for other in {*request.others} - {*judged}
        }
    return Outcome(tokens, *milliseconds, added, np.stack(rows) if rows else None, judged)


def by_peer(peer: type[Decoder], setting: str, request: Request) -> Outcome:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(in_this_process, peer, setting, request).result()
