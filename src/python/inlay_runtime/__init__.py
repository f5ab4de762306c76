"""Runs ONNX and TFLite models on the CPU or on an OpenCL device."""

from inlay_runtime._hosts import library_path, litert_delegate_path, onnxruntime_provider_path

__all__ = ["library_path", "litert_delegate_path", "onnxruntime_provider_path"]
