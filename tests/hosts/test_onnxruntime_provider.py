"""What the provider does besides translating operators, which tests/formats/conformance checks."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import floats, graph, int64s, model, node, port

from tools.hosts import PROVIDER, InOnnxRuntime

X = floats(2, 3)


def inside(proto, options=None, whole=True):
    return InOnnxRuntime(proto.SerializeToString(), options, whole)


def agrees(host, proto, **feeds):
    alone = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    for got, want in zip(host.run(feeds), alone.run(None, feeds), strict=True):
        if isinstance(want, np.ndarray) and want.dtype.kind == "f":
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-5)
        else:
            np.testing.assert_equal(got, want)


def layer(sizes="named"):
    return model([node("MatMul", "x w", "a"), node("Tanh", "a")], {"x": X}, {"w": floats(3, 5)}, sizes=sizes)


def through_text(source, result):
    """Two nodes that Inlay cannot run."""
    return [node("Cast", source, f"{result}/text", to=8), node("Cast", f"{result}/text", result, to=1)]


def test_no_path_leaves_a_partition_and_comes_back(dump):
    nodes = [node("Floor", "x", "a"), *through_text("a", "b"), node("Mul", "a b", "c"), node("Sin", "x", "d")]
    proto = model([*nodes, *through_text("c", "e"), node("Sum", "a d e")], {"x": X})
    host = inside(proto, dump.options, whole=False)
    agrees(host, proto, x=3 * X)
    assert host.placement() == (3, ["Cast"] * 4)
    assert dump.runs() == 3
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        inside(proto)


def test_the_log_says_why_a_node_is_left(capfd):
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 1
    proto = model([node("Neg", "x", "a"), node("ms:Inverse", "a", name="odd")], {"x": floats(3, 3)})
    InOnnxRuntime(proto.SerializeToString(), whole=False, settings=settings)
    log = capfd.readouterr().err
    assert "node 'odd' is left: Inlay does not support Inverse" in log
    assert "takes 1 of 2 nodes, in 1 partition" in log


def test_sequences_stay_inside_inlay_or_inside_the_host():
    split = [node("Neg", "x", "a"), node("SplitToSequence", "a", "parts")]
    whole = model([*split, node("ConcatFromSequence", "parts", axis=1)], {"x": X})
    agrees(inside(whole), whole, x=X)
    ending = model(split, {"x": X})
    host = inside(ending, whole=False)
    agrees(host, ending, x=X)
    assert host.placement() == (1, ["SplitToSequence"])


def test_a_classifier_keeps_its_map():
    weights = {"coefficients": floats(6).tolist(), "intercepts": [0.1, 0.2], "classlabels_ints": [4, 9]}
    nodes = [
        node("ai.onnx.ml:LinearClassifier", "x", "label scores", **weights),
        node("ai.onnx.ml:ZipMap", "scores", "map", classlabels_int64s=[4, 9]),
    ]
    proto = model(nodes, {"x": X}, outputs="label map")
    proto.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    host = inside(proto, whole=False)
    labels, maps = host.run({"x": X})
    scores = X @ floats(6).reshape(2, 3).T + [0.1, 0.2]
    assert list(labels) == [(4, 9)[row.argmax()] for row in scores]
    np.testing.assert_allclose([[row[4], row[9]] for row in maps], scores, atol=1e-5)
    assert host.placement() == (1, ["ZipMap"])


def test_quantised_weights_go_with_their_reader(dump):
    nodes = [node("DequantizeLinear", "q scale", "w"), node("Floor", "x", "a"), *through_text("a", "b")]
    constants = {"q": np.int8(floats(3, 5) * 30), "scale": np.float32(0.1)}
    proto = model([*nodes, node("MatMul", "b w")], {"x": X}, constants)
    host = inside(proto, dump.options, whole=False)
    np.testing.assert_allclose(host.run({"x": X})[0], np.floor(X) @ constants["q"] * 0.1, atol=1e-5)
    assert dump.runs() == len(list(dump.folder.glob("*/run_1/input_*"))) == 2


@pytest.mark.parametrize("sizes", ["named", "nothing"])
def test_changing_shapes_need_one_load(sizes, dump):
    host = inside(layer(sizes), dump.options)
    for rows in (2, 2, 7, 0, 0, 7, 7, 7, 1):
        agrees(host, layer(sizes), x=floats(rows, 3))
    assert (dump.loads(), dump.runs()) == (1, 9)


def test_a_shape_that_the_file_gets_wrong():
    proto = model(
        [node("Floor", "x", "a"), *through_text("a", "b"), node("Neg", "b")], {"x": X}, sizes="named"
    )
    proto.graph.value_info.append(port("b", shape=[2, 3]))
    host = inside(proto, whole=False)
    for rows in (2, 5, 2):
        np.testing.assert_array_equal(host.run({"x": floats(rows, 3)})[0], -np.floor(floats(rows, 3)))


def test_sizes_that_depend_on_data():
    nodes = [node("Relu", "x", "a"), node("NonZero", "a", "places"), node("Reshape", "x shape")]
    proto = model(nodes, {"x": X, "shape": int64s(3, 2)}, outputs="a places y")
    host = inside(proto)
    for x, shape in [(X, (3, 2)), (abs(X), (1, 6)), (-abs(X), (6, 1)), (X, (3, 2))]:
        agrees(host, proto, x=x, shape=int64s(*shape))


def loop(step):
    """Its body reads a constant, an input and a computed value from around it."""
    nodes = [node("MatMul", "carried w", "a"), *step, node("Sum", "b x negative", "next")]
    ports = [port("trip", np.int64, []), port("go", bool, []), port("carried", shape=X.shape)]
    results = [port("again", bool, []), port("next"), port("each")]
    body = graph([*nodes, node("Identity", "go", "again"), node("Identity", "a", "each")], ports, results)
    outer = [node("Neg", "start", "negative"), node("Loop", "trips - start", "last all", body=body)]
    return model(outer, {"trips": np.int64(0), "start": X, "x": X}, {"w": floats(3, 3)})


def test_a_loop_is_taken_whole(dump):
    proto = loop([node("Tanh", "a", "b")])
    host = inside(proto, dump.options)
    for trips in (3, 1, 5):
        agrees(host, proto, trips=np.array(trips), start=X, x=floats(2, 3, seed=1))
    assert (dump.loads(), dump.runs()) == (1, 3)


def test_a_loop_that_cannot_be_taken_has_its_body_shared(dump):
    proto = loop(
        [
            node("Slice", "a zero two one", "square"),
            node("ms:Inverse", "square", "i"),
            node("MatMul", "i a", "b"),
        ]
    )
    proto.graph.initializer.extend(
        graph([], constants={"zero": int64s(0), "one": int64s(1), "two": int64s(2)}).initializer
    )
    agrees(
        inside(proto, dump.options, whole=False), proto, trips=np.array(2), start=X, x=floats(2, 3, seed=1)
    )
    # One partition outside the loop, and one on each side of the Inverse.
    assert (dump.loads(), dump.runs()) == (3, 5)


def test_branches_of_different_shapes(dump):
    then = graph([node("MatMul", "x w", "wide")], outputs=[port("wide")], constants={"w": floats(3, 5)})
    otherwise = graph([node("Tanh", "x", "same")], outputs=[port("same")])
    proto = model(
        node("If", "flag", then_branch=then, else_branch=otherwise), {"flag": np.array(True), "x": X}
    )
    host = inside(proto, dump.options)
    for flag in (True, True, False, True):
        agrees(host, proto, flag=np.array(flag), x=X)
    assert (dump.loads(), dump.runs()) == (1, 4)


@pytest.mark.parametrize("columns", [2, 200])
def test_an_initialiser_is_a_constant_until_a_run_replaces_it(columns, dump):
    weights = floats(3, columns)
    proto = model(node("MatMul", "x w"), {"x": X, "w": weights}, {"w": weights})
    host, other = inside(proto, dump.options), weights.copy()
    for feeds in ({"w": other}, {}, {}):
        agrees(host, proto, x=X, **feeds)
    assert dump.loads() == 1
    for _ in range(2):
        other += 1
        agrees(host, proto, x=X, w=other)
        agrees(host, proto, x=X)
    assert dump.loads() == 2


def test_external_data(tmp_path):
    proto = model(node("MatMul", "x w"), {"x": X}, {"w": floats(3, 500)})
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    host = InOnnxRuntime(tmp_path / "model.onnx")
    np.testing.assert_allclose(host.run({"x": X})[0], X @ floats(3, 500), atol=1e-5)


def test_outputs_that_the_application_binds():
    host, output = inside(layer()), np.zeros((2, 5), np.float32)
    binding = host.session.io_binding()
    binding.bind_output("y", "cpu", 0, np.float32, output.shape, output.ctypes.data)
    for x in (X, 2 * X, 3 * X):
        binding.bind_cpu_input("x", x)
        host.session.run_with_iobinding(binding)
        np.testing.assert_allclose(output, np.tanh(x @ floats(3, 5)), atol=1e-5)
    binding.bind_cpu_input("x", floats(4, 3))
    with pytest.raises(RuntimeError, match=r"[Ss]hape"):
        host.session.run_with_iobinding(binding)


def test_a_failed_run_is_the_host_s_error_and_the_next_run_works():
    proto = model(node("Gather", "x at", name="pick"), {"x": X, "at": int64s(1)})
    host = inside(proto)
    with pytest.raises(onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument, match=r"Inlay: .*pick"):
        host.run({"x": X, "at": int64s(7)})
    agrees(host, proto, x=X, at=int64s(1))


def test_threads_share_sessions():
    hosts = [inside(layer(), {"cpu.threads": threads}) for threads in (1, 2)]

    def work(seed):
        for turn in range(100):
            x = floats(1 + (seed + turn // 3) % 40, 3, seed=seed)
            np.testing.assert_allclose(hosts[seed % 2].run({"x": x})[0], np.tanh(x @ floats(3, 5)), atol=1e-5)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


def test_it_is_found_by_name_and_can_be_unloaded(tmp_path):
    onnx.save(layer(), tmp_path / "model.onnx")
    script = f"""if True:
        import numpy, onnxruntime
        for name in ("InlayExecutionProvider", "another name"):
            onnxruntime.register_execution_provider_library(name, {str(PROVIDER)!r})
            providers = [("InlayExecutionProvider", {{"cpu.threads": 2, "dump.dir": "dump"}})]
            session = onnxruntime.InferenceSession("model.onnx", providers=providers)
            session.run(None, {{"x": numpy.ones((2, 3), "float32")}})
            del session
            onnxruntime.unregister_execution_provider_library(name)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("dump/*/run_1/output_0_y.npy"))) == 2
