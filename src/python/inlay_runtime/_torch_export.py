"""From PyTorch's graphs to ONNX, which Inlay's importer reads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch


def to_proto(program: Any, **options: Any) -> Any:
    """Translates a `torch.export.ExportedProgram`. The options are those of `torch.onnx.export`."""
    return torch.onnx.export(program, dynamo=True, verbose=False, **options).model_proto


def to_onnx(program: Any) -> bytes:
    return bytes(to_proto(program).SerializeToString())


def save_with_constants(model: Any, constants: Mapping[str, Any], folder: Path) -> Path:
    """Writes `model` with these tensors in place of its inputs of the same names.

    They go into a file of their own, since a protobuf holds at most 2 GB.
    """
    import onnx

    frozen = onnx.ModelProto()
    frozen.CopyFrom(model)
    del frozen.graph.input[:]
    with (folder / "weights").open("wb") as file:
        for port in model.graph.input:
            if (tensor := constants.get(port.name)) is None:
                frozen.graph.input.append(port)
                continue
            elements = tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy()
            stored = frozen.graph.initializer.add(name=port.name, dims=tensor.shape)
            stored.data_type = port.type.tensor_type.elem_type
            stored.data_location = onnx.TensorProto.EXTERNAL
            offset = file.seek(-file.tell() % 64, 1) if elements.nbytes else 0
            for key, value in {"location": "weights", "offset": offset, "length": elements.nbytes}.items():
                stored.external_data.add(key=key, value=str(value))
            file.write(elements)
    path = folder / "graph.onnx"
    path.write_bytes(frozen.SerializeToString())
    return path
