"""Times Inlay's CPU path beside its peers, on the same inputs and threads, in alternating rounds.

A time is the best round's median. A ratio is Inlay's figure over the best peer's: below 1, Inlay leads.
The peers are held to fp32, and a second table has Inlay in bf16 beside OpenVINO at its defaults.
"""

import argparse
import fnmatch
import json
import multiprocessing
import re
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from tools import catalog
from tools.compare import Answer, WrongAnswerError, answer_in
from tools.driver import Inlay, InlayError, Json, merged
from tools.measure import Table, figure, median_ms, summary, wait_until_idle
from tools.peers import PEERS, DefaultOpenVino, Peer

LARGE_FLOAT = ("resnet50", "mobilenet_v2", "vit_b_16", "minilm")
LARGE_INT8 = ("resnet50_qdq", "mobilenet_v2_qdq", "vit_b_16_int8", "minilm_xenova_int8")
DEFAULT_MODELS = (*catalog.SHARED_MODELS, *LARGE_FLOAT, *LARGE_INT8)
# Below this, a peer's time is in good part that of Python's call.
TINY_MS = 1
MEBIBYTE = 1 << 20


@dataclass
class Row:
    """One figure for Inlay, and one for each peer that can run the model."""

    model: str
    inlay: float
    peers: dict[type[Peer], float] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        return self.inlay / min(self.peers.values())


def ratios(rows: list[Row]) -> str:
    return summary([row.ratio for row in rows])


def ratios_by_size(rows: list[Row]) -> str:
    """A model's size is its best peer's time, so that no change to Inlay moves it."""
    large = [row for row in rows if min(row.peers.values()) > TINY_MS]
    groups = {
        "": large,
        ", float": [row for row in large if not catalog.is_quantised(row.model)],
        ", quantised": [row for row in large if catalog.is_quantised(row.model)],
    }
    lines = [
        f"- Over {TINY_MS} ms{kind}: {ratios(group)}"
        for kind, group in groups.items()
        if not kind or 0 < len(group) < len(large)
    ]
    return "\n".join([*lines, f"- Tiny: {ratios([row for row in rows if row not in large])}"])


def print_rows(heading: str, rows: list[Row], peers: Sequence[type[Peer]] = PEERS) -> None:
    if rows:
        table = Table(heading, "Inlay", *(peer.title for peer in peers), "Ratio")
        for row in rows:
            figures = (row.inlay, *(row.peers.get(peer) for peer in peers))
            table.add(row.model, *map(figure, figures), f"{row.ratio:.2f}")
        print(f"\n{heading}: {ratios(rows)}")


@dataclass
class Race:
    """Inlay with some options against some peers, with the rows of each thread count."""

    title: str
    options: Json
    peers: Sequence[type[Peer]]
    rows: dict[int, list[Row]] = field(default_factory=dict)

    def report(self) -> None:
        for threads, rows in self.rows.items():
            print_rows(f"{self.title} at {threads} thread{'s' * (threads > 1)}", rows, self.peers)
            print(ratios_by_size(rows))


def memory_bytes(label: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{label}:")[2].split()[0]) * 1024


def cold_start(kind: type[Peer], model: catalog.Model, threads: int) -> tuple[float, float]:
    """Milliseconds and mebibytes that a load and a first run take. Call it in a fresh process."""
    kind.library()
    before, start = memory_bytes("VmRSS"), time.perf_counter()
    peer = kind(model.path, threads)
    peer.run(model.inputs)
    return (time.perf_counter() - start) * 1e3, (memory_bytes("VmHWM") - before) / MEBIBYTE


def bind_peers(
    peers: Sequence[type[Peer]], model: catalog.Model, threads: int
) -> dict[type[Peer], Callable[[], object]]:
    calls = {}
    for kind in peers:
        if model.path.suffix in kind.suffixes:
            try:
                calls[kind] = kind(model.path, threads).bind(model.inputs)
                calls[kind]()
            except RuntimeError:
                calls.pop(kind, None)
                print(f"{kind.title} cannot run {model.path.name}", file=sys.stderr)
    return calls


class Benchmark:
    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings = settings
        self.inlay = Inlay(settings.inlay)
        self.exact = Race("ms", settings.options, PEERS)
        self.bf16 = Race("bf16, ms", merged(settings.options, {"precision": "bf16"}), [DefaultOpenVino])
        self.cold: list[Row] = []
        self.memory: list[Row] = []

    def time_inlay(self, model: catalog.Model, answer: Answer, options: Json) -> Json:
        wait_until_idle()
        flags = ("--seconds", str(self.settings.seconds))
        figures, outputs = self.inlay.bench(model.path, model.inputs, options, *flags)
        answer.check(outputs)
        return figures

    def measure_cold(self, name: str, model: catalog.Model, figures: Json, peers: list[type[Peer]]) -> None:
        cold = Row(name, figures["load_ms"] + figures["first_run_ms"])
        memory = Row(name, figures["added_rss_bytes"] / MEBIBYTE)
        for kind in peers:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                task = process.submit(cold_start, kind, model, self.settings.threads[0])
                cold.peers[kind], memory.peers[kind] = task.result()
        self.cold.append(cold)
        self.memory.append(memory)

    def run(self, race: Race, name: str, model: catalog.Model) -> None:
        answer = answer_in(race.options.get("precision", "fp32"), model)
        for threads in self.settings.threads:
            calls = bind_peers(race.peers, model, threads)
            if not calls:
                return
            options = merged({"cpu": {"threads": threads}}, race.options)
            own: list[Json] = []
            times: dict[type[Peer], list[float]] = {kind: [] for kind in calls}
            for _ in range(self.settings.rounds):
                own.append(self.time_inlay(model, answer, options))
                for kind, call in calls.items():
                    wait_until_idle()
                    times[kind].append(median_ms(call, self.settings.seconds))
            best = min(figures["median_ms"] for figures in own)
            row = Row(name, best, {kind: min(rounds) for kind, rounds in times.items()})
            race.rows.setdefault(threads, []).append(row)
            print(
                f"{name}, threads {threads}: {figure(best)} {race.title}, ratio {row.ratio:.2f}",
                file=sys.stderr,
            )
            if race is self.exact and threads == self.settings.threads[0] and not self.settings.warm_only:
                self.measure_cold(name, model, own[0], list(calls))

    def measure(self, name: str) -> None:
        model = catalog.load(name)
        if "exact" in self.settings.races:
            self.run(self.exact, name, model)
        if "bf16" in self.settings.races and not model.quantised:
            self.run(self.bf16, name, model)

    def report(self) -> None:
        cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        versions = ", ".join(f"{peer.title} {version(peer.package)}" for peer in PEERS)
        print(f"CPU: {cpu[1] if cpu else 'unknown'}. Peers: {versions}.")
        self.exact.report()
        self.bf16.report()
        print_rows("Load and first run, ms", self.cold)
        print_rows("Added memory, MiB", self.memory)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=f"or a pattern: {', '.join(catalog.NAMES)}"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--races", nargs="+", choices=("exact", "bf16"), default=("exact", "bf16"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.2, help="per round and runtime")
    parser.add_argument("--warm-only", action="store_true", help="leave out load time and memory")
    parser.add_argument("--options", type=json.loads, default={}, help="more options for Inlay, as JSON")
    parser.add_argument("--inlay", type=Path, default=Inlay.program, help="the program to time")
    settings = parser.parse_args()
    matches = [fnmatch.filter(catalog.NAMES, pattern) for pattern in settings.models]
    if [] in matches:
        parser.error(f"no model matches {settings.models[matches.index([])]}")
    settings.models = dict.fromkeys(name for names in matches for name in names) or DEFAULT_MODELS
    return settings


def main() -> None:
    settings = parse_arguments()
    benchmark, failures = Benchmark(settings), []
    for name in settings.models:
        try:
            benchmark.measure(name)
        except catalog.UnavailableError as error:
            print(f"{name} is skipped: it {error}", file=sys.stderr)
        except (InlayError, WrongAnswerError) as error:
            failures.append(f"{name} FAILED: {error}")
    benchmark.report()
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
