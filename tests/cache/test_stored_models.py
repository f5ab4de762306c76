"""The cache and .inlay files, through the command line and across processes."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tools import catalog
from tools.driver import Inlay, Json, on_backend
from tools.samples import Array, Arrays, relative_error


def cached(folder: Path, backend: str = "cpu") -> Json:
    return on_backend(backend, cache={"dir": str(folder / "cache")})


def once(inlay: Inlay, model: Path, inputs: Arrays, options: Json) -> tuple[Json, list[Array]]:
    return inlay.bench(model, inputs, options, "--runs", "1", "--seconds", "0")


def assert_same(got: list[Array], want: list[Array]) -> None:
    for mine, theirs in zip(got, want, strict=True):
        np.testing.assert_array_equal(mine, theirs, strict=True)


def save_product(path: Path, weights: Array, external: bool = False) -> Arrays:
    """Gives the inputs of the model, which multiplies them by `weights`."""
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, len(weights)])] for name in "xy"
    ]
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "g", ports[0], ports[1], [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])
    helper.set_model_props(model, {"author": "someone"})
    onnx.save(model, path, save_as_external_data=external, location="weights.bin")
    return {"x": np.ones((1, len(weights)), np.float32)}


@pytest.mark.parametrize("name", [*catalog.SHARED_MODELS, "minilm_xenova", "minilm_xenova_int8"])
def test_stored_forms_give_the_same_bits(inlay: Inlay, tmp_path: Path, name: str) -> None:
    model, compiled = catalog.load(name), tmp_path / "model.inlay"
    plain, want = once(inlay, model.path, model.inputs, {})
    assert plain["cache"] == "off"
    for use in ("miss", "hit"):
        figures, got = once(inlay, model.path, model.inputs, cached(tmp_path))
        assert figures["cache"] == use, figures["cache_reason"]
        assert_same(got, want)

    inlay.on_model("compile", model.path, None, None, "-o", compiled)
    original = inlay.inspect(model.path)
    for trusted in (True, False):
        report = inlay.inspect(compiled, None, {"trust_prepared": trusted})
        assert (report["format"], report["precompiled"]) == ("inlay", trusted)
        for part in ("inputs", "outputs", "metadata", "extra_files", "signature", "signatures", "nodes"):
            assert report[part] == original[part]
        assert_same(inlay.run(compiled, model.inputs, {"trust_prepared": trusted}), want)


@pytest.mark.parametrize("external", [False, True])
def test_one_changed_weight_changes_the_result(inlay: Inlay, tmp_path: Path, external: bool) -> None:
    model = tmp_path / "model.onnx"
    weights = np.zeros((96, 96), np.float32)
    weights[5, 7] = 1234
    inputs = save_product(model, weights, external)
    once(inlay, model, inputs, cached(tmp_path))
    assert once(inlay, model, inputs, cached(tmp_path))[0]["cache"] == "hit"

    file = tmp_path / "weights.bin" if external else model
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(np.float32(1234).tobytes(), np.float32(-8).tobytes()))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    figures, (result,) = once(inlay, model, inputs, cached(tmp_path))
    assert (figures["cache"], result[0, 7]) == ("miss", -8)

    # Each has an entry of its own.
    file.write_bytes(file.read_bytes().replace(np.float32(-8).tobytes(), np.float32(1234).tobytes()))
    figures, (result,) = once(inlay, model, inputs, cached(tmp_path))
    assert (figures["cache"], result[0, 7]) == ("hit", 1234)


def test_external_data_of_an_attribute_is_checked(inlay: Inlay, tmp_path: Path) -> None:
    model = tmp_path / "model.onnx"
    inputs = save_product(model, np.full((96, 96), 3, np.float32))
    proto = onnx.load(model)
    weights = proto.graph.initializer.pop()
    proto.graph.node.insert(0, onnx.helper.make_node("Constant", [], [weights.name], value=weights))
    onnx.save(proto, model, save_as_external_data=True, location="weights.bin", convert_attribute=True)
    _, (before,) = once(inlay, model, inputs, cached(tmp_path))

    np.full((96, 96), 6, np.float32).tofile(tmp_path / "weights.bin")
    figures, (after,) = once(inlay, model, inputs, cached(tmp_path))
    assert "'weights.bin' has changed" in figures["cache_reason"]
    np.testing.assert_array_equal(after, 2 * before)


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_a_flipped_byte_changes_only_the_time(inlay: Inlay, tmp_path: Path, backend: str) -> None:
    model, options = tmp_path / "model.onnx", cached(tmp_path, backend) | {"fallback": False}
    inputs = save_product(model, np.random.default_rng(0).random((96, 96), np.float32))
    _, want = once(inlay, model, inputs, options)
    for file in (tmp_path / "cache").iterdir():
        contents = bytearray(file.read_bytes())
        contents[len(contents) // 2] ^= 0xFF
        file.write_bytes(contents)
    assert "damaged" in inlay.call("cache", "list", tmp_path / "cache").stdout
    for use in ("miss", "hit"):
        figures, got = once(inlay, model, inputs, options)
        assert (figures["cache"], "damaged" in figures["cache_reason"]) == (use, use == "miss")
        assert_same(got, want)


def test_processes_share_a_folder_and_may_be_killed(inlay: Inlay, tmp_path: Path) -> None:
    model, folder = tmp_path / "model.onnx", tmp_path / "cache"
    inputs = save_product(model, np.random.default_rng(0).random((3000, 3000), np.float32))
    want = inlay.run(model, inputs)
    folder.mkdir()

    def drafts() -> list[Path]:
        return [draft for draft in folder.glob("*.draft") if draft.exists() and draft.stat().st_size]

    command: list[str | Path] = [inlay.program, "inspect", model, "--options", json.dumps(cached(tmp_path))]
    for _ in range(20):  # Until a kill lands in the middle of a write.
        inlay.call("cache", "purge", folder)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as writer:
            while writer.poll() is None and not any(folder.glob("*.draft")):
                time.sleep(0.0005)
            time.sleep(0.003)
            writer.send_signal(signal.SIGKILL)
        if drafts():
            break
    assert drafts()
    assert not any(folder.glob("*.entry"))

    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(lambda _: inlay.run(model, inputs, cached(tmp_path)), range(4)):
            assert_same(got, want)
    assert [file.suffix for file in folder.iterdir()] == [".entry"]
    assert once(inlay, model, inputs, cached(tmp_path))[0]["cache"] == "hit"


def test_a_file_for_opencl_runs_without_a_driver(
    inlay: Inlay, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    model, compiled, options = tmp_path / "model.onnx", tmp_path / "model.inlay", on_backend("opencl")
    weights = np.random.default_rng(0).random((96, 96), np.float32)
    inputs = save_product(model, weights, external=True)
    inlay.on_model("compile", model, None, options, "-o", compiled)
    (tmp_path / "weights.bin").unlink()
    for trust, precompiled in ({}, False), ({"trust_prepared": True}, True):
        report = inlay.inspect(compiled, None, options | trust)
        assert (report["precompiled"], report["nodes"][0]["backend"]) == (precompiled, "opencl")

    (tmp_path / "no_drivers").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "no_drivers"))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    report = inlay.inspect(compiled, None, options)
    assert (report["precompiled"], report["nodes"][0]["backend"]) == (False, "cpu")
    assert "is now unavailable" in report["cache_reason"]
    for chosen in (options, {}):
        assert relative_error(inlay.run(compiled, inputs, chosen)[0], inputs["x"] @ weights) < 1e-5


def test_compile_carries_extra_files_and_every_command_takes_the_result(inlay: Inlay, tmp_path: Path) -> None:
    model, compiled, labels = tmp_path / "model.onnx", tmp_path / "model.inlay", tmp_path / "labels.txt"
    inputs = save_product(model, np.eye(96, dtype=np.float32))
    labels.write_text("cat\ndog\n")
    flags = ["--extra", str(labels), "--extra", f"author={labels}", "--portable"]
    inlay.on_model("compile", model, None, None, "-o", compiled, *flags)
    report = inlay.inspect(compiled)
    assert (report["extra_files"], report["precompiled"]) == ({"labels.txt": 8, "author": 8}, False)
    for command in ("run", "profile", "verify"):
        assert inlay.on_model(command, compiled, inputs, None)
    inlay.on_model("compile", compiled, None, None, "-o", compiled)
    assert inlay.inspect(compiled)["precompiled"]

    before = model.read_bytes()
    assert "would be lost" in inlay.call("compile", model, "-o", model).stderr
    assert model.read_bytes() == before
    assert inlay.call("compile", model).returncode == 2
    assert inlay.call("compile", model, "-o", compiled, "--extra", tmp_path / "absent").returncode == 1


def test_list_and_purge(inlay: Inlay, tmp_path: Path) -> None:
    model, folder = tmp_path / "model.onnx", tmp_path / "cache"
    inlay.run(model, save_product(model, np.eye(8, dtype=np.float32)), cached(tmp_path))
    (folder / "mine.txt").write_text("mine")
    (entry,) = json.loads(inlay.call("cache", "list", folder, "--json").stdout)["entries"]
    assert (entry["model"], entry["bytes"]) == ("model.onnx", (folder / entry["file"]).stat().st_size)
    assert "Removed 1 file" in inlay.call("cache", "purge", folder).stdout
    assert [file.name for file in folder.iterdir()] == ["mine.txt"]
    assert inlay.call("cache", "list", tmp_path / "absent").returncode == 1
    assert inlay.call("cache").returncode == 2
