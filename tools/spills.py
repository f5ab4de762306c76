"""Compiles the OpenCL programs of some models with Intel's and AMD's GPU compilers, and reports spills.

No GPU is needed. Intel's CPU runtime poses as each one, and the programs that Inlay builds for it are kept.
A kernel spills if it needs any scratch memory, be that for registers or for an array. The exit status is 1 if
a program does not compile, or a product, depthwise or attention kernel spills.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from tools import catalog, posing
from tools.driver import Inlay
from tools.measure import Table

MUST_NOT_SPILL = re.compile(r"(tiled_)?product|join_\w+|matvec|depthwise_\w+|attention")
VARIANT = re.compile(
    r"^#define (?:TILE_\w+|QUERIES|KEYS|\w+_WIDTH|TAPS_\w|BITS|[AQXY]_T|GATHER) (\w+)$", re.M
)


@dataclass(frozen=True)
class Kernel:
    name: str
    shape: str
    """Its SIMD width or its registers."""
    scratch_bytes: int


class CompileError(Exception):
    pass


def compile_with(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise CompileError((result.stdout + result.stderr)[-2000:])
    return result.stdout


def field(name: str, text: str) -> str:
    return str(re.findall(rf"\b{name}: +(\w+)", text)[0])


# This compiler declares the function of cl_khr_integer_dot_product but has no body for it, and would keep a
# stack for the call. Its own name for the instruction gives the kernel that newer drivers compile.
INTEL_BYTE_DOT = """int __builtin_IB_dp4a_us(int, int, int);
#define dot_4x8packed_us_int(a, b) __builtin_IB_dp4a_us(0, a, b)
"""


def for_intel(program: Path, options: str, settings: argparse.Namespace) -> list[Kernel]:
    source = program.with_name("source")
    source.write_text(INTEL_BYTE_DOT + program.read_text())
    compile_with(
        *(settings.ocloc, "compile", "-file", source, "-device", settings.intel, "-options", options),
        *("--format", "zebin", "-out_dir", program.parent, "-output", "binary", "-output_no_suffix"),
    )
    # The binary describes its kernels in a section of YAML.
    binary = (program.parent / "binary").read_bytes().decode(errors="replace")
    described = binary.partition("\nkernels:")[2].partition("kernels_misc_info")[0]
    return [
        Kernel(
            field("name", entry),
            f"SIMD {field('simd_size', entry)}",
            sum(map(int, re.findall(r"usage: +(?:single|spill_fill|private)_space\s+size: +(\d+)", entry))),
        )
        for entry in re.split(r"\n  - (?=name:)", described)[1:]
    ]


def for_amd(program: Path, options: str, settings: argparse.Namespace) -> list[Kernel]:
    target = ("-target", "amdgcn-amd-amdhsa", f"-mcpu={settings.amd}")
    flags = ["-x", "cl", "-O3", f"--rocm-device-lib-path={settings.device_libraries}", *options.split()]
    listing = compile_with(settings.clang, *target, *flags, "-S", "-o", "-", program)
    return [
        Kernel(
            field("name", entry),
            f"{field('vgpr_count', entry)} VGPRs",
            int(field("private_segment_fixed_size", entry)),
        )
        for entry in re.split(
            r"\n  - ", listing.partition("amdhsa.kernels:")[2].partition("amdhsa.target")[0]
        )[1:]
    ]


COMPILERS: dict[str, Callable[[Path, str, argparse.Namespace], list[Kernel]]] = {
    "intel": for_intel,
    "amd": for_amd,
}


def record_programs(gpu: str, folder: Path, settings: argparse.Namespace) -> None:
    inlay = Inlay(settings.inlay)
    variables = {**posing.environment(gpu, "intel"), "INLAY_POSE_RECORD": str(folder)}
    with mock.patch.dict(os.environ, variables):
        for name in settings.models:
            print(f"Building the programs of {name} for {gpu}", file=sys.stderr)
            if name == "check":
                result = inlay.call("devices", "--check", "--only", "opencl")
                if result.returncode:
                    sys.exit(result.stdout + result.stderr)
                continue
            model = catalog.load(name)
            for precision in settings.precision:
                options = {"backends": ["opencl"], "precision": precision, "opencl": {"gemm": "own"}}
                inlay.inspect(model.path, model.inputs, options)


def report(gpu: str, programs: list[Path], settings: argparse.Namespace) -> list[str]:
    """Prints a table, and gives what is wrong."""
    faults = [] if programs else [f"nothing was built for {gpu}; is the OpenCL loader too old for layers?"]
    table = Table(f"Kernel on {getattr(settings, gpu)}", "Compiled as", "Scratch bytes", name_width=72)
    counts = [0, 0]
    for program in programs:
        text = program.read_text()
        file = re.findall(r'^#line 1 "(.*)"', text, re.M)[-1]
        variant = " ".join(VARIANT.findall(text.partition("#line")[0]))
        try:
            kernels = COMPILERS[gpu](program, text.partition("\n")[0].removeprefix("// "), settings)
        except CompileError as error:
            faults.append(f"{file} ({variant}) does not compile for {gpu}:\n{error}")
            continue
        if not kernels:
            faults.append(f"the compiler for {gpu} describes no kernel of {file}")
        for kernel in kernels:
            spills = kernel.scratch_bytes > 0
            counts[spills] += 1
            if spills or settings.all:
                table.add(f"{kernel.name} {variant}", kernel.shape, str(kernel.scratch_bytes))
            if spills and MUST_NOT_SPILL.fullmatch(kernel.name):
                faults.append(f"{kernel.name} ({variant}) spills on {gpu}")
    print(
        f"\n{len(programs)} programs with {sum(counts)} kernels, of which {counts[True]} spill.", flush=True
    )
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev spills", description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=["mobilenet_v2", "resnet50", "vit_b_16", "minilm", "check"],
        help="test models, or `check` for the samples of `inlay devices --check`, which cover decoders",
    )
    parser.add_argument("--precision", nargs="+", choices=("fp32", "fp16"), default=["fp32", "fp16"])
    parser.add_argument("--gpus", nargs="+", choices=COMPILERS, default=list(COMPILERS))
    parser.add_argument("--intel", default="tgllp", help="the device for ocloc")
    parser.add_argument("--amd", default="gfx1030", help="the processor for clang")
    parser.add_argument("--all", action="store_true", help="also list the kernels that do not spill")
    parser.add_argument("--inlay", type=Path, default=Inlay.program)
    for tool in ("--ocloc", "--clang", "--device-libraries"):
        parser.add_argument(tool, required=True, help=argparse.SUPPRESS)
    settings = parser.parse_args()
    faults = []
    for gpu in settings.gpus:
        with tempfile.TemporaryDirectory() as folder:
            record_programs(gpu, Path(folder), settings)
            faults += report(gpu, sorted(Path(folder).glob("*.cl")), settings)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
