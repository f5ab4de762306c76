"""Times loads from the cache. Every load is in a process of its own, and each figure is a median of rounds.

opencl: a warm load and first run, over a cold one, with the driver's own cache off. The target is 0.1.
cpu: a cached load by token, over ONNX Runtime's load. The target is 0.25.

Only the cpu part needs more than NumPy.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from tools import catalog
from tools.driver import Inlay, InlayError, Json, merged, on_backend
from tools.measure import Table, figure
from tools.peers import OnnxRuntime
from tools.samples import FP16_TOLERANCE, FP32_TOLERANCE, Array, Arrays, relative_error

DEFAULT_MODELS = {"opencl": "mlperf_tiny_resnet_float", "cpu": "resnet50"}
NO_DRIVER_CACHE = {"POCL_KERNEL_CACHE": "0", "CUDA_CACHE_DISABLE": "1", "MESA_SHADER_CACHE_DISABLE": "true"}


class WrongLoadError(Exception):
    """A load did not use the cache as it should have, or gave a wrong answer."""


def find_model(inlay: Inlay, name: str) -> catalog.Model:
    if name in catalog.NAMES:
        return catalog.load(name)
    random = np.random.default_rng(0)
    inputs = {}
    for port in inlay.inspect(Path(name))["inputs"]:
        shape = [size if isinstance(size, int) else 1 for size in port["shape"]]
        inputs[port["name"]] = random.random(shape).astype(port["dtype"])
    return catalog.Model(Path(name), inputs)


def peer_load(path: Path, inputs: Arrays, threads: int) -> tuple[float, float, list[Array]]:
    """Milliseconds to load and for the first run, and the outputs."""
    OnnxRuntime.library()
    start = time.perf_counter()
    peer = OnnxRuntime(path, threads)
    loaded = time.perf_counter()
    outputs = peer.run(inputs)
    return (loaded - start) * 1e3, (time.perf_counter() - loaded) * 1e3, outputs


def median(rounds: list[Json], *keys: str) -> float:
    return statistics.median(float(sum(figures[key] for key in keys)) for figures in rounds)


class Benchmark:
    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings = settings
        self.inlay = Inlay(settings.inlay)

    def load(self, model: catalog.Model, options: Json, use: str, want: list[Array], *flags: str) -> Json:
        options = merged(options, self.settings.options)
        figures, got = self.inlay.bench(model.path, model.inputs, options, "--runs=3", "--seconds=0", *flags)
        if figures["cache"] != use:
            raise WrongLoadError(f"expected a cache {use}, not {figures['cache']}: {figures['cache_reason']}")
        exact = options.get("precision") != "fp16" and not options.get("fast_math")
        error = max(relative_error(mine, theirs) for mine, theirs in zip(got, want, strict=True))
        if error > (FP32_TOLERANCE if exact else FP16_TOLERANCE):
            raise WrongLoadError(f"after a cache {use} the outputs are off by {error:.2g}")
        return figures

    def opencl(self, name: str) -> None:
        model = find_model(self.inlay, name)
        want = self.inlay.run(model.path, model.inputs)
        rounds: dict[str, list[Json]] = {"miss": [], "hit": []}
        for _ in range(self.settings.rounds):
            with tempfile.TemporaryDirectory() as folder:
                options = on_backend("opencl", fallback=False, cache={"dir": folder})
                for use, figures in rounds.items():
                    figures.append(self.load(model, options, use, want, "--open-first"))
        table = Table(f"{model.path.stem}, ms", "Context", "Load", "First run", "Later runs")
        for title, use in (("Cold", "miss"), ("Warm", "hit")):
            keys = ("open_ms", "load_ms", "first_run_ms", "min_ms")
            table.add(title, *(figure(median(rounds[use], key)) for key in keys))

        def ratio(*keys: str) -> str:
            return f"{median(rounds['hit'], *keys) / median(rounds['miss'], *keys):.3f}"

        print(
            f"\nOpenCL, warm over cold: {ratio('load_ms', 'first_run_ms')} apart from the context, "
            f"{ratio('open_ms', 'load_ms', 'first_run_ms')} with it"
        )

    def cpu(self, name: str) -> None:
        model, threads = find_model(self.inlay, name), self.settings.threads
        rounds: dict[str, list[Json]] = {}

        def note(title: str, figures: Json) -> None:
            rounds.setdefault(title, []).append(figures)

        for _ in range(self.settings.rounds):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                load_ms, first_run_ms, want = process.submit(
                    peer_load, model.path, model.inputs, threads
                ).result()
            note(OnnxRuntime.title, {"load_ms": load_ms, "first_run_ms": first_run_ms})
            plain = {"cpu": {"threads": threads}}
            note("No cache", self.load(model, plain, "off", want))
            for way, token in (("hash", {}), ("token", {"token": "5a" * 32})):
                with tempfile.TemporaryDirectory() as folder:
                    options = {**plain, "cache": {"dir": folder, **token}}
                    note(f"Miss, by {way}", self.load(model, options, "miss", want))
                    note(f"Hit, by {way}", self.load(model, options, "hit", want))
        table = Table(f"{model.path.stem}, ms", "Load", "First run")
        for title, figures in rounds.items():
            table.add(title, figure(median(figures, "load_ms")), figure(median(figures, "first_run_ms")))
        ratio = median(rounds["Hit, by token"], "load_ms") / median(rounds[OnnxRuntime.title], "load_ms")
        print(f"\nCPU, a cached load by token over {OnnxRuntime.title}'s load: {ratio:.3f}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench load", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for part, default in DEFAULT_MODELS.items():
        text = f"a float model's path or name; with neither flag, {default}"
        parser.add_argument(f"--{part}", nargs="+", default=[], metavar="MODEL", help=text)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1, help="for both runtimes in the cpu part")
    parser.add_argument("--options", type=json.loads, default={}, help="more options for Inlay, as JSON")
    parser.add_argument("--inlay", type=Path, default=Inlay.program, help="the program to time")
    settings = parser.parse_args()
    if not settings.opencl and not settings.cpu:
        settings.opencl, settings.cpu = [DEFAULT_MODELS["opencl"]], [DEFAULT_MODELS["cpu"]]
    return settings


def main() -> None:
    settings = parse_arguments()
    os.environ.update(NO_DRIVER_CACHE)
    benchmark, failures = Benchmark(settings), []
    for measure, names in ((benchmark.opencl, settings.opencl), (benchmark.cpu, settings.cpu)):
        for name in names:
            try:
                measure(name)
            except catalog.UnavailableError as error:
                print(f"{name} is skipped: it {error}", file=sys.stderr)
            except (InlayError, WrongLoadError) as error:
                failures.append(f"{name} FAILED: {error}")
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
