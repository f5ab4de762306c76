"""Inlay as a back end of ExecuTorch.

Ahead of time:

    edge = to_edge_transform_and_lower(torch.export.export(module, inputs), partitioner=[InlayPartitioner()])

At run time, before the `.pte` file is loaded:

    inlay_runtime.executorch.register()
"""

from typing import TYPE_CHECKING, Any

from inlay_runtime.executorch._registry import Report, purge_cache, register, report

if TYPE_CHECKING:
    from inlay_runtime.executorch._partitioner import InlayPartitioner

__all__ = ["InlayPartitioner", "Report", "purge_cache", "register", "report"]


def __getattr__(name: str) -> Any:
    """A program that only runs `.pte` files is spared the seconds that importing the exporters takes."""
    if name != "InlayPartitioner":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from inlay_runtime.executorch._partitioner import InlayPartitioner

    return InlayPartitioner
