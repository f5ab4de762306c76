"""What Inlay needs to know of a graph that `torch.compile` has captured, and its export."""

from collections import Counter
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from inlay_runtime._torch_export import to_proto
from inlay_runtime._torch_fused import SPELLED_OUT


class CannotCompileError(Exception):
    """Says why a graph stays with PyTorch."""


def example_of(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, torch.fx.Node) else node


def storage_of(node: Any) -> Any:
    """Equal for nodes whose values share memory."""
    example = example_of(node)
    is_dense = isinstance(example, torch.Tensor) and example.layout == torch.strided
    return StorageWeakRef(example.untyped_storage()) if is_dense else object()


def is_plain_view(node: Any) -> bool:
    """Whether it views another tensor, and needs nothing else to do so."""
    if node.op not in ("call_function", "call_method") or tuple(node.all_input_nodes) != node.args[:1]:
        return False
    (viewed,) = node.all_input_nodes
    return storage_of(node) == storage_of(viewed) and example_of(node) is not example_of(viewed)


def is_boxed_number(node: Any) -> bool:
    """Dynamo passes a float that may change as a tensor, which the graph only unpacks."""
    return bool(node.users) and all((user.op, user.target) == ("call_method", "item") for user in node.users)


def is_weight(example: Any) -> bool:
    """Dynamo passes a module's parameters and buffers as arguments, and marks them as static."""
    return isinstance(example, torch.nn.Parameter) or hasattr(example, "_dynamo_static_input_type")


class Evaluator(torch.fx.Interpreter):
    def call_function(self, target: Any, arguments: Any, options: Any) -> Any:
        function: Any = SPELLED_OUT.get(target, target)
        return function(*arguments, **options)


class Graph:
    """Its lists of integers hold positions among the arguments."""

    def __init__(self, module: Any, examples: Sequence[Any]) -> None:
        self.module = module
        self.arguments = list(module.graph.find_nodes(op="placeholder"))
        self.boxed = [i for i, node in enumerate(self.arguments) if is_boxed_number(node)]
        self.tensors = [i for i, x in enumerate(examples) if torch.is_tensor(x) and i not in self.boxed]
        self.weights = [i for i in self.tensors if is_weight(examples[i]) and not self.open_axes(i)]
        self.inputs = sorted({*self.tensors} - {*self.weights})
        axis_of = {size: (i, axis) for i in self.inputs for axis, size in self.open_axes(i).items()}
        others = {i: str(example_of(node)) for i, node in enumerate(self.arguments) if i not in self.tensors}
        self.sizes = {i: axis_of[symbol] for i, symbol in others.items() if symbol in axis_of}
        """Arguments that are a size of an input."""
        self.numbers = [i for i in others if i not in self.sizes]
        """Each value of these needs an export of its own."""

        (self.results,) = module.graph.output_node().args
        self.views: dict[Any, None] = {}
        """Results that share memory with others or with arguments, and the way there. PyTorch makes these."""
        sharers = Counter(map(storage_of, {*self.arguments, *self.results}))
        bases = [self.peel(node) if sharers[storage_of(node)] > 1 else node for node in self.results]
        self.outputs = [node for node in dict.fromkeys(bases) if node not in self.arguments]
        """What Inlay computes."""
        self.viewed = {base: self.arguments.index(base) for base in bases if base in self.arguments}

    def peel(self, node: Any) -> Any:
        if not is_plain_view(node):
            return node
        base = self.peel(node.args[0])
        self.views[node] = None
        return base

    def open_axes(self, position: int) -> dict[int, str]:
        sizes = enumerate(example_of(self.arguments[position]).shape)
        return {axis: str(size) for axis, size in sizes if not str(size).isdigit()}

    def numbers_in(self, arguments: Sequence[Any]) -> tuple[str, ...]:
        """As text, in which -0.0 is not 0.0, and NaN is NaN."""
        return tuple(repr(arguments[i].item() if i in self.boxed else arguments[i]) for i in self.numbers)

    def evaluate(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        """The outputs, by PyTorch."""
        evaluator = Evaluator(self.module, garbage_collect_values=False)
        evaluator.run(*arguments)
        return tuple(evaluator.env[node] for node in self.outputs)

    def results_from(self, arguments: Sequence[Any], outputs: Sequence[Any]) -> tuple[Any, ...]:
        values = dict(zip(self.outputs, outputs, strict=True))
        values.update((node, arguments[position]) for node, position in self.viewed.items())
        for view in self.views:
            base, rest = values[view.args[0]], view.args[1:]
            is_method = view.op == "call_method"
            values[view] = (getattr(type(base), view.target) if is_method else view.target)(
                base, *rest, **view.kwargs
            )
        return tuple(values[node] for node in self.results)

    def check(self) -> None:
        """Refuses what shows in more than the values of new tensors."""
        if not self.outputs or not all(torch.is_tensor(example_of(node)) for node in self.outputs):
            raise CannotCompileError("it computes no tensors, or other results too")
        given = [self.arguments[i] for i in self.tensors]
        for tensor in map(example_of, given + self.outputs):
            if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_complex():
                raise CannotCompileError(
                    f"it has a tensor of {tensor.dtype}, {tensor.layout}, on {tensor.device}"
                )
            if not isinstance(tensor, torch._subclasses.FakeTensor):
                raise CannotCompileError(f"it has a {type(tensor).__name__}")
        written = set(map(storage_of, self.outputs))
        # Inlay's outputs are contiguous, so a view of another layout might not be possible on them.
        viewed = [example_of(view.args[0]) for view in self.views if view.args[0] in self.outputs]
        shares = len(written) < len(self.outputs) or not written.isdisjoint(map(storage_of, given))
        if shares or not all(base.is_contiguous() for base in viewed):
            raise CannotCompileError("it changes its arguments, or its results share memory")
        if torch.is_autocast_enabled("cpu"):
            raise CannotCompileError("autocast is on")
        switches = self.module.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
        if switches and switches[-1].args[0] != torch.is_grad_enabled():
            raise CannotCompileError("it switches gradients on or off")

    def export(self, arguments: Sequence[Any]) -> Any:
        """The graph in ONNX. Every tensor is an input, named after its position."""
        graph, fixed = self, dict(enumerate(arguments))
        for i in self.boxed:
            number = arguments[i].item()
            fixed[i] = SimpleNamespace(item=lambda number=number: number)

        class OnTensors(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.captured = graph.module

            def forward(self, *tensors: Any) -> tuple[Any, ...]:
                given = fixed | dict(zip(graph.tensors, tensors, strict=True))
                given |= {i: given[tensor].shape[axis] for i, (tensor, axis) in graph.sizes.items()}
                return graph.evaluate(list(given.values()))

        axes = tuple(dict.fromkeys(self.open_axes(i), torch.export.Dim.AUTO) or None for i in self.tensors)
        with torch.inference_mode(False), torch.no_grad():
            tensors = tuple(torch.empty_like(arguments[i], requires_grad=False) for i in self.tensors)
            shapes = (axes,) if any(axes) else None
            program = torch.export.export(OnTensors(), tensors, dynamic_shapes=shapes, strict=False)
            if any("as_strided" in str(node.target) for node in nodes_of(program)):
                raise CannotCompileError("as_strided makes it depend on how its tensors lie in memory")
            program = program.run_decompositions({})
            check_effects(program)
            return to_proto(program, input_names=[str(i) for i in self.tensors])


def nodes_of(program: Any) -> Iterator[Any]:
    for module in program.graph_module.modules():
        yield from module.graph.nodes if hasattr(module, "graph") else ()


def check_effects(program: Any) -> None:
    kinds = {output.kind for output in program.graph_signature.output_specs}
    if kinds != {torch.export.graph_signature.OutputKind.USER_OUTPUT}:
        raise CannotCompileError("it changes its arguments, or has other side effects")
    for node in filter(is_random, nodes_of(program)):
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
