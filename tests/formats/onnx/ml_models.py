"""Small models of the ai.onnx.ml domain."""

import numpy as np
import onnx_models
from onnx import helper


def ml(op, inputs="x", outputs="y", **attributes):
    listed = {
        name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in attributes.items()
    }
    return onnx_models.node(f"ai.onnx.ml:{op}", inputs, outputs, **listed)


def model(nodes, inputs, constants=None, version=3, **how):
    proto = onnx_models.model(nodes, inputs, constants, **how)
    proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", version))
    return proto


def agrees(check, nodes, x, sizes="named", tolerance=1e-5, **how):
    """Compares with ONNX Runtime. `x` is the one input, or all of them by name."""
    inputs = x if isinstance(x, dict) else {"x": x}
    proto = model(nodes, inputs, sizes=sizes, **how)
    check.gives(proto, inputs, check.peer(proto, inputs), tolerance)
