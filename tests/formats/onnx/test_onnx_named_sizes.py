"""Exporters give one name to sizes that differ, so a name proves nothing."""

import numpy as np
import pytest
from onnx_models import floats, graph, int64s, model, node, port

CONSTANTS = {"zero": int64s(0), "open": int64s(-1), "three": int64s(3)}
SIZES = [node("Shape", "a", "m", end=1), node("Shape", "b", "n", end=1)]


def choice(condition):
    def branch(op, name):
        return graph([node(op, "a", name)], outputs=[port(name)])

    return node("If", condition, then_branch=branch("Neg", "t"), else_branch=branch("Abs", "e"))


USES = {
    **{
        op: [node(op, "m n", "c"), choice("c")]
        for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
    },
    **{op: [node(op, "m n")] for op in ("Sub", "Div", "Mod", "Min", "Max")},
    "Where": [node("Less", "zero m", "c"), node("Where", "c n m", "s"), node("Expand", "three s")],
    "Broadcast": [node("Add", "a b", "sum"), node("Shape", "sum")],
    "Slice": [node("Slice", "a zero n zero", "part"), node("Shape", "part")],
    "Reshape": [
        node("Concat", "n open", "s", axis=0),
        node("Reshape", "a s", "r"),
        node("Shape", "r", start=1),
    ],
}


def one_name(nodes, inputs):
    proto = model(SIZES + nodes, inputs, CONSTANTS)
    for declared, name in zip(proto.graph.input, inputs, strict=True):
        declared.CopyFrom(port(name, shape=["length", 4]))
    return proto


@pytest.mark.parametrize("lengths", [(2, 2), (2, 1), (1, 2)])
@pytest.mark.parametrize("use", USES)
def test_sizes_of_one_name_are_measured(check, use, lengths):
    inputs = {"a": floats(lengths[0], 4), "b": floats(lengths[1], 4, seed=1)}
    wanted = check.peer(model(SIZES + USES[use], inputs, CONSTANTS), inputs)
    check.gives(one_name(USES[use], inputs), inputs, wanted)


@pytest.mark.parametrize("lengths", [(2, 2), (2, 3)])
def test_a_compiled_model_measures_them_too(check, inlay, tmp_path, lengths):
    inputs = {"a": floats(lengths[0], 4), "b": floats(lengths[1], 4)}
    check.path.write_bytes(one_name(USES["Equal"], inputs).SerializeToString())
    inlay.on_model("compile", check.path, None, None, "-o", tmp_path / "model.inlay")
    want = -inputs["a"] if lengths[0] == lengths[1] else np.abs(inputs["a"])
    np.testing.assert_array_equal(inlay.run(tmp_path / "model.inlay", inputs), [want])
    assert [entry["shape"] for entry in inlay.inspect(check.path)["inputs"]] == [["length", 4]] * 2


def test_a_subgraph_measures_them_too(check):
    inputs = {"a": floats(2, 4), "b": floats(3, 4)}
    body = [node("Shape", "a", "p"), node("Shape", "b", "q"), node("Equal", "p q", "same")]
    inner = graph(body, outputs=[port("same", bool)])
    nodes = [node("Less", "zero m", "c"), node("If", "c", then_branch=inner, else_branch=inner)]
    check.gives(one_name(nodes, inputs), inputs, [np.array([False, True])])


def test_declared_shapes_of_results_are_not_believed(check):
    inputs = {"a": floats(2, 4), "b": floats(2, 4)}
    nodes = [node("Concat", "a b", "both", axis=0), node("Shape", "both", "k", end=1), node("Equal", "k m")]
    proto = one_name(nodes, inputs)
    proto.graph.value_info.append(port("both", shape=["length", 4]))
    check.gives(proto, inputs, [np.array([False])])


@pytest.mark.parametrize("length", [0, 2])
def test_a_size_of_zero_in_a_new_shape_copies_the_dimension(check, length):
    inputs = {"a": floats(length), "x": floats(3, 4)}
    reshape = [node("Shape", "a", "n"), node("Concat", "n open", "s", axis=0), node("Reshape", "x s", "r")]
    proto = model([*reshape, node("Shape", "r", end=1)], inputs, CONSTANTS, sizes="named")
    check.gives(proto, inputs, [int64s(length or 3)])
