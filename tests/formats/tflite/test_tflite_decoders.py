"""Attention, caches and norms as LiteRT's PyTorch converter writes them."""

import numpy as np
import pytest
from ai_edge_litert import interpreter, pywrap_genai_ops
from flatbuffers import flexbuffers
from tflite_builder import Model, ints, normal, options

Q, K, V = normal(1, 3, 4, 8), normal(1, 10, 2, 8), normal(1, 10, 2, 8, scale=0.9)
MASK = np.where(np.arange(10) <= np.arange(4, 7)[:, None], 0, -np.inf).astype(np.float32)[None, None]


def steps(inlay, check):
    return [step["op"] for step in inlay.inspect(check.path)["nodes"]]


def reshape(graph, x, *shape):
    return graph.op("RESHAPE", [x, ints(shape)], shape=shape)


def transpose(graph, x, *order):
    return graph.op("TRANSPOSE", [x, ints(order)])


def product(graph, a, b, transposed=False):
    return graph.op("BATCH_MATMUL", [a, b], options("BatchMatMul", adj_y=transposed))


def weigh(graph, scores, mask, cap, view, stack):
    scores = graph.op("MUL", [reshape(graph, scores, *view), np.float32(0.3 / (cap or 1))], options("Mul"))
    if cap:
        scores = graph.op("MUL", [graph.op("TANH", [scores]), np.float32(cap)], options("Mul"))
    masked = reshape(graph, graph.op("ADD", [scores, mask], options("Add")), *stack)
    return graph.op("SOFTMAX", [masked], options("Softmax", beta=1.0))


def repeated_heads(graph, q, k, v, mask, cap):
    """A matrix of queries, keys and values for each query head."""

    def copies(x):
        heads = reshape(graph, transpose(graph, x, 0, 2, 1, 3), 1, 2, 1, 10, 8)
        return reshape(graph, graph.op("BROADCAST_TO", [heads, ints(1, 2, 2, 10, 8)]), 4, 10, 8)

    queries = reshape(graph, transpose(graph, q, 0, 2, 1, 3), 4, 3, 8)
    scores = product(graph, queries, transpose(graph, copies(k), 0, 2, 1))
    y = product(graph, weigh(graph, scores, mask, cap, (1, 4, 3, 10), (4, 3, 10)), copies(v))
    return transpose(graph, reshape(graph, y, 1, 4, 3, 8), 0, 2, 1, 3)


def folded_heads(graph, q, k, v, mask, cap):
    """The queries of a group are the rows of one matrix, and the values are transposed."""
    queries = reshape(graph, transpose(graph, q, 0, 2, 1, 3), 1, 2, 6, 8)
    scores = product(graph, queries, transpose(graph, k, 0, 2, 1, 3), True)
    weights = weigh(graph, scores, mask, cap, (2, 2, 3, 10), (1, 2, 6, 10))
    y = product(graph, weights, transpose(graph, v, 0, 2, 3, 1), True)
    return transpose(graph, reshape(graph, y, 1, 4, 3, 8), 0, 2, 1, 3)


def composite(graph, *inputs):
    *inputs, cap = inputs
    body = graph.model.subgraph()
    parameters = [body.parameter(shape=x.shape) for x in (Q, K, V, MASK)]
    body.give(repeated_heads(body, *parameters, cap))
    settings = options(
        "StableHLOComposite",
        name="odml.scaled_dot_product_attention",
        decomposition_subgraph_index=body.index,
        composite_attributes=list(flexbuffers.Dumps({"scale": 0.3} | ({"logit_cap": cap} if cap else {}))),
    )
    return graph.op("STABLEHLO_COMPOSITE", inputs, settings, shape=Q.shape)


@pytest.mark.parametrize("cap", [0, 1.5])
@pytest.mark.parametrize("spelling", [repeated_heads, folded_heads, composite])
def test_attention_over_an_updated_cache(inlay, check_on_each, spelling, cap):
    model = Model()
    start = model.input(ints(0, 4, 0, 0))
    caches = [
        model.op(
            "DYNAMIC_UPDATE_SLICE", [model.input(cache), model.input(-cache[:, :3]), start], shape=K.shape
        )
        for cache in (K, V)
    ]
    check_on_each(model.give(spelling(model, model.input(Q), *caches, model.input(MASK), cap), *caches))
    found = steps(inlay, check_on_each)
    assert (found.count("CacheAppend"), found.count("GroupQueryAttention")) == (2, 1)
    assert not {"MatMul", "Softmax", "Expand", "ScatterND"} & set(found)


@pytest.mark.parametrize("axis", [2, 3])
def test_an_update_along_one_axis_moves_back_to_fit(inlay, check_on_each, axis):
    model, cache = Model(), normal(2, 3, 6, 5)
    inputs = [cache, -cache.take([0, 1], axis), ints(1, -2, 9, 9)]
    check_on_each(model.give(model.op("DYNAMIC_UPDATE_SLICE", [model.input(x) for x in inputs])))
    assert "CacheAppend" in steps(inlay, check_on_each)


def test_a_norm_whose_mean_drops_its_axis(inlay, check):
    model = Model()
    x = model.input(normal(1, 5, 16))
    mean = model.op("MEAN", [model.op("MUL", [x, x], options("Mul")), ints(2)], options("Reducer"))
    spread = reshape(model, model.op("ADD", [mean, np.float32(1e-5)], options("Add")), 1, 5, 1)
    check(model.give(model.op("MUL", [x, model.op("RSQRT", [spread])], options("Mul"))))
    assert steps(inlay, check) == ["RMSNormalization"]


def test_attention_over_the_operator_s_own_cache(check):
    model = Model()
    caches = [model.tensor(shape=K.shape) for _ in range(2)]
    inputs = [model.input(x) for x in (np.arange(4, 7), K[:, :3].copy(), V[:, :3].copy())]
    settings = flexbuffers.Dumps({"kv_cache_max": 10, "num_layers": 2, "layer_index": 1})
    model.operator("odml.update_kv_cache", inputs, caches, settings)
    operands = [model.input(Q), *caches, model.input(MASK)]
    y = model.op(
        "odml.scaled_dot_product_attention", operands, flexbuffers.Dumps({"scale": 0.25}), shape=Q.shape
    )
    model.give(y, *caches)

    # XNNPACK computes the attention here. LiteRT's own kernel differs from it for more than one key head.
    peer = interpreter.InterpreterWithCustomOps(
        [pywrap_genai_ops.GenAIOpsRegisterer], model_content=model.bytes()
    )
    peer.allocate_tensors()
    for port in peer.get_input_details():
        peer.set_tensor(port["index"], model.feeds[port["name"]])
    peer.invoke()
    check(model, [peer.get_tensor(port["index"]) for port in peer.get_output_details()], repeat=2)
    position = model.table.tensors[inputs[0]].name
    assert "do not fit" in check.refusal(model, model.feeds | {position: np.arange(8, 11)})


def test_an_external_cache_takes_tokens_until_their_position_falls(check):
    model, rows = Model(), normal(1, 4, 2, 8)
    inputs = [model.input(x) for x in (K, V, ints(2, 5, 0, 7), rows, -rows)]
    caches = [model.tensor(shape=K.shape) for _ in range(2)]
    model.give(*model.operator("odml.update_external_kv_cache", inputs, caches))
    want = [K.copy(), V.copy()]
    want[0][:, [2, 5]], want[1][:, [2, 5]] = rows[:, :2], -rows[:, :2]
    check(model, want)
