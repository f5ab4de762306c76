"""Times text generation beside ONNX Runtime and llama.cpp, and Whisper's decoder beside ONNX Runtime.

Rows are printed as they are measured, and the other tables at the end, all as Markdown. Each ratio is to the
faster peer. The targets are a geometric mean of 0.65, and no ratio over 0.85.
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from tools import llama_build, pretrained, samples
from tools.driver import Inlay, InlayError, merged
from tools.generators import (
    Decoder,
    LlamaCpp,
    MergedDecoder,
    Outcome,
    Request,
    SharedCache,
    by_inlay,
    by_peer,
)
from tools.measure import Table, figure, summary
from tools.paths import BUILD
from tools.peers import OnnxRuntime
from tools.samples import Array

PARTS = ("times", "divergence", "whisper")
MIB = 2**20
NEW_TOKENS = 32
DIVERGENCE_TOKENS = 128
RIVALS: tuple[type[Decoder], ...] = (SharedCache, LlamaCpp)
HALF_CACHE = {"generation": {"cache_precision": "fp16"}}
# Rounding makes runtimes choose differently among close logits. A wrong model falls short by several units.
MEAN_SHORTFALL = 0.25
# A peer's setting that loses by this much at prompts and at tokens is not tried at longer contexts.
HOPELESS = 1.1


class WrongTokensError(Exception):
    pass


def check(mine: Outcome, oracle: Outcome, exact: bool) -> None:
    """`oracle` was made to take the tokens of `mine`, and says how good each one was."""
    shortfalls = oracle.shortfalls[tuple(mine.tokens)]
    others = np.count_nonzero(shortfalls)
    if (exact and others) or not np.mean(shortfalls) <= MEAN_SHORTFALL:
        raise WrongTokensError(
            f"{others} of {len(shortfalls)} tokens are not ONNX Runtime's, "
            f"and their logits are up to {max(shortfalls):.3g} lower"
        )


def best(outcomes: Iterable[Outcome]) -> Outcome:
    """The lowest of each figure."""
    rounds = list(outcomes)
    keys = ("load_ms", "prompt_ms", "token_ms", "peak_bytes")
    return replace(rounds[0], **{key: min(getattr(outcome, key) for outcome in rounds) for key in keys})


def divergence(want: Array, got: Array) -> float:
    """The mean Kullback-Leibler divergence, in nats, between the distributions of two sets of logits."""

    def log_softmax(logits: Array) -> Array:
        shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))

    want, got = log_softmax(want), log_softmax(got)
    return float((np.exp(want) * (want - got)).sum(axis=1).mean())


def bandwidth(threads: int) -> float:
    """Bytes a second: the better of one stream a thread, and of the several that BLAS reads at once."""
    from threadpoolctl import threadpool_limits

    parts = np.split(np.ones((threads * (2**17 // threads), 1024), np.float32), threads)
    vector = np.ones(1024, np.float32)
    times = []
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for read in [lambda part: part.view(np.int32).max(), lambda part: np.dot(part, vector)] * 5:
            start = time.perf_counter()
            list(pool.map(read, parts))
            times.append(time.perf_counter() - start)
    return sum(part.nbytes for part in parts) / min(times)


@dataclass
class Files:
    """A model in one precision."""

    precision: str
    onnx: Path
    gguf: Path

    @cached_property
    def stored_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.onnx.parent.glob(f"{self.onnx.name}*"))

    @cached_property
    def multiplied_bytes(self) -> int:
        """What every token reads, which an embedding table of its own is not."""
        import onnx

        graph = onnx.load(self.onnx, load_external_data=False).graph
        products = (node for node in graph.node if node.op_type in ("MatMul", "MatMulNBits", "Transpose"))
        operands = {name for node in products for name in node.input}
        return sum(
            math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            for tensor in graph.initializer
            if tensor.name in operands
        )

    def cache_bytes(self, length: int, half: bool) -> int:
        decoder = json.loads((self.onnx.parent / "genai_config.json").read_text())["model"]["decoder"]
        row = 2 * decoder["num_hidden_layers"] * decoder["num_key_value_heads"] * decoder["head_size"]
        return int(row * length * (2 if half or self.precision == "fp16" else 4))

    def file_for(self, peer: type[Decoder]) -> Path:
        return self.gguf if peer is LlamaCpp else self.onnx


@dataclass
class Row:
    files: Files
    threads: int
    context: int
    half_cache: bool
    inlay: Outcome
    ort: Outcome
    llama: Outcome

    def heading(self) -> tuple[str, str, str]:
        return self.files.precision + ", fp16 cache" * self.half_cache, str(self.threads), str(self.context)

    def figures(self, key: str) -> list[float]:
        return [getattr(outcome, key) for outcome in (self.inlay, self.ort, self.llama)]

    def ratio(self, key: str) -> float:
        mine, *theirs = self.figures(key)
        return mine / min(theirs)

    def read_bytes(self) -> int:
        live = self.files.cache_bytes(self.context + NEW_TOKENS // 2, self.half_cache)
        return self.files.multiplied_bytes + live

    def memory_bound(self) -> float:
        cache = self.files.cache_bytes(self.context + NEW_TOKENS, self.half_cache)
        return 1.25 * (self.files.stored_bytes + cache) + 64 * MIB


class Benchmark:
    def __init__(self, settings: argparse.Namespace) -> None:
        """Downloads, exports and builds all that is missing, so that none of it disturbs a timing."""
        self.settings = settings
        self.inlay = Inlay(settings.inlay)
        self.failed = False
        self.files: dict[str, Files] = {}
        if {"times", "divergence"} & set(settings.parts):
            llama_build.libraries()
            for precision in dict.fromkeys([*settings.formats, "fp32"]):
                onnx = pretrained.decoder(settings.model, precision) / "model.onnx"
                self.files[precision] = Files(precision, onnx, llama_build.gguf(settings.model, precision))
        if "whisper" in settings.parts:
            self.whisper = pretrained.speech_model(pretrained.WHISPER)

    @cached_property
    def text(self) -> list[int]:
        """English prose that every machine has: the reference manual inside Python's own help."""
        from tokenizers import Tokenizer

        chapters = (topics[name] for name in ("objects", "execmodel", "types", "specialnames"))
        tokenizer = Tokenizer.from_file(str(self.files["fp32"].onnx.parent / "tokenizer.json"))
        return list(tokenizer.encode(" ".join(" ".join(chapters).split())).ids)

    def run_inlay(self, request: Request, half_cache: bool = False) -> Outcome:
        return by_inlay(self.inlay, merged(self.settings.options, HALF_CACHE if half_cache else {}), request)

    def rounds(self) -> Iterable[int]:
        """As many as fit the time allowed."""
        start = time.perf_counter()
        for index in range(self.settings.rounds):
            yield index
            if (time.perf_counter() - start) / (index + 1) * (index + 2) > self.settings.seconds:
                return

    def fail(self, what: str, error: Exception) -> None:
        print(f"{what}: {error}", file=sys.stderr, flush=True)
        self.failed = True

    def race(
        self, files: Files, threads: int, context: int, rivals: list[tuple[type[Decoder], str]]
    ) -> list[Row]:
        """Times everyone at one context, and takes the hopeless settings out of `rivals`."""
        request = Request(files.onnx, threads, self.text[:context], NEW_TOKENS)
        caches = [False] if files.precision == "fp16" else [False, True]
        entrants = [rival for rival in rivals if context > 256 or rival[1] != "chunks of 256"]
        mine: dict[bool, list[Outcome]] = {half: [] for half in caches}
        theirs: dict[tuple[type[Decoder], str], list[Outcome]] = {rival: [] for rival in entrants}
        for _ in self.rounds():
            for half in caches:
                mine[half].append(self.run_inlay(request, half))
            made = tuple(tuple(outcomes[-1].tokens) for outcomes in mine.values())
            for peer, setting in entrants:
                others = made if (peer, setting) == entrants[0] else ()
                forced = replace(request, model=files.file_for(peer), forced=list(made[0]), others=others)
                theirs[peer, setting].append(by_peer(peer, setting, forced))
            for half, outcomes in mine.items():
                check(outcomes[-1], theirs[entrants[0]][-1], exact=files.precision == "fp32" and not half)
        peers = {
            peer: best(outcome for rival in entrants if rival[0] is peer for outcome in theirs[rival])
            for peer in RIVALS
        }
        for rival in entrants:
            own, top = best(theirs[rival]), peers[rival[0]]
            if context > 256 and min(own.prompt_ms / top.prompt_ms, own.token_ms / top.token_ms) > HOPELESS:
                rivals.remove(rival)
        return [Row(files, threads, context, half, best(mine[half]), *peers.values()) for half in caches]

    def times(self) -> None:
        speeds = dict.fromkeys(self.settings.threads, 0.0)
        print("\nTimes in milliseconds.")
        beside = ("ORT", "llama.cpp", "Ratio")
        titles = ("Weights", "Threads", "Context", "Token", *beside, "Bandwidth", "Prompt", *beside)
        table, rows = Table(*titles, name_width=16), []
        for precision in self.settings.formats:
            for threads in self.settings.threads:
                speeds[threads] = max(speeds[threads], bandwidth(threads))
                rivals = [(peer, setting) for peer in RIVALS for setting in peer.settings]
                for context in sorted(self.settings.contexts):
                    try:
                        new_rows = self.race(self.files[precision], threads, context, rivals)
                    except (InlayError, WrongTokensError) as error:
                        self.fail(f"{precision}, {threads} threads, context {context}", error)
                        continue
                    for row in new_rows:
                        token, prompt = (
                            [*map(figure, row.figures(key)), f"{row.ratio(key):.2f}"]
                            for key in ("token_ms", "prompt_ms")
                        )
                        share = row.read_bytes() / (row.inlay.token_ms / 1e3) / speeds[threads]
                        table.add(*row.heading(), *token, f"{share:.0%}", *prompt)
                    rows += new_rows
        print_summary(rows)
        for threads, speed in speeds.items():
            print(f"- Memory bandwidth at a thread count of {threads}: {speed / 1e9:.1f} GB/s.")
        print_load_and_memory([row for row in rows if row.threads == self.settings.threads[0]])

    def divergences(self) -> None:
        prompt, forced = self.text[:DIVERGENCE_TOKENS], self.text[DIVERGENCE_TOKENS : 2 * DIVERGENCE_TOKENS]
        request = Request(
            self.files["fp32"].onnx, max(self.settings.threads), prompt, len(forced), forced, True
        )
        want = by_peer(SharedCache, SharedCache.settings[0], request).logits
        print(
            f"\nMean KL divergence from ONNX Runtime's fp32 distribution, in nats, over {len(forced)} tokens."
        )
        table = Table("Weights", "Inlay", "fp16 cache", "ORT", "llama.cpp", name_width=7)
        for files in map(self.files.__getitem__, self.settings.formats):
            request = replace(request, model=files.onnx)
            try:
                outcomes = [self.run_inlay(request, half) for half in (False, True)]
            except InlayError as error:
                self.fail(f"divergence in {files.precision}", error)
                continue
            for peer in RIVALS:
                outcomes.append(by_peer(peer, peer.settings[0], replace(request, model=files.file_for(peer))))
            values = (divergence(np.asarray(want), np.asarray(outcome.logits)) for outcome in outcomes)
            table.add(files.precision, *(f"{value:#.3g}" for value in values))

    def speech(self) -> None:
        features = {"input_features": 0.5 * samples.images(1, 80, 3000)[:, 0]}
        inputs = {"encoder_hidden_states": OnnxRuntime(self.whisper / "encoder_model.onnx").run(features)[0]}
        ids = json.loads((self.whisper / "generation_config.json").read_text())
        prompt = [ids["decoder_start_token_id"], ids["lang_to_id"]["<|en|>"]]
        prompt += [ids["task_to_id"]["transcribe"], ids["no_timestamps_token_id"]]
        print("\nWhisper-tiny's decoder in fp32, in ms. The first token includes the cross-attention's keys.")
        titles = (
            "First token",
            "ORT",
            "Ratio",
            "Later tokens",
            "ORT",
            "Ratio",
            "Load",
            "ORT",
            "Peak MiB",
            "ORT",
        )
        table = Table("Threads", *titles, name_width=7)
        for threads in self.settings.threads:
            model = self.whisper / "decoder_model_merged.onnx"
            request = Request(model, threads, prompt, NEW_TOKENS, inputs=inputs)
            mine, theirs = [], []
            try:
                for _ in self.rounds():
                    mine.append(self.run_inlay(request))
                    theirs.append(by_peer(MergedDecoder, "", replace(request, forced=mine[-1].tokens)))
                    check(mine[-1], theirs[-1], exact=True)
            except (InlayError, WrongTokensError) as error:
                self.fail(f"Whisper, {threads} threads", error)
                continue
            a, b = best(mine), best(theirs)
            table.add(
                str(threads),
                *(figure(a.prompt_ms), figure(b.prompt_ms), f"{a.prompt_ms / b.prompt_ms:.2f}"),
                *(figure(a.token_ms), figure(b.token_ms), f"{a.token_ms / b.token_ms:.2f}"),
                *map(figure, (a.load_ms, b.load_ms, a.peak_bytes / MIB, b.peak_bytes / MIB)),
            )


def print_summary(rows: list[Row]) -> None:
    print()
    # An fp16 model's cache is fp16 already, so its rows belong to both sets.
    halves = [row for row in rows if row.half_cache or row.files.precision == "fp16"]
    for name, chosen in (("", [row for row in rows if not row.half_cache]), (", fp16 cache", halves)):
        for title, key in (("Token", "token_ms"), ("Prompt", "prompt_ms")):
            print(f"- {title}{name}: {summary([row.ratio(key) for row in chosen])}.")
    print(f"- Load over ONNX Runtime's: {summary([row.inlay.load_ms / row.ort.load_ms for row in rows])}.")
    print(f"- Peak over its bound: {summary([row.inlay.peak_bytes / row.memory_bound() for row in rows])}.")


def print_load_and_memory(rows: list[Row]) -> None:
    print("\nLoads in milliseconds, and peak memory in MiB. The bound is 1.25 x (weights + cache) + 64.")
    peers = ("ORT", "llama.cpp")
    table = Table("Weights", "Threads", "Context", "Load", *peers, "Peak", *peers, "Bound", name_width=16)
    for row in rows:
        sizes = (size / MIB for size in (*row.figures("peak_bytes"), row.memory_bound()))
        table.add(*row.heading(), *map(figure, (*row.figures("load_ms"), *sizes)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench generate", description=__doc__)
    parser.add_argument("--model", default=pretrained.SMOLLM2, help="a name on Hugging Face, or a folder")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--formats", nargs="+", choices=pretrained.PRECISIONS, default=pretrained.PRECISIONS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--contexts", nargs="+", type=int, default=[32, 1000, 3900], help="lengths of prompt")
    parser.add_argument("--rounds", type=int, default=3, help="the most for a row; the best counts")
    parser.add_argument("--seconds", type=float, default=15, help="what a row's rounds may take, if over one")
    parser.add_argument("--options", type=json.loads, default={}, help="JSON, laid over Inlay's options")
    parser.add_argument("--inlay", type=Path, default=BUILD / "inlay", help="the program to time")
    settings = parser.parse_args()
    if min(*settings.threads, *settings.contexts, settings.rounds) < 1:
        parser.error("threads, contexts and rounds must be at least 1")
    try:
        benchmark = Benchmark(settings)
    except pretrained.ModelError as error:
        sys.exit(str(error))
    start = time.perf_counter()
    for part, run in zip(PARTS, (benchmark.times, benchmark.divergences, benchmark.speech), strict=True):
        if part in settings.parts:
            run()
    print(f"\nThat took {time.perf_counter() - start:.0f} s.", file=sys.stderr)
    sys.exit(benchmark.failed)


if __name__ == "__main__":
    main()
