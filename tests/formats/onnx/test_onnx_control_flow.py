"""If, Loop, Scan and model-local functions."""

import numpy as np
import pytest
from onnx import AttributeProto, helper
from onnx_models import floats, graph, int64s, model, node, port

X = floats(3, 4)
TRIP = [port("i", np.int64, []), port("go", bool, [])]


def branch(nodes, constants=None):
    return graph(nodes, outputs=[port(nodes[-1].output[0])], constants=constants)


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_nested_branches_read_the_graphs_around_them(check, outer, inner):
    nested = node(
        "If",
        "inner",
        "chosen",
        then_branch=branch([node("MatMul", "shifted w", "a")]),
        else_branch=branch([node("Mul", "x own", "b")], {"own": floats(4)}),
    )
    first = branch([node("Add", "x doubled", "shifted"), nested])
    nodes = [
        node("Add", "x x", "doubled"),
        node("If", "outer", "r", then_branch=first, else_branch=branch([node("Identity", "w", "c")])),
        node("Neg", "r"),
    ]
    conditions = {"outer": np.array(outer), "inner": np.array(inner)}
    check.agrees(nodes, {"x": X} | conditions, {"w": floats(4, 2)})
    check.agrees(nodes, {"x": X}, {"w": floats(4, 2)} | conditions, sizes=("fixed",))


@pytest.mark.parametrize("rows", [1, 3])
def test_branches_of_different_rank(check, rows):
    nodes = [
        node("Shape", "x", "rows", end=1),
        node("Equal", "rows one", "single"),
        node(
            "If",
            "single",
            "r",
            then_branch=branch([node("Squeeze", "x zero", "a")]),
            else_branch=branch([node("Identity", "x", "b")]),
        ),
        node("Softmax", "r"),
    ]
    inputs = {"x": floats(rows, 4)}
    want = np.squeeze(np.exp(inputs["x"]) / np.exp(inputs["x"]).sum(1, keepdims=True))
    for sizes in ("fixed", "named"):
        check.gives(model(nodes, inputs, {"one": int64s(1), "zero": int64s(0)}, sizes=sizes), inputs, [want])


@pytest.mark.parametrize("trips", [0, 1, 4])
def test_a_carried_value_that_grows(check, trips):
    body = graph(
        [
            node("Identity", "go", "again"),
            node("Concat", "rows x", "more", axis=0),
            node("Shape", "rows", "size"),
        ],
        [*TRIP, port("rows")],
        [port("again", bool), port("more"), port("size", np.int64, [2])],
    )
    check.agrees(node("Loop", "n - x", "y sizes", body=body), {"x": X, "n": np.int64(trips)})


@pytest.mark.parametrize("limit", ["n", "-"])
def test_a_loop_that_its_body_ends(check, limit):
    body = graph(
        [node("Mul", "v v", "square"), node("Less", "square bound", "again"), node("Add", "v x", "item")],
        [*TRIP, port("v", shape=[])],
        [port("again", bool, []), port("square"), port("item")],
    )
    inputs = {"x": X, "start": np.float32(1.1), "n": np.int64(3), "yes": np.array(True)}
    check.agrees(node("Loop", f"{limit} yes start", "y items", body=body), inputs, {"bound": np.float32(100)})


def test_a_loop_with_only_a_trip_count_ignores_its_body_s_condition(check):
    body = graph(
        [node("Not", "go", "again"), node("Add", "v v", "twice")],
        [*TRIP, port("v")],
        [port("again", bool, []), port("twice")],
    )
    inputs = {"x": X, "n": np.int64(3)}
    check.gives(model(node("Loop", "n - x", body=body), inputs), inputs, [8 * X])


def scan_body():
    nodes = [
        node("Mul", "state w", "decayed"),
        node("Add", "decayed a", "next"),
        node("Mul", "next b", "item"),
    ]
    return graph(nodes, [port("state"), port("a"), port("b")], [port("next"), port("item")])


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"scan_input_directions": [1, 0], "scan_output_directions": [1]},
        {"scan_input_axes": [1, -1], "scan_output_axes": [-1]},
    ],
    ids=str,
)
def test_scan(check, form):
    operator = node("Scan", "s p q", "last items", body=scan_body(), num_scan_inputs=2, **form)
    check.agrees(
        operator, {"s": floats(4), "p": floats(4, 4), "q": floats(4, 4, seed=1), "w": floats(4, seed=1)}
    )


def test_scan_over_a_batch_in_opset_8(check):
    operator = node("Scan", "- s p q", "last items", body=scan_body(), num_scan_inputs=2, directions=[0, 1])
    inputs = {"s": floats(2, 4), "p": floats(2, 3, 4), "q": floats(2, 3, 4, seed=1)}
    check.agrees(operator, inputs, {"w": floats(4)}, opset=8, sizes=("fixed",))


def function(name, inputs, nodes, opset=21, **more):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(), nodes[-1].output, nodes, opsets, **more)


def referring(operator, name, reference):
    operator.attribute.append(AttributeProto(name=name, ref_attr_name=reference, type=AttributeProto.FLOAT))
    return operator


def test_functions_pass_attributes_and_optional_inputs_on(check):
    leaky = function(
        "Leaky",
        "x top",
        [referring(node("LeakyRelu", "x", "a"), "alpha", "slope"), node("Clip", "a - top", "b")],
        attribute_protos=[helper.make_attribute("slope", 0.5)],
    )
    twice = function(
        "Twice", "x", [referring(node("local:Leaky", "x", "a"), "slope", "k"), node("Add", "a a", "b")]
    )
    nodes = [
        node("local:Twice", "x", "a", k=0.25),
        node("local:Twice", "x", "b"),
        node("local:Leaky", "x one"),
    ]
    proto = model(nodes, {"x": X}, {"one": np.float32(1)}, "a b y", functions=[leaky, twice])
    check.gives(
        proto,
        {"x": X},
        [2 * np.maximum(X, X / 4), 2 * np.maximum(X, X / 2), np.maximum(X, X / 2).clip(max=1)],
    )


def test_a_function_has_its_own_opset_and_overloads(check):
    old = function("Spread", "x", [node("Softmax", "x", axis=0)], opset=11, overload="old")
    new = function("Spread", "x", [node("Softmax", "x", axis=0)])
    nodes = [node("local:Spread", "x", "a", overload="old"), node("local:Spread", "x")]
    powers = np.exp(X)
    proto = model(nodes, {"x": X}, outputs="a y", functions=[old, new])
    check.gives(proto, {"x": X}, [powers / powers.sum(), powers / powers.sum(0)])


def test_a_function_that_calls_itself(check):
    endless = function("Endless", "x", [node("local:Endless", "x")])
    assert "'Endless' calls itself" in check.refusal(
        model(node("local:Endless", "x"), {"x": X}, functions=[endless])
    )


@pytest.mark.parametrize(
    ("levels", "calls", "cause"), [(40, 2, "more than 1000000 nodes"), (100, 1, "nested")]
)
def test_functions_that_expand_too_far(check, levels, calls, cause):
    functions = [function("F0", "v0", [node("Relu", "v0")])]
    for level in range(levels):
        nodes = [node(f"local:F{level}", f"v{call}", f"v{call + 1}") for call in range(calls)]
        functions.append(function(f"F{level + 1}", "v0", nodes))
    assert cause in check.refusal(model(node(f"local:F{levels}", "x"), {"x": X}, functions=functions))


@pytest.mark.parametrize(
    "misfit",
    [node("Reshape", "x five", "a"), node("MatMul", "x x", "a"), node("Flatten", "x", "a", axis=3)],
    ids=lambda misfit: misfit.op_type,
)
def test_a_branch_that_does_not_fit_fails_only_the_run_that_takes_it(check_on_each, misfit):
    choice = node("If", "c", "r", then_branch=branch([misfit]), else_branch=branch([node("Neg", "x", "b")]))
    inputs = {"x": X, "c": np.array(False)}
    proto = model([choice, node("Abs", "r")], inputs, {"five": int64s(5)})
    check_on_each.gives(proto, inputs, [np.abs(X)])
    assert check_on_each.inlay.inspect(check_on_each.path)["outputs"][0]["shape"] == [3, 4]
    message = check_on_each.refusal(proto, inputs | {"c": np.array(True)})
    assert "cannot run" in message and f"{misfit.op_type}_0" in message


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (node("MatMul", "x x", "a"), node("MatMul", "x x", "b"), "MatMul"),
        (node("Concat", "x x", "a"), node("Neg", "x", "b"), "attribute 'axis' is missing"),
    ],
    ids=["neither fits", "malformed"],
)
def test_branches_that_still_end_the_load(check, first, second, expected):
    inputs = {"x": X, "c": np.array(False)}
    choice = node("If", "c", then_branch=branch([first]), else_branch=branch([second]))
    message = check.refusal(model(choice, inputs), inputs)
    assert expected in message and "cannot run" not in message


def test_a_loop_without_trips_keeps_the_shape_of_its_items(check_on_each):
    body = graph(
        [node("Identity", "go", "again"), node("Concat", "x x", "a", axis=0), node("Reshape", "x size", "b")],
        TRIP,
        [port("again", bool), port("a"), port("b")],
    )
    inputs = {"x": X, "n": np.int64(0), "size": int64s(2, -1)}
    proto = model(node("Loop", "n -", "y z", body=body), inputs, sizes="named")
    assert [y.shape for y in check_on_each.run(proto, inputs)] == [(0, 6, 4), (0, 2, 6)]
