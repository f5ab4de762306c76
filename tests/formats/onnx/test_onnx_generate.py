"""Decoders with less usual ports and positions generate what one plain run in ONNX Runtime scores."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import MICROSOFT, floats, graph, int64s, node, port

from tools.driver import InlayError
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


def scattered(given="attn_mask", dtype=bool, to_mask=(), from_seen=lambda seen: seen):
    """A cache of a fixed size, with where to write and a mask as inputs."""
    nodes = [
        *(to_mask or [node("Identity", given, "seen")]),
        node("Reshape", "x split", "heads"),
        node("Transpose", "heads", "q", perm=[0, 2, 1, 3]),
        node("Neg", "q", "v"),
        node("TensorScatter", "key_cache q write_indices", "updated_key_cache"),
        node("TensorScatter", "value_cache v write_indices", "updated_value_cache"),
        node("Attention", "q updated_key_cache updated_value_cache seen", "attended"),
        node("Transpose", "attended", "back", perm=[0, 2, 1, 3]),
        node("Reshape", "back merge", "y"),
    ]
    inputs = [
        port("write_indices", np.int64, ["batch"]),
        port(given, dtype, ["batch", 1, "tokens", CAPACITY]),
        *(port(name, np.float32, ["batch", 2, CAPACITY, 8]) for name in ("key_cache", "value_cache")),
    ]
    constants = {"split": int64s(0, 0, 2, 8), "merge": int64s(0, 0, WIDTH)}
    if dtype is not bool:
        constants |= {"one": np.float32(1), "lowest": np.finfo("f").min}

    def feeds(count):
        mask = from_seen(np.tri(count, CAPACITY, dtype=bool)[None, None]).astype(dtype)
        return {"write_indices": int64s(0), given: mask} | dict.fromkeys(
            ("key_cache", "value_cache"), np.zeros((1, 2, CAPACITY, 8), "f")
        )

    return decoder(nodes, inputs, "updated_key_cache updated_value_cache", constants, 24), feeds, 2, CAPACITY


def mask_of_ones():
    to_mask = [node("Sub", "one attention_mask", "unseen"), node("Mul", "unseen lowest", "seen")]
    return scattered("attention_mask", np.float32, to_mask)


def mask_of_hidden_keys():
    return scattered("mask", bool, [node("Not", "mask", "seen")], np.logical_not)


def generate(inlay, folder, proto, options=None):
    """The new tokens, and the logits that they were chosen from."""
    path, ids, logits = (folder / name for name in ("model.onnx", "ids.npy", "logits.npy"))
    onnx.save(proto, path)
    np.save(ids, PROMPT)
    flags = ["--prompt", ids, "--new", "9", "--json", "--logits", logits]
    return json.loads(inlay.on_model("generate", path, None, options, *flags))["tokens"], np.load(logits)


@pytest.mark.parametrize("options", [{}, {"rewrite": False}])
@pytest.mark.parametrize("export", [stacked_past, sliced_table, scattered, mask_of_ones, mask_of_hidden_keys])
def test_generated_logits_are_those_of_one_run(inlay, tmp_path, export, options):
    proto, feeds, caches, max_length = export()
    made, logits = generate(inlay, tmp_path, proto, options)
    path, tokens = tmp_path / "model.onnx", PROMPT + made[:-1]
    want = OnnxRuntime(path, mode="plain").run({"input_ids": np.array([tokens]), **feeds(len(tokens))})[0]
    assert relative_error(logits, want[0, len(PROMPT) - 1 :]) < 1e-5
    if not options:
        step = inlay.inspect(path, None, {"generation": {"enabled": True}})
        assert sum(given["name"].startswith("cache:") for given in step["inputs"]) == caches
        assert step["metadata"].get("generation.max_length") == (max_length and str(max_length))


def test_the_mask_of_a_window_is_not_taken_for_a_causal_one(inlay, tmp_path):
    with pytest.raises(InlayError, match="which keys its input 'mask_local' hides"):
        generate(inlay, tmp_path, scattered("mask_local")[0])


@pytest.mark.parametrize("shape", [[], ["kept"]])
def test_logits_to_keep_as_indices_picks_the_last_token(inlay, tmp_path, shape):
    proto = sliced_table()[0]
    want = generate(inlay, tmp_path, proto)[1]
    proto.graph.input.append(port("logits_to_keep", np.int64, shape))
    proto.graph.node.pop()
    proto.graph.node.append(node("Gather", "y logits_to_keep", "picked", axis=1))
    proto.graph.node.append(node("MatMul", "picked head", "logits"))
    assert relative_error(generate(inlay, tmp_path, proto)[1], want) < 1e-6


def test_a_head_that_is_kept_in_halves_takes_only_the_last_token(inlay, tmp_path):
    proto = sliced_table()[0]
    head = next(tensor for tensor in proto.graph.initializer if tensor.name == "head")
    head.CopyFrom(numpy_helper.from_array(floats(WIDTH, 4096).astype("f2").astype("f"), "head"))
    onnx.save(proto, tmp_path / "model.onnx")
    steps = inlay.inspect(tmp_path / "model.onnx", None, {"generation": {"enabled": True}})["nodes"]
    assert [step["op"] for step in steps[-2:]] == ["Gather", "MatMul"]


def test_a_head_that_quantises_its_input_sees_one_token_of_one_row(inlay, tmp_path):
    proto = sliced_table()[0]
    proto.graph.node.pop()
    proto.graph.node.extend(
        [
            node("DynamicQuantizeLinear", "y", "bytes step zero_point"),
            node("MatMulInteger", "bytes codes zero_point", "sums"),
            node("Cast", "sums", "counted", to=onnx.TensorProto.FLOAT),
            node("Mul", "counted step", "logits"),
        ]
    )
    codes = np.round(floats(WIDTH, 4096) * 15).astype(np.int8)
    proto.graph.initializer.append(numpy_helper.from_array(codes, "codes"))
    table = next(tensor for tensor in proto.graph.initializer if tensor.name == "embedding")
    table.CopyFrom(numpy_helper.from_array(floats(4096, WIDTH), "embedding"))
    made, logits = generate(inlay, tmp_path, proto)
    path, tokens = tmp_path / "model.onnx", PROMPT + made[:-1]
    feeds = {"input_ids": np.array([tokens]), **sliced_table()[1](len(tokens))}
    assert relative_error(logits, OnnxRuntime(path, mode="plain").run(feeds)[0][0, len(PROMPT) - 1 :]) < 3e-2
    steps = [step["op"] for step in inlay.inspect(path, None, {"generation": {"enabled": True}})["nodes"]]
    assert steps[steps.index("DynamicQuantizeLinear") - 1] == "Gather"

    def continued(prompts):
        np.save(tmp_path / "ids.npy", prompts)
        flags = ["--prompt", tmp_path / "ids.npy", "--new", "30", "--json"]
        return json.loads(inlay.on_model("generate", path, None, None, *flags))["tokens"]

    prompts = np.arange(24).reshape(6, 4)
    assert continued(prompts) == [continued(prompt) for prompt in prompts]
