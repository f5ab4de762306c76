"""A prefill and a decode signature that share their weights and a cache in variables, against LiteRT."""

import json
import subprocess

import numpy as np
import pytest
from ai_edge_litert import interpreter
from tflite_builder import Model, ints, normal, options, table

from tools.driver import on_backend
from tools.paths import BUILD

VOCABULARY, WIDTH, CAPACITY, CHUNK = 300, 256, 16, 4
EMBEDDING = normal(VOCABULARY, WIDTH)
WEIGHTS = {
    "query": normal(WIDTH, WIDTH, scale=0.01),
    "key": normal(WIDTH, WIDTH, scale=0.06),
    "value": normal(WIDTH, WIDTH, scale=0.07),
    "head": normal(VOCABULARY, WIDTH, scale=0.05),
}
WEIGHT_BYTES = sum(weights.nbytes for weights in WEIGHTS.values())
# The second prompt overwrites what the first tokens left.
CALLS = [
    ("prefill", [3, 141, 59, 265], 0),
    ("decode", [35], 4),
    ("decode", [89], 5),
    ("prefill", [79, 32, 38, 46], 5),
    ("decode", [264], 9),
]


def handle(graph, name):
    return graph.op("VAR_HANDLE", [], options("VarHandle", container="", shared_name=name), "resource")


def add_signature(model, graph, name, count, buffers, start):
    """One layer of attention over the whole cache, for `count` tokens."""

    def stored(key, values):
        return graph.tensor("float32", values.shape, buffer=buffers[key])

    def dense(x, key):
        inputs = [x, stored(key, WEIGHTS[key]), None]
        return graph.op(
            "FULLY_CONNECTED", inputs, options("FullyConnected"), shape=[count, len(WEIGHTS[key])]
        )

    def cached(key):
        variable = handle(graph, key)
        before = graph.op("READ_VARIABLE", [variable], shape=[CAPACITY, WIDTH])
        after = graph.op("DYNAMIC_UPDATE_SLICE", [before, dense(x, key), place], shape=[CAPACITY, WIDTH])
        graph.operator("ASSIGN_VARIABLE", [variable, after], [])
        return after

    graph.operator("CALL_ONCE", [], [], options("CallOnce", init_subgraph_index=start.index))
    tokens, place = graph.parameter("int32", [count]), graph.parameter("int32", [2])
    x = graph.op("GATHER", [stored("embedding", EMBEDDING), tokens], options("Gather"), shape=[count, WIDTH])
    operands = [dense(x, "query"), cached("key")]
    scores = graph.op("BATCH_MATMUL", operands, options("BatchMatMul", adj_y=True), shape=[count, CAPACITY])
    shares = graph.op("SOFTMAX", [scores], options("Softmax", beta=1.0), shape=[count, CAPACITY])
    mixed = graph.op("BATCH_MATMUL", [shares, cached("value")], options("BatchMatMul"), shape=[count, WIDTH])
    logits = dense(mixed, "head")
    graph.give(logits)
    inputs, outputs = (
        [table("TensorMap", name=port, tensor_index=index) for port, index in side.items()]
        for side in ({"tokens": tokens, "place": place}, {"logits": logits})
    )
    model.file.signatureDefs.append(
        table("SignatureDef", signature_key=name, subgraph_index=graph.index, inputs=inputs, outputs=outputs)
    )


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    """The file, and what LiteRT answers to the calls."""
    model = Model()
    model.file.signatureDefs = []
    decode, start = model.subgraph(), model.subgraph()
    for name in ("key", "value"):
        start.operator("ASSIGN_VARIABLE", [handle(start, name), np.zeros((CAPACITY, WIDTH), np.float32)], [])
    buffers = {
        key: model.buffer(values.tobytes()) for key, values in {"embedding": EMBEDDING, **WEIGHTS}.items()
    }
    # Inlay keeps no copy of a file this large, so each signature reads it anew.
    model.buffer(bytes(9 << 20))
    add_signature(model, model, "prefill", CHUNK, buffers, start)
    add_signature(model, decode, "decode", 1, buffers, start)
    path = tmp_path_factory.mktemp("signatures") / "decoder.tflite"
    path.write_bytes(model.bytes())

    resolver = interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    peer = interpreter.Interpreter(str(path), experimental_op_resolver_type=resolver)
    runners = {name: peer.get_signature_runner(name) for name in ("prefill", "decode")}
    return path, [
        runners[name](tokens=ints(tokens), place=ints(at, 0))["logits"] for name, tokens, at in CALLS
    ]


def check_siblings(path, want, settings):
    """Gives whether each signature was loaded from its stored form."""
    script = "".join(f"{name} {' '.join(map(str, tokens))} {at} 0\n" for name, tokens, at in CALLS)
    command = [BUILD / "tests/formats/run_signatures", path, json.dumps(settings), "prefill", "decode"]
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    lines = [np.array(line.split(), float) for line in done.stdout.splitlines()]
    for got, logits in zip(lines[2:], want, strict=True):
        np.testing.assert_allclose(got, logits.ravel(), rtol=1e-4, atol=1e-5)
    (alone, first_stored), (together, second_stored) = lines[:2]
    # Stored weights are used where they were read, and do not come from the allocator.
    assert alone >= WEIGHT_BYTES or first_stored
    assert together - alone < 4096
    return bool(first_stored), bool(second_stored)


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_signatures_share_weights_and_variables(decoder, backend):
    check_siblings(*decoder, on_backend(backend, fallback=False))


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_cached_signatures_share_them_too(decoder, backend, tmp_path):
    settings = on_backend(backend, fallback=False, cache={"dir": str(tmp_path)})
    assert check_siblings(*decoder, settings) == (False, False)
    assert check_siblings(*decoder, settings) == (True, True)


def test_a_prepared_signature_shares_with_one_that_is_not(inlay, decoder, tmp_path):
    path, want = decoder
    inlay.on_model("compile", path, None, {"signature": "prefill"}, "-o", tmp_path / "decoder.inlay")
    assert check_siblings(tmp_path / "decoder.inlay", want, on_backend("cpu")) == (True, False)
