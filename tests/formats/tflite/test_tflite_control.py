"""Subgraphs and resource variables against LiteRT."""

import numpy as np
import pytest
from tflite_builder import Model, ints, normal, options

X = normal(2, 3)


def add(graph, a, b, dtype="float32"):
    return graph.op("ADD", [a, b], options("Add"), dtype)


def dense(graph, x, weights):
    return graph.op("FULLY_CONNECTED", [x, weights, None], options("FullyConnected"))


def branch(model, condition, arguments, then, otherwise, outputs=1):
    settings = options("If", then_subgraph_index=then.index, else_subgraph_index=otherwise.index)
    return model.operator("IF", [condition, *arguments], [model.tensor() for _ in range(outputs)], settings)


def counted_loop(graph, trips, values, step):
    """Runs `step(body, parameters)` that many times. `values` pairs each initial tensor with its type."""
    types = ["int32", "int32", *(dtype for _, dtype in values)]
    condition, body = graph.model.subgraph(), graph.model.subgraph()
    count, limit, *_ = (condition.parameter(dtype) for dtype in types)
    condition.give(condition.op("LESS", [count, limit], dtype="bool"))
    count, limit, *rest = (body.parameter(dtype) for dtype in types)
    body.give(add(body, count, np.int32(1), "int32"), limit, *step(body, rest))
    settings = options("While", cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    inputs = [np.int32(0), trips, *(value for value, _ in values)]
    return graph.operator("WHILE", inputs, [graph.tensor(dtype) for dtype in types], settings)[2:]


def handle(graph, name):
    return graph.op("VAR_HANDLE", [], options("VarHandle", container="", shared_name=name), "resource")


def read(graph, resource):
    return graph.op("READ_VARIABLE", [resource])


def accumulate(graph, resource, x):
    graph.operator("ASSIGN_VARIABLE", [resource, add(graph, read(graph, resource), x)], [])


def with_variables(**initial):
    model = Model()
    start = model.subgraph()
    for name, make in initial.items():
        start.operator("ASSIGN_VARIABLE", [handle(start, name), make(start) if callable(make) else make], [])
    model.operator("CALL_ONCE", [], [], options("CallOnce", init_subgraph_index=start.index))
    return model


@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize("condition", [False, True])
def test_if_with_branches_of_different_shapes(condition, fed, check_on_each):
    model = Model()
    then, otherwise = model.subgraph(), model.subgraph()
    then.give(dense(then, then.parameter(), then.parameter()))
    x, _ = otherwise.parameter(), otherwise.parameter()
    otherwise.give(otherwise.op("TANH", [x]))
    flag = model.input(np.array([condition])) if fed else np.array([condition])
    (y,) = branch(model, flag, [model.input(X), normal(5, 3)], then, otherwise)
    check_on_each(model.give(model.op("NEG", [y])))


@pytest.mark.parametrize("trips", [0, 1, 4])
def test_while_with_weights_passed_through(trips, check_on_each):
    model = Model()
    values = [(model.input(X), "float32"), (normal(3, 3), "float32")]
    y, _ = counted_loop(
        model,
        model.input(np.int32(trips)),
        values,
        lambda body, p: [body.op("TANH", [dense(body, *p)]), p[1]],
    )
    check_on_each(model.give(y))


def test_while_with_a_growing_value(check_on_each):
    model = Model()

    def grow(body, values):
        return [body.op("CONCATENATION", [values[0], normal(1, 3)], options("Concatenation"))]

    check_on_each(
        model.give(*counted_loop(model, model.input(np.int32(3)), [(model.input(X), "float32")], grow))
    )


def test_nested_loops_that_swap_their_values(check_on_each):
    model = Model()

    def inner(body, values):
        return [body.op("NEG", [values[1]]), add(body, *values)]

    def outer(body, values):
        return counted_loop(body, np.int32(2), [(value, "float32") for value in values], inner)

    values = [(model.input(X), "float32"), (normal(2, 3, scale=2), "float32")]
    check_on_each(model.give(*counted_loop(model, model.input(np.int32(2)), values, outer)))


def test_composite_runs_its_decomposition(check_on_each):
    model = Model()
    body = model.subgraph()
    x = body.parameter(shape=X.shape)
    body.give(body.op("MUL", [x, body.op("LOGISTIC", [x])], options("Mul"), shape=X.shape))
    settings = options(
        "StableHLOComposite",
        name="test.silu",
        decomposition_subgraph_index=body.index,
        composite_attributes=[0],
    )
    y = model.op("STABLEHLO_COMPOSITE", [model.input(X)], settings, shape=X.shape)
    check_on_each(model.give(model.op("STABLEHLO_COMPOSITE", [y], settings, shape=X.shape)))


@pytest.mark.parametrize("runs", [1, 3])
def test_variables_carry_over(runs, check_on_each):
    model = with_variables(
        total=lambda start: start.op("FILL", [ints(70, 70), np.float32(2)]), weights=normal(4, 70)
    )
    total = handle(model, "total")
    before = read(model, total)
    accumulate(model, total, model.input(normal(70, scale=0.1)))
    check_on_each(
        model.give(before, dense(model, read(model, total), read(model, handle(model, "weights")))),
        repeat=runs,
    )


@pytest.mark.parametrize("condition", [False, True])
def test_variable_written_in_one_branch(condition, check_on_each):
    model = with_variables(total=X)
    then, otherwise = model.subgraph(), model.subgraph()
    x = then.parameter()
    accumulate(then, handle(then, "total"), x)
    then.give(then.op("NEG", [x]))
    otherwise.give(otherwise.op("ABS", [otherwise.parameter()]))
    (y,) = branch(model, model.input(np.array(condition)), [model.input(normal(3))], then, otherwise)
    check_on_each(model.give(y, read(model, handle(model, "total"))), repeat=2)


def test_resource_passed_into_a_loop(check_on_each):
    model = with_variables(total=X)

    def step(body, values):
        accumulate(body, *values)
        return values

    values = [(handle(model, "total"), "resource"), (model.input(normal(3)), "float32")]
    total, _ = counted_loop(model, np.int32(3), values, step)
    check_on_each(model.give(read(model, total)), repeat=2)


def test_reading_a_variable_that_has_no_value(check):
    model = Model()
    model.give(read(model, handle(model, "lost")))
    assert "'/lost' is read before it has a value" in check.refusal(model)


def call(graph, callee, x):
    return graph.op(
        "STABLEHLO_COMPOSITE", [x], options("StableHLOComposite", decomposition_subgraph_index=callee)
    )


def chain_of_calls(depth, calls):
    model = Model()
    graph, x = model, model.input(X)
    for _ in range(depth):
        for _ in range(calls):
            x = call(graph, graph.index + 1, x)
        graph.give(x)
        graph = model.subgraph()
        x = graph.parameter()
    return model, graph, x


@pytest.mark.parametrize(("callee", "message"), [(1, "subgraph 1 calls itself"), (9, "subgraph 9 but has 4")])
def test_impossible_calls(callee, message, check):
    model, last, x = chain_of_calls(3, 1)
    last.give(call(last, callee, x))
    assert message in check.refusal(model)


@pytest.mark.parametrize(
    ("depth", "calls", "message"), [(70, 1, "nest deeper"), (30, 2, "expand to more than")]
)
def test_calls_without_bound(depth, calls, message, check):
    model, last, x = chain_of_calls(depth, calls)
    last.give(last.op("NEG", [x]))
    assert message in check.refusal(model)
