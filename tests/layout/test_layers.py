"""The tree keeps the shape that docs/source-map.md gives it."""

import re
from collections import Counter

from tools.paths import ROOT

# From the bottom up. A file includes only its own layer and those before it. A public header has the layer of
# the folder of its name, or the one given here.
HEADERS = """support memory tensor api graph ops infer passes generate backend partition plan observe exec
    binding load async runtime choose entry"""
CPU_KERNELS = """sse2 common copy resample matrix gemm conv depthwise quantized narrow attention elementwise
    reduce recurrent dft selection trees"""
PUBLIC = {
    "inlay.h": "support", "plugin.h": "support", "result.hpp": "support", "cache.hpp": "api",
    "frame.hpp": "tensor", "top_k.hpp": "tensor", "inlay.hpp": "api", "opencl.hpp": "api",
    "builder.hpp": "infer", "generate.hpp": "api", "header_only.hpp": "entry",
}  # fmt: skip
LAYERS = [
    *(f"include/inlay/detail/{name}" for name in HEADERS.split()),
    "src/pch", "src/instantiate", "src/platform", "src/options",
    *(f"src/formats/{name}" for name in ("common", "flat", "formulas", "inlay", "onnx", "tflite")),
    "src/formats", "src/cache", "src/dump",
    *(f"kernels/cpu/{name}" for name in CPU_KERNELS.split()), "kernels/opencl",
    "src/backends/common", "src/backends/plugin", "src/backends", "src/backends/cpu",
    *(f"src/backends/opencl/{name}" for name in ("driver", "exec", "lowering", "gemm", "variants")),
    *(f"src/backends/opencl/{name}" for name in ("ops", "general", "decoder", "nvidia")),
    "src/backends/opencl", "src/capi",
    "src/hosts/common", "src/hosts/litert", "src/hosts/onnxruntime", "src/hosts/executorch",
    "src/cli", "src/python",
]  # fmt: skip
# Neither of a pair includes the other.
STRANGERS = [
    ("src/formats/onnx", "src/formats/tflite"), ("src/formats/onnx", "src/formats/inlay"),
    ("src/formats/tflite", "src/formats/inlay"), ("src/backends/cpu", "src/backends/opencl"),
    ("src/backends", "src/formats"), ("src/backends", "src/cache"), ("kernels", "src/formats"),
    ("kernels", "include/inlay/detail/graph"),
]  # fmt: skip
SYSTEM = re.compile(
    r"(sys|linux|asm|mach)/.*|(unistd|fcntl|dirent|dlfcn|sched|pthread|signal|cpuid|intrin|io|windows)\.h"
)

FILES = sorted(
    path.relative_to(ROOT).as_posix()
    for top in ("include", "src", "kernels")
    for path in (ROOT / top).rglob("*")
    if path.suffix in {".h", ".hpp", ".cpp", ".cl", ".ptx"}
)


def named_by(file):
    return re.findall(r'^\s*#\s*include\s*[<"]([^>"]+)', (ROOT / file).read_text(), re.M)


EDGES = [
    (file, found)
    for file in FILES
    for name in named_by(file)
    if (found := f"include/{name}" if name.startswith("inlay/") else name) in FILES
]


def layer_of(file):
    if file.startswith("include/") and "/detail/" not in file:
        name = file.removeprefix("include/inlay/")
        file = f"include/inlay/detail/{PUBLIC.get(name) or name.partition('/')[0]}/"
    folders = [folder for folder in LAYERS if file.startswith(folder + "/")]
    assert folders, f"{file} is in no layer"
    return LAYERS.index(max(folders, key=len))


def test_includes_point_down():
    assert len(EDGES) > 1000
    assert not [f"{file} includes {name}" for file, name in EDGES if layer_of(name) > layer_of(file)]


def test_peers_do_not_know_each_other():
    pairs = [*STRANGERS, *((b, a) for a, b in STRANGERS if a != "kernels")]
    assert not [
        f"{file} includes {name}"
        for file, name in EDGES
        for a, b in pairs
        if file.startswith(a + "/") and name.startswith(b + "/")
    ]


def test_only_the_platform_layer_includes_system_headers():
    users = {file for file in FILES if any(map(SYSTEM.fullmatch, named_by(file)))}
    assert users
    assert not [file for file in users if not file.startswith("src/platform/")]


def test_the_public_headers_are_those_that_the_manual_names():
    table = (ROOT / "docs/api.md").read_text().partition("## What is public")[2]
    cells = "".join(re.findall(r"^\| `<[^|]+", table, re.M))
    named = {path for name in re.findall(r"<(.+?)>", cells) for path in (ROOT / "include").glob(name)}
    assert named == {ROOT / file for file in FILES if file.startswith("include/") and "/detail/" not in file}


def test_no_folder_is_a_drawer():
    sizes = Counter(file.rpartition("/")[0] for file in FILES)
    assert not {folder: size for folder, size in sizes.items() if size > 25}
