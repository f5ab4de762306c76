"""Sequences and optionals whose contents are known only when the model runs."""

import numpy as np
import onnx.parser
import pytest
from onnx_models import floats, int64s, model

X = floats(5, 3, 2)
NUMBERS = {"zero": np.int64(0), "one": np.int64(1), "two": np.int64(2), "last": np.int64(-1)}
LISTS = {"at0": int64s(0), "at1": int64s(1), "yes": np.array(True)}
TRIP = "int64 i, bool go"
# Item i of `list` is the first i columns of x, so the first has no elements.
RAGGED = f"""empty = SequenceEmpty()
    list = Loop(n, yes, empty) <body = b ({TRIP}, seq(float[]) s) => (bool on, seq(float[]) t) {{
        on = Identity(go) end = Unsqueeze(i, at0) item = Slice(x, at0, end, at1)
        t = SequenceInsert(s, item) }}>
"""
RUNNING_SUMS = f"""empty = SequenceEmpty() rows = SplitToSequence<keepdims = 0>(x)
    first = SequenceAt(rows, zero)
    h, list = Loop(n, yes, first, empty)
        <body = b ({TRIP}, float[] g, seq(float[]) s) => (bool on, float[] k, seq(float[]) t) {{
        on = Identity(go) row = SequenceAt(rows, i) k = Add(g, row) t = SequenceInsert(s, k) }}>
"""


def parsed(text):
    return list(onnx.parser.parse_graph(f"g () => () {{ {text} }}").node)


def agrees(check, text, outputs="y", sizes=("fixed", "named"), **inputs):
    check.agrees(parsed(text), {"x": X} | inputs, NUMBERS | LISTS, outputs=outputs, sizes=sizes)


def failure(check, text, **inputs):
    """The model must load, and fail only when it runs."""
    inputs = {name: np.asarray(value) for name, value in ({"x": X} | inputs).items()}
    message = check.refusal(model(parsed(text), inputs, NUMBERS | LISTS, sizes="named"), inputs)
    check.steps()
    return message


def test_items_of_different_shapes_are_joined_and_read(check_on_each):
    text = (
        RAGGED + "y = ConcatFromSequence<axis = 1>(list) z = SequenceAt(list, p) count = SequenceLength(list)"
    )
    agrees(check_on_each, text, "y z count", ("named",), n=4, p=-2)


def test_a_recurrence_over_the_parts_of_an_open_axis(check_on_each):
    text = RUNNING_SUMS + "y = ConcatFromSequence<axis = 1, new_axis = 1>(list)"
    agrees(check_on_each, text, sizes=("named",), n=5)


@pytest.mark.parametrize("new_axis", [0, 1])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concatenation_along_each_axis(check, axis, new_axis):
    text = RUNNING_SUMS + f"y = ConcatFromSequence<axis = {axis}, new_axis = {new_axis}>(list)"
    agrees(check, text, sizes=("fixed", "named", "nothing"), n=4)


def test_appending_carries_no_copy_of_the_sequence(check):
    """Carried, its elements would go through a Concat on every trip."""
    agrees(check, RUNNING_SUMS + "y = ConcatFromSequence<axis = 0>(list)", sizes=("fixed",), n=4)
    steps = check.inlay.inspect(check.path)["nodes"]
    assert not [step for step in steps if step["name"].startswith("SequenceInsert")]


@pytest.mark.parametrize("trips", [0, 1, 4])
def test_appending_in_a_branch_and_an_inner_loop(check, trips):
    text = f"""start = SequenceConstruct(x)
        list = Loop(n, yes, start) <body = b ({TRIP}, seq(float[]) s) => (bool on, seq(float[]) t) {{
            on = Identity(go) odd = Mod(i, two) c = Equal(odd, one)
            t = If(c) <else_branch = e () => (seq(float[]) same) {{ same = Identity(s) }},
                then_branch = f () => (seq(float[]) more) {{
                    more = Loop(i, yes, s)
                        <body = d (int64 j, bool g, seq(float[]) u) => (bool o, seq(float[]) v) {{
                        o = Identity(g) at = Unsqueeze(j, at0) row = Gather(x, at)
                        v = SequenceInsert(u, row) }}>
                }}> }}>
        y = ConcatFromSequence<axis = 0>(list)"""
    agrees(check, text, n=trips)


def test_a_loop_that_reads_what_it_has_appended(check_on_each):
    text = f"""empty = SequenceEmpty()
        list = Loop(n, yes, empty) <body = b ({TRIP}, seq(float[]) s) => (bool on, seq(float[]) t) {{
            on = Identity(go) count = SequenceLength(s)
            sum = Loop(count, yes, x) <body = d (int64 j, bool g, float[] u) => (bool o, float[] v) {{
                o = Identity(g) earlier = SequenceAt(s, j) v = Add(u, earlier) }}>
            t = SequenceInsert(s, sum, zero) }}>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(list)"""
    agrees(check_on_each, text, sizes=("fixed",), n=3)


@pytest.mark.parametrize(("insert", "erase"), [(0, 0), (3, -1), (-1, 1), (-3, 3)])
def test_positions_that_are_inputs_among_items_of_different_rank(check, insert, erase):
    text = """row = Gather(x, one) sum = ReduceSum<keepdims = 0>(x) a = SequenceConstruct(x, row, sum)
        column = Gather<axis = 1>(x, zero) b = SequenceInsert(a, column, p) c = SequenceErase(b, q)
        u = SequenceAt(c, zero) v = SequenceAt(c, one) w = SequenceAt(c, last)"""
    agrees(check, text, "u v w", p=insert, q=erase)


@pytest.mark.parametrize(
    ("split", "sizes"),
    [
        ("<axis = 1>(x)", 0),
        ("<axis = -1, keepdims = 0>(x)", 0),
        ("<keepdims = 0>(x, one)", 0),
        ("(x, s)", 2),
        ("<axis = 1>(x, s)", [1, 0, 2]),
    ],
)
def test_splitting_an_open_axis(check, split, sizes):
    text = f"""parts = SplitToSequence{split} u = SequenceAt(parts, p) v = SequenceAt(parts, last)
        fewer = SequenceErase(parts, zero) w = SequenceAt(fewer, p) count = SequenceLength(parts)"""
    agrees(check, text, "u v w count", p=-1, s=sizes)


@pytest.mark.parametrize("taken", [False, True])
def test_branches_give_sequences_of_different_lengths(check, taken):
    text = """rows = SplitToSequence(x) pair = SequenceConstruct(x, x)
        list = If(c) <then_branch = a () => (seq(float[]) s) { s = SequenceErase(rows) },
                      else_branch = b () => (seq(float[]) t) { t = SequenceInsert(pair, x, one) }>
        y = ConcatFromSequence<axis = 0>(list)"""
    agrees(check, text, c=taken)


@pytest.mark.parametrize(
    "source", [RAGGED, "double = Concat<axis = 1>(x, x) list = SequenceConstruct(x, double)"]
)
def test_sequence_map(check, source):
    text = f"""{source} scaled, shapes = SequenceMap(list, list, w)
        <body = m (float[] a, float[] b, float[] c) => (float[] d, int64[] e) {{
            ab = Mul(a, b) abc = Add(ab, c) d = Mul(abc, w) e = Shape(a) }}>
        y = ConcatFromSequence<axis = 1>(scaled) z = ConcatFromSequence<axis = 0, new_axis = 1>(shapes)"""
    agrees(check, text, "y z", n=3, w=floats(2))


@pytest.mark.parametrize("trips", [0, 3])
def test_an_optional_that_a_loop_fills(check_on_each, trips):
    text = f"""none = Optional<type = float[]>()
        o = Loop(n, yes, none) <body = b ({TRIP}, optional(float[]) p) => (bool on, optional(float[]) q) {{
            on = Identity(go) has = OptionalHasElement(p)
            v = If(has) <then_branch = t () => (float[] a) {{ g = OptionalGetElement(p) a = Mul(g, x) }},
                         else_branch = e () => (float[] c) {{ c = Neg(x) }}>
            q = Optional(v) }}>
        filled = OptionalHasElement(o)
        y = If(filled) <then_branch = f () => (float[] r) {{ r = OptionalGetElement(o) }},
                        else_branch = h () => (float[] s) {{ s = Identity(x) }}>"""
    inputs = {"x": X, "n": np.int64(trips)}
    proto = model(parsed(text), inputs, NUMBERS | LISTS, outputs="y filled", sizes="named")
    check_on_each.gives(proto, inputs, [-(X**3) if trips else X, np.array(trips > 0)])


OPTIONAL_ROWS = """o = If(c) <
        else_branch = b () => (optional(seq(float[])) t) { t = Optional<type = seq(float[])>() },
        then_branch = a () => (optional(seq(float[])) s) { rows = SplitToSequence(x) s = Optional(rows) }>
    list = OptionalGetElement(o) y = SequenceAt(list, one)"""


def test_an_optional_sequence_from_a_branch(check):
    agrees(check, OPTIONAL_ROWS, c=True)


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        (OPTIONAL_ROWS, {"c": False}, "the optional is empty"),
        (RAGGED + "y = SequenceAt(list, n)", {"n": 2}, "index 2"),
        (RAGGED + "s = SequenceErase(list, n) y = SequenceLength(s)", {"n": 2}, "outside the sequence"),
        (RAGGED + "y = ConcatFromSequence<axis = 0>(list)", {"n": 0}, "the sequence is empty"),
        (RAGGED + "y = ConcatFromSequence<axis = 0>(list)", {"n": 3}, "differ in shape"),
        (RAGGED + "y = ConcatFromSequence<axis = 1, new_axis = 1>(list)", {"n": 3}, "differ in shape"),
        ("s = SplitToSequence(x, n) y = SequenceAt(s, zero)", {"n": [2, 2]}, "do not add up"),
        ("s = SplitToSequence(x, n) y = SequenceAt(s, zero)", {"n": 0}, "must be positive"),
    ],
    ids=range(8),
)
def test_what_the_specification_forbids_fails_the_run(check, text, inputs, expected):
    assert expected in failure(check, text, **inputs)


def test_a_stored_model_keeps_its_sequences(check):
    inputs = {"x": X, "n": np.int64(4)}
    text = RAGGED + "y = ConcatFromSequence<axis = 1>(list)"
    [want] = check.run(model(parsed(text), inputs, NUMBERS | LISTS), inputs)
    stored = check.path.with_suffix(".inlay")
    check.inlay.on_model("compile", check.path, None, None, "--output", stored)
    np.testing.assert_array_equal(check.inlay.run(stored, inputs, {"backends": ["reference"]})[0], want)
