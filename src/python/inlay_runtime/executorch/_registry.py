"""The run-time half. It is compiled here, since ExecuTorch's C++ interface changes with each release."""

import ctypes
import dataclasses
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from inlay_runtime._errors import error_of
from inlay_runtime._hosts import library_path
from inlay_runtime.executorch._options import as_text, flattened

BACKEND_ID = "InlayBackend"
SOURCES = ("backend.cpp", "handles.hpp", "options.hpp", "partition.hpp", "inlay/inlay.h")

_registering = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Report:
    """What the back end has done in this process. Each delegated part of a method counts by itself."""

    loads: int
    cache_hits: int
    runs: int
    last_backends: str
    """Inlay's back ends that run the part that was loaded last, between commas."""
    last_error: str
    """The sentence behind the last error that ExecuTorch was given."""


def register(options: Mapping[str, Any] | None = None) -> None:
    """Makes the back end known to ExecuTorch's runtime, and sets Inlay's options for later loads.

    The first call on a machine compiles one file, with the compiler in `CXX` or `c++`, and keeps the result.
    """
    from executorch.runtime import Runtime

    with _registering:
        if BACKEND_ID not in Runtime.get().backend_registry.registered_backend_names:
            ctypes.CDLL(library_path(), ctypes.RTLD_GLOBAL)
            ctypes.CDLL(str(compiled_backend()))
    if options:
        set_options("invalid_option", {key: as_text(value) for key, value in flattened(options).items()})


def purge_cache(folder: str | os.PathLike[str]) -> None:
    """Deletes Inlay's files from a folder that `cache.dir` names. Methods that are loaded carry on."""
    register()
    set_options("io", {"purge_cache": os.fspath(folder)})


def report() -> Report:
    register()
    asked = {field.name: 0 if field.type is int else "" for field in dataclasses.fields(Report)}
    return Report(**registry().get_option(BACKEND_ID, asked))


def registry() -> Any:
    from executorch.runtime import Runtime

    return Runtime.get().backend_registry


def set_options(code: str, options: dict[str, str]) -> None:
    try:
        registry().set_option(BACKEND_ID, options)
    except RuntimeError as error:
        raise error_of(code, report().last_error or str(error)) from None


def compiled_backend() -> Path:
    import executorch.runtime

    host = Path(executorch.runtime.__file__).parent.parent
    package = resources.files(__package__)
    sources = {name: package.joinpath(Path(name).name).read_bytes() for name in SOURCES}
    identity = hashlib.sha256(repr((metadata.version("executorch"), str(host), sources)).encode())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "inlay"
    library = cache / f"executorch-backend-{identity.hexdigest()[:16]}.so"
    if library.exists():
        return library
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as name:
        folder = Path(name)
        (folder / "inlay").mkdir()
        for source, contents in sources.items():
            (folder / source).write_bytes(contents)
        compile_backend(folder, host)
        (folder / "backend.so").replace(library)
    return library


def host_flags(host: Path) -> list[str]:
    """What the installed ExecuTorch's own pkg-config file asks for."""
    description = (host / "lib/pkgconfig/executorch.pc").read_text()
    flags = description.partition("Cflags:")[2].splitlines()[0].split()
    return [flag.replace("${includedir}", str(host / "include")) for flag in flags]


def compile_backend(folder: Path, host: Path) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(compiler[0]):
        raise error_of(
            "unavailable", f"the ExecuTorch back end needs a C++ compiler, and '{compiler[0]}' is absent"
        )
    command = [*compiler, "-std=c++17", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-I.", *host_flags(host)]
    command += ["backend.cpp", f"-L{host / 'lib'}", "-lexecutorch", "-o", "backend.so"]
    if sys.platform == "darwin":
        command += ["-undefined", "dynamic_lookup"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode:
        version = metadata.version("executorch")
        raise error_of(
            "unavailable", f"the back end does not compile for ExecuTorch {version}:\n{result.stderr}"
        )
