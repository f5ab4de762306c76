"""Models for the tests of the package, as bytes."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tools.paths import ROOT

DIGITS = ROOT / "examples/digits.onnx"
PIXELS = np.random.default_rng(0).uniform(0, 16, (1, 1, 8, 8)).astype(np.float32)
node = helper.make_node


def port(name, dtype=np.float32, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def model_of(nodes, inputs, outputs, **constants):
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]).SerializeToString()


def unary(op, dtype=np.float32, shape=("rows", "columns")):
    return model_of([node(op, ["x"], ["y"], name="the_node")], [port("x", dtype, shape)], [port("y", dtype)])


def accumulator(size=2):
    """sum = total + x, and half = sum / 2."""
    nodes = [node("Add", ["total", "x"], ["sum"]), node("Mul", ["sum", "factor"], ["half"])]
    ports = [[port(name, shape=[size]) for name in names] for names in (("x", "total"), ("sum", "half"))]
    return model_of(nodes, *ports, factor=np.float32(0.5))


def loop():
    """Counts to `trips`, at about a microsecond each."""
    steps = [node("Identity", ["go"], ["on"]), node("Add", ["before", "one"], ["after"])]
    taken = [port("trip", np.int64, []), port("go", bool, []), port("before", np.int64, [])]
    body = helper.make_graph(steps, "body", taken, [port("on", bool, []), port("after", np.int64, [])])
    nodes = [node("Loop", ["trips", "", "zero"], ["count"], body=body)]
    ports = [port("trips", np.int64, [])], [port("count", np.int64, [])]
    return model_of(nodes, *ports, zero=np.int64(0), one=np.int64(1))


def products(count, size, from_constant=False):
    """A chain of matrix products. From a constant, they are computed by the load."""
    nodes = [node("MatMul", [f"x{i}", "weights"], [f"x{i + 1}"]) for i in range(count)]
    weights = np.full((size, size), 1 / size, np.float32)
    inputs, constants = ([], {"x0": weights}) if from_constant else ([port("x0", shape=["rows", size])], {})
    result = helper.make_tensor_value_info(f"x{count}", TensorProto.FLOAT, None)
    return model_of(nodes, inputs, [result], weights=weights, **constants)
