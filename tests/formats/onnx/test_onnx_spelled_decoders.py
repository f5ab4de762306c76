"""The ways that exporters spell a decoder's attention and rotary embedding, and some that only look so."""

import numpy as np
import pytest
from onnx_models import floats, graph, int64s, model, node, port

END = 2**63 - 1
LOWEST = np.finfo(np.float32).min


class Formula:
    """Each call adds a node, and gives the name of its output. An operand that is no name is a constant."""

    def __init__(self):
        self.nodes, self.constants = [], {}

    def __call__(self, op, *operands, **attributes):
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"c{len(self.constants)}")
            if not isinstance(operand, str):
                self.constants[names[-1]] = np.float32(operand) if isinstance(operand, float) else operand
        self.nodes.append(node(op, " ".join(names), f"t{len(self.nodes)}", **attributes))
        return self.nodes[-1].output[0]

    def part(self, x, start, end, step=1, axis=-1):
        return self("Slice", x, int64s(start), int64s(end), int64s(axis), int64s(step))

    def size(self, x, axis):
        return self("Shape", x, start=axis, end=axis + 1)

    def interleaved(self, a, b):
        stack = self("Concat", self("Unsqueeze", a, int64s(-1)), self("Unsqueeze", b, int64s(-1)), axis=-1)
        return self("Reshape", stack, self("Concat", self("Shape", stack, end=3), int64s(-1), axis=0))

    def model(self, inputs, outputs, named):
        """`named` gives the axes of each input whose sizes the file leaves open."""
        proto = model(self.nodes, inputs, self.constants, " ".join(outputs))
        for declared in proto.graph.input:
            for axis, name in named.get(declared.name, {}).items():
                declared.type.tensor_type.shape.dim[axis].dim_param = name
        return proto


def steps_that_agree(check, proto, inputs, tolerance=1e-5):
    check.gives(proto, inputs, check.peer(proto, inputs), tolerance)
    return check.steps()


def quarter_turn(f, x, angles, interleaved=False, width=8):
    if interleaved:
        turned = f.interleaved(f("Neg", f.part(x, 1, END, 2)), f.part(x, 0, END, 2))
        cos, sin = (f.interleaved(*[f(function, angles)] * 2) for function in ("Cos", "Sin"))
    else:
        turned = f("Concat", f("Neg", f.part(x, width // 2, END)), f.part(x, 0, width // 2), axis=-1)
        cos, sin = (f(function, f("Concat", angles, angles, axis=-1)) for function in ("Cos", "Sin"))
    return f("Add", f("Mul", x, cos), f("Mul", sin, turned))


def coordinates(f, x, angles, interleaved=False, width=8, combine="Sub"):
    bounds = [(0, END, 2), (1, END, 2)] if interleaved else [(0, width // 2), (width // 2, END)]
    a, b = (f.part(x, *bound) for bound in bounds)
    cos, sin = f("Cos", angles), f("Sin", angles)
    first = f(combine, f("Mul", a, cos), f("Mul", b, sin))
    second = f("Add", f("Mul", a, sin), f("Mul", cos, b))
    return f.interleaved(first, second) if interleaved else f("Concat", first, second, axis=-1)


@pytest.mark.parametrize(("tokens_axis", "head"), [(2, 8), (1, 8), (2, 12)])
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("spelling", [quarter_turn, coordinates])
def test_rotary_embedding_is_one_node(check, spelling, interleaved, tokens_axis, head):
    f = Formula()
    y = spelling(f, f.part("x", 0, 8) if head > 8 else "x", "angles", interleaved)
    if head > 8:
        y = f("Concat", y, f.part("x", 8, END), axis=-1)
    inputs = {"x": floats(2, 3, 5, head), "angles": floats(2, 1, 5, 4)}
    inputs = {name: value.swapaxes(2, tokens_axis).copy() for name, value in inputs.items()}
    named = {name: {0: "batch", tokens_axis: "tokens"} for name in inputs}
    steps = steps_that_agree(check, f.model(inputs, [y], named), inputs)
    assert set(steps) - {"Transpose", "Reshape", "Shape", "Concat"} == {"RotaryEmbedding", "Cos", "Sin"}


@pytest.mark.parametrize("twice", [True, False])
def test_a_table_must_have_each_angle_twice(check, twice):
    table = np.concatenate([floats(9, 4), floats(9, 4, seed=0 if twice else 1)], axis=1)
    f = Formula()
    cos, sin = (f("Unsqueeze", f("Gather", rows, "at"), int64s(1)) for rows in (np.cos(table), np.sin(table)))
    turned = f("Concat", f("Neg", f.part("x", 4, 8)), f.part("x", 0, 4), axis=-1)
    y = f("Add", f("Mul", "x", cos), f("Mul", turned, sin))
    inputs = {"x": floats(1, 2, 3, 8), "at": np.array([[8, 0, 5]])}
    assert ("RotaryEmbedding" in steps_that_agree(check, f.model(inputs, [y], {}), inputs)) == twice


def test_angles_that_a_gather_repeats(check):
    f, inputs = Formula(), {"x": floats(1, 2, 3, 8), "angles": floats(4, 3)}
    copies = f("Expand", f("Unsqueeze", "angles", int64s(1)), int64s(4, 2, 1))
    cells = f("Transpose", f("NonZero", np.ones((4, 2), np.float32)))
    angles = f("Transpose", f("GatherND", copies, cells))
    turned = f.interleaved(f("Neg", f.part("x", 1, END, 2)), f.part("x", 0, END, 2))
    y = f("Add", f("Mul", "x", f("Cos", angles)), f("Mul", turned, f("Sin", angles)))
    steps = steps_that_agree(check, f.model(inputs, [y], {}), inputs)
    assert "RotaryEmbedding" in steps and "NonZero" not in steps


def test_a_reflection_is_no_rotation(check):
    f, inputs = Formula(), {"x": floats(1, 2, 3, 8), "angles": floats(3, 4)}
    proto = f.model(inputs, [coordinates(f, "x", "angles", combine="Add")], {})
    assert "RotaryEmbedding" not in steps_that_agree(check, proto, inputs)


def test_one_angle_may_serve_every_token(check):
    f, inputs = Formula(), {"x": floats(1, 2, 3, 8), "angles": floats(1, 4)}
    proto = f.model(
        inputs, [quarter_turn(f, "x", "angles")], {"x": {2: "tokens"}, "angles": {0: "positions"}}
    )
    assert "RotaryEmbedding" in steps_that_agree(check, proto, inputs)


def repeated(f, cache, length, axis=2):
    """Each of two heads twice in a row; along axis 1, the two heads and then the two again."""
    batch = f.size(cache, 0)
    wide = f("Concat", batch, int64s(2, 2), length, int64s(8), axis=0)
    copies = f("Expand", f("Unsqueeze", cache, int64s(axis)), wide)
    return f("Reshape", copies, f("Concat", batch, int64s(4), length, int64s(8), axis=0))


def decoder_attention(style="plain", groups=2, dtype=np.float32):
    """Three new tokens after a cache of five."""
    f = Formula()
    present = [f("Concat", f"past_{name}", name, axis=2) for name in "kv"]
    length = f("Add", f.size("past_k", 2), f.size("q", 2))
    k, v = present
    if groups == 2:
        k, v = (
            repeated(f, x, length if style == "dynamo" else f.size(x, 2), 1 if style == "tiled" else 2)
            for x in present
        )
    if style == "dynamo":
        stack = f("Reshape", k, f("Concat", int64s(-1), length, int64s(8), axis=0))
        shape = f("Concat", f.size("q", 0), int64s(4, 8), length, axis=0)
        k = f("Reshape", f("Transpose", stack, perm=[0, 2, 1]), shape)
    else:
        k = f("Transpose", k, perm=[0, 1, 3, 2])
    scores = f("Mul", f("MatMul", "q", k), np.asarray(0.4, dtype))
    if style == "capped":
        scores = f("Mul", f("Tanh", f("Div", scores, 1.5)), 1.5)
    if style == "replaced":
        scores = f("Where", f("Greater", "mask", -1e30), scores, LOWEST)
    else:
        scores = f("Add", scores, "mask")
    if style == "scaled_last":
        scores = f("Div", scores, 3.0)
    if style == "sinks":
        column = f("Expand", floats(1, 4, 1, 1), f("Concat", f("Shape", "q", end=3), int64s(1), axis=0))
        scores = f("Concat", scores, column, axis=-1)
        weights = f.part(f("Softmax", f("Sub", scores, f("ReduceMax", scores, int64s(-1)))), 0, -1)
    else:
        weights = f("Softmax", scores)
    if style in ("dynamo", "guarded"):
        weights = f("Where", f("IsNaN", weights), np.zeros((), dtype), weights)
    inputs = {"q": floats(2, 4, 3, 8), "mask": floats(2, 1, 3, 8)}
    for seed, name in enumerate("kv"):
        inputs |= {
            name: floats(2, groups, 3, 8, seed=seed),
            f"past_{name}": floats(2, groups, 5, 8, seed=seed),
        }
    inputs["mask"][0, 0, 0, 6:], inputs["mask"][1, 0, 1] = -np.inf, np.finfo(dtype).min / 2
    inputs = {name: value.astype(dtype) for name, value in inputs.items()}
    named = {name: {0: "batch", 2: "past" if name.startswith("past") else "tokens"} for name in inputs}
    named["mask"] = {0: "masks", 2: "rows", 3: "columns"}
    return f, inputs, [f("MatMul", weights, v), *present], named


@pytest.mark.parametrize(
    ("style", "groups"),
    [("plain", 1), ("plain", 4), *((style, 2) for style in ("dynamo", "capped", "scaled_last", "sinks"))],
)
def test_attention_over_a_cache_is_one_node(check_on_each, style, groups):
    f, inputs, outputs, named = decoder_attention(style, groups)
    # A row that is all hidden, and a key that spoils one head.
    inputs["mask"][0, 0, 2], inputs["past_k"][1, 0, 2, 3] = -np.inf, np.nan
    if style == "sinks":
        inputs["past_k"][1, 0, 2, 3] = 0
    steps = steps_that_agree(check_on_each, f.model(inputs, outputs, named), inputs)
    assert "GroupQueryAttention" in steps and not {"MatMul", "Softmax", "Tanh"} & set(steps)
    # The mask's, which only checks its length.
    assert steps.count("Expand") <= 1


@pytest.mark.parametrize("style", ["plain", "sinks"])
def test_attention_with_fixed_sizes_repeats_nothing(check, style):
    f, inputs, outputs, _ = decoder_attention(style)
    steps = steps_that_agree(check, f.model(inputs, outputs, {}), inputs)
    assert set(steps) - {"Transpose"} == {"Concat", "GroupQueryAttention"}


@pytest.mark.parametrize("style", ["plain", "guarded"])
def test_a_cache_of_halves_is_not_widened(check, style):
    f, inputs, outputs, _ = decoder_attention(style, dtype=np.float16)
    inputs["mask"][1, 0, 1] = 0
    steps = steps_that_agree(check, f.model(inputs, outputs, {}), inputs, 2e-3)
    # The queries, the mask and the result.
    assert "GroupQueryAttention" in steps and steps.count("Cast") == 3


def test_heads_that_take_turns_are_not_grouped(check):
    f, inputs, outputs, named = decoder_attention("tiled")
    assert "GroupQueryAttention" not in steps_that_agree(check, f.model(inputs, outputs, named), inputs)


def test_a_where_on_the_scores_hides_a_bad_key(check_on_each):
    check = check_on_each
    f, inputs, outputs, named = decoder_attention("replaced")
    inputs["k"][0, :, 2] = np.nan
    proto = f.model(inputs, outputs, named)
    assert np.isfinite(check.peer(proto, inputs)[0][0, :, 0]).all()
    assert any(step.startswith("GroupQueryAttention") for step in steps_that_agree(check, proto, inputs))


def masked_encoder(style, fill, tokens):
    """Self-attention whose padding is hidden with masked_fill. The second sequence is all padding."""
    f = Formula()
    q, k, v = (
        f(
            "Transpose",
            f("Reshape", f("MatMul", "x", floats(16, 16, seed=seed)), int64s(0, 0, 2, 8)),
            perm=order,
        )
        for seed, order in enumerate(([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
    )
    scores = f("Mul", f("MatMul", q, k), 0.2)
    if style == "biased":
        scores = f("Add", scores, floats(2, tokens, tokens))
    if style == "twice":
        scores = f("Where", np.tri(tokens, dtype=bool), scores, -2e4)
    scores = f("Where", "padding", fill, scores)
    if style == "added_to":
        scores = f("Add", f("Div", scores, 2.0), np.round(floats(tokens, 1) * floats(tokens) * 4))
    padding = np.arange(tokens) >= np.reshape([tokens // 2, 0, tokens], (3, 1, 1, 1))
    inputs = {"x": floats(3, tokens, 16) / 2, "padding": padding}
    return f, inputs, [f("MatMul", f("Softmax", scores), v)]


@pytest.mark.parametrize(
    ("style", "fill", "tokens"),
    [
        ("plain", -1e4, 270),
        ("plain", -np.inf, 1),
        ("biased", LOWEST, 19),
        ("twice", -1e9, 19),
        ("added_to", -1e4, 2),
    ],
)
def test_an_encoder_with_masked_fill_is_fused(check_on_each, style, fill, tokens):
    f, inputs, outputs = masked_encoder(style, float(fill), tokens)
    named = {"x": {0: "batch", 1: "tokens"}, "padding": {0: "masks", 3: "keys"}} if style == "plain" else {}
    steps = steps_that_agree(check_on_each, f.model(inputs, outputs, named), inputs)
    # The one product makes q, k and v.
    assert (steps.count("GroupQueryAttention"), steps.count("MatMul"), steps.count("Softmax")) == (1, 1, 0)


def test_a_mask_that_is_too_short_is_refused(check):
    f, inputs, outputs, named = decoder_attention()
    proto = f.model(inputs, outputs, named)
    assert "broadcast" in check.refusal(proto, inputs | {"mask": floats(2, 1, 3, 7)})


@pytest.mark.parametrize("batch", [2, 1])
def test_attention_in_a_branch_is_fused_and_still_broadcasts(check, batch):
    f, inputs, outputs, named = decoder_attention()
    inputs |= {name: value[:batch] for name, value in inputs.items() if name != "mask"}
    inputs["cached"] = np.array(True)
    declared = f.model(inputs, outputs, named).graph.input
    branch = graph(f.nodes, outputs=outputs[0], constants=f.constants)
    choice = node("If", "cached", then_branch=branch, else_branch=graph([node("Neg", "q", "z")], outputs="z"))
    proto = model(choice, inputs)
    proto.graph.CopyFrom(graph([choice], declared, [port("y")]))
    assert "GroupQueryAttention" in steps_that_agree(check, proto, inputs)
