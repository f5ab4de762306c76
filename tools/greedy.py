"""Greedy decoding by plain runs of a decoder, whose cache goes in and out as tensors.

With ONNX Runtime it is the oracle for generation, for the exports of onnxruntime-genai and of optimum.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from tools.peers import OnnxRuntime
from tools.samples import Array, Arrays

Run = Callable[[Arrays], list[Array]]


def onnx_runtime(model: Path) -> Run:
    library = OnnxRuntime.library()
    options = library.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    # The builder's fp16 exports give tensors of different sizes the same declared shape.
    options.enable_mem_reuse = False
    session = library.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, inputs))


@dataclass
class Continuation:
    tokens: list[int]
    # [tokens, vocabulary]: what each token was chosen from.
    logits: Array

    def margins(self) -> Array:
        """How far each token's logit was ahead of the next best."""
        ranked = np.sort(self.logits, axis=1)
        return np.asarray(ranked[:, -1] - ranked[:, -2])


class Decoder:
    """One sequence. `run` executes the model, and is ONNX Runtime unless given."""

    def __init__(self, model: Path, run: Run | None = None) -> None:
        graph = onnx.load(model, load_external_data=False).graph
        self.model = model
        self.run = run or onnx_runtime(model)
        self.ports = {port.name: port.type.tensor_type for port in graph.input}
        self.outputs = [port.name for port in graph.output]
        self.windows: dict[str, int] = {}
        for node in graph.node:
            attributes = {attribute.name: attribute.i for attribute in node.attribute}
            if attributes.get("sliding_window_cache"):
                self.windows |= dict.fromkeys(node.input[3:5], attributes["local_window_size"])
        self.reset()

    def reset(self) -> None:
        self.length = 0
        self.state = {name: self.empty(name) for name in self.ports if name.startswith("past")}

    def dtype(self, name: str) -> np.dtype:
        dtype: np.dtype = onnx.helper.tensor_dtype_to_np_dtype(self.ports[name].elem_type)
        return dtype

    def empty(self, name: str) -> Array:
        shape = [1]
        for dimension in self.ports[name].shape.dim[1:]:
            if dimension.dim_param == "kv_cache_dim":
                settings = json.loads((self.model.parent / "genai_config.json").read_text())
                shape.append(settings["model"]["decoder"]["head_size"])
            else:
                shape.append(dimension.dim_value or self.windows.get(name, 0))
        return np.zeros(shape, self.dtype(name))

    def inputs(self, tokens: Sequence[int]) -> Arrays:
        """What a run that appends these tokens takes."""
        total = self.length + len(tokens)
        positions = np.arange(self.length, total)
        streams = "position_ids" in self.ports and len(self.ports["position_ids"].shape.dim) == 3
        known = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, total)),
            "position_ids": np.tile(positions, (3, 1, 1) if streams else (1, 1)),
            "cache_position": positions,
            "use_cache_branch": np.array([self.length > 0]),
        }
        given = {name: value.astype(self.dtype(name)) for name, value in known.items() if name in self.ports}
        return given | self.state

    def append(self, tokens: Sequence[int]) -> Array:
        """The logits after each of the tokens, [tokens, vocabulary]."""
        outputs = dict(zip(self.outputs, self.run(self.inputs(tokens)), strict=True))
        self.state = {name: outputs[f"present.{name.partition('.')[2]}"] for name in self.state}
        self.length += len(tokens)
        return np.asarray(outputs["logits"][0], np.float32)

    def generate(self, prompt: Sequence[int], count: int) -> Continuation:
        logits = [self.append(prompt)[-1]]
        while len(logits) < count:
            logits.append(self.append([int(logits[-1].argmax())])[-1])
        return Continuation([int(row.argmax()) for row in logits], np.stack(logits))


def prompt(length: int, vocabulary: int, seed: int = 0) -> list[int]:
    """Made-up tokens, other than the first few, which are special."""
    return [int(token) for token in np.random.default_rng(seed).integers(3, vocabulary, length)]
