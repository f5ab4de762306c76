"""PyTorch modules that export to sequences, optionals and loops, against PyTorch."""

import warnings

import numpy as np
import pytest

from tools.driver import on_backend
from tools.samples import relative_error

pytestmark = pytest.mark.large

BOTH = ["embedding_bag", "repeat_interleave", "tensor_split"]
CASES = [(name, "dynamo") for name in BOTH] + [
    (name, "torchscript") for name in [*BOTH, "rnn", "running_total"]
]


def modules(torch, exporter):
    """By name: a module, and a function from a size to its inputs."""

    class Bags(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.bag = torch.nn.EmbeddingBag(20, 6, mode="mean")

        def forward(self, words, offsets):
            return self.bag(words, offsets)

    class Repeat(torch.nn.Module):
        def forward(self, x, counts):
            return torch.repeat_interleave(x, counts, dim=0)

    class Split(torch.nn.Module):
        def forward(self, x, places):
            parts = torch.tensor_split(x, places, dim=1)
            return torch.cat([parts[2], parts[0] * 2, parts[1]], 1)

    class FixedSplit(Split):
        def forward(self, x, _places):
            return super().forward(x, [1, 3])

    class Recurrence(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.entry, self.cell = torch.nn.Linear(4, 8), torch.nn.Linear(8, 8)

        def forward(self, x):
            steps, state, states = x.unbind(0), torch.zeros(x.size(1), 8), []
            for step in range(len(steps)):
                state = torch.tanh(self.entry(steps[step]) + self.cell(state))
                states.append(state)
            return torch.stack(states, 1)

    class RunningTotal(torch.nn.Module):
        def forward(self, x):
            total: torch.Tensor | None = None
            for step in range(x.size(0)):
                total = x[step] if total is None else total * x[step]
            if total is None:
                total = x.sum(0)
            return total

    return {
        "embedding_bag": (Bags(), lambda n: (torch.randint(20, (3 * n,)), torch.arange(n) * 2)),
        "repeat_interleave": (Repeat(), lambda n: (torch.randn(n, 3), torch.arange(n) % 3 + 1)),
        # The dynamo exporter cannot read the places from a tensor.
        "tensor_split": (
            FixedSplit() if exporter == "dynamo" else Split(),
            lambda n: (torch.randn(n, 6), torch.tensor([1, 3])),
        ),
        "rnn": (Recurrence(), lambda n: (torch.randn(n, 2, 4),)),
        "running_total": (RunningTotal(), lambda n: (torch.randn(n, 3),)),
    }


@pytest.mark.parametrize(("name", "exporter"), CASES)
def test_export_agrees_with_pytorch(inlay, tmp_path, name, exporter):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    module, inputs_of = modules(torch, exporter)[name]
    sample, path = inputs_of(4), tmp_path / "model.onnx"
    names = [f"x{index}" for index in range(len(sample))]
    opened = names[:1] if name == "tensor_split" else names
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if exporter == "dynamo":
            source = module
            how = {"dynamic_shapes": [{0: torch.export.Dim.AUTO} if x in opened else {} for x in names]}
        else:
            source = module if name in BOTH[:2] else torch.jit.script(module)
            how = {"dynamic_axes": {x: {0: f"{x}_0"} for x in opened}}
        torch.onnx.export(
            source.eval(),
            sample,
            path,
            input_names=names,
            opset_version=18,
            dynamo=exporter == "dynamo",
            **how,
        )
    given = inputs_of(7)
    want = module(*given).detach().numpy()
    taken = {entry["name"] for entry in inlay.inspect(path)["inputs"]}
    inputs = {x: np.asarray(value) for x, value in zip(names, given, strict=True) if x in taken}
    for backend in ("reference", "cpu", "opencl"):
        [got] = inlay.run(path, inputs, on_backend(backend))
        assert got.shape == want.shape and relative_error(got, want) < 1e-5, backend
