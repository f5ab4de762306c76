"""A decoder as onnxruntime-genai's builder writes it, at real sizes and with made-up weights, in seconds."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper

from tools.decoder_sizes import Sizes
from tools.samples import Array

BLOCK = 32
MICROSOFT = "com.microsoft"


class Writer:
    """Weights go straight into the data file. Large ones repeat a pool of random numbers."""

    def __init__(self, sizes: Sizes, bits: int, data: BinaryIO, location: str) -> None:
        self.sizes, self.bits, self.data, self.location = sizes, bits, data, location
        self.random = np.random.default_rng(0)
        self.normal = self.random.standard_normal(1_000_003, np.float32)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def constant(self, pool: Array, *shape: int) -> str:
        count, name = int(np.prod(shape)), f"weight{len(self.weights)}"
        tensor = TensorProto(name=name, dims=shape, data_type=helper.np_dtype_to_tensor_dtype(pool.dtype))
        tensor.data_location = TensorProto.EXTERNAL
        self.data.seek(-self.data.tell() % 64, 1)
        place = {"location": self.location, "offset": self.data.tell(), "length": count * pool.itemsize}
        tensor.external_data.extend(
            onnx.StringStringEntryProto(key=k, value=str(v)) for k, v in place.items()
        )
        for start in range(0, count, pool.size):
            self.data.write(pool.ravel()[: count - start].tobytes())
        self.weights.append(tensor)
        return name

    def halves(self, mean: float, deviation: float, *shape: int) -> str:
        pool = np.roll(self.normal, int(self.random.integers(self.normal.size)))[: int(np.prod(shape))]
        return self.constant((mean + deviation * pool).astype(np.float16), *shape)

    def node(self, op: str, inputs: list[str], outputs: list[str] | None = None, **more: object) -> str:
        outputs = outputs or [f"value{len(self.nodes)}"]
        self.nodes.append(helper.make_node(op, inputs, outputs, **more))
        return outputs[0]

    def linear(self, x: str, depth: int, width: int, biased: bool = False) -> str:
        if self.bits == 16:
            y = self.node("MatMul", [x, self.halves(0, depth**-0.5, depth, width)])
        else:
            low, high = self.random.integers(1, 16, (2, 100_003), np.uint8)
            codes = self.constant(low | high << 4, width, depth // BLOCK, BLOCK // 2)
            scales = self.halves(depth**-0.5 / 4, depth**-0.5 / 40, width, depth // BLOCK)
            sizes = {"K": depth, "N": width, "bits": 4, "block_size": BLOCK}
            y = self.node("MatMulNBits", [x, codes, scales], None, domain=MICROSOFT, **sizes)
        return self.node("Add", [y, self.halves(0, 0.1, width)]) if biased else y

    def norm(self, x: str) -> str:
        return self.node(
            "SimplifiedLayerNormalization", [x, self.halves(1, 0.1, self.sizes.width)], epsilon=1e-6
        )

    def layer(self, x: str, number: int, shared: list[str]) -> str:
        sizes, normal = self.sizes, self.norm(x)
        heads = (sizes.heads, sizes.groups, sizes.groups)
        inputs = [self.linear(normal, sizes.width, count * sizes.head, biased=True) for count in heads]
        inputs += [f"past_key_values.{number}.{part}" for part in ("key", "value")]
        outputs = [f"attended{number}", f"present.{number}.key", f"present.{number}.value"]
        attributes = {"num_heads": sizes.heads, "kv_num_heads": sizes.groups, "do_rotary": 1}
        y = self.node("GroupQueryAttention", inputs + shared, outputs, domain=MICROSOFT, **attributes)
        x = self.node("Add", [x, self.linear(y, sizes.width, sizes.width)])
        normal = self.norm(x)
        gate, up = (self.linear(normal, sizes.width, sizes.hidden) for _ in range(2))
        gated = self.node("Mul", [self.node("Mul", [gate, self.node("Sigmoid", [gate])]), up])
        return self.node("Add", [x, self.linear(gated, sizes.hidden, sizes.width)])

    def lengths(self) -> list[str]:
        one = self.node("Constant", [], value_ints=[1])
        last = self.node("Sub", [self.node("ReduceSum", ["attention_mask", one]), one])
        total = self.node(
            "Gather", [self.node("Shape", ["attention_mask"]), self.node("Constant", [], value_int=1)]
        )
        return [self.node("Cast", [length], to=TensorProto.INT32) for length in (last, total)]

    def graph(self) -> onnx.GraphProto:
        sizes = self.sizes
        angles = np.outer(np.arange(sizes.positions), 1e6 ** -(np.arange(0, sizes.head, 2) / sizes.head))
        tables = [
            self.constant(table(angles).astype(np.float16), *angles.shape) for table in (np.cos, np.sin)
        ]
        shared = self.lengths() + tables
        x = self.node("Gather", [self.halves(0, 1, sizes.vocabulary, sizes.width), "input_ids"])
        for number in range(sizes.layers):
            x = self.layer(x, number, shared)
        self.node("Identity", [self.linear(self.norm(x), sizes.width, sizes.vocabulary)], ["logits"])

        def caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
            shape = ["batch", sizes.groups, length, sizes.head]
            names = (
                f"{prefix}.{number}.{part}" for number in range(sizes.layers) for part in ("key", "value")
            )
            return [helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape) for name in names]

        inputs = [
            helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "tokens"]),
            helper.make_tensor_value_info("attention_mask", TensorProto.INT64, ["batch", "total"]),
        ]
        logits = helper.make_tensor_value_info(
            "logits", TensorProto.FLOAT16, ["batch", "tokens", sizes.vocabulary]
        )
        outputs = [logits, *caches("present", "total")]
        return helper.make_graph(
            self.nodes, "decoder", inputs + caches("past_key_values", "past"), outputs, self.weights
        )


def write(sizes: Sizes, bits: int, path: Path) -> None:
    """`bits` is 16 or 4. The embedding table has 16 either way."""
    path.parent.mkdir(parents=True, exist_ok=True)
    location = f"{path.name}.data"
    with (path.parent / location).open("wb") as data:
        graph = Writer(sizes, bits, data, location).graph()
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
