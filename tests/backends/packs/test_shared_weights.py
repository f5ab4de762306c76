"""A weight with many readers is held once: in memory, in the cache and in .inlay files."""

import numpy as np
import onnx
import pytest

from tests.formats.onnx.onnx_models import floats, graph, integers, model, node, port
from tools.driver import on_backend
from tools.peers import OnnxRuntime
from tools.samples import relative_error

SIDE = 192
ROWS = floats(4, SIDE)
IMAGE = floats(1, 64, 12, 12)
MATRIX = floats(SIDE, SIDE) / SIDE**0.5
FILTER = floats(64, 64, 3, 3) / 24
BYTES = {"q": integers(np.int8, SIDE, SIDE), "s": np.float32(1e-3), "step": np.float32(0.03), "z": np.int8(0)}
NIBBLES = {"q": integers(np.uint8, 384, 12, 16), "s": np.full(384 * 12, 0.01, np.float32)}


def recurrent(op, gates, units):
    def layer(x, y):
        return [node(op, f"{x} w r {y}_long_bias", f"- {y}", hidden_size=units)]

    weights = {name: floats(1, gates * units, units, seed=seed) / 8 for seed, name in enumerate("wr")}
    return floats(1, 2, units), weights, layer


def in_branches(x, y):
    def branch(name, op):
        nodes = [
            node("Cast", "w", f"{name}_w", to=1),
            node("MatMul", f"{x} {name}_w", f"{name}_product"),
            node(op, f"{name}_product", name),
        ]
        return graph(nodes, outputs=[port(name, shape=ROWS.shape)])

    return [
        node("ReduceMax", x, f"{y}_top", keepdims=0),
        node("Cast", f"{y}_top", f"{y}_flag", to=onnx.TensorProto.BOOL),
        node("If", f"{y}_flag", y, then_branch=branch(f"{y}_a", "Tanh"), else_branch=branch(f"{y}_b", "Sin")),
    ]


def after(op, inputs, **attributes):
    """One operator, whose inputs may name the layer's own `{x}` and `{y}`."""
    return lambda x, y: [node(op, inputs.format(x=x, y=y), y, **attributes)]


def then(first, op, inputs, **attributes):
    """A further operator, which has the result so far as `{t}`."""

    def layer(x, y):
        nodes = first(x, y)
        nodes[-1].output[0] = last = f"{y}_{len(nodes)}"
        return [*nodes, node(op, inputs.format(x=x, y=y, t=last), y, **attributes)]

    return layer


def quantised(x, y):
    return [
        node("QuantizeLinear", f"{x} step z", f"{y}_q"),
        node("QLinearMatMul", f"{y}_q step z q s z step z", f"{y}_p"),
        node("DequantizeLinear", f"{y}_p step z", y),
    ]


KINDS = {
    "matmul": (ROWS, {"w": MATRIX}, after("MatMul", "{x} w")),
    "own bias": (ROWS, {"w": MATRIX}, after("Gemm", "{x} w {y}_bias", transB=1)),
    "alpha": (ROWS, {"w": MATRIX}, after("Gemm", "{x} w", alpha=0.9)),
    "own scale": (ROWS, {"w": MATRIX}, then(after("MatMul", "{x} w"), "Mul", "{t} {y}_bias")),
    "transposed": (ROWS, {"w": MATRIX}, then(after("Transpose", "w"), "MatMul", "{x} {t}")),
    "cast": (ROWS, {"w": MATRIX.astype(np.float16)}, then(after("Cast", "w", to=1), "MatMul", "{x} {t}")),
    "dequantised": (ROWS, BYTES, then(after("DequantizeLinear", "q s z"), "MatMul", "{x} {t}")),
    "int8": (ROWS, BYTES, quantised),
    "4 bits": (
        floats(2, 384),
        NIBBLES,
        after("ms:MatMulNBits", "{x} q s", K=384, N=384, bits=4, block_size=32),
    ),
    "convolution": (IMAGE, {"w": FILTER}, after("Conv", "{x} w {y}_bias", pads=[1] * 4)),
    "transposed convolution": (IMAGE, {"w": FILTER}, after("ConvTranspose", "{x} w {y}_bias", pads=[1] * 4)),
    "lstm": recurrent("LSTM", 4, 96),
    "gru": recurrent("GRU", 3, 96),
    "branches": (ROWS, {"w": MATRIX.astype(np.float16)}, in_branches),
}


def save_chain(path, kind, uses):
    x, weights, layer = KINDS[kind]
    names = ["x", *(f"h{use}" for use in range(uses))]
    nodes = [made for use in range(uses) for made in layer(names[use], names[use + 1])]
    constants = dict(weights)
    for seed, name in enumerate(name for made in nodes for name in made.input if name.endswith("_bias")):
        shape = (1, 2 * weights["w"].shape[1]) if name.endswith("_long_bias") else (x.shape[1],)
        constants[name] = 1 + floats(*shape, seed=seed) / 8
    onnx.save(model(nodes, {"x": x}, constants, names[-1]), path)
    return {"x": x}


def on_opencl(kind):
    return pytest.param(
        kind, "opencl", marks=[] if kind in ("own bias", "convolution") else pytest.mark.large
    )


@pytest.mark.parametrize(("kind", "backend"), [*((kind, "cpu") for kind in KINDS), *map(on_opencl, KINDS)])
def test_more_uses_take_no_more_room(inlay, tmp_path, kind, backend):
    def room(uses):
        path, compiled, cache = (tmp_path / f"{uses}.{end}" for end in ("onnx", "inlay", "cache"))
        inputs = save_chain(path, kind, uses)
        want = OnnxRuntime(path).run(inputs)[0]
        options = on_backend(backend, trust_prepared=True)
        cached = on_backend(backend, cache={"dir": str(cache)})
        inlay.on_model("compile", path, None, options, "-o", compiled)
        weights = []
        for source, how, use in [
            (path, options, "off"),
            (path, cached, "miss"),
            (path, cached, "hit"),
            (compiled, options, "off"),
        ]:
            report = inlay.inspect(source, None, how)
            assert (report["cache"], report["precompiled"]) == (use, source == compiled)
            assert {step["backend"] for step in report["nodes"]} <= {backend, ""}
            weights.append(report["memory"]["weight_bytes"])
        for source in (path, compiled):
            assert relative_error(inlay.run(source, inputs, options)[0], want) < (
                0.05 if kind == "int8" else 1e-3
            )
        return np.array([*weights, compiled.stat().st_size, sum(f.stat().st_size for f in cache.iterdir())])

    one_weight = max(weight.nbytes for weight in KINDS[kind][1].values())
    assert (room(12) - room(2) < 2 * one_weight).all()
