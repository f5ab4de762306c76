"""Which nodes Inlay takes. There is no list of operators: whatever can be translated is taken."""

import operator
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support
from torch.utils import _pytree as pytree

from inlay_runtime._torch_graph import is_random
from inlay_runtime.executorch._blob import aten, aten_operator, constants_of, to_blob

TYPES = "float32 float16 bfloat16 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool"
DTYPES = {getattr(torch, name) for name in TYPES.split()}
MAX_RANK = 12


def names_of(node: Node) -> set[str]:
    """Such as "aten.add.Tensor", "aten.add" and "add"."""
    whole = str(getattr(node.target, "_op", node.target))
    parts = whole.split(".")
    return {whole, ".".join(parts[:2]), *parts[1:2]}


def kind_of(node: Node) -> str:
    """Nodes of one kind differ only in their data and sizes."""

    def describe(source: Node) -> Any:
        return pytree.tree_map_only(torch.Tensor, lambda x: (x.dtype, x.dim()), source.meta["val"])

    return repr((aten_operator(node.target), torch.fx.map_arg((node.args, node.kwargs), describe)))


def plain_objection(node: Node) -> str | None:
    """What can be told without translating it."""
    target = aten_operator(node.target)
    if isinstance(target, torch._ops.HigherOrderOperator):
        return "it is control flow, or another back end's"
    if is_random(node):
        return "it draws random numbers"
    if target is aten.as_strided.default:
        return "it depends on strides"
    if getattr(getattr(target, "_schema", None), "is_mutable", False):
        return "it writes to an argument"
    values = pytree.tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    for value in values:
        if isinstance(value, torch.Tensor):
            if value.dtype not in DTYPES or value.layout != torch.strided or value.dim() > MAX_RANK:
                return f"it has a tensor of {value.dtype}, {value.layout}, of rank {value.dim()}"
        elif not isinstance(value, torch.SymInt):
            return "it has a value that is neither a tensor nor a size"
        if free_unbacked_symbols(value):
            return "it has a size that depends on data"
    return None


def sentence_of(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def is_item(node: Node) -> bool:
    """One result of an operator that has several. It goes wherever that operator does."""
    return node.target is operator.getitem


class Claims:
    def __init__(self, program: Any, keep: Collection[str]) -> None:
        self.program, self.keep = program, keep
        self.constants = constants_of(program)
        self.nodes = [node for node in program.graph.nodes if node.op == "call_function"]
        self.left: dict[Node, str] = {}
        """The nodes that stay with ExecuTorch, each with the reason."""
        for node in self.nodes:
            kept = "host.keep names it" if not names_of(node).isdisjoint(keep) else None
            if not is_item(node) and (reason := kept or plain_objection(node)):
                self.left[node] = reason

    def is_taken(self, node: Node) -> bool:
        if is_item(node):
            return self.is_taken(node.all_input_nodes[0])
        return node.op == "call_function" and node not in self.left

    def is_forced(self, node: Node) -> bool:
        """Whether a node that is left computes a tensor, and the user did not ask for it to be left."""
        results = pytree.tree_leaves(node.meta.get("val"))
        return names_of(node).isdisjoint(self.keep) and any(isinstance(x, torch.Tensor) for x in results)

    def objection(self, nodes: Sequence[Node]) -> str | None:
        """Why these nodes, which are in the graph's order, cannot be translated together."""
        inside = dict.fromkeys(
            x for node in nodes if not is_item(node) for x in (node, *filter(is_item, node.users))
        )
        outside = (source for node in inside for source in node.all_input_nodes if source not in inside)
        inputs = [node for node in dict.fromkeys(outside) if node not in self.constants]
        outputs = [node for node in inside if not node.users.keys() <= inside.keys()]
        try:
            if outputs:
                to_blob(self.program, list(inside), inputs, outputs, self.constants)
        except (MemoryError, OSError, ImportError):
            raise
        except Exception as error:  # The exporter's errors have no common base.
            if isinstance(error.__cause__, MemoryError | OSError | ImportError):
                raise
            return sentence_of(error)
        return None

    def sift(self, nodes: Sequence[Node]) -> bool:
        """Leaves some of the nodes, and gives true, unless those that remain can be translated together."""
        nodes = [node for node in nodes if not is_item(node) and node not in self.left]
        if not (reason := self.objection(nodes)):
            return False
        if len(nodes) == 1:
            alike = (node for node in self.nodes if node.target == nodes[0].target and node not in self.left)
            self.left |= {node: reason for node in alike if kind_of(node) == kind_of(nodes[0])}
            return True
        # Halving finds the node, but each attempt takes seconds, and the reason often names its operator.
        named = [
            node for node in nodes if f"'{str(aten_operator(node.target)).rpartition('.')[0]}'" in reason
        ]
        middle = len(nodes) // 2
        if not self.sift(named[:1]) and not any([self.sift(nodes[:middle]), self.sift(nodes[middle:])]):
            self.left[nodes[middle]] = reason
        return True

    def propose(self) -> list[list[Node]]:
        support = create_op_support(lambda _, node: self.is_taken(node))
        partitioner = CapabilityBasedPartitioner(
            self.program.graph_module, support, allows_single_node_partition=True
        )
        groups = [
            [node for node in self.nodes if node in part.nodes] for part in partitioner.propose_partitions()
        ]
        return [group for group in groups if group]

    def settle(self) -> list[list[Node]]:
        """Groups of nodes, each of which can run as one model."""
        translated: set[tuple[Node, ...]] = set()
        while True:
            count, groups = len(self.left), self.propose()
            for group in groups:
                members = set(group)
                for node in group:
                    if isinstance(node.meta["val"], torch.SymInt) and not node.users.keys() <= members:
                        self.left[node] = "it gives a size that is needed elsewhere"
            if len(self.left) > count:
                continue
            for group in groups:
                if tuple(group) not in translated and not self.sift(group):
                    translated.add(tuple(group))
            if len(self.left) == count:
                return groups
