"""What the delegate does besides translating operators, which tests/formats/tflite checks."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from test_tflite_control import accumulate, branch, counted_loop, dense, handle, read, with_variables
from tflite_builder import SAME, TANH, Model, ints, normal, options

from tools.hosts import DELEGATE, InLiteRt

X = normal(2, 3)


def agrees(host, model, **feeds):
    feeds = feeds or model.feeds
    for got, want in zip(host.run(feeds), model.in_litert(feeds=feeds), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-5)


def layer():
    model = Model()
    return model.give(model.op("TANH", [dense(model, model.input(X, name="x"), normal(5, 3))]))


def hashed(model, x):
    """An operator that Inlay lacks."""
    signs = model.op(
        "LSH_PROJECTION", [normal(1, 3), x], options("LSHProjection", type=2), "int32", shape=[3]
    )
    return model.op("CAST", [signs], shape=[3])


def test_what_inlay_lacks_is_left_to_litert(dump):
    model = Model()
    x = model.input(X)
    signs = hashed(model, model.op("NEG", [x], shape=X.shape))
    model.give(model.op("MUL", [x, signs], options("Mul")))
    agrees(InLiteRt(model.bytes(), dump.options, whole=False), model)
    assert (dump.loads(), dump.runs()) == (2, 2)
    with pytest.raises(Exception, match=r"'host\.fallback' is false.* LSH_PROJECTION at node 't0_\d+'"):
        InLiteRt(model.bytes())


def test_weights_are_constants_in_every_partition(dump):
    model = Model()
    weights = model.op("DEQUANTIZE", [np.float16(normal(3, 3))], shape=[3, 3], version=3)
    first = model.op(
        "FULLY_CONNECTED", [model.input(X), weights, None], options("FullyConnected"), shape=X.shape
    )
    model.give(dense(model, model.op("SIN", [first], shape=X.shape), weights))
    agrees(InLiteRt(model.bytes(), {"host.keep": ["SIN"], **dump.options}), model)
    assert dump.runs() == len(list(dump.folder.glob("*/run_1/input_*"))) == 2
    assert len(list(dump.folder.glob("*/run_1/output_*"))) == 2


def test_a_tensor_that_cannot_pass_keeps_its_nodes_in_litert(dump):
    model = Model()
    x = model.op("NEG", [model.input(X)], shape=X.shape)
    model.give(model.op("CAST", [x], dtype="complex64", shape=X.shape))
    agrees(InLiteRt(model.bytes(), dump.options, whole=False), model)
    assert dump.operators() == ["Neg"]


@pytest.mark.parametrize("kept", [[], ["TANH"]])
def test_resizing_loads_again_only_for_a_new_axis(kept, dump):
    model = Model()
    settings = options(
        "Conv2D", padding=SAME, stride_h=2, stride_w=2, dilation_h_factor=1, dilation_w_factor=1
    )
    x = model.input(normal(1, 8, 8, 3), name="x")
    y = model.op("CONV_2D", [x, normal(4, 3, 3, 3), normal(4)], settings, shape=[1, 4, 4, 4])
    model.give(model.op("TANH", [y], shape=[1, 4, 4, 4]))
    host = InLiteRt(model.bytes(), {"host.keep": kept, **dump.options})
    for batch, size in [(1, 8), (3, 8), (2, 8), (1, 8), (1, 5), (4, 12)]:
        agrees(host, model, x=normal(batch, size, size, 3))
    assert (dump.loads(), dump.runs()) == (3, 6)


def test_shapes_are_known_before_a_run():
    host = InLiteRt(layer().bytes()).interpreter
    for rows in (2, 7, 4):
        host.resize_tensor_input(host.get_input_details()[0]["index"], [rows, 3])
        host.allocate_tensors()
        assert list(host.get_output_details()[0]["shape"]) == [rows, 5]


def test_sizes_that_the_importer_needs_and_other_ranks():
    model = Model()
    model.give(model.op("SQUEEZE", [model.input(normal(1, 3, 1), name="x")], options("Squeeze")))
    host = InLiteRt(model.bytes())
    for shape in [(1, 3, 1), (2, 3, 1), (2, 1, 4), (5, 1), (1, 3, 1)]:
        agrees(host, model, x=normal(*shape))


@pytest.mark.parametrize("kept", [[], ["WHERE"], ["GATHER_ND"], ["NEG"]])
def test_sizes_that_depend_on_data(kept, dump):
    model = Model()
    x = model.input(X, name="x")
    positive = model.op("GREATER", [x, np.float32(0)], dtype="bool", shape=X.shape)
    places = model.op("WHERE", [positive], dtype="int64", shape=[1, 2])
    model.give(model.op("NEG", [model.op("GATHER_ND", [x, places], shape=[1])], shape=[1]))
    host = InLiteRt(model.bytes(), {"host.keep": kept, **dump.options})
    for values in (X, abs(X), -abs(X), X, normal(4, 5)):
        agrees(host, model, x=values)
    assert dump.runs() >= 5


def test_branches_run_in_inlay(dump):
    model = Model()
    then, otherwise = model.subgraph(), model.subgraph()
    then.give(dense(then, then.parameter(shape=X.shape), normal(5, 3)))
    otherwise.give(otherwise.op("TANH", [otherwise.parameter(shape=X.shape)]))
    model.give(
        *branch(
            model, model.input(np.array([True]), name="flag"), [model.input(X, name="x")], then, otherwise
        )
    )
    host = InLiteRt(model.bytes(), dump.options, whole=False)
    for flag in (True, False, True):
        agrees(host, model, flag=np.array([flag]), x=X)
    assert dump.runs() == 3


def test_a_loop_whose_value_grows_runs_in_inlay(dump):
    model = Model()

    def step(body, values):
        body.table.tensors[values[0]].shape = list(X.shape)
        return [
            body.op("CONCATENATION", [values[0], body.op("TANH", values)], options("Concatenation", axis=0))
        ]

    trips = model.input(np.int32(0), name="trips")
    model.give(*counted_loop(model, trips, [(model.input(X, name="x"), "float32")], step))
    host = InLiteRt(model.bytes(), dump.options, whole=False)
    for count in (4, 0, 2):
        agrees(host, model, trips=np.array(count, np.int32), x=X)
    assert "Tanh" in dump.operators()
    assert dump.loads() <= 3


def test_resource_variables_stay_in_litert(dump):
    model = with_variables(total=X)
    total = handle(model, "total")
    accumulate(model, total, model.op("TANH", [model.input(X)]))
    host = InLiteRt(model.give(read(model, total)).bytes(), dump.options, whole=False)
    for runs in (1, 2, 3):
        np.testing.assert_allclose(host.run(model.feeds)[0], X + runs * np.tanh(X), rtol=1e-5)
    assert dump.runs() >= 3


def test_variable_tensors_carry_over_and_are_reset_by_litert():
    model = Model()
    state = model.variable((2, 4))
    inputs = [model.input(X), normal(4, 3), normal(4, 4), normal(4), state]
    model.give(model.op("RNN", inputs, options("RNN", fused_activation_function=TANH)))
    host = InLiteRt(model.bytes())
    for _ in range(2):
        for runs in (1, 2, 3):
            (got,) = host.run(model.feeds)
            np.testing.assert_allclose(got, model.in_litert(runs)[0], atol=1e-5)
            np.testing.assert_array_equal(host.interpreter.get_tensor(state), got)
        host.interpreter.reset_all_variables()


def test_a_failed_run_is_litert_s_error_and_the_next_run_works():
    model = Model()
    model.give(
        model.op("GATHER", [model.input(X, name="x"), model.input(ints(1), name="at")], options("Gather"))
    )
    host = InLiteRt(model.bytes())
    with pytest.raises(RuntimeError, match=r"Inlay: .*index 7"):
        host.run({"x": X, "at": ints(7)})
    agrees(host, model)


def test_a_size_that_cannot_work_is_litert_s_error_and_another_works():
    model = Model()
    model.give(model.op("RESHAPE", [model.input(X, name="x"), ints(3, 2)]))
    host = InLiteRt(model.bytes())
    agrees(host, model)
    with pytest.raises(RuntimeError, match="Inlay: "):
        host.run({"x": normal(5, 3)})
    agrees(host, model)


def test_interpreters_on_several_threads_share_a_delegate():
    model, delegate = layer(), litert.load_delegate(str(DELEGATE), {"cpu.threads": 2, "host.fallback": False})
    content = model.bytes()

    def work(rows):
        host = InLiteRt(content)
        host.interpreter = litert.Interpreter(model_content=content, experimental_delegates=[delegate])
        x = normal(rows, 3)
        for scale in range(100):
            np.testing.assert_allclose(
                host.run({"x": x / (1 + scale)})[0], np.tanh(x / (1 + scale) @ normal(5, 3).T), atol=1e-5
            )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 9)))


@pytest.mark.parametrize(("threads", "given", "added"), [(1, {}, 0), (3, {}, 2), (1, {"cpu.threads": 2}, 1)])
def test_it_takes_the_interpreter_s_threads(threads, given, added):
    model = Model()
    model.give(dense(model, model.input(normal(256, 256)), normal(256, 256)))
    before = set(os.listdir("/proc/self/task"))
    plain = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    host = InLiteRt(model.bytes(), given, num_threads=threads, experimental_op_resolver_type=plain)
    host.run(model.feeds)
    assert len(set(os.listdir("/proc/self/task")) - before) == added
