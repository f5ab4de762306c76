"""From some nodes of an ATen or Edge graph to a `.inlay` file, by way of ONNX."""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from executorch.exir.dialects.edge._ops import EdgeOpOverload
from executorch.exir.tensor import dim_order_from_stride
from torch.export import ExportedProgram, ExportGraphSignature, ModuleCallEntry, ModuleCallSignature
from torch.export.graph_signature import (
    InputKind,
    InputSpec,
    OutputKind,
    OutputSpec,
    SymIntArgument,
    TensorArgument,
)
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree

import inlay_runtime
from inlay_runtime._torch_export import save_with_constants, to_proto

aten = torch.ops.aten

# Only the ports keep their dim order. Between them, layout is Inlay's business.
WITHOUT_DIM_ORDER = {
    "dim_order_ops::_to_dim_order_copy": aten._to_copy.default,
    "dim_order_ops::_clone_dim_order": aten.clone.default,
    "dim_order_ops::_empty_dim_order": aten.empty.memory_format,
}


def constants_of(program: Any) -> dict[Node, Any]:
    """The parameters, constants, and buffers that nothing writes to."""
    written = {spec.target for spec in program.graph_signature.output_specs}
    stored = program.state_dict | program.constants
    specs = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True)
    return {node: stored[spec.target] for node, spec in specs if spec.target in stored.keys() - written}


def real(constant: Any) -> Any:
    """A partitioner is shown the weights without their values. These do as scales, and as indices."""
    if not isinstance(constant, torch._subclasses.FakeTensor):
        return constant
    return torch.full(constant.shape, int(constant.is_floating_point()), dtype=constant.dtype)


def aten_operator(target: Any) -> Any:
    """What an Edge operator stands for. The ONNX exporter knows views, and not Edge's copies of them."""
    target = target._op if isinstance(target, EdgeOpOverload) else target
    if not isinstance(target, torch._ops.OpOverload):
        return target
    name, overload = target._schema.name, target._overloadname
    if target in (aten.view_copy.default, aten.view.default):
        return aten.reshape.default
    if name.startswith("aten::") and torch.Tag.view_copy in target.tags:
        return getattr(getattr(aten, name.removeprefix("aten::").removesuffix("_copy")), overload)
    return WITHOUT_DIM_ORDER.get(name, target)


def dim_order_of(value: Any) -> list[int]:
    if not isinstance(value, torch.Tensor):
        return []
    return [int(axis) for axis in dim_order_from_stride(value.stride(), tuple(value.shape))]


def port_name(kind: str, position: int, node: Node) -> str:
    """The run-time half reads the dim order from it."""
    return f"{kind}{position}:" + "".join(f"{axis:x}" for axis in dim_order_of(node.meta["val"]))


class PlainGraph:
    """A copy of some nodes in plain ATen, whose tensors come and go with their axes as they lie in memory."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.copies: dict[Node, Node] = {}

    def add_inputs(self, inputs: Sequence[Node], constants: Sequence[Node]) -> None:
        for node in (*inputs, *constants):
            self.copies[node] = self.graph.placeholder(node.name)
            self.copies[node].meta["val"] = node.meta["val"]
        tensors = [node for node in inputs if isinstance(node.meta["val"], torch.Tensor)]
        for node in tensors:
            order, port = dim_order_of(node.meta["val"]), self.copies[node]
            if order != sorted(order):
                port.meta["val"] = node.meta["val"].permute(order)
            self.copies[node] = self.permuted(port, [order.index(axis) for axis in sorted(order)])
        # A size that is read off a tensor lets Inlay plan by shapes alone.
        axes = {
            str(size): (node, axis) for node in tensors for axis, size in enumerate(node.meta["val"].shape)
        }
        for node in inputs:
            if node not in tensors and (found := axes.get(str(node.meta["val"]))):
                self.copies[node] = self.call(aten.sym_size.int, node, (self.copies[found[0]], found[1]), {})

    def add(self, node: Node) -> None:
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), self.copies.__getitem__)
        kwargs = {key: value for key, value in kwargs.items() if key != "dim_order"}
        self.copies[node] = self.call(aten_operator(node.target), node, args, kwargs)

    def call(self, target: Any, like: Node, args: Any, kwargs: Any) -> Node:
        node = self.graph.call_function(target, args, kwargs)
        node.meta["val"] = like.meta["val"]
        return node

    def permuted(self, node: Node, order: list[int]) -> Node:
        if order == sorted(order):
            return node
        result = self.graph.call_function(aten.permute.default, (node, order))
        result.meta["val"] = node.meta["val"].permute(order)
        return result

    def finish(self, outputs: Sequence[Node], range_constraints: Any) -> Any:
        def argument(node: Node) -> Any:
            return (TensorArgument if isinstance(node.meta["val"], torch.Tensor) else SymIntArgument)(
                node.name
            )

        given = self.graph.find_nodes(op="placeholder")
        results = [self.permuted(self.copies[node], dim_order_of(node.meta["val"])) for node in outputs]
        self.graph.output(tuple(results))
        signature = ExportGraphSignature(
            [InputSpec(InputKind.USER_INPUT, argument(node), None) for node in given],
            [OutputSpec(OutputKind.USER_OUTPUT, argument(node), None) for node in results],
        )
        trees = pytree.tree_structure((tuple(given), {})), pytree.tree_structure(tuple(results))
        calls = [ModuleCallEntry("", ModuleCallSignature([], [], *trees))]
        return ExportedProgram(torch.nn.Module(), self.graph, signature, {}, dict(range_constraints), calls)


def to_blob(
    program: Any,
    nodes: Sequence[Node],
    inputs: Sequence[Node],
    outputs: Sequence[Node],
    constants: Mapping[Node, Any],
) -> bytes:
    """Raises whatever PyTorch's exporter or Inlay's importer does, if either cannot translate the nodes."""
    used = list(
        dict.fromkeys(
            x for node in (*nodes, *outputs) for x in (node, *node.all_input_nodes) if x in constants
        )
    )
    plain = PlainGraph()
    plain.add_inputs(inputs, used)
    for node in nodes:
        plain.add(node)
    input_names = [port_name("input", position, node) for position, node in enumerate(inputs)]
    output_names = [port_name("output", position, node) for position, node in enumerate(outputs)]
    weights = {f"constant{position}": real(constants[node]) for position, node in enumerate(used)}
    with warnings.catch_warnings(action="ignore"):
        exported = plain.finish(outputs, program.range_constraints)
        onnx_model = to_proto(exported, input_names=[*input_names, *weights], output_names=output_names)

    with tempfile.TemporaryDirectory() as name:
        source, blob = save_with_constants(onnx_model, weights, Path(name)), Path(name) / "graph.inlay"
        # What is claimed must not depend on this machine's devices, and nothing needs to be packed.
        with inlay_runtime.load(source, backends=["reference"], rewrite=False) as model:
            check_ports(model.inputs, input_names, inputs)
            check_ports(model.outputs, output_names, outputs)
            model.save(blob, prepared=False)
        return blob.read_bytes()


def check_ports(ports: Sequence[inlay_runtime.Port], names: Sequence[str], nodes: Sequence[Node]) -> None:
    types = [str(getattr(node.meta["val"], "dtype", torch.int64)).removeprefix("torch.") for node in nodes]
    wanted = list(zip(names, types, strict=True))
    if (got := [(port.name, port.type) for port in ports]) != wanted:
        raise ValueError(f"its translation has the ports {got}, and not {wanted}")
    for port, node in zip(ports, nodes, strict=True):
        if port.shape is not None and len(port.shape) != len(dim_order_of(node.meta["val"])):
            raise ValueError(f"its translation gives {node.name} the shape {port.shape}")
