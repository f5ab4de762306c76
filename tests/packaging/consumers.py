"""Builds the C++ and C consumers against an installed Inlay, and checks what they print."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np

from tools import peers, samples
from tools.paths import ROOT

DIGITS = ROOT / "examples/digits.onnx"
CC = shlex.split(os.environ.get("CC", "cc"))
CXX = shlex.split(os.environ.get("CXX", "c++"))
WARNINGS = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
JOBS = f"-j{len(os.sched_getaffinity(0))}"


def call(*command, cwd=None, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result.stdout


def check_scores(program, **variables):
    ramp = np.arange(64, dtype=np.float32).reshape(1, 1, 8, 8) / 64
    want = 2 * peers.oracle(DIGITS).run({"pixels": ramp})[0].ravel()
    got = np.array(call(program, DIGITS, **variables).split(), np.float32)
    assert samples.relative_error(got, want) < samples.FP32_TOLERANCE


def links_shared_inlay(program):
    return "libinlay.so" in call("readelf", "--dynamic", program)


def copy_consumer(folder):
    return Path(shutil.copytree(Path(__file__).parent / "consumer", folder / "consumer"))


def pkg_config(prefix):
    query = ("pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", "inlay")
    return call(*query, PKG_CONFIG_PATH=prefix / "lib/pkgconfig").split()


def check_pkg_config(consumer, prefix, shared):
    call(*CXX, "-std=c++20", *WARNINGS, "main.cpp", *pkg_config(prefix), "-o", "consumer", cwd=consumer)
    assert links_shared_inlay(consumer / "consumer") == shared
    check_scores(consumer / "consumer", LD_LIBRARY_PATH=prefix / "lib")


def check_cmake(consumer, prefix, kind):
    call("cmake", "-G", "Ninja", "-B", "cmake", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=consumer)
    call("cmake", "--build", "cmake", cwd=consumer)
    assert links_shared_inlay(consumer / "cmake/consumer") == (kind != "static")
    check_scores(consumer / "cmake/consumer")
    if kind != "shared":
        assert not links_shared_inlay(consumer / "cmake/static_consumer")
        check_scores(consumer / "cmake/static_consumer")


def check_c_alone(folder, prefix, kind):
    """With no C++ compiler, which would bring its own libraries."""
    project = Path(shutil.copytree(Path(__file__).parent / "c_consumer", folder / "c_consumer"))
    shutil.copy(ROOT / "examples/from_c.c", project)
    call(*CC, "-std=c99", *WARNINGS, "from_c.c", *pkg_config(prefix), "-o", "from_c", cwd=project)
    call("cmake", "-G", "Ninja", "-B", "cmake", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=project)
    call("cmake", "--build", "cmake", cwd=project)
    for program in (project / "from_c", project / "cmake/from_c"):
        assert links_shared_inlay(program) == (kind != "static")
        assert call(program, DIGITS, LD_LIBRARY_PATH=prefix / "lib").count(": a 7, ") == 2
