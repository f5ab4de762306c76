"""The options `dump.dir` and `taps`, on model files."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tools import catalog
from tools.driver import on_backend
from tools.peers import OnnxRuntime
from tools.samples import relative_error

HOSTILE = '../../x"]; evil [label="\\N &lt;\n\x1b[2J é\\'
X = np.array([[-1, 2, -3]], np.float32)


def saved(path, nodes, source="x", result="y"):
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, X.shape) for name in (source, result)]
    graph = helper.make_graph(nodes, "g", ports[:1], ports[1:])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), path)
    return path


def test_processes_that_share_a_dump_folder_lose_nothing(inlay, tmp_path):
    model = saved(tmp_path / "net.onnx", [helper.make_node("Relu", ["x"], ["y"])])
    options = {"dump": {"dir": str(tmp_path / "dump")}}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda scale: inlay.run(model, {"x": X * scale}, options, repeat=2), range(1, 5)))

    seen = []
    for run in (tmp_path / "dump").glob("1_net.onnx*/run_*"):
        x = np.load(run / "input_0_x.npy")
        np.testing.assert_array_equal(np.load(run / "output_0_y.npy"), np.maximum(x, 0))
        seen.append(x[0, 1] / 2)
    assert sorted(seen) == [1, 1, 2, 2, 3, 3, 4, 4]


def test_a_dump_is_enough_to_repeat_a_run_and_to_look_inside_it(inlay, tmp_path):
    nodes = [helper.make_node("Neg", ["x"], ["negated"]), helper.make_node("Relu", ["negated"], ["y"])]
    model = saved(tmp_path / "net.onnx", nodes)
    options = {"cache.dir": str(tmp_path / "cache"), "dump.dir": str(tmp_path / "dump")}
    for _ in ("miss", "hit"):
        inlay.run(model, {"x": X}, options)
    assert len(inlay.run(model, {"x": X}, {"cache.dir": options["cache.dir"], "taps": ["negated"]})) == 2
    model.unlink()

    for folder in (tmp_path / "dump/1_net.onnx", tmp_path / "dump/1_net.onnx+2"):
        inputs = {"x": np.load(folder / "run_1/input_0_x.npy")}
        outputs = inlay.run(folder / "graph.inlay", inputs, {"taps": ["negated"]})
        np.testing.assert_array_equal(outputs, [np.load(folder / "run_1/output_0_y.npy"), -X])


def test_a_limit_on_file_size_costs_only_the_dump(inlay, tmp_path):
    model = saved(tmp_path / "net.onnx", [helper.make_node("Relu", ["x"], ["y"])])
    options = json.dumps({"dump.dir": str(tmp_path / "dump")})
    limited = ["sh", "-c", 'ulimit -f 0 && exec "$@"', "sh", inlay.program]
    subprocess.run(
        [*limited, "run", model, "--make-up-inputs", "--options", options], capture_output=True, check=True
    )
    assert (tmp_path / "dump/1_net.onnx/run_1").is_dir()
    assert not list(tmp_path.rglob("*.npy"))


def test_names_from_a_model_stay_text(inlay, tmp_path):
    node = helper.make_node("Relu", [HOSTILE], [HOSTILE * 20], name=HOSTILE + "BAD")
    model = saved(tmp_path / "net.onnx", [node], HOSTILE, HOSTILE * 20)
    model.write_bytes(model.read_bytes().replace(b"BAD", b"\xff\0\xc3"))
    trace = tmp_path / "trace.json"
    inlay.on_model("profile", model, None, {"dump.dir": str(tmp_path / "a/b")}, "--trace", trace)

    assert json.loads(trace.read_text())["traceEvents"][0]["name"] == HOSTILE + "\ufffd\0\ufffd"
    folder = tmp_path / "a/b/1_net.onnx"
    label = r"Relu\n../../x\"]; evil [label=\"\\N &amp;lt;??[2J é\\???\ncpu"
    assert f'  0 [label="{label}", fillcolor=1];' in (folder / "graph.dot").read_text().splitlines()
    assert len(list((folder / "run_1").glob("*.npy"))) == 2
    assert {path.parent.parent for path in tmp_path.rglob("*.npy")} == {folder}


def test_the_result_of_an_operator_that_does_nothing_can_be_tapped(inlay, tmp_path):
    nodes = [
        helper.make_node("Neg", ["x"], ["negated"]),
        helper.make_node("Identity", ["negated"], ["same"]),
        helper.make_node("Dropout", ["same"], ["kept"]),
        helper.make_node("Relu", ["kept"], ["y"]),
    ]
    outputs = inlay.run(saved(tmp_path / "net.onnx", nodes), {"x": X}, {"taps": ["kept", "same", "x"]})
    np.testing.assert_array_equal(outputs, [np.maximum(-X, 0), -X, -X, X])


@pytest.mark.parametrize(("name", "backend"), [("ultraface_rfb_320", "cpu"), ("mnist_cntk", "opencl")])
def test_every_tensor_of_a_real_model_is_tapped_in_its_own_layout(inlay, tmp_path, name, backend):
    model = catalog.load(name)
    proto = onnx.load(model.path)
    outputs = {port.name for port in proto.graph.output}
    taps = [tensor for node in proto.graph.node for tensor in node.output if tensor not in outputs]
    proto.graph.output.extend(helper.make_empty_tensor_value_info(tensor) for tensor in taps)
    onnx.save(proto, tmp_path / "exposed.onnx")

    options = on_backend(backend, taps=taps, fallback=False)
    wanted = OnnxRuntime(tmp_path / "exposed.onnx", mode="plain").run(model.inputs)
    for got, want in zip(inlay.run(model.path, model.inputs, options), wanted, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert relative_error(got, want) <= 1e-4
