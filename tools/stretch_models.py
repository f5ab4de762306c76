"""Writes the two models of examples/custom_operator.cpp: `python -m tools.stretch_models`."""

import flatbuffers
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from onnx import TensorProto, helper

from tools.paths import ROOT

ATTRIBUTES = {"times": 2, "gain": 0.5}


def onnx_model() -> bytes:
    nodes = [
        helper.make_node("Stretch", ["x"], ["long"], "stretch", domain="com.example", **ATTRIBUTES),
        helper.make_node("Relu", ["long"], ["y"], "relu"),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, "length"])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, None])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
    model = helper.make_model(helper.make_graph(nodes, "stretch", [x], [y]), opset_imports=opsets)
    return bytes(model.SerializeToString())


def tflite_model() -> bytes:
    graph = schema.SubGraphT()
    graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [0], [2]
    for name, length in (("x", 3), ("long", 6), ("y", 6)):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = name, [1, length]
        graph.tensors.append(tensor)
    model = schema.ModelT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [schema.BufferT()], []
    for index, builtin in enumerate((schema.BuiltinOperator.CUSTOM, schema.BuiltinOperator.RELU)):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = builtin
        operator.opcodeIndex, operator.inputs, operator.outputs = index, [index], [index + 1]
        model.operatorCodes.append(code)
        graph.operators.append(operator)
    model.operatorCodes[0].customCode = "Stretch"
    graph.operators[0].customOptions = list(flexbuffers.Dumps(ATTRIBUTES))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


if __name__ == "__main__":
    (ROOT / "examples/stretch.onnx").write_bytes(onnx_model())
    (ROOT / "examples/stretch.tflite").write_bytes(tflite_model())
