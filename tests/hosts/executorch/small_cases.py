"""Run by test_executorch.py."""

import subprocess
import sys
from pathlib import Path

import executorch.runtime
import numpy as np
import pytest
import torch
from executorch.exir import to_edge
from executorch.runtime import Runtime
from lowering import Lowered
from torch import nn
from torch.export import Dim
from torch.nn import functional

import inlay_runtime
from inlay_runtime.executorch import InlayPartitioner, purge_cache, register, report
from tools import samples
from tools.paths import BUILD


class Function(nn.Module):
    """`forward` gets the layers, and then the inputs."""

    def __init__(self, forward, *layers):
        super().__init__()
        self.function, self.layers = forward, nn.ModuleList(layers)
        self.eval()

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


@pytest.fixture(autouse=True)
def fresh_options():
    torch.manual_seed(0)
    yield
    register(dict.fromkeys(["backends", "fallback", "cache.dir", "cpu.threads", "opencl.device"], ""))


@pytest.fixture(scope="module")
def perceptron():
    module = nn.Sequential(nn.Linear(8, 16), nn.SiLU(), nn.LayerNorm(16), nn.Linear(16, 3)).eval()
    return Lowered(module, (torch.randn(4, 8),), {"precision": "fp32"}, ({0: Dim("rows", max=32)},))


def test_a_whole_model_follows_changing_shapes(perceptron):
    assert (perceptron.parts, perceptron.host_operators, perceptron.partitioner.left) == (1, set(), {})
    perceptron.load()
    for rows in (4, 4, 4, 32, 1, 1, 4):
        perceptron.check(torch.randn(rows, 8))
    assert report().last_backends == "cpu"


@pytest.mark.parametrize("backend", ["opencl", "reference"])
def test_options_at_run_time_choose_the_back_end(perceptron, backend):
    register({"backends": backend, "fallback": "false", "opencl.device": "any", "cpu": {"threads": 1}})
    perceptron.load()
    for rows in (4, 4, 7):
        perceptron.check(torch.randn(rows, 8))
    assert report().last_backends == backend


def test_what_cannot_be_translated_stays_with_the_host():
    def forward(first, second, x):
        hidden = first(x)
        # PyTorch's exporter has no translation of the first, and the second's size depends on data.
        return second(torch.cdist(hidden, hidden[:5], 3.0)) + 1, hidden[0].nonzero()

    inputs = (torch.randn(6, 8),)
    module = Function(forward, nn.Linear(8, 4), nn.Linear(5, 2))
    lowered = Lowered(module, inputs)
    assert {"aten::_cdist_forward", "aten::nonzero"} <= lowered.host_operators
    assert not {"aten::addmm", "aten::linear", "aten::add"} & lowered.host_operators
    assert lowered.parts == 2
    assert "cdist" in lowered.partitioner.left["aten__cdist_forward_default"]
    assert "depends on data" in lowered.partitioner.left["aten_nonzero_default"]
    lowered.check(*inputs)
    with pytest.raises(inlay_runtime.UnsupportedError, match="aten_nonzero_default"):
        Lowered(Function(lambda x: (x + 1).nonzero()), inputs, {"host.fallback": "false"})


def test_a_node_that_the_importer_refuses_is_found_by_halving(monkeypatch):
    def load(path, **options):
        if b"Tanh" in path.read_bytes():
            raise inlay_runtime.UnsupportedError("refused, without saying where")
        return real_load(path, **options)

    real_load = inlay_runtime.load
    monkeypatch.setattr(inlay_runtime, "load", load)
    lowered = Lowered(Function(lambda x: x.exp().tanh().sin()), (torch.randn(4),))
    assert lowered.partitioner.left == {"aten_tanh_default": "refused, without saying where"}
    assert (lowered.parts, lowered.host_operators) == (2, {"aten::tanh"})
    lowered.check(torch.randn(4))


def test_kept_operators_split_a_model_whose_sizes_change():
    def forward(shared, x):
        hidden = torch.sigmoid(shared(x))
        return shared(hidden).reshape(x.shape[0] * 2, 4) + torch.arange(x.shape[0] * 2)[:, None], x.shape[
            0
        ] * hidden.sum()

    rows = {"inputs": ({0: Dim("rows", max=9)},)}
    options = {"host.keep": "sigmoid, aten.tanh"}
    lowered = Lowered(Function(forward, nn.Linear(8, 8)), (torch.randn(3, 8),), options, rows)
    assert lowered.parts == 2
    assert "aten::sigmoid" in lowered.host_operators
    for count in (3, 3, 9, 2):
        lowered.check(torch.randn(count, 8))


@pytest.mark.parametrize("keep", [[], ["relu"]])
def test_channels_last_tensors_keep_their_meaning(keep):
    module = nn.Sequential(
        nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(1)
    ).eval()
    image = torch.randn(2, 4, 4, 4).to(memory_format=torch.channels_last)  # Any order fits this shape.
    lowered = Lowered(module, (image,), {"host.keep": keep})
    assert lowered.parts == 1 + len(keep)
    lowered.check(image)


def test_state_and_control_flow_stay_with_the_host():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 3).requires_grad_(False)
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            self.total.add_(self.linear(x))
            return torch.cond(x.sum() > 0, functional.silu, torch.cos, (functional.silu(self.total),))

    lowered = Lowered(Counter().eval(), (torch.ones(3),))
    lowered.module.total.zero_()
    for sign in (1, -1, 1):
        lowered.check(sign * torch.rand(3))


def test_attention_recurrence_and_other_types():
    def forward(lstm, x, flags):
        y = functional.scaled_dot_product_attention(x, x, x, is_causal=True)
        top = y.topk(2)
        return lstm(y[0])[0], top.values, top.indices, flags & (x[0, 0, 0] > 0), x.to(torch.int32)

    inputs = torch.randn(1, 2, 5, 8) * 3, torch.rand(8) > 0.3
    lowered = Lowered(Function(forward, nn.LSTM(8, 4)), inputs, {"host.fallback": False})
    lowered.check(*inputs)


def test_to_edge_and_then_to_backend():
    module, inputs = nn.Linear(4, 2).eval(), (torch.randn(3, 4),)
    edge = to_edge(torch.export.export(module, inputs)).to_backend(InlayPartitioner())
    runs = report().runs
    [got] = Runtime.get().load_program(edge.to_executorch().buffer).load_method("forward").execute(inputs)
    assert report().runs == runs + 1
    torch.testing.assert_close(got, module(*inputs))


def test_a_failed_run_is_the_hosts_error_and_the_next_is_right():
    lowered = Lowered(nn.Embedding(5, 3).eval(), (torch.tensor([1, 2]),))
    lowered.load()
    with pytest.raises(RuntimeError, match="0x12"):  # InvalidArgument
        lowered.method.execute((torch.tensor([1, 70]),))
    assert "70" in report().last_error
    lowered.check(torch.tensor([4, 0]))


def test_loads_go_through_the_cache_until_it_is_purged(perceptron, tmp_path):
    register({"cache.dir": tmp_path})
    (tmp_path / "other").touch()

    def hits():
        before = report().cache_hits
        perceptron.load()
        perceptron.check(torch.randn(2, 8))
        return report().cache_hits - before

    assert [hits(), hits()] == [0, 1]
    purge_cache(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["other"]
    perceptron.check(torch.randn(3, 8))
    assert [hits(), hits()] == [0, 1]


def test_availability_follows_the_options(perceptron):
    registry = Runtime.get().backend_registry
    assert registry.is_available("InlayBackend")
    register({"backends": "opencl", "opencl.device": "no such device", "fallback": False})
    assert not registry.is_available("InlayBackend")
    assert "no such device" in report().last_error
    with pytest.raises(RuntimeError):
        perceptron.load()
    register({"fallback": True})
    perceptron.load()
    assert report().last_backends == "cpu"


def test_bad_options_are_named(perceptron):
    for make in (InlayPartitioner, register):
        with pytest.raises(inlay_runtime.InvalidOptionError, match="precision"):
            make({"precison": "fp16"})
    with pytest.raises(inlay_runtime.InvalidOptionError, match="at run time"):
        InlayPartitioner({"cache": {"dir": "here"}})
    register({"cpu.threads": "many"})
    with pytest.raises(RuntimeError):
        perceptron.load()
    assert "cpu.threads" in report().last_error


def test_a_file_can_name_no_path_and_a_damaged_blob_is_refused(perceptron):
    assert perceptron.pte.count(b"precision") == 1
    with pytest.raises(RuntimeError):
        perceptron.load(perceptron.pte.replace(b"precision", b"cache.dir"))
    assert "may not set the option 'cache.dir'" in report().last_error
    start = perceptron.pte.index(b"input0:01")
    with pytest.raises(RuntimeError):
        perceptron.load(perceptron.pte[:start] + bytes(9) + perceptron.pte[start + 9 :])
    assert "may not" not in report().last_error


def test_a_cpp_application_links_the_installed_back_end(perceptron, tmp_path):
    def call(*command):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    call("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "root")
    packages = next(tmp_path.rglob("inlay-config.cmake")).parent, Path(executorch.runtime.__file__).parents[1]
    source = Path(__file__).parent / "application"
    cmake = (sys.executable, "-m", "cmake")
    call(
        *cmake, "-G", "Ninja", "-S", source, "-B", "build", f"-DCMAKE_PREFIX_PATH={packages[0]};{packages[1]}"
    )
    call(*cmake, "--build", "build")
    (tmp_path / "model.pte").write_bytes(perceptron.pte)
    backend, *numbers = call("build/application", "model.pte").split()
    assert backend == "reference"
    want = perceptron.module(torch.arange(8.0)[None]).detach().numpy()[0]
    assert samples.relative_error(np.array(numbers, np.float32), want) < samples.FP32_TOLERANCE
