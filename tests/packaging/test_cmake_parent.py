"""What a CMake parent hands to Meson. test_offline.py goes on to build such a program."""

import json
import shlex

import pytest

from tests.packaging.consumers import call, copy_consumer

pytestmark = pytest.mark.packaging

PARENT = """
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-omit-frame-pointer;-Wconversion>" "SHELL:-D SPLIT")
add_compile_options($<$<COMPILE_LANGUAGE:C>:-fonly-for-c> -fno-exceptions)
add_compile_definitions($<$<CONFIG:Debug>:IN_DEBUG> $<$<CONFIG:Release>:IN_RELEASE> TEXT="it's")
"""


def kernel_command(build):
    """Inlay's, once the step before its compilation has run."""
    call("ninja", "inlay/mesonDebug.configured", cwd=build)
    call("ninja", "build.ninja", cwd=build / "inlay/mesonDebug")
    entries = json.loads((build / "inlay/mesonDebug/compile_commands.json").read_text())
    return shlex.split(next(entry["command"] for entry in entries if entry["file"].endswith("isa.cpp")))


def test_the_parents_compiler_and_flags_reach_the_library(source, tmp_path):
    consumer = copy_consumer(tmp_path)
    (tmp_path / "parent.cmake").write_text(PARENT)
    compiler = tmp_path / "my compiler"
    compiler.write_text('#!/bin/sh\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    settings = {
        "SUBDIRECTORY": source,
        "CMAKE_PROJECT_consumer_INCLUDE": tmp_path / "parent.cmake",
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_BUILD_TYPE": "Debug",
        "CMAKE_CXX_FLAGS": "-D_GLIBCXX_ASSERTIONS -O0 -ffast-math -Werror -std=c++17",
        "INLAY_OPENCL": "OFF",
    }
    call("cmake", "-G", "Ninja", "-B", "build", *(f"-D{k}={v}" for k, v in settings.items()), cwd=consumer)

    command = kernel_command(consumer / "build")
    assert command[0] == str(compiler)
    given = {
        "-D_GLIBCXX_ASSERTIONS",
        "-g",
        "-fno-omit-frame-pointer",
        "SPLIT",
        "-DIN_DEBUG",
        '-DTEXT="it\'s"',
    }
    assert given | {"-O2", "-std=c++20"} <= set(command)
    harmful = {"-O0", "-ffast-math", "-Werror", "-Wconversion", "-std=c++17", "-fno-exceptions"}
    assert not (harmful | {"-DIN_RELEASE", "-fonly-for-c"}) & set(command)
    assert "backends/opencl" not in (consumer / "build/inlay/mesonDebug/build.ninja").read_text()
