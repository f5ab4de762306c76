"""The operators of ai.onnx.ml other than trees, and classifiers' labels."""

import json

import numpy as np
import pytest
from ml_models import agrees, ml, model
from onnx import TensorProto, helper, numpy_helper
from onnx_models import floats, int64s, node

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
CODES = np.float32([[3, -1, 0, 7], [0, 0, 0, 0], [-2, -5, -1, -3], [7, 2, 3, 4]])

# PoCL takes seconds to compile the kernels of these models.
slow_on_opencl = pytest.mark.parametrize(
    "check_on_each", ["reference", "cpu", pytest.param("opencl", marks=pytest.mark.large)], indirect=True
)


def side_by_side(*nodes):
    """One model for several nodes, since each model costs a process."""
    for index, each in enumerate(nodes):
        each.output[:] = [f"{name}{index}" for name in each.output]
    return {"nodes": list(nodes), "outputs": " ".join(name for each in nodes for name in each.output)}


@slow_on_opencl
def test_features(check_on_each):
    x = CODES.copy()
    x[0, 1] = np.nan
    preparations = side_by_side(
        ml("Scaler", offset=[1.0, 2, 3, 4], scale=[0.5, 2, -1, 3]),
        ml("Scaler", offset=[1.0], scale=[3.0]),
        ml("Binarizer", threshold=3.0),
        *(ml("Normalizer", norm=norm) for norm in ("MAX", "L1", "L2")),
        ml("Imputer", imputed_value_floats=[9.0]),
        ml("Imputer", "gaps", imputed_value_floats=[1.0, 2, 3, 4], replaced_value_float=np.nan),
        ml("OneHotEncoder", cats_int64s=[7, -1, 3]),
        ml("ArrayFeatureExtractor", "x picks"),
        ml("FeatureVectorizer", "x x x", inputdimensions=[4, 2, 6]),
        ml("LabelEncoder", "gaps", keys_floats=[7, np.nan, -5, 0, 3], values_int64s=[1, 2, 3, 4, 5]),
        ml("LabelEncoder", keys_floats=[2.0], values_floats=[0.5], default_float=8.0),
    )
    agrees(
        check_on_each, x={"x": CODES, "gaps": x, "picks": int64s([3, 0], [0, 1])}, version=4, **preparations
    )


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32])
def test_features_of_other_types(check, dtype):
    nodes = [
        ml("Scaler", offset=[1.5], scale=[3.0]),
        ml("Normalizer", norm="L2"),
        ml("ArrayFeatureExtractor", "x picks"),
        ml("FeatureVectorizer", "x x", inputdimensions=[1, 4]),
        ml(
            "LinearClassifier",
            "x",
            "l p",
            coefficients=floats(8),
            intercepts=[1.0, 0],
            classlabels_ints=[4, 2],
        ),
    ]
    if dtype == np.int64:
        nodes.append(ml("Imputer", imputed_value_int64s=[1, 2, 3, 1 << 60], replaced_value_int64=7))
        nodes.append(ml("OneHotEncoder", cats_int64s=sorted(set(CODES.astype(int).flat)), zeros=0))
    agrees(check, x=CODES.astype(dtype), constants={"picks": int64s(2)}, **side_by_side(*nodes))


def test_a_list_is_one_row(check):
    nodes = side_by_side(ml("ArrayFeatureExtractor", "x picks"), ml("Normalizer", norm="L1"))
    agrees(check, x=CODES[0], constants={"picks": int64s(2, 0)}, **nodes)


def test_a_value_of_no_category_fails_the_run(check):
    proto = model(ml("OneHotEncoder", cats_int64s=[3, 0], zeros=0), {"x": CODES})
    assert "none of the categories" in check.refusal(proto, {"x": CODES})


@pytest.mark.parametrize("count", [2, 3, 7, 100])
def test_label_encoder_finds_every_key(check, count):
    keys = np.random.default_rng(0).permutation(count) * 3 + (1 << 60)
    keys = np.append(keys, keys[0])  # The last of equal keys counts.
    x = np.arange(-2, 3 * count + 2) + (1 << 60)
    tensors = {"keys": keys, "values": np.arange(count + 1, dtype=np.int16), "default": np.int16([-7])}
    encoder = ml("LabelEncoder", **{f"{k}_tensor": numpy_helper.from_array(v) for k, v in tensors.items()})
    places = {key: place for place, key in enumerate(keys)}
    check.gives(model(encoder, {"x": x}, version=4), {"x": x}, [np.int16([places.get(v, -7) for v in x])])


@slow_on_opencl
def test_linear_models(check_on_each):
    weights = {"coefficients": floats(12) / 20, "intercepts": [0.4, 0.5, 0.6]}
    nodes = [
        each
        for transform in TRANSFORMS
        for each in (
            ml("LinearRegressor", targets=3, post_transform=transform, **weights),
            ml(
                "LinearClassifier",
                "x",
                "l p",
                classlabels_ints=[5, 3, 9],
                post_transform=transform,
                **weights,
            ),
        )
    ]
    zero = {"coefficients": [0.0] * 4 + [1.0] * 8, "intercepts": [0.0, 1, 2]}
    nodes.append(ml("LinearRegressor", targets=3, post_transform="SOFTMAX_ZERO", **zero))
    nodes.append(ml("LinearRegressor", coefficients=floats(4)))
    agrees(check_on_each, x=floats(9, 4), tolerance=1e-4, **side_by_side(*nodes))


def test_one_margin_scores_two_classes(check):
    x, weights = floats(9, 4), floats(4)
    how = {"coefficients": weights, "intercepts": [0.5], "post_transform": "LOGISTIC"}
    proto = model(ml("LinearClassifier", "x", "l p", classlabels_ints=[5, 3], **how), {"x": x})
    second = 1 / (1 + np.exp(-(x @ weights + 0.5)))
    check.gives(proto, {"x": x}, [np.where(second > 0.5, 3, 5), np.c_[1 - second, second]])


def machine(counts, kernel, gamma=0.3, centre=0, **more):
    classes, total = len(counts), sum(counts)
    return ml(
        "SVMClassifier",
        "x",
        "l p",
        classlabels_ints=list(range(10, 10 - classes, -1)),
        vectors_per_class=counts,
        support_vectors=floats(total * 4) + centre,
        coefficients=floats((classes - 1) * total),
        rho=floats(classes * (classes - 1) // 2) / 4,
        kernel_type=kernel,
        kernel_params=[gamma, 0.5, 3],
        **more,
    )


@slow_on_opencl
def test_support_vector_classifiers(check_on_each):
    nodes = [machine([3, 1, 4, 2], kernel) for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")]
    nodes += [machine([3, 2], "RBF"), machine([2, 0, 2], "RBF", post_transform="SOFTMAX")]
    nodes.append(machine([3, 2], "RBF", prob_a=[-2.0], prob_b=[0.1]))
    nodes.append(machine([3, 1, 4, 2], "LINEAR", prob_a=-abs(floats(6)), prob_b=floats(6, seed=1)))
    linear = {"coefficients": floats(12), "rho": [0.5], "kernel_params": [1.0, 0, 1]}
    nodes.append(ml("SVMClassifier", "x", "l p", classlabels_ints=[1, 2, 3], **linear))
    agrees(check_on_each, x=floats(33, 4), tolerance=2e-5, **side_by_side(*nodes))


@pytest.mark.parametrize("spread", [1, 300])
def test_a_radial_kernel_far_from_the_origin(check, spread):
    vectors = floats(20, 4) * spread + 1000
    how = {"kernel_type": "RBF", "kernel_params": [1.0, 0, 0], "rho": [0.0], "coefficients": floats(20)}
    regressor = ml("SVMRegressor", n_supports=20, support_vectors=vectors.ravel(), **how)
    agrees(check, regressor, vectors + floats(20, 4, seed=1) / 2)


@slow_on_opencl
def test_support_vector_regressors_and_distances(check_on_each):
    how = {"rho": [0.2], "kernel_params": [0.3, 1, 2]}
    vectors = {"n_supports": 5, "support_vectors": floats(20), "coefficients": floats(5), **how}
    nodes = side_by_side(
        ml("SVMRegressor", kernel_type="POLY", **vectors),
        ml("SVMRegressor", kernel_type="RBF", one_class=1, **vectors),
        ml("SVMRegressor", coefficients=floats(4), **how),
        node("ms:CDist", "x few", metric="euclidean"),
        node("ms:CDist", "x many", metric="sqeuclidean"),
    )
    agrees(check_on_each, x=floats(9, 4), constants={"few": floats(3, 4), "many": floats(2049, 4)}, **nodes)


WORDS = ["bee", 'a "\\\n', "été"]
STRING = helper.make_tensor_value_info("label", TensorProto.STRING, [None])


def worded(outputs):
    how = {"coefficients": floats(12), "intercepts": floats(3), "post_transform": "SOFTMAX"}
    return ml("LinearClassifier", "x", outputs, classlabels_strings=WORDS, **how)


def labels_of(check, output):
    return json.loads(check.inlay.inspect(check.path)["metadata"][f"labels {output}"])


@pytest.mark.parametrize("keys", [WORDS, [7, -1, 3]])
def test_labels_become_indices_and_maps_rows(check_on_each, keys):
    kind, code = ("strings", TensorProto.STRING) if keys is WORDS else ("int64s", TensorProto.INT64)
    row = helper.make_map_type_proto(code, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    nodes = [
        worded("l p"),
        node("Identity", "l", "label"),
        ml("ZipMap", "p", "map", **{f"classlabels_{kind}": keys}),
    ]
    inputs = {"x": floats(9, 4)}
    proto = model(
        nodes, inputs, outputs=[STRING, helper.make_value_info("map", helper.make_sequence_type_proto(row))]
    )
    label, maps = check_on_each.peer(proto, inputs)
    wanted = [int64s(*map(WORDS.index, label)), np.float32([[each[key] for key in keys] for each in maps])]
    check_on_each.gives(proto, inputs, wanted)
    assert (labels_of(check_on_each, "label"), labels_of(check_on_each, "map")) == (WORDS, keys)


def test_a_label_picked_from_a_list(check):
    nodes = [
        node("ArgMax", "x", "best", axis=1),
        ml("ArrayFeatureExtractor", "classes best", "picked"),
        node("Reshape", "picked flat", "listed"),
        node("Cast", "listed", "label", to=TensorProto.STRING),
    ]
    classes = helper.make_tensor("classes", TensorProto.STRING, [3], [word.encode() for word in WORDS])
    inputs = {"x": floats(9, 3)}
    proto = model(nodes, inputs, {"classes": classes, "flat": int64s(-1)}, outputs=[STRING])
    check.gives(proto, inputs, [int64s(*map(WORDS.index, check.peer(proto, inputs)[0]))])
    assert labels_of(check, "label") == WORDS


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([worded("l p"), node("Cast", "l", to=TensorProto.FLOAT)], "Cast with element type string"),
        ([worded("l p"), node("Equal", "l l")], "Equal with element type string"),
        ([ml("ZipMap", "x", "m", classlabels_int64s=[1]), node("SequenceLength", "m")], "with a map"),
        (ml("LabelEncoder", keys_floats=[1.0], values_strings=["a"]), "element type string"),
        (ml("CategoryMapper", cats_int64s=[1], cats_strings=["a"]), "CategoryMapper (ai.onnx.ml"),
        (ml("Scaler", offset=[1.0, 2]), "has 2 entries, not 4"),
        (ml("LinearRegressor", targets=3, coefficients=floats(4)), "4 entries for 3 rows"),
        (machine([3, 2], "RBF", prob_a=[1.0, 2], prob_b=[1.0]), "has 2 entries, not 1"),
        (machine([6, -1], "RBF"), "cannot have -1 support vectors"),
    ],
)
def test_refusals(check, nodes, words):
    assert words in check.refusal(model(nodes, {"x": CODES}), {"x": CODES})
