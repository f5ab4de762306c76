"""Models whose values leave half's range on the way, under "precision": "fp16" on OpenCL."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx_models import floats, int64s, model

from tools.driver import on_backend
from tools.samples import FP16_TOLERANCE, relative_error

WIDTH = 32
# The oracle, since ONNX Runtime's own small sigmoids are zero.
PLAIN = on_backend("reference", rewrite=False)


def sized(size, *shape, seed=0):
    return np.float32(size) * floats(*shape, seed=seed)


CONSTANTS = {
    **{name: sized(WIDTH**-0.5, WIDTH, WIDTH, seed=seed) for seed, name in enumerate(["w", "w2", "w3"])},
    "bank": np.abs(floats(WIDTH, WIDTH, seed=3)) * np.eye(WIDTH, dtype=np.float32).repeat(2, 0)[:WIDTH],
    "faint": sized(1e-8, WIDTH, WIDTH, seed=4),
    "bias": sized(0.3, WIDTH),
    "gain": 1 + sized(0.1, WIDTH),
    "filters": sized(0.2, 8, 1, 16),
    "keep": np.arange(WIDTH) % 3 != 0,
    "kept": np.float32(np.arange(WIDTH) % 8 == 0),
    "seen": np.tri(8, dtype=bool),
    "causal": np.where(np.tri(8), 0, np.finfo(np.float32).min).astype(np.float32),
    "last": int64s(-1),
    "first": int64s(0),
    "middle": int64s(1),
    "flat": int64s(-1),
    "two": np.int64(2),
    **{
        name: np.float32(value)
        for name, value in {
            "one": 1, "half": 0.5, "minus": -0.3, "eps": 1e-10, "speck": 1e-30, "cap": 2e3,
            "percent": 0.01, "low": -1e9, "million": 1e6, "micro": 1e-6, "steep": 30,
        }.items()
    },
}  # fmt: skip

INPUTS = {
    "x": sized(1, 8, WIDTH),
    "logits": sized(12, 8, WIDTH, seed=1),
    "logits2": sized(12, 8, WIDTH, seed=2),
    "tiny": sized(1e-8, 8, WIDTH, seed=3),
    "tiny2": sized(1e-8, 8, WIDTH, seed=4),
    "huge": sized(1e6, 8, WIDTH, seed=5),
    "power": np.float32(10) ** np.clip(sized(5, 8, WIDTH, seed=6) - 6, -14, 7),
    "audio": sized(1, 1, 1, 256) * np.logspace(-9, 0, 256, dtype=np.float32),
    "labels": int64s(3, 1, 4, 1, 5, 9, 2, 6),
    # Scores of about 80,000, of which the best few differ by less than half's rounding of the operands.
    "q": 50 + sized(0.03, 1, 8, WIDTH, seed=7),
    "k": 50 + sized(0.01, 1, 8, WIDTH, seed=8),
    "loud": sized(300, 1, 8, WIDTH, seed=9),
    "v": sized(1, 1, 8, WIDTH, seed=10),
    "yes": np.array(True),
}

SCORES = "t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t)"
ATTEND = "p = Softmax(m) y = MatMul(p, v)"
LENGTH = "ReduceL2({0}, last) {0}f = Max({0}n, speck) {0}u = Div({0}, {0}f)"

# The first two of each kind run by default.
MODELS = {
    "logarithms": {
        "mel_floor": "m = MatMul(power, bank) c = Clip(m, eps) y = Log(c)",
        "mel_epsilon": "m = MatMul(power, bank) c = Add(m, eps) y = Log(c)",
        "mel_maximum": "m = MatMul(power, bank) t = Transpose(m) c = Max(t, eps) y = Log(c)",
        "mel_offset": "m = MatMul(power, bank) c = Add(m, half) y = Log(c)",
        "spectrum": "c = Conv<strides=[8]>(audio, filters) a = Abs(c) f = Add(a, speck) y = Log(f)",
        "pooled": """p = Softmax(logits) u = Unsqueeze(p, first) a = AveragePool<kernel_shape=[2]>(u)
            y = Log(a)""",
        "joined": "p = Softmax(logits) s = Sigmoid(logits2) c = Concat<axis=0>(p, s) y = Log(c)",
    },
    "losses": {
        "cross_entropy": """p = Softmax(logits) i = Unsqueeze(labels, last)
            g = GatherElements<axis=1>(p, i) y = Log(g)""",
        "mixture": "p = Softmax(logits) m = MatMul(p, bank) f = Add(m, speck) y = Log(f)",
        "divergence": """p = Softmax(logits) r = Softmax(logits2) d = Div(p, r) l = Log(d) e = Mul(p, l)
                         y = ReduceSum(e, last)""",
        "log_sigmoid": """h = MatMul(logits, w) b = Add(h, bias) s = Sigmoid(b) r = Reshape(s, flat)
            y = Log(r)""",
        "complement": """h = MatMul(x, w) b = Add(h, one) c = Add(b, b) s = Sigmoid(c) d = Sub(one, s)
            t = Transpose(d) y = Log(t)""",
        "softplus": "h = MatMul(logits, w) s = Softplus(h) y = Log(s)",
    },
    "quotients": {
        "renormalised": "p = Softmax(logits) m = Mul(p, kept) s = ReduceSum(m, last) y = Div(m, s)",
        "by_reciprocal": """p = Softmax(logits) m = Mul(p, kept) s = ReduceSum(m, last) r = Reciprocal(s)
            y = Mul(m, r)""",
        "cosine": f"""a = MatMul(tiny, w)
            b = MatMul(tiny2, w) an = {LENGTH.format("a")} bn = {LENGTH.format("b")}
                      t = Transpose(bu) y = MatMul(au, t)""",
        "length_of_huge": f"a = MatMul(huge, w) an = {LENGTH.format('a')} y = MatMul(au, w2)",
        "power": "p = Softmax(logits) y = Pow(p, minus)",
        "root": "p = Softmax(logits) r = Sqrt(p) y = Reciprocal(r)",
    },
    "scales": {
        "norm_of_tiny": """h = MatMul(tiny, w) r = Relu(h) g = MatMul(r, w2)
            y = LayerNormalization<epsilon=1e-30>(g, gain)""",
        "norm_of_huge": "h = MatMul(huge, w) y = LayerNormalization(h, gain)",
        "own_norm": """h = MatMul(tiny, w) s = Mul(h, h) t = ReduceSum(s, last) e = Add(t, speck) r = Sqrt(e)
                       n = Div(h, r) y = MatMul(n, w2)""",
        "magnified": "h = MatMul(tiny, w) t = Tanh(h) y = Mul(t, million)",
        "divided": "h = MatMul(tiny, w) t = Tanh(h) y = Div(t, micro)",
        "faint_weights": "h = MatMul(x, faint) r = Relu(h) y = MatMul(r, w)",
        "gram": "t = Transpose<perm=[0,2,1]>(loud) g = MatMul(t, loud) y = MatMul(g, w)",
    },
    "scores": {
        "where": f"{SCORES} m = Where(seen, s, low) {ATTEND}",
        "added": f"{SCORES} m = Add(s, causal) {ATTEND}",
        "capped": f"""{SCORES} e = Mul(s, percent) d = Div(e, cap) h = Tanh(d) c = Mul(h, cap)
            m = Where(seen, c, low) {ATTEND}""",
        "log_softmax": f"{SCORES} h = Mul(s, half) m = Add(h, causal) l = LogSoftmax(m) y = Exp(l)",
        "own_softmax": f"""{SCORES} top = ReduceMax(s, last) d = Sub(s, top) e = Exp(d) n = ReduceSum(e, last)
                           p = Div(e, n) y = MatMul(p, v)""",
        "projected": f"""a = MatMul(loud, w) b = MatMul(loud, w2) t = Transpose<perm=[0,2,1]>(b)
            s = MatMul(a, t)
                         m = Where(seen, s, low) {ATTEND}""",
        "fixed_keys": "s = MatMul(huge, w) m = Where(keep, s, low) y = Softmax(m)",
        "angles": "s = MatMul(loud, w) y = Sin(s)",
    },
    "stages": {
        "log_in_branch": """m = MatMul(power, bank) c = Max(m, eps) t = Transpose(c)
            y = If(yes) <then_branch = a () => (float[] l) { l = Log(t) },
              else_branch = b () => (float[] n) { n = Neg(t) }>""",
        "log_after_branch": """m = If(yes) <
              then_branch = a () => (float[] l) { p = Softmax(logits) l = MatMul(p, bank) },
              else_branch = b () => (float[] n) { n = Abs(logits) }>
            f = Add(m, speck) y = Log(f)""",
        "squares_into_branch": """s = Mul(huge, huge)
            y = If(yes) <then_branch = a () => (float[] l) { l = MatMul(s, w) },
              else_branch = b () => (float[] n) { n = Neg(s) }>""",
        "squares_from_branch": """s = If(yes) <
              then_branch = a () => (float[] l) { l = Mul(huge, huge) },
              else_branch = b () => (float[] n) { n = Neg(huge) }>
            y = MatMul(s, w)""",
        "carried": """p = Softmax(logits)
            c = Loop(two, yes, p) <body = a (int64 i, bool go, float[8,32] s) => (bool on, float[8,32] n) {
              on = Identity(go) m = MatMul(s, bank) n = MatMul(m, bank) }>
            f = Add(c, speck) y = Log(f)""",
        "log_elsewhere": "p = Softmax(logits) m = MatMul(p, bank) f = Max(m, speck) y = Log(f)",
        "squares_elsewhere": "s = Pow(power, half) e = Pow(s, steep) c = Min(e, million) y = MatMul(c, w)",
    },
}  # fmt: skip

EXCLUDED = {"log_elsewhere": ["Log"], "squares_elsewhere": ["Pow", "Sqrt", "Clip", "Min"]}


def cases():
    for kind, models in MODELS.items():
        for place, (name, text) in enumerate(models.items()):
            marks = [pytest.mark.large] if place > 1 else []
            yield pytest.param(text, EXCLUDED.get(name, []), id=f"{kind}-{name}", marks=marks)


def build(text, path):
    """Writes the model with the inputs and constants that it names, and gives those inputs."""
    words = set("".join(letter if letter.isalnum() else " " for letter in text).split())
    inputs, constants = (
        {name: table[name] for name in table if name in words} for table in (INPUTS, CONSTANTS)
    )
    nodes = list(onnx.parser.parse_graph(f"g () => () {{ {text} }}").node)
    onnx.save(model(nodes, inputs, constants, "y"), path)
    return inputs


@pytest.mark.parametrize(("text", "excluded"), list(cases()))
def test_values_outside_the_range_of_half_survive(inlay, tmp_path, text, excluded):
    path = tmp_path / "model.onnx"
    inputs = build(text, path)
    options = on_backend("opencl", precision="fp16", fallback=bool(excluded))
    options["opencl"]["exclude"] = excluded
    [want] = inlay.run(path, inputs, PLAIN)
    assert np.isfinite(want).all()
    [got] = inlay.run(path, inputs, options)
    assert relative_error(got, want) < FP16_TOLERANCE
    if excluded:
        nodes = inlay.inspect(path, inputs, options)["nodes"]
        assert {node["backend"] == "opencl" for node in nodes if "MatMul" in node["op"]} == {True}
        assert any(node["backend"] != "opencl" for node in nodes)


@pytest.mark.parametrize("head", ["p = Softmax(z) y = Log(p)", f"zn = {LENGTH.format('z')} y = Neg(zu)"])
def test_the_layers_before_such_a_head_stay_in_half(inlay, tmp_path, head):
    path = tmp_path / "model.onnx"
    layers = """a = Gemm(x, w, bias) r = Relu(a) b = Gemm(r, w2, bias) s = Relu(b) z = Gemm(s, w3, bias)"""
    inputs = build(f"{layers} {head}", path)
    [got] = inlay.run(path, inputs, on_backend("opencl", precision="fp16", fallback=False))
    assert 1e-5 < relative_error(got, inlay.run(path, inputs, PLAIN)[0]) < 2e-3
