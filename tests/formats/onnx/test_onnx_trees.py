"""Tree ensembles in both of their forms."""

from collections import defaultdict

import numpy as np
import pytest
from ml_models import agrees, ml, model
from onnx import numpy_helper
from onnx_models import Checker, node

from tools.driver import on_backend

ORDERINGS = ["LEQ", "LT", "GTE", "GT"]
# Few values, so that inputs often equal thresholds.
VALUES = np.float32([-np.inf, -2, -1, -1e-40, -0.0, 0, 0.1, 1, 2, 3, np.inf])


def rows(count, dtype=np.float32, values=(*VALUES, np.nan)):
    return np.random.default_rng(count).choice(np.array(values, dtype), (count, 5))


def forest(kind, trees, votes, modes=(*ORDERINGS, "EQ"), depth=4, low=-1.0):
    """Random trees in the older form. `votes` gives a leaf's targets from its tree's number."""
    random, table = np.random.default_rng(trees), defaultdict(list)

    def add(**entries):
        for name, value in entries.items():
            table[name].append(value)

    for tree in range(trees):
        pending, count = [(0, depth)], 1
        while pending:
            number, room = pending.pop(0)
            is_leaf = room == 0 or random.random() < 0.2
            add(nodes_treeids=tree, nodes_nodeids=number, nodes_featureids=int(random.choice([0, 1, 3, 4])))
            add(nodes_modes="LEAF" if is_leaf else f"BRANCH_{random.choice(modes)}")
            add(
                nodes_values=float(random.choice(VALUES)),
                nodes_missing_value_tracks_true=int(random.integers(2)),
            )
            add(nodes_truenodeids=0 if is_leaf else count, nodes_falsenodeids=0 if is_leaf else count + 1)
            for target in votes(tree) if is_leaf else ():
                vote = {
                    "treeids": tree,
                    "nodeids": number,
                    "ids": target,
                    "weights": random.uniform(low, 1) / trees,
                }
                add(**{f"{kind}_{name}": value for name, value in vote.items()})
            if not is_leaf:
                pending += [(count, room - 1), (count + 1, room - 1)]
                count += 2
    return dict(table)


def regressor(trees=9, targets=1, votes=lambda tree: [0], output="y", **more):
    return ml(
        "TreeEnsembleRegressor", "x", output, n_targets=targets, **{**forest("target", trees, votes), **more}
    )


def test_regressors(check_on_each):
    nodes = [
        regressor(output="one", base_values=[3.0]),
        regressor(3, 7, lambda tree: range(7), "all", aggregate_function="AVERAGE"),
        regressor(
            20, 4, lambda tree: [tree % 4], "each", base_values=[1.0, 2, 3, 4], post_transform="SOFTMAX"
        ),
        regressor(11, 5, lambda tree: [[0, 2], [4]][tree % 2], "least", aggregate_function="MIN"),
        regressor(11, 3, lambda tree: [tree % 2], "most", aggregate_function="MAX"),
    ]
    for count in (1, 77):
        agrees(check_on_each, nodes, rows(count), outputs="one all each least most")


@pytest.mark.parametrize(("count", "trees"), [(0, 3), (3, 1500), (9, 2), (1100, 40)])
@pytest.mark.parametrize("threads", [1, 3])
def test_every_way_to_share_the_work(inlay, tmp_path, count, trees, threads):
    check = Checker(inlay, tmp_path, on_backend("cpu", fallback=False, cpu={"threads": threads}))
    agrees(check, regressor(trees, 3, lambda tree: [tree % 3]), rows(count))
    assert check.steps() == ["TreeEnsemble"]


def test_half_precision_moves_no_row_across_a_threshold(inlay, tmp_path):
    check = Checker(inlay, tmp_path, on_backend("opencl", fallback=False, precision="fp16", fast_math=True))
    nodes = [node("Neg", "given", "x"), regressor()]
    agrees(check, nodes, {"given": rows(40, values=[-0.99999, -1.00001, -2.0001, -1.9999, 1.0001])})


@pytest.mark.parametrize(
    ("labels", "votes", "low", "more"),
    [
        ([4, 9, 2], lambda tree: range(3), 0, {}),
        (
            [0, 1, 2],
            lambda tree: [tree % 3],
            -1,
            {"post_transform": "SOFTMAX", "base_values": [0.1, 0, -0.1]},
        ),
        ([4, 9], lambda tree: [0], 0, {}),
        ([4, 9], lambda tree: [0], -1, {}),
        ([4, 9], lambda tree: [0], -1, {"post_transform": "LOGISTIC", "base_values": [0.1]}),
    ],
)
def test_classifiers(check_on_each, labels, votes, low, more):
    trees = forest("class", 12, votes, low=low)
    agrees(
        check_on_each,
        ml("TreeEnsembleClassifier", "x", "l p", classlabels_int64s=labels, **trees, **more),
        rows(50),
    )


def test_margins_that_are_all_positive_are_still_margins(check):
    trees, inputs = forest("target", 4, lambda tree: [0], low=0), {"x": rows(30)}
    proto = model(ml("TreeEnsembleRegressor", n_targets=1, base_values=[-0.5], **trees), inputs)
    second = 1 / (1 + np.exp(-check.peer(proto, inputs)[0]))
    how = {name.replace("target", "class"): value for name, value in trees.items()}
    how |= {"classlabels_int64s": [0, 1], "base_values": [-0.5], "post_transform": "LOGISTIC"}
    wanted = [np.int64(second[:, 0] > 0.5), np.c_[1 - second, second]]
    check.gives(model(ml("TreeEnsembleClassifier", "x", "l p", **how), inputs), inputs, wanted)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_doubles_and_integers(inlay, tmp_path, backend):
    check = Checker(inlay, tmp_path, on_backend(backend, fallback=False))
    trees = forest("target", 20, lambda tree: [0])
    for name in ("nodes_values", "target_weights"):
        trees[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(trees.pop(name)) * (1 + 1e-12))
    for count in (2, 60):
        x = rows(count, np.float64, [1, 1 + 1e-12, 1 + 2e-12, 2, -1, np.nan])
        agrees(check, ml("TreeEnsembleRegressor", n_targets=1, **trees), x)
    how = forest("class", 9, lambda tree: range(3))
    x = rows(20, np.int64, range(-3, 4))
    agrees(check, ml("TreeEnsembleClassifier", "x", "l p", classlabels_int64s=[0, 1, 2], **how), x)


def chain(members, missing):
    """One tree that tests a set, as LightGBM's exporter writes it."""
    count = len(members)
    return {
        "nodes_treeids": [5] * (count + 2),
        "nodes_nodeids": list(range(count + 2)),
        "nodes_featureids": [1] * (count + 2),
        "nodes_modes": ["BRANCH_EQ"] * count + ["LEAF"] * 2,
        "nodes_values": [*map(float, members), 0, 0],
        "nodes_truenodeids": [count + 1] * count + [0, 0],
        "nodes_falsenodeids": [*range(1, count + 1), 0, 0],
        "nodes_missing_value_tracks_true": [0] * (count - 1) + [missing, 0, 0],
        "target_treeids": [5, 5],
        "target_nodeids": [count, count + 1],
        "target_ids": [0, 0],
        "target_weights": [2.0, 3.0],
    }


@pytest.mark.parametrize("missing", [0, 1])
def test_chains_of_equalities(check_on_each, missing):
    members = [9, 2, 40, 3, 2, -1, 7]
    inputs = {"x": rows(90, values=[*members, 2.5, 8, 0, 41, np.nan])}
    found = np.isin(inputs["x"][:, 1:2], members) | (np.isnan(inputs["x"][:, 1:2]) & bool(missing))
    proto = model(ml("TreeEnsembleRegressor", n_targets=1, **chain(members, missing)), inputs)
    check_on_each.gives(proto, inputs, [np.float32(2 + found)], 0)


def stumps(dtype=np.float32, **changes):
    """A tree for each comparison and each way of a missing value, with a target of its own."""
    count = 14
    table = {
        "n_targets": count,
        "tree_roots": list(range(count)),
        "nodes_modes": numpy_helper.from_array(np.uint8(np.arange(count) // 2)),
        "nodes_splits": numpy_helper.from_array(np.ones(count, dtype)),
        "nodes_featureids": [2] * count,
        "nodes_missing_value_tracks_true": [0, 1] * 7,
        "nodes_trueleafs": [1] * count,
        "nodes_falseleafs": [1] * count,
        "nodes_truenodeids": list(range(count)),
        "nodes_falsenodeids": [count] * count,
        "membership_values": numpy_helper.from_array(np.array([3, 0, -2, np.nan, 2, np.nan], dtype)),
        "leaf_targetids": [*range(count), 0],
        "leaf_weights": numpy_helper.from_array(np.array([1] * count + [0], dtype)),
    }
    return ml("TreeEnsemble", **{**table, **changes})


def stump_answers(x):
    x = x[:, 2]
    tests = [x <= 1, x < 1, x >= 1, x > 1, x == 1, x != 1]
    columns = [test for test in tests for _ in range(2)] + [np.isin(x, [3, 0, -2]), x == 2]
    return np.where(np.isnan(x)[:, None], [0, 1] * 7, np.stack(columns, 1)).astype(x.dtype)


def test_every_comparison_of_the_newer_form(check_on_each):
    inputs = {"x": rows(90)}
    check_on_each.gives(model(stumps(), inputs, version=5), inputs, [stump_answers(inputs["x"])], 0)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_the_newer_form_keeps_its_type(check, dtype):
    inputs = {"x": rows(90, dtype)}
    check.gives(
        model(stumps(dtype), inputs, version=5, sizes="nothing"), inputs, [stump_answers(inputs["x"])], 0
    )


def test_a_very_deep_tree(check):
    trees = chain(range(30000), 0) | {"nodes_modes": ["BRANCH_LT"] * 30000 + ["LEAF"] * 2}
    inputs = {"x": np.float32([[0, 29998], [0, 1e6]])}
    check.gives(
        model(ml("TreeEnsembleRegressor", n_targets=1, **trees), inputs), inputs, [np.float32([[3], [2]])]
    )


def older(**changes):
    return ml("TreeEnsembleRegressor", n_targets=1, **{**chain([1, 2, 3], 0), **changes})


@pytest.mark.parametrize(
    ("trees", "words"),
    [
        (older(nodes_falsenodeids=[1, 2, 0, 0, 0]), "a tree has a cycle"),
        (older(nodes_falsenodeids=[1, 2, 1, 0, 0]), "a tree has a cycle"),
        (older(nodes_falsenodeids=[1, 2, 7, 0, 0]), "tree 5 has no node 7"),
        (older(nodes_nodeids=[0, 1, 1, 3, 4]), "two nodes numbered 1"),
        (older(nodes_featureids=[5] * 5), "read 6 features, and the input has 5"),
        (older(nodes_featureids=[-1] * 5), "reads feature -1"),
        (older(target_ids=[0, 1]), "votes for target 1 of 1"),
        (older(target_nodeids=[3]), "'target_nodeids' has 1 entries, not 2"),
        (stumps(nodes_falseleafs=[0] * 14), "have no node 14"),
        (stumps(nodes_trueleafs=[0] * 14), "a tree has a cycle"),
        (stumps(tree_roots=[-1]), "have no node -1"),
        (stumps(membership_values=numpy_helper.from_array(np.float32([1, np.nan]))), "too few sets"),
    ],
)
def test_bad_trees_are_refused(check, trees, words):
    inputs = {"x": rows(3)}
    assert words in check.refusal(model(trees, inputs, version=5, sizes="named"), inputs)
