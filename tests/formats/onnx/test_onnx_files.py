"""How a model is stored: encodings of tensors, external data, and files that are wrong."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import floats, graph, int64s, model, node, port

from tools.driver import InlayError

X, W = floats(2, 3), floats(3)
INPUTS = {"x": X}


def adding(weights):
    return model(node("Add", "x w", name="sum"), INPUTS, {"w": weights})


@pytest.mark.parametrize(
    "dtype",
    [
        bool,
        np.int8,
        np.uint8,
        np.int16,
        np.uint16,
        np.int32,
        np.uint32,
        np.int64,
        np.uint64,
        "f2",
        "f4",
        "f8",
    ],
)
@pytest.mark.parametrize("raw", [False, True])
def test_every_type_in_both_encodings(check, dtype, raw):
    values = np.array([-3, 0, 1, 100, -1]).astype(dtype)
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = helper.make_tensor("w", kind, [5], values.tobytes() if raw else values, raw)
    check.gives(model(node("Identity", "w"), {}, {"w": tensor}), {}, [values], tolerance=0)


@pytest.mark.parametrize("shift", range(4))
def test_weights_at_any_alignment(check, shift):
    proto = adding(W)
    proto.producer_name = "p" * (shift + 1)
    check.gives(proto, INPUTS, [X + W])


def with_sparse(indices, shape=(2, 3)):
    proto = model(node("Add", "x w"), INPUTS)
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    proto.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(indices), shape)
    )
    return proto


@pytest.mark.parametrize("indices", [int64s(1, 5), int64s([0, 1], [1, 2])])
def test_sparse_initializer(check, indices):
    check.gives(with_sparse(indices), INPUTS, [X + np.array([[0, 5, 0], [0, 0, 7]], np.float32)])


def test_nodes_in_any_order(check):
    nodes = [node("Add", "a b"), node("Neg", "a", "b2"), node("Abs", "b2", "b"), node("Mul", "x x", "a")]
    check.gives(model(nodes, INPUTS, outputs="y"), INPUTS, [2 * X * X])


@pytest.mark.parametrize("name", ["?", "size"])
def test_one_name_for_dimensions_that_differ(check, name):
    proto = model(node("Shape", "x"), INPUTS)
    proto.graph.input[0].CopyFrom(port("x", shape=[name, name]))
    check.gives(proto, INPUTS, [int64s(2, 3)])


def test_nodes_keep_their_names(check):
    check.run(model([node("Exp", "x", "a", name="first"), node("Softmax", "a")], INPUTS), INPUTS)
    assert [entry["name"] for entry in check.inlay.inspect(check.path)["nodes"]] == ["first", "Softmax_1"]


def test_metadata(check):
    proto = adding(W)
    proto.producer_name = "a test"
    helper.set_model_props(proto, {"labels": "cat, dog"})
    check.run(proto, INPUTS)
    wanted = {"producer": "a test", "opset": "21", "labels": "cat, dog"}
    assert wanted.items() <= check.inlay.inspect(check.path)["metadata"].items()


def external(location, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return adding(tensor)


@pytest.mark.parametrize("entries", [{}, {"offset": 64, "length": 12}, {"offset": 3}], ids=str)
def test_external_data(check, tmp_path, entries):
    (tmp_path / "données").mkdir()
    (tmp_path / "données" / "w 1.bin").write_bytes(bytes(entries.get("offset", 0)) + W.tobytes() + bytes(9))
    check.gives(external("données/w 1.bin", **entries), INPUTS, [X + W])


@pytest.mark.parametrize("offsets", [(1, 4096, 1), (4096, 1, 8192), (1, (1 << 20) + 1, (2 << 20) + 4)])
def test_misaligned_external_tensors_may_share_bytes(check, tmp_path, offsets):
    """The file is large enough that its pages are dropped as misaligned tensors are copied out."""
    data, count = np.random.default_rng(0).bytes(9 << 20), 1 << 18
    (tmp_path / "w.bin").write_bytes(data)
    inputs = {"x": np.zeros(count, np.int32)}
    nodes = [node("Add", f"x w{i}", f"y{i}") for i in range(3)]
    proto = model(nodes, inputs, outputs="y0 y1 y2")
    for i, offset in enumerate(offsets):
        tensor = proto.graph.initializer.add(name=f"w{i}", data_type=TensorProto.INT32, dims=[count])
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": "w.bin", "offset": offset, "length": 4 * count}.items():
            tensor.external_data.add(key=key, value=str(value))
    check.gives(proto, inputs, [np.frombuffer(data, np.int32, count, offset) for offset in offsets])


def test_links_as_in_a_download_cache(inlay, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    onnx.save(external("model.data"), blobs / "1a")
    (blobs / "2b").write_bytes(W.tobytes())
    (snapshot / "model.onnx").symlink_to("../../blobs/1a")
    (snapshot / "model.data").symlink_to("../../blobs/2b")
    (tmp_path / "shortcut").symlink_to(snapshot / "model.onnx")
    for path in (snapshot / "model.onnx", tmp_path / "shortcut"):
        np.testing.assert_array_equal(inlay.run(path, INPUTS)[0], X + W)


@pytest.mark.parametrize("location", ["../w.bin", "inner/../../w.bin", "{folder}/w.bin", "link", "up/w.bin"])
def test_external_data_stays_in_the_folder(inlay, tmp_path, location):
    folder = tmp_path / "model"
    (folder / "inner").mkdir(parents=True)
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    (folder / "link").symlink_to(tmp_path / "w.bin")
    (folder / "up").symlink_to(tmp_path)
    (folder / "m.onnx").write_bytes(external(location.format(folder=tmp_path)).SerializeToString())
    with pytest.raises(InlayError, match="outside the model's folder"):
        inlay.run(folder / "m.onnx", INPUTS)


def changed(proto, change):
    change(proto)
    return proto


def weights(**fields):
    return adding(TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT} | fields))


def single(operator, opset=21, **constants):
    return model(operator, INPUTS, constants, opset=opset)


MALFORMED = {
    "cut short": adding(W).SerializeToString()[:60],
    "holds 8 bytes where its shape needs 12": weights(dims=[3], raw_data=bytes(8)),
    "holds 2 numbers where its shape needs 3": weights(dims=[3], float_data=[1, 2]),
    "holds 0 numbers": weights(dims=[2**40]),
    "negative or too large": weights(dims=[2**40, 2**40]),
    "more than 12 dimensions": weights(dims=[1] * 13, float_data=[1]),
    "index 6, outside": with_sparse(int64s(1, 6)),
    "would expand 2 values": with_sparse(int64s(1, 5), [2**40]),
    "'absent.bin' is not beside the model": external("absent.bin"),
    "past the end": external("model.onnx", offset=8, length=2**64 - 4),
    "no count of bytes": external("model.onnx", offset=-4),
    "'ghost' is read": single(node("Add", "x ghost")),
    "'y' is defined twice": single([node("Abs", "x"), node("Neg", "x")]),
    "'x' is defined twice": single(node("Abs", "w", "x"), w=W),
    "cycle": single([node("Add", "x y", "a"), node("Abs", "a")]),
    "input 1 is missing": single(node("Add", "x")),
    "takes at most 1": single(node("Abs", "x x")),
    "'axis' is missing": single(node("Concat", "x x")),
    "'axis' is of the wrong type": single(node("Softmax", "x", axis=1.0)),
    "axis 2 is out of range": single(node("Softmax", "x", axis=2), opset=11),
    "add up to 4": single(node("Split", "x n", "a b", axis=1), n=int64s(2, 2)),
    "cannot hold 0": single(node("MaxPool", "x", kernel_shape=[1], strides=[0])),
    "declared as int32": changed(
        adding(W), lambda proto: proto.graph.output[0].CopyFrom(port("y", np.int32))
    ),
    "which opset": changed(adding(W), lambda proto: proto.ClearField("opset_import")),
    "no outputs": changed(adding(W), lambda proto: proto.graph.ClearField("output")),
    "sum": adding(floats(4)),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_malformed(check, cause):
    assert cause in check.refusal(MALFORMED[cause], INPUTS)


def test_subgraphs_nested_too_deeply(check):
    def field(number, payload):
        size = len(payload)
        return bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + payload

    nested = b""
    for _ in range(5000):
        nested = field(1, field(5, field(6, nested)))  # A node, its attribute, and that attribute's graph.
    assert "nested more than 64 deep" in check.refusal(b"\x08\x08" + field(7, nested))


def test_one_report_of_everything_missing(check):
    hidden = graph([node("StringSplit", "x", "b", name="words")], outputs=[port("b")])
    nodes = [
        node("local:Mystery", "x", "a", name="first"),
        node("local:Mystery", "a", "b2", name="second"),
        node("If", "c", "d", then_branch=hidden, else_branch=hidden),
        node("Relu", "x", "e", name="odd", tilt=1),
        node("Cast", "x", "f", name="to_text", to=TensorProto.STRING),
        node("Pad", "x p", "g", name="fill", mode="smear"),
        node("Sum", "b2 d e g"),
    ]
    message = check.refusal(model(nodes, INPUTS | {"c": np.array(True)}, {"p": int64s(0, 0, 0, 0)}))
    for expected in (
        "Mystery (local opset 1) at nodes 'first', 'second'",
        "StringSplit (ai.onnx opset 21) at node 'words'",
        "Relu (ai.onnx opset 21) with the attribute 'tilt' at node 'odd'",
        "element type string at node 'to_text'",
        "mode 'smear' at node 'fill'",
    ):
        assert expected in message


@pytest.mark.parametrize(("opset", "cause"), [(6, "older than 7"), (99, "an opset newer than")])
def test_opsets_whose_meaning_is_not_known(check, opset, cause):
    assert cause in check.refusal(single(node("Add", "x x"), opset=opset))
