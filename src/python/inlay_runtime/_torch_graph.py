"""What Inlay needs to know of a graph that `torch.compile` has captured, and its export."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from inlay_runtime._torch_export import to_proto


class CannotCompileError(Exception):
    """Says why a graph stays with PyTorch."""


def example_of(node: Any) -> Any:
    if not isinstance(node, torch.fx.Node):
        return node
    if node.target is getattr and "example_value" not in node.meta:
        return getattr(example_of(node.args[0]), node.args[1], None)
    return node.meta.get("example_value", node.meta.get("val"))


def is_boxed_number(node: Any) -> bool:
    """Dynamo passes a float that may change as a tensor, which the graph only unpacks."""
    return bool(node.users) and all((user.op, user.target) == ("call_method", "item") for user in node.users)


def is_weight(example: Any) -> bool:
    """Dynamo passes a module's parameters and buffers as arguments, and marks them as static."""
    return isinstance(example, torch.nn.Parameter) or hasattr(example, "_dynamo_static_input_type")


class Graph:
    """Its lists hold positions among the graph's arguments."""

    def __init__(self, module: Any, examples: Sequence[Any]) -> None:
        self.module = module
        nodes = module.graph.find_nodes(op="placeholder")
        self.arguments = [example_of(node) for node in nodes]
        self.boxed = [i for i, node in enumerate(nodes) if is_boxed_number(node)]
        self.tensors = [
            i for i, x in enumerate(examples) if isinstance(x, torch.Tensor) and i not in self.boxed
        ]
        self.weights = [i for i in self.tensors if is_weight(examples[i]) and not self.open_axes(i)]
        self.inputs = sorted({*self.tensors} - {*self.weights})
        axis_of = {
            str(self.arguments[i].shape[axis]): (i, axis) for i in self.inputs for axis in self.open_axes(i)
        }
        others = [i for i in range(len(examples)) if i not in self.tensors]
        self.sizes = {i: axis_of[str(self.arguments[i])] for i in others if str(self.arguments[i]) in axis_of}
        self.numbers = [i for i in others if i not in self.sizes]
        """Each value of these needs an export of its own."""
        (self.results,) = module.graph.output_node().args
        self.outputs = list(dict.fromkeys(self.results))

    def numbers_in(self, arguments: Sequence[Any]) -> tuple[str, ...]:
        """As text, in which -0.0 is not 0.0, and NaN is NaN."""
        return tuple(repr(arguments[i].item() if i in self.boxed else arguments[i]) for i in self.numbers)

    def open_axes(self, position: int) -> list[int]:
        shape = self.arguments[position].shape
        return [
            axis
            for axis, size in enumerate(shape)
            if isinstance(size, torch.SymInt) and not size.node.expr.is_number
        ]

    def check(self) -> None:
        """Refuses what shows in more than the values of new tensors."""
        outputs = [example_of(node) for node in self.outputs]
        if not outputs or not all(isinstance(output, torch.Tensor) for output in outputs):
            raise CannotCompileError("its results are not all tensors")
        given = [self.arguments[i] for i in self.tensors]
        for tensor in given + outputs:
            if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_complex():
                raise CannotCompileError(
                    f"it has a tensor of {tensor.dtype}, {tensor.layout}, on {tensor.device}"
                )
            if not isinstance(tensor, torch._subclasses.FakeTensor):
                raise CannotCompileError(f"it has a {type(tensor).__name__}")
        written = {StorageWeakRef(output.untyped_storage()) for output in outputs}
        if len(written) < len(outputs) or any(StorageWeakRef(x.untyped_storage()) in written for x in given):
            raise CannotCompileError("a result is a view of an argument or of another result")
        if torch.is_autocast_enabled("cpu"):
            raise CannotCompileError("autocast is on")
        switches = self.module.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
        if switches and switches[-1].args[0] != torch.is_grad_enabled():
            raise CannotCompileError("it switches gradients on or off")

    def export(self, arguments: Sequence[Any]) -> Any:
        """The graph in ONNX. Every tensor is an input, named after its position."""
        graph, fixed = self, dict(enumerate(arguments))
        for i in self.boxed:
            fixed[i] = SimpleNamespace(item=lambda number=arguments[i].item(): number)

        class OnTensors(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.captured = graph.module

            def forward(self, *tensors: Any) -> tuple[Any, ...]:
                given = fixed | dict(zip(graph.tensors, tensors, strict=True))
                given |= {i: given[tensor].shape[axis] for i, (tensor, axis) in graph.sizes.items()}
                results = self.captured(*given.values())
                return tuple(results[graph.results.index(output)] for output in graph.outputs)

        open_axes = tuple(
            dict.fromkeys(self.open_axes(i), torch.export.Dim.AUTO) or None for i in self.tensors
        )
        with torch.inference_mode(False), torch.no_grad():
            tensors = tuple(torch.empty_like(arguments[i], requires_grad=False) for i in self.tensors)
            program = torch.export.export(OnTensors(), tensors, dynamic_shapes=(open_axes,), strict=False)
            program = program.run_decompositions({})
            check_effects(program)
            return to_proto(program, input_names=[str(i) for i in self.tensors])


def check_effects(program: Any) -> None:
    kinds = {output.kind for output in program.graph_signature.output_specs}
    if kinds != {torch.export.graph_signature.OutputKind.USER_OUTPUT}:
        raise CannotCompileError("it changes its arguments, or has other side effects")
    for module in program.graph_module.modules():
        for node in module.graph.nodes if hasattr(module, "graph") else ():
            if is_random(node):
                raise CannotCompileError(f"it draws random numbers, in {node.target}")


def is_random(node: Any) -> bool:
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    parameters = node.target._schema.arguments
    given = {parameter.name: parameter.default_value for parameter in parameters}
    given |= dict(zip(given, node.args, strict=False)) | node.kwargs
    # Dropout, attention and recurrent layers have the tag even when they drop nothing.
    switches = (
        "train",
        "training",
        "dropout",
        "dropout_p",
        *(["p"] if "dropout" in str(node.target) else []),
    )
    return all(given.get(switch) not in (0, False) for switch in switches)
