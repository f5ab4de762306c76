"""Every C and C++ block of the manual is compiled, taken from the Markdown itself.

A block needs no markup. It is the first of these that fits:

- An excerpt: whole lines of a source that the build compiles, however they are indented.
- A whole program, or C: a translation unit of its own.
- Statements: the body of a function that returns `inlay::Status`, and sees snippet_context.hpp.
  Its `#include` lines are moved out. All of these share one unit.
"""

import functools
import itertools
import json
import re
import shlex
import subprocess

import pytest
from project_includes import with_includes

from tools.pages import Block, manual
from tools.paths import BUILD, ROOT

BLOCKS = [block for page in manual(ROOT) for block in page.blocks]
OTHER_LANGUAGES = {"sh", "console", "text", "json", "jsonc", "meson", "cmake", "ini", "python", "xml"}
INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)

# meson.build links the whole program on each of these pages. This is what it must print.
PRINTED = {
    "README": "That is a 1.\n",
    "backends": "Neg on negate\nSoftmax on cpu\n0.880797 0.119203\n",
}


@functools.cache
def compile_commands():
    return json.loads((BUILD / "compile_commands.json").read_text())


def unindented(text):
    return "\n" + "".join(line.strip() + "\n" for line in text.splitlines())


@functools.cache
def compiled_files():
    sources = ((BUILD / entry["file"]).resolve() for entry in compile_commands())
    return with_includes(file for file in sources if not file.is_relative_to(BUILD.resolve()))


def has_opencl():
    return any(file.is_relative_to(ROOT / "src/backends/opencl") for file in compiled_files())


@functools.cache
def quotable_text():
    files = set(compiled_files())
    if not has_opencl():
        # Which sources a full build would add cannot be told from here, so that build has the last word.
        files.update(
            file for name in ("examples", "src/backends/opencl") for file in (ROOT / name).rglob("*.[ch]pp")
        )
    return "\0".join(unindented(file.read_text()) for file in files)


def needs_compiling(block):
    if block.is_program and block.page.stem in PRINTED:
        return False
    if "opencl::" in block.code and not has_opencl():
        return False
    return unindented(block.code) not in quotable_text()


def shared_unit(blocks):
    includes, functions = [], []
    for number, block in enumerate(blocks):
        includes += INCLUDE.findall(block.code)
        body = block.located(INCLUDE.sub("", block.code))
        functions.append(f"inlay::Status snippet_{number}() {{\n{body}return {{}}; }}")
    return "\n".join(['#include "tests/docs/snippet_context.hpp"', *includes, *functions])


def compiler_errors(source, language):
    dialect = ["-xc", "-std=c99"] if language == "c" else ["-xc++", "-std=c++20"]
    # A snippet may end without using what it made, but may not drop a Status.
    warnings = ["-Wall", "-Werror", "-Wno-unused-variable", "-Wno-unused-but-set-variable"]
    setting = [f"-I{ROOT}", f"-I{ROOT / 'include'}", f"-DINLAY_WITH_OPENCL={int(has_opencl())}"]
    built_with = next(entry["command"] for entry in compile_commands() if entry["file"].endswith(".cpp"))
    compiler = itertools.takewhile(lambda word: not word.startswith("-"), shlex.split(built_with))
    command = [*compiler, *dialect, *warnings, *setting, "-fsyntax-only", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, timeout=600)
    return f"{result.stderr}exit status {result.returncode}\n" if result.returncode else ""


def errors_in(blocks):
    blocks = [block for block in blocks if block.language in ("c", "cpp") and needs_compiling(block)]
    alone = [block for block in blocks if block.language == "c" or block.is_program]
    units = [(block.located(), block.language) for block in alone]
    if statements := [block for block in blocks if block not in alone]:
        units.append((shared_unit(statements), "cpp"))
    return "".join(compiler_errors(*unit) for unit in units)


def test_every_block_names_its_language():
    unknown = [str(block) for block in BLOCKS if block.language not in {"c", "cpp", *OTHER_LANGUAGES}]
    assert not unknown, "a block that is not marked `cpp` or `c` is not compiled"


def test_snippets_compile():
    assert any(block.language == "cpp" and needs_compiling(block) for block in BLOCKS)
    if errors := errors_in(BLOCKS):
        pytest.fail(errors, pytrace=False)


def test_a_broken_snippet_is_reported_at_its_place_in_the_page():
    excerpt = "Terms determinant(const Call& call) { return {emit(op::Determinant{}, {call.input(0)})}; }\n"
    snippets = {
        10: ("cpp", excerpt),
        20: ("cpp", excerpt.replace("input(0)", "input(1)")),
        30: ("cpp", "INLAY_TRY(runner.run());\n"),
        40: ("cpp", "#include <span>\nINLAY_TRY(runner.walk());\n"),
        50: ("cpp", "runner.run();\n"),
        60: ("cpp", "int main() { return missing; }\n"),
        70: ("c", "#include <inlay/plugin.h>\nint version = INLAY_PLUGIN_ABI_VERSION;\n"),
        80: ("c", "class Plugin {};\n"),
    }
    errors = errors_in([Block(ROOT / "page.md", line, *snippet) for line, snippet in snippets.items()])
    assert {int(line) for line in re.findall(r"page\.md:(\d+):\d+: error", errors)} == {20, 41, 50, 60, 80}


@pytest.mark.parametrize("page", PRINTED)
def test_whole_program_runs(page):
    program = BUILD / "tests" / "docs" / f"{page}_program"
    result = subprocess.run([program], cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert (result.returncode, result.stdout) == (0, PRINTED[page]), result.stderr
