"""Small ONNX models made in code, and their comparison with ONNX Runtime."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tools.driver import InlayError
from tools.peers import OnnxRuntime
from tools.samples import relative_error

MICROSOFT = "com.microsoft"


def floats(*shape, seed=0, dtype=np.float32):
    """The same numbers for the same arguments, and others for another shape or seed."""
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def integers(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.asarray(
        np.random.default_rng([seed, *shape]).integers(limits.min, limits.max, shape, dtype, True)
    )


def int64s(*values):
    return np.array(values, np.int64)


def node(op, inputs, outputs="y", **attributes):
    """`inputs` and `outputs` are names between spaces, with "-" for one that is left out."""
    domain, _, op = op.rpartition(":")
    names = [[name.strip("-") for name in listed.split()] for listed in (inputs, outputs)]
    return helper.make_node(op, *names, domain=MICROSOFT if domain == "ms" else domain, **attributes)


def port(name, dtype=np.float32, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def graph(nodes, inputs=(), outputs="y", constants=None):
    """Outputs given by name alone take whatever type and shape they turn out to have."""
    if isinstance(outputs, str):
        outputs = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    initializers = [
        value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value), name)
        for name, value in (constants or {}).items()
    ]
    return helper.make_graph(nodes, "test", inputs, outputs, initializers)


def model(nodes, inputs, constants=None, outputs=None, opset=21, sizes="fixed", functions=()):
    """`sizes` says what the file tells of the inputs' shapes: "fixed", "named" or "nothing"."""
    nodes = nodes if isinstance(nodes, list) else [nodes]

    def declared(name, value):
        named = [f"{name}_{axis}" for axis in range(value.ndim)]
        return port(name, value.dtype, {"fixed": value.shape, "named": named, "nothing": None}[sizes])

    ports = [declared(name, np.asarray(value)) for name, value in inputs.items()]
    domains = [helper.make_opsetid(domain, 1) for domain in (MICROSOFT, "local")]
    return helper.make_model(
        graph(nodes, ports, outputs or " ".join(nodes[-1].output), constants),
        opset_imports=[helper.make_opsetid("", opset), *domains],
        functions=functions,
        ir_version=10,
    )


class Checker:
    def __init__(self, inlay, folder, options=None):
        self.inlay, self.path, self.options = inlay, folder / "model.onnx", options

    def run(self, proto, inputs):
        self.path.write_bytes(proto if isinstance(proto, bytes) else proto.SerializeToString())
        return self.inlay.run(self.path, inputs, self.options)

    def steps(self):
        """The operators that the last model became."""
        return [step["op"] for step in self.inlay.inspect(self.path, None, self.options)["nodes"]]

    def peer(self, proto, inputs):
        self.path.write_bytes(proto.SerializeToString())
        return OnnxRuntime(self.path, mode="plain").run(inputs)

    def refusal(self, proto, inputs=None):
        try:
            self.run(proto, inputs or {})
        except InlayError as error:
            assert error.status == 1, error
            return error.message
        raise AssertionError("the model was accepted")

    def gives(self, proto, inputs, wanted, tolerance=1e-5, steps=0):
        """Floats agree in the 2-norm, and integers to within `steps`."""
        for got, want in zip(self.run(proto, inputs), wanted, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if want.dtype.kind == "f":
                assert relative_error(got, want) <= tolerance
            else:
                assert np.abs(got.astype(np.int64) - want.astype(np.int64)).max(initial=0) <= steps

    def agrees(
        self, nodes, inputs, constants=None, *, sizes=("fixed", "named"), tolerance=1e-5, steps=0, **how
    ):
        """Compares with ONNX Runtime, once for each way of declaring the inputs' shapes."""
        inputs = {name: np.asarray(value) for name, value in inputs.items()}
        wanted = self.peer(model(nodes, inputs, constants, sizes=sizes[0], **how), inputs)
        for declared in sizes:
            self.gives(
                model(nodes, inputs, constants, sizes=declared, **how), inputs, wanted, tolerance, steps
            )
