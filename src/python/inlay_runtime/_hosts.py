"""Where other runtimes find Inlay. It is all one shared object, so that the package holds its code once."""

from inlay_runtime import _native


def library_path() -> str:
    """The shared object that exports the C API, for `ctypes.CDLL`. Only a Python process can load it."""
    return _native.__file__


def litert_delegate_path() -> str:
    """For `ai_edge_litert.interpreter.load_delegate`."""
    return library_path()


def onnxruntime_provider_path() -> str:
    """For `onnxruntime.register_execution_provider_library`. The provider is `InlayExecutionProvider`."""
    return library_path()
