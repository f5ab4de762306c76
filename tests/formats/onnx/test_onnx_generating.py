"""A decoder generates the same tokens whichever operators its attention is written with."""

import json

import numpy as np
import pytest
from onnx import helper
from onnx_models import MICROSOFT, floats, graph, node, port

from tools import greedy

VOCABULARY, CAPACITY = 50, 300
WEIGHTS = {"table": floats(VOCABULARY, 16), "head": floats(16, VOCABULARY)}
WEIGHTS |= {f"w{name}": floats(16, 16, seed=seed) / 2 for seed, name in enumerate("qkv")}
WEIGHTS["heads"] = np.array([0, 0, 2, 8])
CACHES = "past.key past.value"
PRESENTS = "y present.key present.value"
HEADS = {"q_num_heads": 2, "kv_num_heads": 2}


def scattered():
    nodes = []
    for name, part in (("k", "key"), ("v", "value"), ("q", None)):
        nodes.append(node("Reshape", f"{name} heads", f"{name}4"))
        nodes.append(node("Transpose", f"{name}4", f"{name}t", perm=[0, 2, 1, 3]))
        if part:
            nodes.append(node("TensorScatter", f"past.{part} {name}t write_indices", f"present.{part}"))
    nodes.append(node("Attention", "qt present.key present.value - - - nonpad_kv_seqlen", "yt", is_causal=1))
    nodes.append(node("Transpose", "yt", "y4", perm=[0, 2, 1, 3]))
    nodes += [node("Shape", "q", "size"), node("Reshape", "y4 size")]
    return nodes, CAPACITY, [port(name, np.int64, [1]) for name in ("write_indices", "nonpad_kv_seqlen")]


def multi_head(more=""):
    return [
        node("ms:MultiHeadAttention", f"q k v - - - {CACHES} {more}", PRESENTS, num_heads=2, unidirectional=1)
    ]


SPELLINGS = {
    "past": ([node("Attention", f"q k v - {CACHES}", PRESENTS, is_causal=1, **HEADS)], "past", []),
    "scatter": scattered(),
    "multi_head": (multi_head(), "past", []),
    "buffer": (multi_head("past_sequence_length"), CAPACITY, [port("past_sequence_length", np.int32, [1])]),
}


def save(folder, spelling):
    attention, length, more = SPELLINGS[spelling]
    nodes = [node("Gather", "table input_ids", "x"), *(node("MatMul", f"x w{name}", name) for name in "qkv")]
    nodes += [*attention, node("Add", "x y", "sum"), node("MatMul", "sum head", "logits")]
    inputs = [port("input_ids", np.int64, [1, "tokens"]), *more]
    inputs += [port(name, shape=[1, 2, length, 8]) for name in CACHES.split()]
    used = {name: value for name, value in WEIGHTS.items() if any(name in step.input for step in nodes)}
    opsets = [helper.make_opsetid("", 24), helper.make_opsetid(MICROSOFT, 1)]
    proto = helper.make_model(
        graph(nodes, inputs, "logits present.key present.value", used), opset_imports=opsets, ir_version=10
    )
    (folder / f"{spelling}.onnx").write_bytes(proto.SerializeToString())
    return folder / f"{spelling}.onnx"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_greedy_tokens(inlay, tmp_path, spelling):
    prompt = greedy.prompt(270, VOCABULARY)
    want = greedy.Decoder(save(tmp_path, "past")).generate(prompt, 8)
    assert want.margins().min() > 1e-3 and len(set(want.tokens)) > 2
    np.save(tmp_path / "prompt.npy", prompt)
    path, flags = save(tmp_path, spelling), ["--prompt", tmp_path / "prompt.npy", "--new", "8", "--json"]
    assert json.loads(inlay.on_model("generate", path, None, None, *flags))["tokens"] == want.tokens
    steps = [step["op"] for step in inlay.inspect(path, None, {"generation": {"enabled": True}})["nodes"]]
    assert (steps.count("CacheAppend"), steps.count("GroupQueryAttention")) == (2, 1)
    assert not {"Concat", "Where", "Pad"} & set(steps)
