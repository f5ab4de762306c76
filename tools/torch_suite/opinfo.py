"""A seeded choice of the samples that PyTorch tests its own operators with."""

import contextlib
import functools
import itertools
import re
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.testing._internal import common_methods_invocations
from torch.utils._pytree import tree_flatten, tree_unflatten

from tools.torch_suite.cases import SAMPLES, SEED, draw
from tools.torch_suite.exporting import NEW_OPSETS, OLD_OPSETS, Form, Job, as_array, export, tensors_in
from tools.torch_suite.oracles import Trial, store_cases

# Results that are undefined or depend on how the input lies in memory, and operators for CUDA alone.
LEFT_OUT = re.compile(
    r"empty|resize_|as_strided|jiterator|_scaled_mm|_attention_forward$(?<!head_attention_forward)"
)
OTHER_TYPES = (torch.int32, torch.bool, torch.float16, torch.float64, torch.uint8, torch.int8, torch.int16)
MOST_ELEMENTS = 20_000
NO_TRANSLATION = re.compile(r"UnsupportedOperatorError|No ONNX function found")


@dataclass(frozen=True)
class Call:
    """A sample. Its tensors are the file's inputs, or with `weights` only the first of them is."""

    function: Any
    leaves: list[Any]
    structure: Any
    weights: bool = False

    @property
    def places(self) -> list[int]:
        places = [at for at, leaf in enumerate(self.leaves) if isinstance(leaf, torch.Tensor)]
        return places[:1] if self.weights else places

    @property
    def tensors(self) -> list[Any]:
        return [self.leaves[at] for at in self.places]

    def __call__(self, tensors: Any) -> list[Any]:
        leaves = [leaf.clone() if isinstance(leaf, torch.Tensor) else leaf for leaf in self.leaves]
        for at in self.places:
            leaves[at] = next(tensors)
        arguments, keywords = tree_unflatten(leaves, self.structure)
        return tensors_in(self.function(*arguments, **keywords))


class Calls(torch.nn.Module):
    """Several samples share an export, whose cost hardly depends on its size."""

    def __init__(self, calls: list[Call]) -> None:
        super().__init__()
        self.calls = calls

    def forward(self, *arguments: Any) -> tuple[Any, ...]:
        tensors = iter(arguments)
        return tuple(result for call in self.calls for result in call(tensors))


@functools.lru_cache(len(OTHER_TYPES) + 2)
def calls_of(index: int, dtype: Any) -> list[Call]:
    operator = common_methods_invocations.op_db[index]
    torch.manual_seed(SEED)
    samples = itertools.islice(operator.sample_inputs("cpu", dtype, set_seed=False), 400)
    calls = [Call(operator.op, *tree_flatten(((item.input, *item.args), item.kwargs))) for item in samples]
    return [call for call in calls if sum(tensor.numel() for tensor in call.tensors) <= MOST_ELEMENTS]


def trial_of(call: Call, prefix: str) -> Trial:
    inputs = {f"{prefix}_in{index}": as_array(tensor) for index, tensor in enumerate(call.tensors)}
    results = call(torch.from_numpy(value.copy()) for value in inputs.values())
    return Trial([inputs], [{f"{prefix}_out{index}": as_array(item) for index, item in enumerate(results)}])


def chosen(index: int, name: str) -> list[tuple[Call, Trial]]:
    """Three in five are float32, one is int64, and one is of another type. Many samples double the count."""
    random = draw(name)
    supported = common_methods_invocations.op_db[index].supported_dtypes("cpu")
    picked: dict[str, tuple[Call, Trial]] = {}
    varied = torch.float32 in supported and len(calls_of(index, torch.float32)) > 20
    for count in range(2 * SAMPLES if varied else SAMPLES):
        wishes = {3: [torch.int64], 4: [OTHER_TYPES[at] for at in random.permutation(len(OTHER_TYPES))]}
        types = [
            item for item in (*wishes.get(count % 5, ()), torch.float32, torch.int64) if item in supported
        ]
        if types and (calls := calls_of(index, types[0])):
            at = int(random.integers(len(calls)))
            prefix = f"{str(types[0]).removeprefix('torch.')}_{at}"
            with contextlib.suppress(TypeError):  # NumPy has no sparse or bfloat16 arrays.
                call = replace(calls[at], weights=bool(random.integers(2)))
                picked[prefix] = call, trial_of(call, prefix)
    return [(call, trial) for call, trial in picked.values() if trial.outputs[0]]


def export_together(samples: list[tuple[Call, Trial]], form: Form, path: Path) -> None:
    calls, trials = [call for call, _ in samples], [trial for _, trial in samples]
    inputs = {name: torch.from_numpy(value) for trial in trials for name, value in trial.inputs[0].items()}
    outputs = [name for trial in trials for name in trial.outputs[0]]
    axes = {name: list(range(tensor.dim())) for name, tensor in inputs.items()}
    model = export(Calls(calls).eval(), inputs, outputs, form, axes)
    if [port.name for port in model.graph.output] != outputs:
        raise ValueError("the exporter changed the outputs")
    store_cases(model, trials, path)


def make(index: int, name: str, form: Form, folder: Path) -> None:
    samples = chosen(index, name)
    if not samples:
        raise ValueError("no sample has real tensors for its inputs and results")
    try:
        export_together(samples, form, folder / "all")
    except Exception as error:
        if len(samples) == 1 or NO_TRANSLATION.search("".join(traceback.format_exception(error))):
            raise
        # Each failure costs the dynamo exporter as much as a success.
        for at, sample in enumerate(samples if form.exporter == "torchscript" else samples[:1]):
            with contextlib.suppress(Exception):
                export_together([sample], form, folder / f"sample{at}")
        raise


def jobs(exporter: str) -> list[Job]:
    """Old and new opsets with fixed and open shapes. The slow dynamo exporter has one of the four."""
    found = []
    for index, operator in enumerate(common_methods_invocations.op_db):
        if LEFT_OUT.search(operator.full_name):
            continue
        random = draw(f"{exporter} {operator.full_name}")
        pairs = list(itertools.product((OLD_OPSETS, NEW_OPSETS), random.permutation(2)))
        for opsets, open_shapes in pairs if exporter == "torchscript" else [pairs[random.integers(4)]]:
            form = Form(exporter, int(random.choice(opsets[exporter])), bool(open_shapes))
            name = f"{operator.full_name}-{form}"
            found.append(Job(name, functools.partial(make, index, f"{exporter} {name}", form), 20))
    return found
