"""Node tests with one thing changed at random. Each must run or be refused, and never crash."""

import os
import random

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, numpy_helper
from test_onnx_node_tests import ACCEPTED, load

from tools.driver import Inlay, InlayError

ROUNDS = int(os.environ.get("INLAY_DAMAGED_NODES", "200"))
BATCH = 100
SINGLE_NODES = [name for name in ACCEPTED if "expanded" not in name]
NUMBERS = [0, 1, -1, 2, 3, -7, 13, 2**31 - 1, 2**40, 2**63 - 1, -(2**63)]


def damage_attribute(attribute, choose):
    if attribute.type == AttributeProto.INT:
        attribute.i = choose(NUMBERS)
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = choose([0, -1, np.inf, np.nan])
    elif attribute.ints:
        attribute.ints[choose(range(len(attribute.ints)))] = choose(NUMBERS)
        attribute.ints[:] = choose([attribute.ints[:], attribute.ints[1:], [*attribute.ints, 1]])
    else:
        attribute.s = attribute.s[1:]


def damaged_tensor(value, choose):
    filled = np.full(value.shape, choose(NUMBERS)).astype(value.dtype)
    rows = np.atleast_1d(value)
    other_type = value.astype(choose([bool, np.int8, np.int64, np.float32]))
    return choose(
        [filled, filled, value[None], rows[:0], rows[..., 1:], rows.flatten(), rows.sum(0), other_type]
    )


def damaged(seed):
    choose = random.Random(seed).choice
    model, inputs = load(choose(SINGLE_NODES))
    graph, node = model.graph, choose(model.graph.node)
    kind = choose(["attribute", "attribute", "tensor", "tensor", "tensor", "absent"])
    if kind == "attribute" and node.attribute:
        damage_attribute(choose(node.attribute), choose)
    elif kind == "absent" and node.input:
        node.input[choose(range(len(node.input)))] = ""
    elif inputs:
        name = choose(list(inputs))
        inputs[name] = np.asarray(damaged_tensor(inputs[name], choose))

    del graph.input[:]
    for name, value in list(inputs.items()):
        shape = choose([value.shape, [None] * value.ndim, None, "constant"])
        if shape == "constant":
            graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
        else:
            kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, kind, shape))
    return model, inputs


def runs(path, seed):
    model, inputs = damaged(seed)
    onnx.save(model, path)
    try:
        outputs = Inlay(timeout_seconds=60).run(path, inputs, {"limits": {"memory_bytes": 2**28}})
    except InlayError as error:
        assert error.status == 1, f"seed {seed}, {model.graph.name}: {error}"
        return False
    assert len(outputs) == len(model.graph.output), f"seed {seed}"
    return True


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("first", range(0, ROUNDS, BATCH))
def test_each_runs_or_is_refused_and_many_do_either(tmp_path, first):
    """About half of the changes leave a valid model."""
    ran = sum(runs(tmp_path / "model.onnx", seed) for seed in range(first, first + BATCH))
    assert 0.25 * BATCH <= ran <= 0.75 * BATCH
