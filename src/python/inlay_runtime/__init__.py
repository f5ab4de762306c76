"""Runs ONNX and TFLite models on the CPU or on an OpenCL device.

import inlay_runtime as inlay

model = inlay.load("net.onnx", backends=["opencl", "cpu"])
outputs = model.run({"input": array})
"""

from inlay_runtime._errors import (
    DeadlineError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidModelError,
    InvalidOptionError,
    MissingFileError,
    OutOfMemoryError,
    UnsupportedError,
)
from inlay_runtime._generator import Generator
from inlay_runtime._hosts import library_path, litert_delegate_path, onnxruntime_provider_path
from inlay_runtime._info import Device, MemoryNeeds, ModelInfo, Node, Port, Quantization
from inlay_runtime._model import Model, Runner
from inlay_runtime._native import __version__
from inlay_runtime._profile import Profile, Step
from inlay_runtime._runtime import Runtime, devices, load, load_generator

__all__ = [
    "DeadlineError",
    "Device",
    "Error",
    "FileError",
    "Generator",
    "InvalidArgumentError",
    "InvalidModelError",
    "InvalidOptionError",
    "MemoryNeeds",
    "MissingFileError",
    "Model",
    "ModelInfo",
    "Node",
    "OutOfMemoryError",
    "Port",
    "Profile",
    "Quantization",
    "Runner",
    "Runtime",
    "Step",
    "UnsupportedError",
    "__version__",
    "devices",
    "library_path",
    "litert_delegate_path",
    "load",
    "load_generator",
    "onnxruntime_provider_path",
]
