"""Times each model in its host alone, in Inlay alone, and in its host with Inlay inside.

A time is the median of the best of the alternating rounds, in microseconds. The hosts are called from Python,
and Inlay alone from C++. Inside a host, Inlay is allowed 1.1 times its own time plus 10 microseconds.
resnet50 and minilm, if you name them, are also timed in ExecuTorch, which is a large download.
"""

import argparse
import fnmatch
import json
import math
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from tools import catalog, peers
from tools.compare import WrongAnswerError, right_answer
from tools.driver import Inlay, InlayError, merged
from tools.hosts import hosted
from tools.measure import Table, figure, median_ms, wait_until_idle
from tools.overlays import InstallError, executorch_environment


@dataclass
class Row:
    model: str
    host: str
    inlay_us: float
    host_us: float
    hosted_us: float

    @property
    def allowed_us(self) -> float:
        return 1.1 * self.inlay_us + 10


def measure(name: str, settings: argparse.Namespace) -> Row:
    model = catalog.load(name)
    answer = right_answer(model)
    options = merged({"cpu": {"threads": settings.threads}}, settings.options)
    inside = hosted(model.path, options)
    alone = (peers.LiteRt if isinstance(inside, peers.LiteRt) else peers.OnnxRuntime)(
        model.path, settings.threads
    )
    answer.check(inside.run(model.inputs))
    calls = alone.bind(model.inputs), inside.bind(model.inputs)
    best = [math.inf] * 3
    for _ in range(settings.rounds):
        wait_until_idle()
        figures, outputs = Inlay().bench(
            model.path, model.inputs, options, "--seconds", str(settings.seconds)
        )
        answer.check(outputs)
        times = [figures["median_ms"]]
        for call in calls:
            wait_until_idle()
            times.append(median_ms(call, settings.seconds))
        best = list(map(min, best, times))
    return Row(name, alone.title, *(time * 1e3 for time in best))


def measure_in_executorch(name: str, settings: argparse.Namespace) -> Row:
    options = json.dumps(merged({"cpu": {"threads": settings.threads}}, settings.options))
    arguments = map(str, (name, settings.threads, settings.rounds, settings.seconds, options))
    command = [sys.executable, "-m", "tools.bench_executorch", *arguments]
    result = subprocess.run(
        command, env=executorch_environment(), capture_output=True, text=True, check=False
    )
    if result.returncode:
        sys.exit(f"{name} FAILED in ExecuTorch: {result.stderr[-2000:]}")
    return Row(name, "ExecuTorch", *json.loads(result.stdout.splitlines()[-1]))


def rows(settings: argparse.Namespace) -> Iterator[Row]:
    for name in settings.models:
        try:
            yield measure(name, settings)
            if name in ("resnet50", "minilm"):
                yield measure_in_executorch(name, settings)
        except InstallError as error:
            print(f"{name} is skipped in ExecuTorch: {error}", file=sys.stderr)
        except catalog.UnavailableError as error:
            print(f"{name} is skipped: it {error}", file=sys.stderr)
        except (InlayError, WrongAnswerError) as error:
            sys.exit(f"{name} FAILED: {error}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench hosts", description=__doc__)
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=f"or a pattern: {', '.join(catalog.NAMES)}"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.2, help="per round and runtime")
    parser.add_argument("--options", type=json.loads, default={}, help="more options for Inlay, as JSON")
    settings = parser.parse_args()
    matches = [fnmatch.filter(catalog.NAMES, pattern) for pattern in settings.models]
    if [] in matches:
        parser.error(f"no model matches {settings.models[matches.index([])]}")
    settings.models = list(
        dict.fromkeys(name for names in matches for name in names) or catalog.SHARED_MODELS
    )
    return settings


def main() -> None:
    settings = parse_arguments()
    table = Table("Model", "Host".rjust(12), "Host alone", "Inlay alone", "Inlay inside", "Allowed")
    over = []
    for row in rows(settings):
        table.add(
            row.model, row.host, *map(figure, (row.host_us, row.inlay_us, row.hosted_us, row.allowed_us))
        )
        if row.hosted_us > row.allowed_us:
            over.append(row.model)
    print(f"\nOver what is allowed: {', '.join(over) or 'none'}")


if __name__ == "__main__":
    main()
