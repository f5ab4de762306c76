"""Checks the format and lint of C++ and Python files. clang-tidy skips what has passed unchanged."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tools.overlays import overlay
from tools.paths import BUILD, CACHE, ROOT

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
MEANINGFUL_FLAG = re.compile(r"-(I|isystem|D|U|std=|m|pthread|fno-(exceptions|rtti)|W(?!error))")
DEFAULT_FLAGS = ("-std=c++20", "-I.", "-I..", "-I../include", "-Wall")
# The build has no commands for these.
BUILT_WITH_EXECUTORCH = (
    ROOT / "src/hosts/executorch/backend.cpp",
    ROOT / "tests/hosts/executorch/application/main.cpp",
)
EXTRA_FLAGS = ("-Wno-unknown-warning-option",)
# Files in a folder of such a name need that system's headers, so its port lints them.
OTHER_SYSTEMS = ("windows", "macos", "aarch64")


def system_of(file: Path) -> str | None:
    return next((name for name in OTHER_SYSTEMS if name in file.relative_to(ROOT).parts), None)


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


@functools.cache
def direct_includes(file: Path, folders: tuple[Path, ...]) -> list[Path]:
    places = (
        [folder / name for folder in (file.parent, *folders) if (folder / name).is_file()]
        for name in INCLUDE.findall(file.read_text())
    )
    return [found[0].resolve() for found in places if found]


@dataclass(frozen=True)
class Unit:
    """A file for clang-tidy. Paths in its flags are relative to the build folder."""

    file: Path
    flags: tuple[str, ...]

    @functools.cached_property
    def sources(self) -> set[Path]:
        """The file and every header of the project that it may include."""
        named = ((BUILD / flag[2:]).resolve() for flag in self.flags if flag.startswith("-I"))
        folders = tuple(folder for folder in named if folder.is_relative_to(ROOT))
        found, pending = set(), [self.file]
        while pending:
            file = pending.pop()
            if file not in found and file.is_relative_to(ROOT):
                found.add(file)
                pending += direct_includes(file, folders)
        return found

    def fingerprint(self, tool_version: str) -> str:
        """Holds no absolute path, so that every checkout shares one cache."""
        digest = hashlib.sha256(f"{tool_version} {self.flags}".replace(str(ROOT), "").encode())
        for file in (self.file, ROOT / ".clang-tidy", *sorted(self.sources)):
            digest.update(bytes(file.relative_to(ROOT)) + b"\0" + file.read_bytes())
        return digest.hexdigest()


def generate_sources() -> None:
    """Brings the list of compile commands and the generated headers up to date."""
    output_of("ninja", "-C", str(BUILD), "build.ninja")
    targets = json.loads((BUILD / "meson-info/intro-targets.json").read_text())
    files = [file for target in targets if target["type"] == "custom" for file in target["filename"]]
    headers = [os.path.relpath(file, BUILD) for file in files if file.endswith((".h", ".hpp", ".inc"))]
    if headers:
        output_of("ninja", "-C", str(BUILD), *headers)


def executorch_flags() -> tuple[str, ...]:
    headers = overlay("executorch") / "executorch/include"
    folders = (
        f"-isystem{folder}" for folder in (headers, headers / "executorch/runtime/core/portable_type/c10")
    )
    return ("-std=c++17", "-I../include", "-Wall", "-Wextra", "-DC10_USING_CUSTOM_GENERATED_MACROS", *folders)


def units_for(files: list[Path]) -> list[Unit]:
    """Each source, and for each header that none of those includes, a source that does or the header."""
    compiled = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        file = (BUILD / entry["file"]).resolve()
        if file.is_relative_to(ROOT) and not file.is_relative_to(BUILD) and file.exists():
            compiled[file] = Unit(file, tuple(filter(MEANINGFUL_FLAG.match, shlex.split(entry["command"]))))
    for file in BUILT_WITH_EXECUTORCH:
        if any(other.parent == file.parent for other in files):
            compiled[file] = Unit(file, executorch_flags())
    units: list[Unit] = []
    for file in sorted(files, key=lambda file: file.suffix != ".cpp"):
        if file in compiled:
            units.append(compiled[file])
        elif not any(file in unit.sources for unit in units):
            readers = (unit for unit in compiled.values() if file in unit.sources)
            units.append(min(readers, key=lambda unit: len(unit.sources), default=Unit(file, DEFAULT_FLAGS)))
    return units


def tidy(program: str, files: list[Path], target_flags: list[str]) -> bool:
    generate_sources()
    version = output_of(program, "--version").partition("Host CPU")[0] + " ".join(EXTRA_FLAGS)
    passed = CACHE / "lint"
    passed.mkdir(parents=True, exist_ok=True)
    stamps = {unit: passed / unit.fingerprint(version) for unit in units_for(files)}
    changed = [unit for unit, stamp in stamps.items() if not stamp.exists()]
    print(f"{program}: checking {len(changed)} of {len(stamps)} files", flush=True)

    def check(unit: Unit) -> bool:
        command = [program, "--quiet", str(unit.file), "--", *unit.flags, *EXTRA_FLAGS, *target_flags]
        result = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
        if result.returncode:
            print(result.stdout or result.stderr, end="", flush=True)
        else:
            stamps[unit].touch()
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check, changed)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--llvm-suffix", required=True, help="what ends the names of LLVM's programs")
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders")
    parser.add_argument("--system", choices=OTHER_SYSTEMS, help="only the files that need its headers")
    parser.add_argument("--flag", action="append", default=[], help="for Clang, to find those headers")
    arguments = parser.parse_args()
    paths = [str(path.resolve(strict=True)) for path in arguments.paths]
    listed = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths)
    files = [ROOT / name for name in listed.split("\0") if (ROOT / name).is_file()]
    # The wraps' few lines of C++ compile only beside a dependency's sources.
    files = [file for file in files if not file.is_relative_to(ROOT / "subprojects")]
    files = [file for file in files if arguments.system in (None, system_of(file))]
    cpp = [file for file in files if file.suffix in (".cpp", ".hpp")]
    python = [file for file in files if file.suffix == ".py"]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]

    results = []
    if python:
        results.append(succeeds(sys.executable, "-m", "ruff", "check", *python))
        results.append(succeeds(sys.executable, "-m", "ruff", "format", "--check", *python))
    if typed:
        results.append(succeeds(sys.executable, "-m", "mypy", *typed))
    if cpp:
        results.append(succeeds(f"clang-format{arguments.llvm_suffix}", "--dry-run", "--Werror", *cpp))
        parsed = [file for file in cpp if system_of(file) == arguments.system]
        results.append(tidy(f"clang-tidy{arguments.llvm_suffix}", parsed, arguments.flag))
    sys.exit(0 if all(results) else "lint failed")


if __name__ == "__main__":
    main()
