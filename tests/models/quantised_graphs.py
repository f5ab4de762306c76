"""Seeded random graphs that are quantised throughout, as TFLite files or in either of ONNX's spellings."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.formats.tflite import tflite_builder as lite

# The format, and the type of the activations.
FORMS = [
    ("tflite", "int8"), ("tflite", "uint8"), ("tflite", "int16"),
    ("qdq", "int8"), ("qdq", "uint8"), ("qdq", "int16"), ("qoperator", "uint8"),
]  # fmt: skip
FUNCTIONS = {
    "Sigmoid": "LOGISTIC", "Tanh": "TANH", "HardSwish": "HARD_SWISH", "LeakyRelu": "LEAKY_RELU",
    "Relu": "RELU", "Elu": "ELU", "Abs": "ABS",
}  # fmt: skip
OPERATIONS = {"Add": "ADD", "Sub": "SUB", "Mul": "MUL", "Div": "DIV", "Max": "MAXIMUM", "PRelu": "PRELU"}


@dataclass(frozen=True)
class Step:
    scale: np.ndarray
    zero: np.ndarray


@dataclass(frozen=True)
class Tensor:
    """Its shape is channels-last, whatever the file's is."""

    name: object
    shape: tuple
    step: Step


class TfliteFile:
    def __init__(self):
        self.model = lite.Model()
        self.feeds = self.model.feeds

    @staticmethod
    def form(step, axis=0):
        return lite.Scale(step.scale, int(step.zero.flat[0]), axis)

    def input(self, values, step):
        return self.model.input(values, self.form(step))

    def constant(self, values, step):
        return self.model.constant(values, self.form(step))

    def op(self, name, inputs, step, settings=None):
        names = [x.name if isinstance(x, Tensor) else x for x in inputs]
        return self.model.op(name, names, settings, step.zero.dtype.name, self.form(step))

    def operands(self, x, weights, unit, bias, axis):
        wide = np.int64 if x.step.zero.dtype == np.int16 else np.int32
        biases = self.model.constant(bias.astype(wide), lite.Scale(unit.scale * x.step.scale))
        return [x, self.model.constant(weights, self.form(unit, axis)), biases]

    def conv(self, x, weights, unit, bias, stride, relu, step):
        fields = {"padding": lite.SAME, "stride_h": stride, "stride_w": stride}
        fields["fused_activation_function"] = lite.RELU6 if relu else lite.NONE
        if weights.shape[3] == x.shape[3]:
            operands = self.operands(x, weights, unit, bias, 0)
            return self.op("CONV_2D", operands, step, lite.options("Conv2D", **fields))
        operands = self.operands(x, weights.transpose(3, 1, 2, 0).copy(), unit, bias, 3)
        return self.op("DEPTHWISE_CONV_2D", operands, step, lite.options("DepthwiseConv2D", **fields))

    def transposed(self, x, weights, unit, bias, shape, step):
        _, kernel, biases = self.operands(x, weights, unit, bias, 0)
        settings = lite.options("TransposeConv", padding=lite.VALID, stride_h=2, stride_w=2)
        return self.op("TRANSPOSE_CONV", [lite.ints(shape), kernel, x, biases], step, settings)

    def gram(self, x, step):
        rows = self.op("TRANSPOSE", [x, lite.ints(0, 3, 1, 2)], x.step)
        return self.op("BATCH_MATMUL", [rows, rows], step, lite.options("BatchMatMul", adj_y=True))

    def function(self, name, x, step):
        settings = lite.options("LeakyRelu", alpha=0.1) if name == "LeakyRelu" else None
        return self.op(FUNCTIONS[name], [x], step, settings)

    def operation(self, name, a, b, relu, step):
        settings = lite.options(name, fused_activation_function=lite.RELU) if relu else None
        return self.op(OPERATIONS[name], [a, b], step, settings)

    def pool(self, x, average, size, stride, step):
        fields = {"filter_height": size, "filter_width": size, "stride_h": stride, "stride_w": stride}
        name = "AVERAGE_POOL_2D" if average else "MAX_POOL_2D"
        return self.op(name, [x], step, lite.options("Pool2D", padding=lite.SAME, **fields))

    def reduce(self, x, mean, axes, step):
        settings = lite.options("Reducer", keep_dims=True)
        return self.op("MEAN" if mean else "SUM", [x, lite.ints(axes)], step, settings)

    def resize(self, x, linear, shape, step):
        name = "RESIZE_BILINEAR" if linear else "RESIZE_NEAREST_NEIGHBOR"
        settings = lite.options("ResizeBilinear", half_pixel_centers=True) if linear else None
        return self.op(name, [x, lite.ints(shape[1:3])], step, settings)

    def concat(self, parts, step):
        parts = [self.op("QUANTIZE", [part], step) for part in parts]
        return self.op("CONCATENATION", parts, step, lite.options("Concatenation", axis=3))

    def softmax(self, x, log, axis, step):
        if log:
            return self.op("LOG_SOFTMAX", [x], step)
        return self.op("SOFTMAX", [x], step, lite.options("Softmax", beta=1 if axis == 3 else 0.7))

    def save(self, outputs, folder):
        (folder / "graph.tflite").write_bytes(self.model.give(*(y.name for y in outputs)).bytes())
        return folder / "graph.tflite"


class OnnxFile:
    """With `fused`, it has ONNX Runtime's QLinear operators where those exist."""

    CHANNELS_FIRST = (0, 3, 1, 2)
    MICROSOFT = ("Add", "Mul", "Sigmoid", "LeakyRelu", "AveragePool", "Softmax")

    def __init__(self, fused, open_sizes):
        self.fused, self.open_sizes = fused, open_sizes
        self.nodes, self.constants, self.feeds = [], [], {}

    def named(self, value):
        if not isinstance(value, str):
            self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
            return self.constants[-1].name
        return value

    def node(self, op, *inputs, **attributes):
        names = [self.named(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [f"{op}_{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def input(self, values, step):
        self.feeds[f"x{len(self.feeds)}"] = values.transpose(self.CHANNELS_FIRST).copy()
        return list(self.feeds)[-1]

    def constant(self, values, step):
        return self.named(values.transpose(self.CHANNELS_FIRST))

    def real(self, x, axis=0):
        return self.node("DequantizeLinear", x.name, x.step.scale, x.step.zero, axis=axis)

    def op(self, name, inputs, step, relu=False, **attributes):
        if self.fused and name in self.MICROSOFT and not relu:
            operands = [part for x in inputs for part in (x.name, x.step.scale, x.step.zero)]
            attributes.update({"opset": 13} if name == "Softmax" else {}, domain="com.microsoft")
            return self.node("QLinear" + name, *operands, step.scale, step.zero, **attributes)
        y = self.node(name, *(self.real(x) if isinstance(x, Tensor) else x for x in inputs), **attributes)
        return self.node("QuantizeLinear", self.node("Relu", y) if relu else y, step.scale, step.zero)

    def biases(self, x, unit, bias):
        scale = unit.scale * x.step.scale
        return Tensor(bias.astype(np.int32), (), Step(scale, np.zeros_like(scale, np.int32)))

    def conv(self, x, weights, unit, bias, stride, relu, step):
        kernel = Tensor(weights.transpose(self.CHANNELS_FIRST), (), unit)
        window = {"auto_pad": "SAME_UPPER", "strides": [stride] * 2, "group": x.shape[3] // weights.shape[3]}
        if not self.fused:
            return self.op("Conv", [x, kernel, self.biases(x, unit, bias)], step, relu, **window)
        operands = [part for t in (x, kernel) for part in (t.name, t.step.scale, t.step.zero)]
        return self.node("QLinearConv", *operands, step.scale, step.zero, bias.astype(np.int32), **window)

    def transposed(self, x, weights, unit, bias, shape, step):
        kernel = self.real(Tensor(weights.transpose(3, 0, 1, 2), (), unit), axis=1)
        return self.op("ConvTranspose", [x, kernel, self.biases(x, unit, bias)], step, strides=[2, 2])

    def gram(self, x, step):
        columns = Tensor(self.node("Transpose", x.name, perm=[0, 1, 3, 2]), (), x.step)
        return self.op("MatMul", [x, columns], step)

    def function(self, name, x, step):
        return self.op(name, [x], step, **({"alpha": 0.1} if name == "LeakyRelu" else {}))

    def operation(self, name, a, b, relu, step):
        return self.op(name, [a, b], step, relu)

    def pool(self, x, average, size, stride, step):
        window = {"auto_pad": "SAME_UPPER", "kernel_shape": [size] * 2, "strides": [stride] * 2}
        return self.op("AveragePool" if average else "MaxPool", [x], step, **window)

    def reduce(self, x, mean, axes, step):
        moved = np.int64([self.CHANNELS_FIRST.index(axis) for axis in axes])
        return self.op("ReduceMean" if mean else "ReduceSum", [x, moved], step)

    def resize(self, x, linear, shape, step):
        sizes = np.int64([shape[axis] for axis in self.CHANNELS_FIRST])
        mode = "nearest" if not linear else "cubic" if shape[1] % 3 == 0 else "linear"
        return self.op("Resize", [x, "", "", sizes], step, mode=mode)

    def concat(self, parts, step):
        return self.op("Concat", parts, step, axis=1)

    def softmax(self, x, log, axis, step):
        return self.op("LogSoftmax" if log else "Softmax", [x], step, axis=self.CHANNELS_FIRST.index(axis))

    def save(self, outputs, folder):
        def port(name, dtype, shape):
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

        inputs = [
            port(name, x.dtype, ["n", x.shape[1], "h", "w"] if self.open_sizes else x.shape)
            for name, x in self.feeds.items()
        ]
        results = [port(y.name, y.step.zero.dtype, None) for y in outputs]
        graph = helper.make_graph(self.nodes, "graph", inputs, results, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "graph.onnx")
        return folder / "graph.onnx"


class RandomGraph:
    """Has each kind of layer once, in any order. With `flat`, each reads the inputs and gives an output."""

    def __init__(self, form, seed, flat=False):
        spelling, dtype = form
        self.random = np.random.default_rng([FORMS.index(form), seed])
        self.dtype, self.flat, self.is_tflite = np.dtype(dtype), flat, spelling == "tflite"
        self.file = TfliteFile() if self.is_tflite else OnnxFile(spelling == "qoperator", seed % 3 == 2)
        shape = (self.pick(1, 2), self.pick(17, 24), self.pick(20, 33), self.pick(3, 8, 24, 37))
        self.images, self.outputs = [self.made_up(self.file.input, shape) for _ in range(2)], []
        layers = [
            self.conv, self.conv, self.depthwise, self.transposed, self.gram, self.function, self.gate,
            self.arithmetic, self.arithmetic, self.other_operation, self.average, self.maximum, self.reduce,
            self.resize, self.concat, self.softmax,
        ]  # fmt: skip
        for index in self.random.permutation(len(layers)):
            layers[index](self.pick(*self.images))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def step(self, reach=3.0):
        """For numbers of about that size. Round scales make ties, where roundings are likeliest to differ."""
        limits = np.iinfo(self.dtype)
        levels = limits.max - limits.min + 1
        scale = 2 * reach / levels * self.random.uniform(0.7, 1.4)
        scale = self.pick(scale, scale, 2 ** np.round(np.log2(scale)), float(f"{scale:.0e}"))
        zero = (limits.min + levels // 2 + self.random.integers(-30, 30)) * (levels == 256)
        return Step(np.array(scale, np.float32), np.array(zero, self.dtype))

    def made_up(self, add, shape):
        step = self.step()
        limits = np.iinfo(self.dtype)
        steps = np.round(self.random.normal(0, 1, shape) / step.scale) + step.zero
        return Tensor(add(np.clip(steps, limits.min, limits.max).astype(self.dtype), step), shape, step)

    def add(self, layer, shape, *arguments, step=None, last=False):
        """No other layer reads a `last` one."""
        step = step or self.step()
        self.outputs.append(Tensor(layer(*arguments, step), tuple(shape), step))
        if not (self.flat or last):
            self.images.append(self.outputs[-1])
        return self.outputs[-1]

    def weights(self, x, *shape):
        """With their step and a bias. Unsigned ones share a scale, and have a zero point."""
        unsigned = self.dtype == np.uint8 and (self.is_tflite or self.pick(True, False))
        scale = np.float32(self.random.uniform(0.7, 1.4, () if unsigned else shape[0]))
        scale = np.asarray(scale / np.float32(40 * np.sqrt(np.prod(shape[1:]))))
        zero = np.array(119, np.uint8) if unsigned else np.zeros(shape[0], np.int8)
        stored = np.clip(np.round(self.random.normal(0, 45, shape)), -119, 127) + 119 * unsigned
        bias = np.round(self.random.normal(0, 0.3, shape[0]) / (scale * x.step.scale))
        return stored.astype(zero.dtype), Step(scale, zero), bias

    def convolve(self, x, outputs, size, inputs):
        stride = self.pick(1, 1, 2)
        shape = (x.shape[0], -(-x.shape[1] // stride), -(-x.shape[2] // stride), outputs)
        operands = self.weights(x, outputs, size, size, inputs)
        self.add(self.file.conv, shape, x, *operands, stride, self.pick(True, False))

    def conv(self, x):
        self.convolve(x, self.pick(5, 16, 40, 67), self.pick(1, 3), x.shape[3])

    def depthwise(self, x):
        self.convolve(x, x.shape[3] * self.pick(1, 1, 2), self.pick(3, 5), 1)

    def transposed(self, x):
        shape = (x.shape[0], 2 * x.shape[1], 2 * x.shape[2], self.pick(4, 9))
        operands = self.weights(x, shape[3], 2, 2, x.shape[3])
        self.add(self.file.transposed, shape, x, *operands, shape, last=True)

    def gram(self, x):
        """A product of two activations. Those of 16 bits are outside the guarantee."""
        if self.dtype.itemsize == 1:
            self.add(self.file.gram, (), x, step=self.step(x.shape[2]), last=True)

    def function(self, x):
        self.add(self.file.function, x.shape, self.pick(*FUNCTIONS), x)

    def gate(self, x):
        gate = self.add(self.file.function, x.shape, "Sigmoid", x, step=self.step(1), last=True)
        if not self.flat:
            self.outputs.pop()  # So that the two may be fused.
            self.add(self.file.operation, x.shape, "Mul", x, gate, False)

    def partner(self, x):
        alike = [other for other in self.images if other.shape == x.shape and other is not x]
        shape = self.pick((1, 1, 1, 1), (1, 1, 1, x.shape[3]), x.shape)
        return self.pick(*alike, self.made_up(self.file.constant, shape))

    def arithmetic(self, x):
        name = self.pick("Add", "Add", "Sub", "Mul")
        self.add(self.file.operation, x.shape, name, x, self.partner(x), self.pick(True, False))

    def other_operation(self, x):
        name = self.pick("Div", "Max", "PRelu")
        self.add(self.file.operation, x.shape, name, x, self.partner(x), False, last=True)

    def pool(self, x, average, step):
        size, stride = self.pick(2, 3, 5), self.pick(1, 2)
        shape = (x.shape[0], -(-x.shape[1] // stride), -(-x.shape[2] // stride), x.shape[3])
        self.add(self.file.pool, shape, x, average, size, stride, step=step)

    def average(self, x):
        self.pool(x, True, self.pick(x.step, None))

    def maximum(self, x):
        self.pool(x, False, x.step)

    def reduce(self, x):
        axes, mean = self.pick([1, 2], [3], [2], [0, 2], [1, 3]), self.pick(True, True, False)
        reach = 1 if mean else np.prod([x.shape[axis] for axis in axes])
        self.add(self.file.reduce, (), x, mean, axes, step=self.step(reach), last=True)

    def resize(self, x):
        shape = (x.shape[0], *self.random.integers(9, 36, 2), x.shape[3])
        self.add(
            self.file.resize, shape, x, self.pick(True, True, False), shape, step=self.pick(x.step, None)
        )

    def concat(self, x):
        other = self.pick(*(other for other in self.images if other.shape[:3] == x.shape[:3]))
        self.add(self.file.concat, (*x.shape[:3], x.shape[3] + other.shape[3]), [x, other])

    def softmax(self, x):
        log = self.pick(True, False, False)
        self.add(self.file.softmax, (), x, log, self.pick(2, 3), step=self.step(8 if log else 0.5), last=True)

    def save(self, folder):
        """The file, and the inputs to feed it."""
        return self.file.save(self.outputs, folder), self.file.feeds
