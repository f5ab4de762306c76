"""Decoders with less usual ports and positions generate what one plain run in ONNX Runtime scores."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import MICROSOFT, floats, graph, int64s, node, port

from tools.peers import OnnxRuntime
from tools.samples import relative_error

VOCABULARY, WIDTH, CAPACITY = 20, 16, 48
PROMPT = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5]
IDS = port("input_ids", np.int64, ["batch", "tokens"])


def decoder(nodes, inputs, presents, constants, opset):
    """`nodes` turn the embeddings `x` into `y`."""
    first, last = node("Gather", "embedding input_ids", "x"), node("MatMul", "y head", "logits")
    weights = {"embedding": floats(VOCABULARY, WIDTH), "head": floats(WIDTH, VOCABULARY)}
    body = graph([first, *nodes, last], [IDS, *inputs], f"logits {presents}", weights | constants)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(body, opset_imports=opsets, ir_version=10)


def stacked_past():
    """GPT-2 as ONNX Runtime's converter writes it: keys and values in one tensor, and a mask of floats."""
    nodes = [
        node("Cast", "attention_mask", "mask", to=onnx.TensorProto.INT32),
        node("ms:Attention", "x qkv bias mask past_0", "y present_0", num_heads=2, unidirectional=1),
    ]
    inputs = [
        port("attention_mask", np.float32, ["batch", "total"]),
        port("past_0", np.float32, [2, "batch", 2, "past", 8]),
    ]
    constants = {"qkv": floats(WIDTH, 3 * WIDTH) / 4, "bias": floats(3 * WIDTH)}

    def feeds(count):
        return {"attention_mask": np.ones((1, count), "f"), "past_0": np.zeros((2, 1, 2, 0, 8), "f")}

    return decoder(nodes, inputs, "present_0", constants, 21), feeds, 0, None


def sliced_table():
    """Positions index the front of a table, one name serves two sizes, and the presents have no names."""
    nodes = [
        node("Shape", "attention_mask", "total", start=1),
        node("Slice", "table zero total", "front"),
        node("Gather", "front position_ids", "places"),
        node("Add", "x places", "placed"),
        node("Reshape", "placed split", "heads"),
        node("Transpose", "heads", "q", perm=[0, 2, 1, 3]),
        node("Neg", "q", "v"),
        node("Attention", "q q v - keys values", "attended cat_1 cat_2", is_causal=1),
        node("Transpose", "attended", "back", perm=[0, 2, 1, 3]),
        node("Reshape", "back merge", "y"),
    ]
    inputs = [
        *(port(name, np.int64, ["batch", "tokens"]) for name in ("attention_mask", "position_ids")),
        *(port(name, np.float32, ["batch", 2, "past", 8]) for name in ("keys", "values")),
    ]
    constants = {"table": floats(CAPACITY, WIDTH), "zero": int64s(0)}
    constants |= {"split": int64s(0, 0, 2, 8), "merge": int64s(0, 0, WIDTH)}

    def feeds(count):
        given = {"attention_mask": np.ones((1, count), np.int64), "position_ids": np.arange(count)[None]}
        return given | dict.fromkeys(("keys", "values"), np.zeros((1, 2, 0, 8), "f"))

    return decoder(nodes, inputs, "cat_1 cat_2", constants, 23), feeds, 2, CAPACITY


def scattered():
    """A cache of a fixed size, with where to write and a boolean mask as inputs."""
    nodes = [
        node("Reshape", "x split", "heads"),
        node("Transpose", "heads", "q", perm=[0, 2, 1, 3]),
        node("Neg", "q", "v"),
        node("TensorScatter", "key_cache q write_indices", "updated_key_cache"),
        node("TensorScatter", "value_cache v write_indices", "updated_value_cache"),
        node("Attention", "q updated_key_cache updated_value_cache attn_mask", "attended"),
        node("Transpose", "attended", "back", perm=[0, 2, 1, 3]),
        node("Reshape", "back merge", "y"),
    ]
    inputs = [
        port("write_indices", np.int64, ["batch"]),
        port("attn_mask", bool, ["batch", 1, "tokens", CAPACITY]),
        *(port(name, np.float32, ["batch", 2, CAPACITY, 8]) for name in ("key_cache", "value_cache")),
    ]
    constants = {"split": int64s(0, 0, 2, 8), "merge": int64s(0, 0, WIDTH)}

    def feeds(count):
        given = {"write_indices": int64s(0), "attn_mask": np.tri(count, CAPACITY, dtype=bool)[None, None]}
        return given | dict.fromkeys(("key_cache", "value_cache"), np.zeros((1, 2, CAPACITY, 8), "f"))

    return decoder(nodes, inputs, "updated_key_cache updated_value_cache", constants, 24), feeds, 2, CAPACITY


@pytest.mark.parametrize("options", [{}, {"rewrite": False}])
@pytest.mark.parametrize("export", [stacked_past, sliced_table, scattered])
def test_generated_logits_are_those_of_one_run(inlay, tmp_path, export, options):
    proto, feeds, caches, max_length = export()
    path, ids, logits = (tmp_path / name for name in ("model.onnx", "ids.npy", "logits.npy"))
    onnx.save(proto, path)
    np.save(ids, PROMPT)
    flags = ["--prompt", ids, "--new", "9", "--json", "--logits", logits]
    tokens = PROMPT + json.loads(inlay.on_model("generate", path, None, options, *flags))["tokens"][:-1]
    want = OnnxRuntime(path, mode="plain").run({"input_ids": np.array([tokens]), **feeds(len(tokens))})[0]
    assert relative_error(np.load(logits), want[0, len(PROMPT) - 1 :]) < 1e-5
    if not options:
        step = inlay.inspect(path, None, {"generation": {"enabled": True}})
        assert sum(given["name"].startswith("cache:") for given in step["inputs"]) == caches
        assert step["metadata"].get("generation.max_length") == (max_length and str(max_length))
