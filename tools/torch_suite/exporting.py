"""Runs either of PyTorch's exporters, and works through a list of jobs that may crash or hang."""

import functools
import gc
import io
import logging
import multiprocessing
import os
import shutil
import signal
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch
from torch.onnx._internal.exporter import _decomp, _registration
from torch.utils._pytree import tree_leaves

from tools.samples import Array

OLD_OPSETS = {"torchscript": (9, 10, 11, 11, 12, 13), "dynamo": (18,)}
NEW_OPSETS = {"torchscript": (14, 16, 17, 18, 20), "dynamo": (20, 21, 22, 23)}


@dataclass(frozen=True)
class Form:
    exporter: str
    opset: int
    open_shapes: bool

    def __str__(self) -> str:
        return f"opset{self.opset}-{'open' if self.open_shapes else 'fixed'}"


@dataclass(frozen=True)
class Job:
    """`make` writes cases into the folder that it is given, or raises if nothing can be exported."""

    name: str
    make: Callable[[Path], None]
    cpu_seconds: int


def tensors_in(result: Any) -> list[Any]:
    """Complex numbers become pairs, which is how the exporter computes with them."""
    tensors = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
    return [torch.view_as_real(item.resolve_conj()) if item.is_complex() else item for item in tensors]


def as_array(tensor: Any) -> Array:
    array: Array = tensor.detach().resolve_neg().numpy().copy()
    return array


def export(
    module: Any, inputs: dict[str, Any], outputs: list[str], form: Form, axes: dict[str, list[int]]
) -> Any:
    """`module` takes the inputs as `*arguments`. `axes` lists those that an open form leaves open."""
    arguments = tuple(tensor.clone() for tensor in inputs.values())
    common = {"input_names": list(inputs), "output_names": outputs, "opset_version": form.opset}
    if form.exporter == "torchscript":
        file = io.BytesIO()
        named = {name: {axis: f"{name}_{axis}" for axis in axes[name]} for name in inputs}
        torch.onnx.export(
            module, arguments, file, dynamo=False, dynamic_axes=named if form.open_shapes else None, **common
        )
        return onnx.load_from_string(file.getvalue())
    shapes = (tuple(dict.fromkeys(axes[name], torch.export.Dim.AUTO) for name in inputs),)
    # The exporter would try other ways of capturing the module, which are slow and seldom succeed.
    program = torch.export.export(
        module, arguments, dynamic_shapes=shapes if form.open_shapes and inputs else None, strict=False
    )
    return torch.onnx.export(program, dynamo=True, verbose=False, **common).model_proto


def share_exporter_tables() -> None:
    """The dynamo exporter builds the same tables for each export, which is most of a small one's time."""
    registry = _registration.ONNXRegistry
    registry.from_torchlib = staticmethod(functools.cache(registry.from_torchlib))
    table = functools.cache(_decomp.create_onnx_friendly_decomposition_table)
    _decomp.create_onnx_friendly_decomposition_table = lambda known: dict(table(frozenset(known)))


def work_through(jobs: list[Job], folder: Path) -> None:
    """A job's folder exists from its start, so one that ends the process is not tried again."""
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    for stream in (1, 2):  # A failed export prints its whole graph, from C++.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    for job in jobs:
        home, draft = folder / job.name, folder.with_name(f"{folder.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        home.mkdir()
        (home / "failure.txt").write_text("crashed, or took too long\n")
        signal.setitimer(signal.ITIMER_VIRTUAL, job.cpu_seconds)
        try:
            with torch.no_grad():
                job.make(draft)
        except KeyboardInterrupt:
            shutil.rmtree(home)
            raise
        except Exception as error:
            (draft / "failure.txt").write_text(f"{type(error).__name__}: {str(error)[:2000]}\n")
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        shutil.rmtree(home)
        draft.rename(home)


def run_jobs(jobs: list[Job], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    share_exporter_tables()
    gc.freeze()  # Or each collection walks through all that PyTorch has imported.
    while remaining := [job for job in jobs if not (folder / job.name).exists()]:
        worker = multiprocessing.get_context("fork").Process(target=work_through, args=(remaining, folder))
        worker.start()
        worker.join()
        if not (folder / remaining[0].name).exists():
            raise RuntimeError(f"the exporting process ended with status {worker.exitcode}")
