"""The torch.compile back end, and PyTorch's tensors as inputs."""

import copy
import gc
import importlib
import subprocess
import warnings

import numpy as np
import pytest
from small_models import unary

from tools import catalog, samples
from tools.driver import on_backend
from tools.paths import ROOT

inlay = pytest.importorskip("inlay_runtime")
pytestmark = pytest.mark.large


@pytest.fixture(scope="module")
def torch():
    if subprocess.run([ROOT / "dev", "setup", "export"], check=False).returncode:
        raise catalog.UnavailableError("needs PyTorch")
    return importlib.import_module("torch")


@pytest.fixture
def backend(torch, monkeypatch):
    module = importlib.import_module("inlay_runtime.torch")
    monkeypatch.setattr(module, "statistics", module.Statistics())
    torch.compiler.reset()
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", module.FallbackWarning)
        yield module


@pytest.fixture
def compile_it(torch, backend):
    """By name where the package is installed, and so has its entry point."""
    chosen = "inlay" if "inlay" in torch.compiler.list_backends() else backend.backend
    return lambda function, **options: torch.compile(function, backend=chosen, **options)


@pytest.fixture
def network(torch):
    nn = torch.nn
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 4)).eval()


def agree(got, want):
    assert (got.dtype, got.shape, got.requires_grad) == (want.dtype, want.shape, want.requires_grad)
    error = samples.relative_error(got.detach().double().numpy(), want.detach().double().numpy())
    assert error < samples.FP32_TOLERANCE


def runs(backend):
    return backend.statistics.inlay_runs, backend.statistics.pytorch_runs


def test_tensors_go_in_and_out(torch):
    model, x = inlay.load(unary("Neg")), torch.rand(3, 4)
    for given in (x, x.T.contiguous().T, x.clone().requires_grad_(), torch._neg_view(-x)):
        assert torch.equal(torch.from_dlpack(model.run({"x": given})[0]), -x)
    for given in (x.to("meta"), x.to_sparse()):
        with pytest.raises(inlay.InvalidArgumentError, match="host memory"):
            model.run({"x": given})
    runner, y = model.runner(), torch.zeros(3, 4)
    runner.bind("y", y)
    runner.run({"x": x})
    assert torch.equal(y, -x)
    (halves,) = inlay.load(unary("Neg", "bfloat16")).run({"x": x.bfloat16()})
    assert np.array_equal(halves.astype(np.float32), -x.bfloat16().float().numpy())


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_resnet50(torch, backend, compile_it, device):
    model = importlib.import_module("timm").create_model("resnet50.a1_in1k", pretrained=True).eval()
    compiled = compile_it(model, options=on_backend(device, fallback=False))
    with torch.no_grad():
        for seed in range(2):
            x = torch.from_numpy(samples.images(1, seed=seed))
            agree(compiled(x), model(x))
    assert (runs(backend), backend.statistics.backends) == ((2, 0), {device})


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_minilm_at_changing_lengths(torch, backend, compile_it, device):
    transformers = importlib.import_module("transformers")
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    compiled = compile_it(model, options=on_backend(device, fallback=False))
    with torch.inference_mode():
        for length in (16, 24, 40):
            inputs = {name: torch.from_numpy(value) for name, value in samples.sentences(2, length).items()}
            agree(compiled(**inputs).last_hidden_state, model(**inputs).last_hidden_state)
    assert (runs(backend), backend.statistics.loads, backend.statistics.backends) == ((3, 0), 2, {device})


def test_it_follows_the_weights(torch, backend, compile_it, network):
    compiled, x = compile_it(network), torch.rand(2, 3, 9, 9)
    changes = [
        lambda: None,
        lambda: network[6].weight[1, 1].add_(5),
        lambda: network[0].weight.data.mul_(2),
        lambda: network[1].running_mean.fill_(0.3),
        lambda: setattr(network[6].bias, "data", torch.rand(4)),
        lambda: setattr(network[6], "bias", torch.nn.Parameter(torch.rand(4))),
    ]
    with torch.no_grad():
        for change in changes:
            change()
            agree(compiled(x), network(x))
        twin = copy.deepcopy(network)
        twin[6].bias += 1
        for model in (twin, network, twin):
            agree(compile_it(model)(x), model(x))
    assert (runs(backend), backend.statistics.loads) == ((9, 0), 7)


def test_a_model_is_freed_with_its_weights(torch, compile_it):
    def models():
        gc.collect()
        return sum(type(value) is inlay.Model for value in gc.get_objects())

    before, layer = models(), torch.nn.Linear(4, 4)
    compile_it(layer)(torch.rand(1, 4))
    assert models() == before + 1
    del layer
    assert models() == before


def test_open_sizes_need_one_export(torch, backend, compile_it, network):
    compiled = compile_it(lambda x: network(x) * x.shape[0], dynamic=True)
    with torch.no_grad():
        for batch, size in ((2, 9), (5, 12), (4, 20)):
            x = torch.rand(batch, 3, size, size + 1)
            agree(compiled(x), network(x) * batch)
    assert (runs(backend), backend.statistics.loads) == ((3, 0), 1)


def test_numbers_and_graph_breaks(torch, backend, compile_it):
    def function(x, count):
        y = x.sin() + count
        torch._dynamo.graph_break()
        return y.cos() * 2

    compiled = compile_it(function)
    for count in (2, 3, 4, 0.5, 1.5, 2.5):
        agree(compiled(x := torch.rand(5), count), function(x, count))
    assert runs(backend) == (12, 0)


def test_results_that_are_views_stay_so(torch, backend, compile_it):
    def function(x):
        y = x @ x
        return y, y[:, 0].unsqueeze(0), x[1:], y

    results = compile_it(function)(x := torch.rand(3, 3))
    for got, want in zip(results, function(x), strict=True):
        agree(got, want)
    results[0].zero_()
    x.zero_()
    assert not any(result.any() for result in results)
    assert runs(backend) == (1, 0)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_transformer_modules(torch, backend, compile_it, norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = torch.nn.TransformerEncoderLayer(
        16, 2, 32, 0.1, activation, batch_first=True, norm_first=norm_first
    )
    padding, future = torch.arange(5) >= torch.tensor([[5], [3]]), torch.ones(5, 5, dtype=bool).triu(1)

    def function(x):
        attended, weights = layer.self_attn(x, x, x, padding, average_attn_weights=norm_first)
        return layer(x), layer(x, future, padding), layer(x, src_key_padding_mask=padding), attended, weights

    layer.eval()
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        for got, want in zip(compile_it(function)(x := torch.rand(2, 5, 16)), function(x), strict=True):
            agree(got, want)
    assert runs(backend) == (1, 0)


def test_gradients_come_from_pytorch(torch, backend, compile_it, network):
    x, compiled = torch.rand(2, 3, 9, 9, requires_grad=True), compile_it(network)
    wanted = [x, *network.parameters()]
    agree(y := compiled(x), network(x))
    assert runs(backend) == (1, 0)
    with pytest.warns(backend.FallbackWarning, match="trained"):
        gradients = torch.autograd.grad(y.square().sum(), wanted)
    for got, want in zip(gradients, torch.autograd.grad(network(x).square().sum(), wanted), strict=True):
        agree(got, want)
    agree(compiled(x), network(x))
    assert runs(backend) == (1, 1)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.mul_(2) + 1, "changes its arguments"),
        (lambda x: x[1:], "computes no tensors"),
        (lambda x: x.T[1:].as_strided((2, 2), (1, 2)) + 1, "as_strided"),
        (lambda x: x + x.new_empty(4, 4).uniform_(), "random"),
        (lambda x: (x * 1j).abs().cummax(0).values.lgamma(), "."),
    ],
)
def test_it_falls_back(torch, backend, compile_it, function, reason):
    x, y = torch.ones(4, 4), torch.ones(4, 4)
    torch.manual_seed(1)
    with pytest.warns(backend.FallbackWarning, match=reason):
        got = compile_it(function)(x)
    torch.manual_seed(1)
    assert torch.equal(got, function(y))
    assert torch.equal(x, y)
    assert runs(backend) == (0, 1)


def test_mistakes_raise(torch, backend, compile_it):
    table = torch.nn.Embedding(10, 4).requires_grad_(False)
    compiled = compile_it(table)
    with pytest.raises(IndexError):
        compiled(torch.tensor([3, 10]))
    agree(compiled(torch.tensor([3, 9])), table.weight[[3, 9]])
    assert runs(backend) == (1, 0)
    with pytest.raises(inlay.InvalidOptionError):
        compile_it(lambda x: x + 1, options={"fallbak": False})(torch.rand(2))
