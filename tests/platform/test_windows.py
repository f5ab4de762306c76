"""The Windows build's command line, DLL and installed files, under Wine."""

import json
import os
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest

from tools import catalog
from tools.compare import right_answer
from tools.driver import InlayError, on_backend
from tools.paths import ROOT
from tools.wine import WINDOWS_BUILD, WindowsInlay

pytestmark = pytest.mark.skipif("INLAY_WINE" not in os.environ, reason="./dev port windows runs it")

DIGITS = ROOT / "examples/digits.onnx"
PIXELS = {"pixels": np.arange(64, dtype=np.float32).reshape(1, 1, 8, 8) / 64}
LETTERS = "modèle 模型 م 😀"
TOOL = "x86_64-w64-mingw32-"
windows = WindowsInlay()


def output_of(*command, **more):
    result = subprocess.run(command, capture_output=True, text=True, **more)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("name", catalog.SHARED_MODELS)
def test_a_shared_model_is_right_cold_and_from_the_cache(name, tmp_path):
    model = catalog.load(name)
    answer = right_answer(model)
    options = {"cache": {"dir": str(tmp_path)}}
    for _ in range(2):
        answer.check(windows.run(model.path, model.inputs, options))
    # Given inputs, it would load for their shapes, which is another entry.
    assert windows.inspect(model.path, None, options)["cache"] == "hit"


def test_no_shared_model_is_left_out():
    files = catalog.shared("models").iterdir()
    assert {file.stem for file in files if file.suffix in (".onnx", ".tflite")} == set(catalog.SHARED_MODELS)


@pytest.mark.parametrize("name", ["mlperf_tiny_resnet_float", "mlperf_tiny_kws_int8"])
def test_a_model_runs_through_opencl_dll(name):
    model = catalog.load(name)
    right_answer(model).check(windows.run(model.path, model.inputs, on_backend("opencl", fallback=False)))


@pytest.mark.parametrize("depth", [1, 20])
def test_arguments_and_output_keep_their_letters(inlay, tmp_path, depth):
    folder = tmp_path.joinpath(*[LETTERS] * depth)
    folder.mkdir(parents=True)
    name = "Z:" + str(folder / LETTERS).replace("/", "\\")
    shutil.copy(DIGITS, folder / f"{LETTERS}.onnx")
    np.save(folder / f"{LETTERS}.npy", PIXELS["pixels"])
    (folder / f"{LETTERS}.json").write_text(json.dumps({"cache": {"dir": f"{name} cache"}}))
    common = ["--input", f"pixels={name}.npy", "--options", f"@{name}.json"]

    def call(*arguments):
        return output_of("wine", windows.program, *arguments)

    assert f"Wrote {name}.inlay" in call("compile", f"{name}.onnx", *common, "-o", f"{name}.inlay")
    call("run", f"{name}.inlay", *common, "--output-dir", f"{name} out")
    got = np.load(folder / f"{LETTERS} out/output_0.npy")
    np.testing.assert_allclose(got, inlay.run(DIGITS, PIXELS)[0], rtol=1e-4, atol=1e-6)
    assert f"{LETTERS}.onnx" in call("cache", "list", f"{name} cache")
    assert "Removed" in call("cache", "purge", f"{name} cache")
    assert not list((folder / f"{LETTERS} cache").iterdir())
    assert f"{name}': No such file" in windows.call("run", name).stderr


def test_output_is_the_same_bytes_as_on_linux(inlay):
    printed = subprocess.run(["wine", windows.program, "schema"], capture_output=True, check=True).stdout
    assert printed == inlay.call("schema").stdout.encode()


def test_saved_files_move_between_the_systems(inlay, tmp_path):
    for writer, reader in ((inlay, windows), (windows, inlay)):
        writer.on_model("compile", DIGITS, PIXELS, None, "-o", tmp_path / "digits.inlay")
        got = reader.run(tmp_path / "digits.inlay", PIXELS)[0]
        np.testing.assert_allclose(got, inlay.run(DIGITS, PIXELS)[0], rtol=1e-4, atol=1e-6)


def test_a_report_may_go_to_a_device(tmp_path):
    output_of("wine", windows.program, "inspect", DIGITS, "--dot", "NUL", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_peak_memory_follows_the_size_of_the_input():
    def peak(side):
        model = catalog.load("yunet_n_dynamic")
        inputs = dict.fromkeys(model.inputs, np.zeros((1, 3, side, side), np.float32))
        return windows.bench(model.path, inputs, {}, "--runs", "1")[0]["peak_rss_bytes"]

    assert 1 << 20 < peak(32) < peak(1280) - 1280 * 1280 * 12 < 4 << 30


def test_ctrl_c_ends_a_run():
    command = ["wine", windows.program, "bench", DIGITS, "--seconds", "600", "--verbose"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr.readline().startswith(b"inlay: ")
            process.send_signal(signal.SIGINT)
            process.wait(timeout=60)
        finally:
            process.kill()


def test_a_plug_in_is_used_and_a_file_that_is_none_is_named():
    plugin = str(WINDOWS_BUILD / "examples/libtiny_plugin.dll")
    report = windows.inspect(DIGITS, PIXELS, {"plugins": [plugin], "backends": ["tiny"]})
    assert "tiny" in {node["backend"] for node in report["nodes"]}
    with pytest.raises(InlayError, match=r"digits\.onnx': it is not a DLL"):
        windows.inspect(DIGITS, PIXELS, {"plugins": [str(DIGITS)]})


def test_the_dll_exports_the_api_and_needs_only_windows():
    (dll,) = WINDOWS_BUILD.glob("libinlay-*.dll")
    for file in (windows.program, dll):
        listing = output_of(TOOL + "objdump", "-p", file)
        needs = set(re.findall(r"DLL Name: (\S+)", listing.lower(), re.I))
        assert needs == {"advapi32.dll", "kernel32.dll", "msvcrt.dll"}
    names = re.findall(
        r"\] (\S+)$", listing.partition("[Ordinal/Name Pointer] Table")[2].partition("\n\n")[0], re.M
    )
    recorded = re.findall(r"FUNCTION\(\s*(inlay_\w+)", (ROOT / "tests/capi/abi.cpp").read_text())
    assert {name for name in names if not re.match(r"_Z\w{1,3}5inlay", name)} == set(recorded)
    assert len([name for name in names if "5inlay6detail" in name[:20]]) < 10


def test_programs_build_against_the_installed_files(inlay, tmp_path):
    prefix = tmp_path / "usr/local"
    output_of(
        "meson", "install", "-C", WINDOWS_BUILD, "--no-rebuild", "--skip-subprojects", "--destdir", tmp_path
    )
    environment = {
        **os.environ,
        "WINEPATH": str(prefix / "bin"),
        "PKG_CONFIG_LIBDIR": str(prefix / "lib/pkgconfig"),
    }
    output_of(
        "cmake", "-G", "Ninja", "-S", ROOT / "tests/packaging/consumer", "-B", tmp_path / "app",
        "-DCMAKE_SYSTEM_NAME=Windows", f"-DCMAKE_CXX_COMPILER={TOOL}g++-posix",
        f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_EXE_LINKER_FLAGS=-static",
    )  # fmt: skip
    output_of("ninja", "-C", tmp_path / "app")
    want = 2 * inlay.run(DIGITS, PIXELS)[0].ravel()
    for program in ("consumer.exe", "static_consumer.exe"):
        printed = output_of("wine", tmp_path / "app" / program, DIGITS, env=environment)
        np.testing.assert_allclose(np.array(printed.split(), float), want, rtol=1e-4, atol=1e-6)

    flags = output_of("pkg-config", "--define-prefix", "--cflags", "--libs", "inlay", env=environment).split()
    output_of(TOOL + "gcc-posix", ROOT / "examples/from_c.c", *flags, "-o", tmp_path / "from_c.exe")
    assert "7" in output_of("wine", tmp_path / "from_c.exe", DIGITS, env=environment)
