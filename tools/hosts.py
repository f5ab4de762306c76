"""ONNX Runtime and LiteRT with Inlay inside them, behind the interface of the peers."""

import json
from pathlib import Path
from typing import Any

from tools.driver import Json
from tools.paths import BUILD
from tools.peers import LiteRt, OnnxRuntime
from tools.samples import Array, Arrays

DELEGATE = BUILD / "src/hosts/libinlay_litert.so"
PROVIDER = BUILD / "src/hosts/libinlay_onnxruntime.so"
PROVIDER_NAME = "InlayExecutionProvider"


class InOnnxRuntime(OnnxRuntime):
    """With `whole`, a node that Inlay leaves is an error."""

    def __init__(
        self, model: Path | bytes, options: Json | None = None, whole: bool = True, settings: Any = None
    ) -> None:
        onnxruntime = self.library()
        if not self.devices():
            onnxruntime.register_execution_provider_library("inlay", str(PROVIDER))
        if settings is None:
            settings = onnxruntime.SessionOptions()
            settings.log_severity_level = 3
        settings.intra_op_num_threads = 1
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(whole)))
        settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        settings.add_provider_for_devices(self.devices(), {"options": json.dumps(options or {})})
        self.session = onnxruntime.InferenceSession(model, settings, enable_fallback=False)

    def devices(self) -> list[Any]:
        return [device for device in self.library().get_ep_devices() if device.ep_name == PROVIDER_NAME]

    def placement(self) -> tuple[int, list[str]]:
        """How many partitions Inlay has, and the operators that are left to the host."""
        parts = self.session.get_provider_graph_assignment_info()
        left = [node.op_type for part in parts if part.ep_name != PROVIDER_NAME for node in part.get_nodes()]
        return sum(part.ep_name == PROVIDER_NAME for part in parts), sorted(left)


class InLiteRt(LiteRt):
    """With `whole`, a node that Inlay leaves is an error. Inputs are resized to what a run is given."""

    def __init__(
        self, model: Path | bytes, options: Json | None = None, whole: bool = True, **settings: Any
    ) -> None:
        litert = self.library()
        given = {"options": json.dumps(options or {}), "host.fallback": not whole}
        source = {"model_content": model} if isinstance(model, bytes) else {"model_path": str(model)}
        self.interpreter = litert.Interpreter(
            **source, experimental_delegates=[litert.load_delegate(str(DELEGATE), given)], **settings
        )
        self.is_allocated = False

    def run(self, inputs: Arrays) -> list[Array]:
        for port in self.interpreter.get_input_details():
            if tuple(port["shape"]) != inputs[port["name"]].shape:
                self.interpreter.resize_tensor_input(port["index"], inputs[port["name"]].shape)
                self.is_allocated = False
        if not self.is_allocated:
            self.interpreter.allocate_tensors()
            self.is_allocated = True
        return super().run(inputs)


def hosted(model: Path, options: Json | None = None, whole: bool = True) -> InOnnxRuntime | InLiteRt:
    """The model in the runtime that its format belongs to."""
    return (InLiteRt if model.suffix == ".tflite" else InOnnxRuntime)(model, options, whole)
