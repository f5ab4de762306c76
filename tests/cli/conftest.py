import numpy as np
import onnx
import pytest
from onnx import helper

from tools.paths import ROOT


@pytest.fixture
def digits():
    """Takes `pixels`, float32 [1, 1, 8, 8], and gives `probabilities`, float32 [1, 10]."""
    return ROOT / "examples/digits.onnx"


@pytest.fixture
def pixels():
    return np.random.default_rng(0).uniform(0, 16, (1, 1, 8, 8)).astype(np.float32)


@pytest.fixture
def one_node_model(tmp_path):
    """Saves a model that applies one operator to one input."""

    def save(op, dtype=np.float32, shape=("rows", "columns"), input_name="x", domain=""):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        source, result = (helper.make_tensor_value_info(name, element, shape) for name in (input_name, "y"))
        node = helper.make_node(op, [input_name], ["y"], name="the_node", domain=domain)
        opsets = [helper.make_opsetid("", 19), *([helper.make_opsetid(domain, 1)] if domain else [])]
        path = tmp_path / "model.onnx"
        onnx.save(
            helper.make_model(helper.make_graph([node], "g", [source], [result]), opset_imports=opsets), path
        )
        return path

    return save
