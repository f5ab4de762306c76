"""`inlay generate` on a decoder with the signatures and ports that LiteRT's PyTorch converter gives it."""

import json

import numpy as np
import pytest
from ai_edge_litert import interpreter
from tflite_builder import Model, ints, normal, options, table

from tools.driver import InlayError, on_backend
from tools.samples import relative_error

VOCABULARY, CAPACITY = 20, 16
PROMPT = [3, 1, 4, 1, 5]
CACHE = (1, CAPACITY, 2, 8)


def add_signature(model, graph, name, count):
    def op(kind, inputs, shape, settings=None, dtype="float32"):
        return graph.op(kind, inputs, settings, dtype, shape=shape)

    def shaped(x, *shape):
        return op("RESHAPE", [x, ints(shape)], shape)

    def dense(x, rows, scale):
        weights = normal(rows, 16, scale=scale)
        return op(
            "FULLY_CONNECTED",
            [x, weights, None],
            [1, count, rows],
            options("FullyConnected", keep_num_dims=True),
        )

    def heads_first(x, length):
        return op("TRANSPOSE", [x, ints(0, 2, 1, 3)], [1, 2, length, 8])

    inputs = {
        "tokens": graph.parameter("int32", [1, count]),
        "input_pos": graph.parameter("int32", [count]),
        "mask": graph.parameter("float32", [1, 1, count, CAPACITY]),
    }
    x = op("GATHER", [normal(VOCABULARY, 16), inputs["tokens"]], [1, count, 16], options("Gather"))
    first = op("SLICE", [inputs["input_pos"], ints(0), ints(1)], [1], dtype="int32")
    start = op("CONCATENATION", [ints(0), first, ints(0, 0)], [4], options("Concatenation"), "int32")
    outputs = {}
    for cache, scale in (("kv_cache_k_0", 0.2), ("kv_cache_v_0", 0.3)):
        inputs[cache] = graph.parameter("float32", CACHE)
        rows = shaped(dense(x, 16, scale), 1, count, 2, 8)
        outputs[cache] = op("DYNAMIC_UPDATE_SLICE", [inputs[cache], rows, start], CACHE)
    if name == "decode":
        keys, values = (heads_first(cache, CAPACITY) for cache in outputs.values())
        square = [1, 2, count, CAPACITY]
        queries = heads_first(shaped(x, 1, count, 2, 8), count)
        scores = op("BATCH_MATMUL", [queries, keys], square, options("BatchMatMul", adj_y=True))
        masked = op("ADD", [scores, inputs["mask"]], square, options("Add"))
        shares = op("SOFTMAX", [masked], square, options("Softmax", beta=1.0))
        mixed = op("BATCH_MATMUL", [shares, values], [1, 2, count, 8], options("BatchMatMul"))
        outputs["logits"] = dense(shaped(mixed, 1, count, 16), VOCABULARY, 1)
    graph.give(*outputs.values())
    ports = [
        [table("TensorMap", name=port, tensor_index=index) for port, index in side.items()]
        for side in (inputs, outputs)
    ]
    model.file.signatureDefs.append(
        table(
            "SignatureDef", signature_key=name, subgraph_index=graph.index, inputs=ports[0], outputs=ports[1]
        )
    )


@pytest.fixture
def decoder(tmp_path):
    model = Model()
    model.file.signatureDefs = []
    add_signature(model, model, "prefill", 4)
    add_signature(model, model.subgraph(), "decode", 1)
    (tmp_path / "decoder.tflite").write_bytes(model.bytes())
    np.save(tmp_path / "ids.npy", PROMPT)
    return tmp_path / "decoder.tflite"


def logits_in_litert(path, tokens):
    resolver = interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    peer = interpreter.Interpreter(str(path), experimental_op_resolver_type=resolver)
    decode = peer.get_signature_runner("decode")
    caches = dict.fromkeys(("kv_cache_k_0", "kv_cache_v_0"), np.zeros(CACHE, np.float32))
    for position, token in enumerate(tokens):
        mask = np.where(np.arange(CAPACITY) <= position, 0, -np.inf).astype(np.float32)[None, None, None]
        caches = decode(tokens=ints([token]), input_pos=ints(position), mask=mask, **caches)
        yield caches.pop("logits")[0, 0]


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_the_decode_signature_generates_as_in_litert(inlay, decoder, tmp_path, backend):
    settings = on_backend(backend, fallback=False, cache={"dir": str(tmp_path / "cache")})
    flags = ["--prompt", tmp_path / "ids.npy", "--json", "--logits", tmp_path / "logits.npy", "--new"]
    for _ in ("prepared", "from the cache"):
        tokens = json.loads(inlay.on_model("generate", decoder, None, settings, *flags, "11"))["tokens"]
        want = np.stack(list(logits_in_litert(decoder, PROMPT + tokens[:-1])))[len(PROMPT) - 1 :]
        assert relative_error(np.load(tmp_path / "logits.npy"), want) < 1e-5
    step = inlay.inspect(decoder, None, settings | {"generation": {"enabled": True}})
    assert (step["cache"], step["signature"]) == ("hit", "decode")
    assert sum(given["name"].startswith("cache:") for given in step["inputs"]) == 2
    with pytest.raises(InlayError, match="at most 16 tokens"):
        inlay.on_model("generate", decoder, None, settings, *flags, "12")
