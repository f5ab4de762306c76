"""Files as people have them: signatures, trailing data, changing shapes, and every kind of damage."""

import io
import random
import zipfile

import numpy as np
import pytest
from tflite_builder import SAME, Model, Scale, ints, normal, options, schema, table

from tools.driver import InlayError

X, WEIGHTS = normal(2, 3), normal(4, 3)


def dense_model(**input_fields):
    """Tensors 0 to 2 are the input, the weights and the output."""
    model = Model()
    inputs = [model.input(X, name="x", **input_fields), model.constant(WEIGHTS, name="weights"), None]
    return model.give(
        *model.operator("FULLY_CONNECTED", inputs, [model.tensor(name="y")], options("FullyConnected"))
    )


def names(ports):
    return [port["name"] for port in ports]


def two_signatures():
    model = dense_model()
    second = model.subgraph()
    a, b = second.parameter(shape=[3]), second.parameter(shape=[3])
    second.give(second.op("SUB", [a, b], options("Sub")), second.op("NEG", [a]))

    def signature(key, graph, inputs, outputs):
        inputs, outputs = (
            [table("TensorMap", name=n, tensor_index=i) for n, i in side.items()]
            for side in (inputs, outputs)
        )
        return table(
            "SignatureDef", signature_key=key, subgraph_index=graph.index, inputs=inputs, outputs=outputs
        )

    model.file.signatureDefs = [
        signature("subtract", second, {"right": b, "left": a}, {"negated": 3, "difference": 2}),
        signature("project", model, {"features": 0}, {"logits": 2}),
    ]
    return model


def test_default_load_uses_tensor_names(inlay, check):
    report = inlay.inspect(check.save(two_signatures()))
    assert (report["signature"], report["signatures"]) == ("project", ["subtract", "project"])
    assert (names(report["inputs"]), names(report["outputs"]), names(report["nodes"])) == (
        ["x"],
        ["y"],
        ["y"],
    )


def test_named_signature_uses_its_own_names_and_order(inlay, check):
    path, chosen = check.save(two_signatures()), {"signature": "subtract"}
    assert names(inlay.inspect(path, None, chosen)["outputs"]) == ["negated", "difference"]
    np.testing.assert_array_equal(
        inlay.run(path, {"left": X[0], "right": X[1]}, chosen), [-X[0], X[0] - X[1]]
    )
    with pytest.raises(InlayError, match="no signature 'add'; it has 'subtract', 'project'"):
        inlay.inspect(path, None, {"signature": "add"})


def test_a_compiled_model_keeps_every_signature(inlay, check, tmp_path):
    path, compiled = check.save(two_signatures()), tmp_path / "model.inlay"
    inlay.on_model("compile", path, None, {"signature": "subtract"}, "-o", compiled)
    inlay.on_model("compile", compiled, None, None, "-o", compiled)
    cache = {"cache": {"dir": str(tmp_path / "cache")}}
    for chosen in ({}, {"signature": "subtract"}, {"signature": "project"}):
        want, got = inlay.inspect(path, None, chosen), inlay.inspect(compiled, None, chosen)
        assert got["precompiled"] == (chosen != {"signature": "project"})
        miss, hit = (inlay.inspect(path, None, chosen | cache) for _ in range(2))
        assert (miss["cache"], hit["cache"]) == ("miss", "hit")
        for part in ("signature", "signatures", "inputs", "outputs", "metadata", "nodes"):
            assert got[part] == hit[part] == want[part]
    outputs = inlay.run(compiled, {"left": X[0], "right": X[1]}, {"signature": "subtract"})
    np.testing.assert_array_equal(outputs, [-X[0], X[0] - X[1]])
    with pytest.raises(InlayError, match="no signature 'add'; it has 'subtract', 'project'"):
        inlay.inspect(compiled, None, {"signature": "add"})


def test_ports_without_distinct_names(inlay, check):
    model = Model()
    a, b, c = (model.parameter(shape=[1], name=name) for name in ["", "same", "same"])
    total = model.op("ADD_N", [a, b, c])
    report = inlay.inspect(check.save(model.give(total, total, a)))
    assert names(report["inputs"]) == ["input_0", "same", "same_2"]
    assert len(set(names(report["outputs"]))) == 3


def test_changing_dimensions(inlay, check_on_each):
    model = dense_model(shape_signature=[-1, 3])
    check_on_each(model, feeds={"x": normal(5, 3)})
    assert inlay.inspect(check_on_each.path)["metadata"]["default_shape:x"] == "[2, 3]"
    assert "'x'" in check_on_each.refusal(dense_model(), {"x": normal(5, 3)})


def test_metadata(inlay, check):
    model = dense_model()
    model.file.description = "A test"
    model.file.metadata = [table("Metadata", name="min_runtime_version", buffer=model.buffer(b"1.5.0\0\0\0"))]
    assert inlay.inspect(check.save(model))["metadata"] == {
        "description": "A test",
        "min_runtime_version": "1.5.0",
    }


def test_trailing_bytes(check_on_each):
    model = dense_model()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("labels.txt", "cat\ndog\n")
    for tail in [b"\xff" * 13, archive.getvalue(), archive.getvalue()[20:]]:
        check_on_each(model, content=model.bytes() + tail)


def with_weights_behind(offset):
    model = dense_model()
    model.file.buffers[1] = table("Buffer", offset=offset, size=WEIGHTS.nbytes)
    return model.bytes().ljust(offset, b"\0") + WEIGHTS.tobytes()


@pytest.mark.parametrize("offset", [1024, 1027])
def test_weights_behind_the_buffer(offset, check_on_each):
    check_on_each(dense_model(), content=with_weights_behind(offset))
    assert "cut short" in check_on_each.refusal(with_weights_behind(offset)[:-1])


def test_one_report_of_everything_missing(check):
    model = Model()
    x = model.input(X)

    def step(name, x, node, settings=None, version=1, graph=model, dtype="float32"):
        return graph.operator(name, [x], [graph.tensor(dtype, X.shape, name=node)], settings, version)[0]

    inner = model.subgraph()
    inner.give(step("LSH_PROJECTION", inner.parameter(), "sample", graph=inner))
    x = step("FlexErf", step("TANH", step("FlexErf", x, "erf_1"), "fine"), "erf_2")
    x = step("FLOOR", x, "future", version=99)
    x = step("STABLEHLO_COMPOSITE", x, "call", options("StableHLOComposite", decomposition_subgraph_index=1))
    x = step("L2_NORMALIZATION", x, "signs", options("L2Norm", fused_activation_function=5))
    x = step("ABS", x, "newer")
    model.file.operatorCodes[-1].builtinCode = 999
    message = check.refusal(model.give(step("SKIP_GRAM", x, "words", dtype="string")))
    for need in [
        "custom operator FlexErf version 1 at nodes 'erf_1', 'erf_2'",
        "FLOOR version 99 (the newest known version is 1) at node 'future'",
        "LSH_PROJECTION version 1 at node 'sample'",
        "L2_NORMALIZATION version 1 (fused activation 5) at node 'signs'",
        "builtin operator 999 version 1 at node 'newer'",
        "SKIP_GRAM version 1 at node 'words'",
    ]:
        assert need in message
    assert "fine" not in message


def setting(path, **fields):
    """Changes fields of the table that `path` picks from a model."""

    def change(model):
        for name, value in fields.items():
            assert hasattr(path(model), name)
            setattr(path(model), name, value)

    return change


def weights(**fields):
    return setting(lambda model: model.table.tensors[1], **fields)


def operator(**fields):
    return setting(lambda model: model.table.operators[0], **fields)


def quantized(scale):
    return weights(type=schema.TensorType.INT8, quantization=scale.table())


def sparse(segments, indices, order=(0, 1)):
    rows = table("DimensionMetadata", dense_size=4)
    columns = table("DimensionMetadata", format=1, array_segments_type=1, array_indices_type=1)
    columns.arraySegments, columns.arrayIndices = (
        table("Int32Vector", values=v) for v in (segments, indices)
    )
    return weights(
        sparsity=table("SparsityParameters", traversal_order=list(order), dim_metadata=[rows, columns])
    )


DAMAGE = [
    (setting(lambda model: model.file, version=2), "schema version 2"),
    (setting(lambda model: model.file, subgraphs=[]), "no subgraph"),
    (setting(lambda model: model.table, outputs=[7]), "tensor 7 but has 3"),
    (setting(lambda model: model.table, inputs=[0, 0]), "each of its inputs once"),
    (
        setting(lambda model: model.table.tensors[0], type=schema.TensorType.STRING),
        "the type of input 'x'",
    ),
    (operator(opcodeIndex=5), "operator code 5 but has 1"),
    (operator(inputs=[0, -2]), "tensor -2"),
    (operator(inputs=[0]), "an input that it needs is absent"),
    (operator(inputs=[2, 1]), "'y' is read before anything writes it"),
    (operator(outputs=[0]), "'x' is written twice"),
    (operator(outputs=[]), "has no output"),
    (weights(buffer=9), "buffer 9 but has 2"),
    (weights(shape=[5, 3]), "48 bytes of data are too few for its shape [5, 3]"),
    (weights(shape=[3, 4]), "FULLY_CONNECTED"),
    (weights(shape=[-4, 3]), "negative dimension"),
    (weights(shape=[2**31 - 1] * 3), "too large"),
    (weights(shape=[1] * 13), "rank is above the limit"),
    (weights(type=99), "element type 99"),
    (weights(externalBuffer=1), "in another file"),
    (weights(shape=[2**20, 2**12], sparsity=table("SparsityParameters")), "more than a file of this size"),
    (quantized(Scale([0.1, 0.2])), "tensor 'weights'"),
    (quantized(Scale([0.1] * 4, axis=2)), "tensor 'weights'"),
    (quantized(Scale(np.nan)), "tensor 'weights'"),
    (quantized(Scale(0.1, 300)), "zero point"),
    (quantized(Scale(0.1, 2**40)), "zero point"),
    (sparse([0, 1, 1, 1, 2], [0, 3]), "sparse indices are out of range"),
    (sparse([0, 2, 1, 1, 2], [0, 1]), "sparse indices are out of range"),
    (sparse([0, 1, 2], [0, 1]), "too few values or segments"),
    (sparse([0, 13, 13, 13, 13], [0] * 13), "too few values or segments"),
    (sparse([0, 1, 1, 1, 2], [0, 1], order=(1, 1)), "not a permutation"),
]


@pytest.mark.parametrize(("damage", "message"), DAMAGE, ids=[message for _, message in DAMAGE])
def test_bad_structure(damage, message, check):
    model = dense_model()
    damage(model)
    assert message in check.refusal(model)


IMAGE = normal(1, 4, 4, 3)


@pytest.mark.parametrize(
    ("name", "inputs", "settings", "message"),
    [
        ("CONV_2D", [normal(2, 1, 1, 3)], options("Conv2D", padding=SAME), "stride"),
        ("CONV_2D", [normal(2, 1, 1, 2)], options("Conv2D", stride_h=1, stride_w=1), "3 input channels"),
        ("MAX_POOL_2D", [], options("Pool2D", padding=7), "padding mode 7"),
        ("SPACE_TO_DEPTH", [], options("SpaceToDepth"), "block size"),
        ("TRANSPOSE", [ints(0, 1, 2, 4)], None, "axis 4 is out of range"),
        ("SLICE", [ints(0, 3, 0, 0), ints(1, 2, 1, 1)], None, "outside axis 1"),
        ("RESHAPE", [ints(5, -1)], None, "RESHAPE"),
        ("MEAN", [np.float32([1])], None, "must hold integers"),
        ("NON_MAX_SUPPRESSION_V4", [], None, "its boxes must have 2 dimensions"),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", [], None, "input sequence"),
        ("TFLite_Detection_PostProcess", [X, X], b"\x01\x02\x03\x04", "FlexBuffers"),
    ],
)
def test_bad_operator(name, inputs, settings, message, check):
    model = Model()
    model.give(*model.operator(name, [model.input(IMAGE), *inputs], [model.tensor(name="culprit")], settings))
    refusal = check.refusal(model)
    assert message in refusal
    assert "culprit" in refusal


def test_truncated_file(check):
    content = dense_model().bytes()
    for length in range(8, len(content) - 8, 24):
        assert "damaged or cut short" in check.refusal(content[:length])


def test_corrupted_bytes_never_crash(inlay, check):
    content, generator = two_signatures().bytes(), random.Random(0)
    statuses = set()
    for _ in range(150):
        damaged = bytearray(content)
        for _ in range(3):
            damaged[generator.randrange(8, len(content))] = generator.choice([0, 1, 4, 0x7F, 0x80, 0xFF])
        statuses.add(inlay.call("inspect", check.save(bytes(damaged))).returncode)
    assert statuses == {0, 1}
