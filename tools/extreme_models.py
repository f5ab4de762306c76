"""Models that are past Inlay's limits, and models of any number of nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import flatbuffers
import numpy as np
from onnx import TensorProto, helper, numpy_helper

MOST_NODES = 1_000_000


def node(op: str, inputs: Sequence[str], output: str, **attributes: Any) -> Any:
    return helper.make_node(op, inputs, [output], **attributes)


def port(name: str, shape: Sequence[int | str] = (1, 4)) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def result(name: str) -> Any:
    return helper.make_empty_tensor_value_info(name)


def model(
    nodes: Sequence[Any],
    inputs: Sequence[Any] = (),
    outputs: Sequence[str] = (),
    functions: Sequence[Any] = (),
    **constants: Any,
) -> bytes:
    """Takes `x` and gives the last node's output, unless told otherwise."""
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    results = [result(name) for name in outputs or nodes[-1].output]
    graph = helper.make_graph(nodes, "extreme", inputs or [port("x")], results, tensors)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, functions=functions).SerializeToString())


def field(number: int, content: bytes) -> bytes:
    """Protocol Buffers by hand, for what the onnx package is too slow for or refuses."""
    size, digits = len(content), bytearray()
    while size >= 0x80:
        digits.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([number << 3 | 2, *digits, size]) + content


def with_graph(graph: bytes) -> bytes:
    return field(8, helper.make_opsetid("", 21).SerializeToString()) + field(7, graph)


def too_many_nodes() -> bytes:
    return with_graph(field(1, node("Relu", ["x"], "y").SerializeToString()) * (MOST_NODES + 1))


def too_many_operators() -> bytes:
    builder = flatbuffers.Builder()

    def table_with_list(slot: int, element: int, count: int, version: int = 0) -> int:
        builder.StartVector(4, count, 4)
        for _ in range(count):
            builder.PrependUOffsetTRelative(element)
        elements = builder.EndVector()
        builder.StartObject(slot + 1)
        builder.PrependUint32Slot(0, version, 0)
        builder.PrependUOffsetTRelativeSlot(slot, elements, 0)
        return int(builder.EndObject())

    builder.StartObject(0)
    subgraph = table_with_list(3, builder.EndObject(), MOST_NODES + 1)
    builder.Finish(table_with_list(2, subgraph, 1, version=3), b"TFL3")
    return bytes(builder.Output())


def nested_too_deep() -> bytes:
    graph = b""
    for _ in range(5000):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    return with_graph(graph)


def functions_that_double() -> bytes:
    def function(level: int) -> Any:
        callee, domain = (f"f{level - 1}", "local") if level else ("Sin", "")
        body = [node(callee, ["a"], "b", domain=domain), node(callee, ["b"], "c", domain=domain)]
        return helper.make_function("local", f"f{level}", ["a"], ["c"], body, [helper.make_opsetid("", 21)])

    return model([node("f39", ["x"], "y", domain="local")], functions=[*map(function, range(40))])


def summed(nodes: list[Any], **constants: Any) -> bytes:
    """The output is small, so that only the constant can be what is too large."""
    total = node("ReduceSum", nodes[-1].output, "total", keepdims=0)
    return model([*nodes, total, node("Add", ["x", "total"], "y")], **constants)


def constant_that_doubles(elements: int) -> bytes:
    doublings = [node("Concat", [f"c{i}", f"c{i}"], f"c{i + 1}", axis=0) for i in range(24)]
    return summed([node("ConstantOfShape", ["size"], "c0"), *doublings], size=[elements])


ONE = np.ones((1, 1), np.float32)

# By name: how to make it, and words of its refusal.
PAST_THE_LIMITS: dict[str, tuple[Callable[[], bytes], str]] = {
    "ONNX nodes": (too_many_nodes, "more than 1000000 nodes"),
    "TFLite operators": (too_many_operators, "more than 1000000 nodes"),
    "functions that double": (functions_that_double, "more than 1000000 nodes"),
    "nesting": (nested_too_deep, "more than 64 deep"),
    "rank": (lambda: model([node("Relu", ["x"], "y")], [port("x", [1] * 1000)]), "more than 12"),
    "ConstantOfShape": (
        lambda: summed([node("ConstantOfShape", ["size"], "c")], size=[2**20, 2**20]),
        "limits.memory_bytes",
    ),
    "Expand": (
        lambda: summed([node("Expand", ["one", "size"], "c")], one=ONE, size=[2**16, 2**16]),
        "limits.memory_bytes",
    ),
    "Tile": (
        lambda: summed([node("Tile", ["one", "size"], "c")], one=ONE, size=[2**16, 2**16]),
        "limits.memory_bytes",
    ),
    "Range": (
        lambda: summed([node("Range", ["a", "b", "a"], "c")], a=np.float32(1), b=np.float32(2**33)),
        "limits.memory_bytes",
    ),
    "Pad": (
        lambda: model([node("Pad", ["x", "pads"], "y", mode="reflect")], pads=[0, 0, 0, 2**31]),
        "limits.memory_bytes",
    ),
    "Resize": (
        lambda: model([node("Resize", ["x", "", "", "size"], "y", mode="cubic")], size=[10**8, 10**8]),
        "limits.memory_bytes",
    ),
    "a small constant that doubles": (lambda: constant_that_doubles(2**10), "limits.memory_bytes"),
    "a large constant that doubles": (lambda: constant_that_doubles(2**20), "limits.memory_bytes"),
}


def chain(count: int, ops: Sequence[tuple[str, list[str]]], **constants: Any) -> bytes:
    steps = (ops[i % len(ops)] for i in range(count))
    nodes = [node(op, [f"v{i}" if i else "x", *more], f"v{i + 1}") for i, (op, more) in enumerate(steps)]
    return model(nodes, **constants)


def deep(count: int) -> bytes:
    layer = [("MatMul", ["w"]), ("Add", ["x"]), ("Tanh", []), ("Transpose", []), ("Transpose", [])]
    return chain(count, layer, w=np.eye(4, dtype=np.float32))


def deep_concatenation(count: int) -> bytes:
    nodes = []
    for i in range(count // 2):
        nodes.append(node("LeakyRelu", ["x"], f"b{i}", alpha=i / count))
        nodes.append(node("Concat", [f"v{i}" if i else "x", f"b{i}"], f"v{i + 1}", axis=1))
    return model(nodes)


def wide(count: int) -> bytes:
    branches = [node("LeakyRelu", ["x"], f"b{i}", alpha=i / count) for i in range(count - 1)]
    return model([*branches, node("Concat", [branch.output[0] for branch in branches], "y", axis=0)])


def many_ports(count: int) -> bytes:
    inputs = [port(f"x{i}", [f"n{i}", 4]) for i in range(count)]
    nodes = [node("Tanh", [f"x{i}"], f"y{i}") for i in range(count)]
    return model(nodes, inputs, [f"y{i}" for i in range(count)])


def many_stages(count: int) -> bytes:
    """Each Unique's size depends on the data."""
    return chain(count, [("Unique", []), ("Neg", [])])


LARGE: dict[str, Callable[[int], bytes]] = {
    "deep": deep,
    "deep, concatenating": deep_concatenation,
    "deep, in stages": many_stages,
    "wide": wide,
    "wide, with a port for each": many_ports,
}
