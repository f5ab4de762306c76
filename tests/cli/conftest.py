import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tools.paths import ROOT


@pytest.fixture
def digits():
    """Takes `pixels`, float32 [1, 1, 8, 8], and gives `probabilities`, float32 [1, 10]."""
    return ROOT / "examples/digits.onnx"


@pytest.fixture
def pixels():
    return np.random.default_rng(0).uniform(0, 16, (1, 1, 8, 8)).astype(np.float32)


@pytest.fixture
def one_node_model(tmp_path):
    """Saves a model that applies one operator to one input."""

    def save(op, dtype=np.float32, shape=("rows", "columns"), input_name="x", domain=""):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        source, result = (helper.make_tensor_value_info(name, element, shape) for name in (input_name, "y"))
        node = helper.make_node(op, [input_name], ["y"], name="the_node", domain=domain)
        opsets = [helper.make_opsetid("", 19), *([helper.make_opsetid(domain, 1)] if domain else [])]
        path = tmp_path / "model.onnx"
        onnx.save(
            helper.make_model(helper.make_graph([node], "g", [source], [result]), opset_imports=opsets), path
        )
        return path

    return save


@pytest.fixture
def decoder(tmp_path):
    """One layer with the ports that onnxruntime-genai's builder writes: 40 tokens, and 300 positions."""
    random = np.random.default_rng(0)
    angles = np.outer(np.arange(300), 0.5 ** np.arange(8))
    floats = {
        "embedding": random.normal(0, 1, (40, 64)),
        "qkv": random.normal(0, 0.3, (64, 128)),
        "head": random.normal(0, 0.2, (64, 40)),
        "cos": np.cos(angles),
        "sin": np.sin(angles),
    }
    constants = {name: value.astype(np.float32) for name, value in floats.items()}
    constants |= {"axis": np.array([1]), "one": np.array(1)}
    pasts, presents = ([f"{tense}.0.key", f"{tense}.0.value"] for tense in ("past_key_values", "present"))
    node = helper.make_node
    nodes = [
        node("ReduceSum", ["attention_mask", "axis"], ["lengths"], keepdims=0),
        node("Sub", ["lengths", "one"], ["last"]),
        node("Cast", ["last"], ["last32"], to=TensorProto.INT32),
        node("Shape", ["attention_mask"], ["sizes"]),
        node("Gather", ["sizes", "one"], ["total"]),
        node("Cast", ["total"], ["total32"], to=TensorProto.INT32),
        node("Gather", ["embedding", "input_ids"], ["x"]),
        node("MatMul", ["x", "qkv"], ["packed"]),
        node(
            "GroupQueryAttention",
            ["packed", "", "", *pasts, "last32", "total32", "cos", "sin"],
            ["attended", *presents],
            domain="com.microsoft",
            num_heads=4,
            kv_num_heads=2,
            do_rotary=1,
        ),
        node("Add", ["x", "attended"], ["y"]),
        node("MatMul", ["y", "head"], ["logits"]),
    ]
    port = helper.make_tensor_value_info
    inputs = [
        port("input_ids", TensorProto.INT64, ["batch_size", "sequence_length"]),
        port("attention_mask", TensorProto.INT64, ["batch_size", "total_sequence_length"]),
        *(port(name, TensorProto.FLOAT, ["batch_size", 2, "past_length", "kv_cache_dim"]) for name in pasts),
    ]
    outputs = [port(name, TensorProto.FLOAT, None) for name in ("logits", *presents)]
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "decoder", inputs, outputs, tensors)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), tmp_path / "decoder.onnx")
    (tmp_path / "genai_config.json").write_text('{"model": {"decoder": {"head_size": 16}}}')
    return tmp_path / "decoder.onnx"
