"""Times Inlay's OpenCL path beside PyTorch, with data on the device.

Models get made-up weights and are exported on the spot, so nothing is downloaded. Inlay's outputs are
checked against PyTorch's in fp32, and those of an int8 model against the processor's, exactly. A time is
the best round's median, since a shared host slows launches for a second at a time. The ratio is Inlay's
time over the better of CUDA-graph replay and torch.compile, which run an int8 model's original in fp16.
"""

import argparse
import contextlib
import ctypes
import json
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from tools import networks, samples
from tools.bench_gpu_tokens import DECODERS, Decoder, report
from tools.compare import Answer, WrongAnswerError
from tools.driver import Inlay, InlayError, Json, merged
from tools.measure import Table, figure, summary
from tools.paths import CACHE
from tools.peer_process import PeerProcess

TOLERANCES = {"fp32": samples.FP32_TOLERANCE, "fp16": samples.FP16_TOLERANCE, "int8": 0.0}
CORES = len(os.sched_getaffinity(0))
CLASSIC = ["mobilenet_v2", "resnet50", "vit_b_16", "minilm"]
RIVALS = ["replay", "compiled"]
QUANTISED = ["mobilenet_v2", "resnet50"]
# `inlay run` ends before the kernels that are built in the background are ready.
BUILT_AT_LOAD: Json = {"opencl": {"builds": "load"}}


@dataclass
class Case:
    model: str
    batch: int
    precision: str
    inputs: samples.Arrays
    answer: Answer
    peer: PeerProcess

    @property
    def path(self) -> Path:
        return model_path(self.model + "_int8" * (self.precision == "int8"), self.batch)

    @property
    def half(self) -> bool:
        """Whether PyTorch runs it in fp16."""
        return self.precision != "fp32"


def options_for(precision: str, extra: Json) -> Json:
    own = {
        "backends": ["opencl"],
        "fallback": False,
        "precision": "fp32" if precision == "int8" else precision,
    }
    return merged(own, extra)


def model_path(name: str, batch: int) -> Path:
    return CACHE / "models" / "made_up" / f"{name}_batch{batch}.onnx"


def export(name: str, batch: int, quantised: bool) -> None:
    """For a process of its own, which must leave the GPU to the peer."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if not model_path(name, batch).exists():
        networks.export(networks.made_up(name, batch), model_path(name, batch))
    if quantised and not model_path(f"{name}_int8", batch).exists():
        networks.quantise(model_path(name, batch), model_path(f"{name}_int8", batch), batch)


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
        self.rivals: list[str] = [] if settings.no_peer or not torch.cuda.device_count() else settings.rivals
        self.compilations: list[Future[None]] = []
        self.decoder_options = options_for("fp16", settings.options[0])

    def note(self, text: str) -> None:
        print(f"[{time.perf_counter() - self.start:.0f} s] {text}", file=sys.stderr, flush=True)

    def precisions_of(self, name: str) -> list[str]:
        usual = ["fp16"] if name in networks.GENERATIVE else ["fp32", "fp16"] + ["int8"] * (name in QUANTISED)
        return list(self.settings.precision or usual)

    def batches_of(self, name: str) -> list[int]:
        return list(self.settings.batch or ([1] if name in networks.GENERATIVE else [1, 32]))

    def make_cases(self, peer: PeerProcess) -> list[Case]:
        inputs, outputs = peer.ask("sample")
        cases = []
        for precision in self.precisions_of(peer.name):
            answer = Answer(outputs, [TOLERANCES[precision]] * len(outputs))
            cases.append(Case(peer.name, peer.batch, precision, inputs, answer, peer))
        for half in {case.half for case in cases} if self.rivals else ():
            peer.ask("capture", half)
        return cases

    def prepare(self) -> list[Case]:
        names = [name for name in self.settings.models if name not in DECODERS]
        pairs = [(name, batch) for name in names for batch in self.batches_of(name)]
        with ProcessPoolExecutor(CORES, multiprocessing.get_context("fork")) as pool:
            exports = [pool.submit(export, *pair, "int8" in self.precisions_of(pair[0])) for pair in pairs]
            peers = [PeerProcess(*pair) for pair in pairs]
            for made in [peer.start("load") for peer in peers]:
                made.result()
            # One at a time, since cuDNN times its algorithms.
            cases = [case for peer in peers for case in self.make_cases(peer)]
            forms = {(case.peer, case.half) for case in cases} if "compiled" in self.rivals else set()
            self.compilations = [peer.start("compile", half) for peer, half in forms]
            for task in exports:
                task.result()
        self.note("models are exported")
        return cases

    def warm_up(self, cases: list[Case], decoders: list[Decoder]) -> None:
        """Compiles kernels on every core at once, so that the timed loads, one at a time, are short."""

        def run_once(case: Case) -> None:
            if case.precision == "int8":
                exact = self.inlay.run(case.path, case.inputs, {"backends": ["cpu"]})
                case.answer = Answer(exact, case.answer.tolerances)
            for extra in self.settings.options:
                options = merged(options_for(case.precision, extra), BUILT_AT_LOAD)
                with contextlib.suppress(InlayError):  # The timed run will report it.
                    self.inlay.run(case.path, case.inputs, options)

        with ThreadPoolExecutor(CORES) as pool:
            tasks = [pool.submit(decoder.prepare, self.decoder_options) for decoder in decoders]
            for task in tasks + [pool.submit(run_once, case) for case in cases] + self.compilations:
                task.result()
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
        built = merged(options, BUILT_AT_LOAD)
        log = self.inlay.finished("run", case.path, case.inputs, built, "--verbose").stderr
        chained = re.search(r"were sent as (\d+) launches", log)
        return kernels, int(chained[1]) if chained else kernels

    def check_peer(self, case: Case) -> None:
        for rival in self.rivals if case.precision != "int8" else ():
            for outputs in case.peer.ask("outputs", rival, case.half):
                for complaint in case.answer.complaints(outputs)[:1]:
                    self.note(f"PyTorch's own {case.model} ({rival}, {case.precision}): {complaint}")

    def time_peer(self, case: Case, rival: str) -> float:
        return float(case.peer.ask("median_ms", rival, case.half, self.settings.seconds))

    def time_rounds(self, case: Case, options: Json) -> tuple[float, dict[str, float], float]:
        """The best rounds of Inlay and of its rivals, and the error. Leaves `options` tuned."""
        own, rivals = [], dict.fromkeys(self.rivals, float("inf"))
        for _ in range(self.settings.rounds):
            own.append(self.time_inlay(case, options, "--resident"))
            # Later loads use what the first one found, and get no more time to tune.
            options["opencl"]["tuning"] = "off"
            rivals = {rival: min(best, self.time_peer(case, rival)) for rival, best in rivals.items()}
        return min(own)[0], rivals, max(error for _, error in own)

    def measure(self, case: Case, table: Table) -> None:
        self.check_peer(case)
        eager = self.time_peer(case, "eager") if self.rivals else None
        for index, extra in enumerate(self.settings.options):
            kind = f"{case.precision}, batch {case.batch}" + f" #{index}" * (len(self.settings.options) > 1)
            title = f"{case.model}, {kind}"
            options = options_for(case.precision, merged({"opencl": {"tuning": self.settings.tuning}}, extra))
            if options["opencl"]["tuning"] != "off":
                options["opencl"]["tuning_file"] = str(self.scratch / f"{title}.tunings")
            try:
                resident, rivals, error = self.time_rounds(case, options)
                host = self.time_inlay(case, options)[0] if self.settings.host else None
                counts = self.count_launches(case, options) if self.settings.profile else ("-", "-")
            except (InlayError, WrongAnswerError) as failure:
                self.failures.append(f"{title} FAILED: {failure}")
                self.note(self.failures[-1])
                continue
            ratio = resident / min(rivals.values()) if rivals else None
            if ratio:
                self.ratios["generative, " * (case.model in networks.GENERATIVE) + kind].append(ratio)
            times = map(figure, (resident, host, eager, rivals.get("replay"), rivals.get("compiled")))
            table.add(title, *times, f"{ratio:.2f}" if ratio else "-", *map(str, counts), f"{error:.0e}")

    def run(self) -> None:
        expose_nvidia_driver(self.scratch)
        devices = json.loads(self.inlay.call("devices", "--json").stdout)["devices"]
        names = [
            device["name"] for device in devices if device["backend"] == "opencl" and device["available"]
        ]
        if not names:
            sys.exit("no OpenCL device was found; `inlay devices` says why")
        cases = self.prepare()
        wanted = [name for name in self.settings.models if name in DECODERS]
        decoders = [Decoder(name, bits, self.inlay, self.scratch) for name in wanted for bits in (16, 4)]
        self.warm_up(cases, decoders)

        rival = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU, so it is not timed"
        print(f"OpenCL: {', '.join(names)}, tuning {self.settings.tuning}")
        print(f"PyTorch {torch.__version__}: {rival}")
        columns = (
            "Inlay",
            "Host to host",
            "Eager",
            "Replay",
            "Compiled",
            "Ratio",
            "Kernels",
            "Launches",
            "Error",
        )
        table = Table("ms", *columns, name_width=40)
        for case in cases:
            self.measure(case, table)
        print()
        for kind, ratios in self.ratios.items():
            print(f"{kind}: {summary(ratios)}")
        if decoders:
            report(decoders, self.decoder_options, self.settings.rounds, self.settings.bandwidth)
        if self.settings.profile:
            self.settings.profile.write_text("".join(self.profiles))
        self.note("done")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench gpu", description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=[*CLASSIC, *networks.GENERATIVE, *DECODERS],
        metavar="MODEL",
        help="one of the defaults (%(default)s), any torchvision classifier, or products_ROWSxNARROWxWIDE",
    )
    parser.add_argument(
        "--precision", nargs="+", choices=TOLERANCES, help="by default, those usual for a model"
    )
    parser.add_argument(
        "--batch", nargs="+", type=int, help="by default 1, and 32 too unless it is generative"
    )
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=RIVALS)
    parser.add_argument("--bandwidth", type=float, help="of the device's memory in GB/s, for the decoders")
    parser.add_argument("--tuning", choices=("off", "fast", "full"), default="off")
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
