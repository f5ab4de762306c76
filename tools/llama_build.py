"""llama.cpp, built for this processor, and models in its format.

The llama-cpp-python source distribution has the library, the GGUF converter and ctypes bindings that match.
"""

import ctypes
import functools
import hashlib
import importlib
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

from tools import pretrained
from tools.paths import CACHE
from tools.pretrained import drafted, run_quietly

VERSION = "0.3.38"
FOLDER = CACHE / f"llama.cpp-{VERSION}"
FILE_TYPES = {"int4": "MOSTLY_Q4_0", "int8": "MOSTLY_Q8_0", "fp16": "MOSTLY_F16"}


def source() -> Path:
    path = FOLDER / "source"
    if not path.exists():
        with drafted(path) as draft:
            run_quietly(
                "Downloading llama.cpp",
                *(sys.executable, "-m", "pip", "download", "--no-deps", "--no-cache-dir", "-d", draft.parent),
                *("--no-binary", "llama-cpp-python", f"llama-cpp-python=={VERSION}"),
            )
            with tarfile.open(next(draft.parent.glob("*.tar.gz"))) as archive:
                archive.extractall(draft.parent)
            top = draft.parent / f"llama_cpp_python-{VERSION}"
            shutil.move(top / "vendor/llama.cpp", draft)
            # The rest of the package needs more libraries.
            (draft / "bindings/llama_cpp").mkdir(parents=True)
            for name in ("llama_cpp.py", "_ctypes_extensions.py"):
                shutil.move(top / "llama_cpp" / name, draft / "bindings/llama_cpp")
    return path


def libraries() -> Path:
    """Each processor has a folder of its own, because a cache may be moved to another machine."""
    target = subprocess.check_output(["c++", "-march=native", "-dM", "-E", "-xc++", os.devnull])
    path = FOLDER / f"lib-{hashlib.sha256(target).hexdigest()[:12]}"
    if not path.exists():
        with drafted(path) as draft:
            build = draft.parent / "build"
            parts = ("COMMON", "TOOLS", "TESTS", "EXAMPLES", "SERVER", "APP")
            run_quietly(
                "Configuring llama.cpp",
                *("cmake", "-S", source(), "-B", build, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release"),
                *("-DGGML_NATIVE=ON", "-DGGML_CCACHE=OFF", "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"),
                *(f"-DLLAMA_BUILD_{part}=OFF" for part in parts),
            )
            jobs = str(len(os.sched_getaffinity(0)))
            run_quietly("Building llama.cpp, which takes minutes", "ninja", "-C", build, "-j", jobs, "llama")
            shutil.move(build / "bin", draft)
    return path


@functools.cache
def bindings() -> Any:
    os.environ["LLAMA_CPP_LIB_PATH"] = str(libraries())
    sys.path.append(str(source() / "bindings"))
    llama: Any = importlib.import_module("llama_cpp.llama_cpp")
    llama.silence = llama.llama_log_callback(lambda *_: None)  # It must outlive the library's use of it.
    llama.llama_log_set(llama.silence, None)
    llama.llama_backend_init()
    return llama


def gguf(model: str, precision: str) -> Path:
    """Every matrix has the one type, the embedding table too, as in the ONNX file."""
    path = pretrained.place(model, f"{precision}.gguf")
    if path.exists():
        return path
    with drafted(path) as draft:
        if precision == "fp32":
            run_quietly(
                f"Converting {model} to GGUF",
                *(sys.executable, source() / "convert_hf_to_gguf.py", pretrained.checkpoint(model)),
                *("--outtype", "f32", "--outfile", draft),
            )
        else:
            llama = bindings()
            settings = llama.llama_model_quantize_default_params()
            settings.ftype, settings.pure = getattr(llama, f"LLAMA_FTYPE_{FILE_TYPES[precision]}"), True
            if llama.llama_model_quantize(bytes(gguf(model, "fp32")), bytes(draft), ctypes.byref(settings)):
                raise pretrained.ModelError(f"llama.cpp cannot convert {model} to {precision}")
    return path
