"""Writes small TFLite files with LiteRT's own schema, and runs them in LiteRT."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)


def table(name, /, **fields):
    """A table of the schema. Fields are given in snake case."""
    result = getattr(schema, name + "T")()
    for field, value in fields.items():
        first, *rest = field.split("_")
        attribute = first + "".join(word.capitalize() for word in rest)
        assert hasattr(result, attribute), f"{name} has no field {attribute}"
        setattr(result, attribute, value)
    return result


def options(name, /, **fields):
    return table(name + "Options", **fields)


def tensor_type(dtype):
    return getattr(schema.TensorType, (dtype if isinstance(dtype, str) else np.dtype(dtype).name).upper())


def ints(*values):
    return np.array(values[0] if len(values) == 1 and not np.isscalar(values[0]) else values, np.int32)


def normal(*shape, scale=1.0):
    """Random numbers that depend only on the arguments."""
    generator = np.random.default_rng([*shape, round(scale * 1000)])
    return np.asarray(generator.standard_normal(shape) * scale, np.float32)


@dataclass(frozen=True)
class Scale:
    scale: object
    zero_point: object = 0
    axis: int = 0

    @staticmethod
    def covering(values, dtype):
        low, high = float(values.min(initial=0)), float(values.max(initial=1e-3))
        if dtype == "int16":
            return Scale(max(-low, high) / 32767)
        step = (high - low) / 255
        return Scale(step, round(np.iinfo(dtype).min - low / step))

    @staticmethod
    def symmetric(values, axis=None, largest=127):
        others = None if axis is None else tuple(a for a in range(values.ndim) if a != axis)
        return Scale(np.abs(values).max(axis=others) / largest, 0, axis or 0)

    def against(self, values):
        shape = [-1 if axis == self.axis else 1 for axis in range(values.ndim)]
        scale = np.float32(self.scale)
        return scale.reshape(shape) if scale.ndim else scale

    def store(self, values, dtype):
        steps = np.round(values.astype(np.float64) / self.against(values)) + self.zero_point
        return np.asarray(np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)

    def real(self, stored):
        return np.asarray((stored.astype(np.float32) - self.zero_point) * self.against(stored), np.float32)

    def table(self):
        scales = np.float32(self.scale).reshape(-1)
        zero_points = np.full(len(scales), self.zero_point, np.int64)
        return table(
            "QuantizationParameters", scale=scales, zero_point=zero_points, quantized_dimension=self.axis
        )


class Subgraph:
    def __init__(self, model):
        self.model, self.index, self.feeds = model, len(model.file.subgraphs), {}
        self.table = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        model.file.subgraphs.append(self.table)

    def tensor(self, dtype="float32", shape=(), scale=None, **fields):
        fields.setdefault("name", f"t{self.index}_{len(self.table.tensors)}")
        fields.setdefault("quantization", scale and scale.table())
        self.table.tensors.append(table("Tensor", type=tensor_type(dtype), shape=list(shape), **fields))
        return len(self.table.tensors) - 1

    def stored(self, data, dtype, shape, scale=None, **fields):
        return self.tensor(dtype, shape, scale, buffer=self.model.buffer(data), **fields)

    def constant(self, values, scale=None, **fields):
        values = np.asarray(values)
        return self.stored(values.tobytes(), values.dtype, values.shape, scale, **fields)

    def parameter(self, dtype="float32", shape=(), scale=None, **fields):
        self.table.inputs.append(self.tensor(dtype, shape, scale, **fields))
        return self.table.inputs[-1]

    def input(self, values, scale=None, **fields):
        """An input, with the values that it is fed."""
        values = np.asarray(values)
        tensor = self.parameter(values.dtype, values.shape, scale, **fields)
        self.feeds[self.table.tensors[tensor].name] = values
        return tensor

    def variable(self, shape, dtype="float32", scale=None):
        return self.tensor(dtype, shape, scale, is_variable=True)

    def operator(self, name, inputs, outputs, settings=None, version=1, **fields):
        """`settings` is an options table, or the bytes of a custom operator. Arrays become constants."""
        inputs = [-1 if x is None else x if isinstance(x, int) else self.constant(x) for x in inputs]
        code = self.model.code(name, version)
        operator = table("Operator", opcode_index=code, inputs=inputs, outputs=list(outputs), **fields)
        if isinstance(settings, bytes | bytearray):
            operator.customOptions = np.frombuffer(bytes(settings), np.uint8)
        elif hasattr(schema.BuiltinOptions, kind := type(settings).__name__[:-1]):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            operator.builtinOptions = settings
        elif settings is not None:
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
            operator.builtinOptions2 = settings
        self.table.operators.append(operator)
        return list(outputs)

    def op(self, name, inputs, settings=None, dtype="float32", scale=None, shape=(), version=1):
        """An operator with one output."""
        return self.operator(name, inputs, [self.tensor(dtype, shape, scale)], settings, version)[0]

    def give(self, *tensors):
        self.table.outputs += tensors
        return self


class Model(Subgraph):
    """A file, which is also its first subgraph."""

    def __init__(self):
        self.file = table("Model", version=3, operator_codes=[], subgraphs=[], buffers=[table("Buffer")])
        super().__init__(self)

    def subgraph(self):
        return Subgraph(self)

    def buffer(self, data):
        self.file.buffers.append(table("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.file.buffers) - 1

    def code(self, name, version):
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code = table("OperatorCode", builtin_code=number, deprecated_builtin_code=min(number, 127))
        code.version = max(version, 2) if name == "BROADCAST_TO" else version  # It has no version 1.
        code.customCode = name if number == schema.BuiltinOperator.CUSTOM else None
        self.file.operatorCodes.append(code)
        return len(self.file.operatorCodes) - 1

    def bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.file.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def in_litert(self, repeat=1, feeds=None, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES"):
        resolver = getattr(interpreter.OpResolverType, kernels)
        peer = interpreter.Interpreter(model_content=self.bytes(), experimental_op_resolver_type=resolver)
        feeds = feeds or self.feeds
        ports = peer.get_input_details()
        for port in ports:
            peer.resize_tensor_input(port["index"], feeds[port["name"]].shape)
        peer.allocate_tensors()
        for _ in range(repeat):
            for port in ports:
                peer.set_tensor(port["index"], feeds[port["name"]])
            peer.invoke()
        return [peer.get_tensor(port["index"]) for port in peer.get_output_details()]
