"""The ahead-of-time half: ExecuTorch's two interfaces."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from executorch.exir.backend.utils import tag_constant_data

import inlay_runtime
from inlay_runtime._errors import error_of
from inlay_runtime.executorch._blob import aten, constants_of, to_blob
from inlay_runtime.executorch._claims import Claims, kind_of
from inlay_runtime.executorch._options import as_list, as_value, flattened
from inlay_runtime.executorch._registry import BACKEND_ID

# The run-time half refuses any other, since a model file must not be able to name a plug-in or a path.
STORED_OPTIONS = ("backends", "fallback", "precision", "fast_math", "rewrite", "cpu.threads")

# Inlay has kernels for these, which ExecuTorch's decompositions would hide.
KEPT_WHOLE = (
    aten.linear.default, aten.matmul.default, aten.scaled_dot_product_attention.default,
    aten.layer_norm.default, aten.instance_norm.default, aten.max_pool2d.default,
    aten.silu.default, aten.hardswish.default, aten.hardsigmoid.default, aten.prelu.default,
    aten.pixel_shuffle.default, aten.lstm.input, aten.gru.input,
    aten.upsample_nearest2d.vec, aten.upsample_bilinear2d.vec, aten.upsample_bicubic2d.vec,
)  # fmt: skip


class InlayBackend(BackendDetails):
    """ExecuTorch finds it by its name."""

    @classmethod
    def copy_exported_program_for_preprocess(cls, edge_program: Any, compile_specs: list[Any]) -> Any:
        return edge_program  # It is only read, so its weights need no copy.

    @staticmethod
    def preprocess(edge_program: Any, compile_specs: list[Any]) -> Any:
        graph, constants = edge_program.graph, constants_of(edge_program)
        inputs = [node for node in graph.find_nodes(op="placeholder") if node not in constants]
        nodes = [node for node in graph.nodes if node.op == "call_function"]
        return PreprocessResult(to_blob(edge_program, nodes, inputs, graph.output_node().args[0], constants))


class InlayPartitioner(Partitioner):
    """Hands Inlay every node that it can run.

    `options` has those of Inlay's that go into the `.pte` file, and two more. `host.keep` lists operators
    to leave to ExecuTorch, and with `host.fallback` false it is an error to leave any other.
    """

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        given = flattened(options or {})
        self._keep = set(as_list(given.pop("host.keep", [])))
        self._may_fall_back = as_value(given.pop("host.fallback", True))
        if not isinstance(self._may_fall_back, bool):
            raise error_of("invalid_option", "option 'host.fallback' must be true or false")
        stored = {key: (as_list if key == "backends" else as_value)(value) for key, value in given.items()}
        inlay_runtime.Runtime(**stored)
        if others := sorted(stored.keys() - STORED_OPTIONS):
            why = f"a .pte file holds only {', '.join(STORED_OPTIONS)}"
            raise error_of("invalid_option", f"give the option '{others[0]}' at run time: {why}")
        specs = [CompileSpec(key, json.dumps(value).encode()) for key, value in stored.items()]
        self._delegation = DelegationSpec(BACKEND_ID, specs)
        self._translatable: dict[str, bool] = {}
        self.left: dict[str, str] = {}
        """For the method that was partitioned last: why each of ExecuTorch's nodes was not taken."""

    def ops_to_not_decompose(self, ep: Any) -> tuple[list[Any], None]:
        """An operator stays whole only if Inlay takes every use of it, since ExecuTorch could run none."""
        claims = Claims(ep, self._keep)
        branches = [
            module for module in ep.graph_module.modules() if isinstance(module, torch.fx.GraphModule)
        ][1:]
        refused = {node.target for module in branches for node in module.graph.nodes}
        refused |= {node.target for node in claims.left}
        wanted = [node for node in claims.nodes if node.target in set(KEPT_WHOLE) - refused]
        untried = {
            kind: node for node in reversed(wanted) if (kind := kind_of(node)) not in self._translatable
        }
        while claims.sift([node for node in wanted if node in untried.values()]):
            pass
        self._translatable |= {kind: node not in claims.left for kind, node in untried.items()}
        refused |= {node.target for node in wanted if not self._translatable[kind_of(node)]}
        return list(dict.fromkeys(node.target for node in wanted if node.target not in refused)), None

    def partition(self, exported_program: Any) -> Any:
        claims = Claims(exported_program, self._keep)
        groups = {f"inlay{number}": group for number, group in enumerate(claims.settle())}
        self.left = {node.name: reason for node, reason in claims.left.items()}
        unwanted = [f"{node.name}: {why}" for node, why in claims.left.items() if claims.is_forced(node)]
        if unwanted and not self._may_fall_back:
            raise error_of(
                "unsupported", f"host.fallback is false, but Inlay cannot take {'; '.join(unwanted)}"
            )
        for tag, group in groups.items():
            for node in group:
                node.meta["delegation_tag"] = tag
        tag_constant_data(exported_program)
        return PartitionResult(exported_program, dict.fromkeys(groups, self._delegation))
