"""Times Inlay's OpenCL path beside PyTorch, eager and as CUDA-graph replay, with data on the device.

Models get made-up weights and are exported on the spot, so nothing is downloaded. Inlay's outputs are
checked against PyTorch's in fp32. A time is the best round's median, since a shared host slows
launches for a second at a time. The ratio is Inlay's time over the replay's.
"""

import argparse
import contextlib
import ctypes
import itertools
import json
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from tools import networks, samples, torch_peer
from tools.compare import Answer, WrongAnswerError
from tools.driver import Inlay, InlayError, Json, merged
from tools.measure import Table, figure, summary
from tools.paths import CACHE

TOLERANCES = {"fp32": samples.FP32_TOLERANCE, "fp16": samples.FP16_TOLERANCE}
CORES = len(os.sched_getaffinity(0))


@dataclass
class Case:
    model: str
    batch: int
    precision: str
    inputs: samples.Arrays
    answer: Answer
    peer: torch_peer.TorchPeer | None

    @property
    def path(self) -> Path:
        return model_path(self.model, self.batch)

    def options(self, extra: Json) -> Json:
        return merged({"backends": ["opencl"], "fallback": False, "precision": self.precision}, extra)


def model_path(name: str, batch: int) -> Path:
    return CACHE / "models" / "made_up" / f"{name}_batch{batch}.onnx"


def export(name: str, batch: int) -> None:
    """For a process of its own, which must leave the GPU to the peer."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if not model_path(name, batch).exists():
        networks.export(networks.made_up(name, batch), model_path(name, batch))


def expose_nvidia_driver(folder: Path) -> None:
    """Containers often have NVIDIA's OpenCL library without the file that tells the loader about it."""
    library = "libnvidia-opencl.so.1"
    if "OCL_ICD_VENDORS" not in os.environ and not any(Path("/etc/OpenCL/vendors").glob("nvidia*")):
        with contextlib.suppress(OSError):
            ctypes.CDLL(library)
            (folder / "nvidia.icd").write_text(library + "\n")
            os.environ["OCL_ICD_VENDORS"] = f"{folder}/"


class Benchmark:
    def __init__(self, settings: argparse.Namespace, scratch: Path) -> None:
        self.settings, self.scratch = settings, scratch
        self.inlay = Inlay(settings.inlay)
        self.start = time.perf_counter()
        self.ratios: dict[str, list[float]] = defaultdict(list)
        self.failures: list[str] = []
        self.profiles: list[str] = []

    def note(self, text: str) -> None:
        print(f"[{time.perf_counter() - self.start:.0f} s] {text}", file=sys.stderr, flush=True)

    def make_cases(self, name: str, batch: int) -> list[Case]:
        network = networks.made_up(name, batch)
        inputs = {port: value.numpy() for port, value in network.inputs.items()}
        on_gpu = torch.cuda.is_available()
        cases = []
        with torch.no_grad():
            outputs = torch_peer.right_outputs(network, "cuda" if on_gpu else "cpu")
            for precision in self.settings.precision:
                timed = on_gpu and not self.settings.no_peer
                peer = torch_peer.TorchPeer(network, precision == "fp16") if timed else None
                answer = Answer(outputs, [TOLERANCES[precision]] * len(outputs))
                cases.append(Case(name, batch, precision, inputs, answer, peer))
        return cases

    def prepare(self) -> list[Case]:
        pairs = list(itertools.product(self.settings.models, self.settings.batch))
        # The exporters are forked before this process touches CUDA, and work while it prepares the peer.
        with ProcessPoolExecutor(min(CORES, len(pairs)), multiprocessing.get_context("fork")) as pool:
            exports = [pool.submit(export, *pair) for pair in pairs]
            torch_peer.configure()
            cases = [case for pair in pairs for case in self.make_cases(*pair)]
            self.note("PyTorch is ready")
            for task in exports:
                task.result()
        self.note("models are exported")
        return cases

    def fill_driver_cache(self, cases: list[Case]) -> None:
        """Compiles kernels on every core at once, so that the timed loads, one at a time, are short."""

        def run_once(case: Case, extra: Json) -> None:
            with contextlib.suppress(InlayError):  # The timed run will report it.
                self.inlay.run(case.path, case.inputs, case.options(extra))

        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(run_once, *zip(*itertools.product(cases, self.settings.options), strict=True)))
        self.note("kernels are compiled")

    def time_inlay(self, case: Case, options: Json, *flags: str) -> tuple[float, float]:
        """The median in milliseconds, and the error."""
        seconds = ("--seconds", str(self.settings.seconds))
        figures, outputs = self.inlay.bench(case.path, case.inputs, options, *seconds, *flags)
        case.answer.check(outputs)
        return figures["median_ms"], max(case.answer.errors(outputs))

    def count_launches(self, case: Case, options: Json) -> tuple[int, int]:
        """The kernels of a run, and the launches that they are sent as."""
        trace = self.scratch / "trace.json"
        profile = self.inlay.on_model("profile", case.path, case.inputs, options, "--trace", trace)
        self.profiles.append(f"\n{case.model}, {case.precision}, batch {case.batch}\n{profile}")
        algorithms = [event["args"]["algorithm"] for event in json.loads(trace.read_text())["traceEvents"]]
        # Transfers have no algorithm, and a step says so if it is not one launch.
        counts = [re.search(r"(\d+) launches", algorithm) for algorithm in algorithms if algorithm]
        kernels = sum(int(count[1]) if count else 1 for count in counts)
        log = self.inlay.finished("run", case.path, case.inputs, options, "--verbose").stderr
        chained = re.search(r"were sent as (\d+) launches", log)
        return kernels, int(chained[1]) if chained else kernels

    def check_peer(self, case: Case) -> None:
        for outputs in case.peer.outputs() if case.peer else ():
            for complaint in case.answer.complaints(outputs):
                self.note(f"PyTorch's own {case.precision} {complaint}")

    def time_rounds(self, case: Case, options: Json) -> tuple[float, float | None, float]:
        """The best rounds of Inlay and of graph replay, and the error. Leaves `options` tuned."""
        own, replays = [], []
        for _ in range(self.settings.rounds):
            own.append(self.time_inlay(case, options, "--resident"))
            # Later loads use what the first one found, and get no more time to tune.
            options["opencl"]["tuning"] = "off"
            if case.peer:
                replays.append(case.peer.replay_ms(self.settings.seconds))
        return min(own)[0], min(replays, default=None), max(error for _, error in own)

    @torch.no_grad()
    def measure(self, case: Case, table: Table) -> None:
        self.check_peer(case)
        eager = case.peer.eager_ms(self.settings.seconds) if case.peer else None
        for index, extra in enumerate(self.settings.options):
            kind = f"{case.precision}, batch {case.batch}" + f" #{index}" * (len(self.settings.options) > 1)
            title = f"{case.model}, {kind}"
            options = case.options(merged({"opencl": {"tuning": self.settings.tuning}}, extra))
            if options["opencl"]["tuning"] != "off":
                options["opencl"]["tuning_file"] = str(self.scratch / f"{title}.tunings")
            try:
                resident, replay, error = self.time_rounds(case, options)
                host = self.time_inlay(case, options)[0] if self.settings.host else None
                counts = self.count_launches(case, options) if self.settings.profile else ("-", "-")
            except (InlayError, WrongAnswerError) as failure:
                self.failures.append(f"{title} FAILED: {failure}")
                self.note(self.failures[-1])
                continue
            if replay:
                self.ratios[kind].append(resident / replay)
            ratio = f"{resident / replay:.2f}" if replay else "-"
            times = map(figure, (resident, host, eager, replay))
            table.add(title, *times, ratio, *map(str, counts), f"{error:.0e}")

    def run(self) -> None:
        expose_nvidia_driver(self.scratch)
        devices = json.loads(self.inlay.call("devices", "--json").stdout)["devices"]
        names = [
            device["name"] for device in devices if device["backend"] == "opencl" and device["available"]
        ]
        if not names:
            sys.exit("no OpenCL device was found; `inlay devices` says why")
        cases = self.prepare()
        self.fill_driver_cache(cases)

        rival = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU, so it is not timed"
        print(f"OpenCL: {', '.join(names)}, tuning {self.settings.tuning}")
        print(f"PyTorch {torch.__version__}: {rival}")
        columns = ("Inlay", "Host to host", "Eager", "Replay", "Ratio", "Kernels", "Launches", "Error")
        table = Table("ms", *columns, name_width=40)
        for case in cases:
            self.measure(case, table)
        print()
        for kind, ratios in self.ratios.items():
            print(f"{kind}: {summary(ratios)}")
        if self.settings.profile:
            self.settings.profile.write_text("".join(self.profiles))
        self.note("done")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench gpu", description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=["mobilenet_v2", "resnet50", "vit_b_16", "minilm"],
        metavar="MODEL",
        help="minilm, any torchvision classifier, or products_ROWSxNARROWxWIDE to compare with cuBLAS",
    )
    parser.add_argument("--precision", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    parser.add_argument("--batch", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--tuning", choices=("off", "fast", "full"), default="fast")
    parser.add_argument("--options", type=json.loads, action="append", help="JSON; repeat it to compare")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.2, help="per round and runtime")
    parser.add_argument("--host", action="store_true", help="also time host memory in to host memory out")
    parser.add_argument("--no-peer", action="store_true", help="use PyTorch only to check the outputs")
    parser.add_argument("--profile", type=Path, metavar="FILE", help="write profiles; count launches")
    parser.add_argument("--inlay", type=Path, default=Inlay.program, help="time this program; build nothing")
    settings = parser.parse_args()
    settings.options = settings.options or [{}]
    return settings


def main() -> None:
    settings = parse_arguments()
    torch.set_num_threads(1)  # Each process must make the very same weights.
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(settings, Path(scratch))
        benchmark.run()
    sys.exit("\n".join(benchmark.failures) or 0)


if __name__ == "__main__":
    main()
