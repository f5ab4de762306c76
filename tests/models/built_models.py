"""Small whole networks with random weights, spelled as exporters spell them. They need no download."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tools import catalog, samples


class Network:
    """With `quantised`, weights and results pass through QuantizeLinear and DequantizeLinear."""

    def __init__(self, quantised=False):
        self.nodes, self.constants, self.quantised = [], [], quantised
        self.random = np.random.default_rng(0)

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, op, *inputs, **attributes):
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        self.nodes.append(helper.make_node(op, names, [f"{op}_{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def normal(self, deviation, *shape):
        return self.random.normal(0, deviation, shape).astype(np.float32)

    def rounded(self, x):
        if not self.quantised:
            return x
        quantization = STEP, np.int8(-10)
        return self("DequantizeLinear", self("QuantizeLinear", x, *quantization), *quantization)

    def weights_and_bias(self, *shape):
        weights, bias = self.normal(np.prod(shape[1:]) ** -0.5, *shape), self.normal(0.2, shape[0])
        if not self.quantised:
            return weights, bias
        scales = np.abs(weights).reshape(shape[0], -1).max(1) / 127
        stored = np.round(weights.T / scales).T.astype(np.int8)
        return (
            self("DequantizeLinear", stored, scales, np.zeros(shape[0], np.int8), axis=0),
            self(
                "DequantizeLinear", np.round(bias / (scales * STEP)).astype(np.int32), scales * STEP, axis=0
            ),
        )

    def conv(self, x, inputs, outputs, size, stride=1, group=1, relu=True):
        operands = self.weights_and_bias(outputs, inputs // group, size, size)
        y = self("Conv", x, *operands, strides=[stride] * 2, pads=[size // 2] * 4, group=group)
        if not self.quantised:  # Quantisers fold it beforehand.
            scale, shift, mean, spread = self.normal(0.2, 4, outputs)
            y = self("BatchNormalization", y, 1 + scale, shift, mean, np.exp(spread))
        return self.rounded(self("Relu", y) if relu else y)

    def linear(self, x, inputs, outputs):
        return self(
            "Add", self("MatMul", x, self.normal(inputs**-0.5, inputs, outputs)), self.normal(0.2, outputs)
        )

    def layer_norm(self, x, width):
        return self("LayerNormalization", x, 1 + self.normal(0.2, width), self.normal(0.2, width))

    def model(self, inputs, outputs):
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        ports = [helper.make_tensor_value_info(*port) for port in inputs]
        graph = helper.make_graph(self.nodes, "network", ports, results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


STEP = np.float32(0.03)  # Of every quantised activation.


def cnn(quantised):
    """A stem, a residual block, an inverted residual block and a classifier. Pooling would average a local
    mistake away, so the last feature map is an output too."""
    net = Network(quantised)
    x = net.conv(net.rounded("input"), 3, 16, 3)
    x = net.rounded(net("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    branch = net.conv(net.conv(x, 16, 16, 3), 16, 16, 3, relu=False)
    x = net.conv(net.rounded(net("Relu", net("Add", x, branch))), 16, 24, 3, stride=2)
    branch = net.conv(net.conv(net.conv(x, 24, 48, 1), 48, 48, 3, group=48), 48, 24, 1, relu=False)
    features = net.rounded(net("Add", x, branch))
    pooled = net.rounded(net("Flatten", net.rounded(net("GlobalAveragePool", features))))
    logits = net("Gemm", pooled, *net.weights_and_bias(10, 24), transB=1)
    port = "input", TensorProto.FLOAT, ["batch", 3, "height", "width"]
    return net.model([port], [net.rounded(logits), features])


def encoder(width=32, heads=4):
    """Two layers of BERT, with a padding mask and any batch and length."""
    net, f32, i64 = Network(), np.float32, np.int64
    length = net("Gather", net("Shape", "input_ids"), i64(1))
    positions = net("Gather", net.normal(1, 64, width), net("Range", i64(0), length, i64(1)))
    x = net.layer_norm(net("Add", net("Gather", net.normal(1, 100, width), "input_ids"), positions), width)
    visible = net("Cast", net("Unsqueeze", "attention_mask", i64([1, 2])), to=TensorProto.FLOAT)
    mask = net("Mul", net("Sub", f32(1), visible), np.finfo(f32).min)
    for _ in range(2):
        q, k, v = (
            net(
                "Transpose",
                net("Reshape", net.linear(x, width, width), i64([0, 0, heads, width // heads])),
                perm=order,
            )
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = net("Add", net("Div", net("MatMul", q, k), f32((width // heads) ** 0.5)), mask)
        mixed = net("Transpose", net("MatMul", net("Softmax", scores, axis=-1), v), perm=[0, 2, 1, 3])
        attended = net.linear(net("Reshape", mixed, i64([0, 0, width])), width, width)
        x = net.layer_norm(net("Add", attended, x), width)
        wide = net.linear(x, width, 4 * width)
        gelu = net(
            "Mul", net("Mul", wide, net("Add", net("Erf", net("Div", wide, f32(2**0.5))), f32(1))), f32(0.5)
        )
        x = net.layer_norm(net("Add", net.linear(gelu, 4 * width, width), x), width)
    ports = [(name, TensorProto.INT64, ["batch", "length"]) for name in ("input_ids", "attention_mask")]
    return net.model(ports, [x])


def pictures(batch, size):
    return {"input": samples.images(batch, size, size + 4)}


def sentences(batch, size):
    given = samples.sentences(batch, size)
    return {"input_ids": given["input_ids"] % 100, "attention_mask": given["attention_mask"]}


MODELS = {
    "cnn": (lambda: cnn(quantised=False), pictures),
    "cnn_qdq": (lambda: cnn(quantised=True), pictures),
    "encoder": (encoder, sentences),
}


def save(name, folder, batch=2, size=24):
    build, inputs = MODELS[name]
    onnx.save(build(), folder / f"{name}.onnx")
    return catalog.Model(folder / f"{name}.onnx", inputs(batch, size), catalog.is_quantised(name))
