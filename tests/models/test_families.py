"""Today's families of decoders, as onnxruntime-genai's builder exports them, against ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest

from tools import catalog, decoders, greedy, samples
from tools.driver import on_backend

pytestmark = pytest.mark.large

FLOAT = [name for name in decoders.NAMES if name.endswith("fp32")]
HALF = [name for name in decoders.NAMES if "fp16" in name]
QUANTISED = [name for name in decoders.NAMES if "-int" in name]
BACKENDS = ["cpu", "opencl"]
# Past the windows and Phi-3.5's short tables, by single tokens and by several.
CHUNKS = [30, 1, 28, 1]


def logits(decoder, chunks=CHUNKS):
    tokens = np.array(greedy.prompt(sum(chunks), decoders.VOCABULARY))
    return np.concatenate(
        [decoder.append(part.tolist()) for part in np.split(tokens, np.cumsum(chunks)[:-1])]
    )


def ours(inlay, path, backend):
    """Without fallback, every node must run on that back end."""
    return greedy.Decoder(path, lambda inputs: inlay.run(path, inputs, on_backend(backend, fallback=False)))


def generate(inlay, path, backend, prompt, count, folder):
    np.save(folder / "prompt.npy", np.array(prompt))
    flags = ("--prompt", folder / "prompt.npy", "--new", str(count), "--json")
    options = on_backend(backend, fallback=False)
    return json.loads(inlay.on_model("generate", path, None, options, *flags))["tokens"]


def with_float_activations(name, folder):
    """A copy whose products may not round to 8 bits, which no two runtimes do alike."""
    path = catalog.exported(name)
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    onnx.save(model, folder / path.name)
    (folder / "genai_config.json").symlink_to(path.parent / "genai_config.json")
    return folder / path.name


def in_fp32(name):
    return catalog.exported(f"{name.split('-')[0]}-fp32")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", FLOAT)
def test_logits(inlay, name, backend):
    path = catalog.exported(name)
    error = samples.relative_error(logits(ours(inlay, path, backend)), logits(greedy.Decoder(path)))
    assert error < samples.FP32_TOLERANCE


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", HALF)
def test_logits_in_half_precision(inlay, name, backend):
    """The oracle is the same model in fp32, since ONNX Runtime's CPU cannot run all of these."""
    # The mask of the export for the CPU allows several tokens only at the start.
    chunks = CHUNKS if name.endswith("cuda") else [30, 1]
    got = logits(ours(inlay, catalog.exported(name), backend), chunks)
    assert samples.relative_error(got, logits(greedy.Decoder(in_fp32(name)), chunks)) < samples.FP16_TOLERANCE


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", QUANTISED)
def test_logits_with_quantised_weights(inlay, name, backend, tmp_path):
    path = with_float_activations(name, tmp_path)
    error = samples.relative_error(logits(ours(inlay, path, backend)), logits(greedy.Decoder(path)))
    assert error < samples.FP32_TOLERANCE


@pytest.mark.parametrize("name", QUANTISED)
def test_rounded_activations_stray_no_further_than_onnx_runtime_s(inlay, name, tmp_path):
    """By the median token, since a rounding now and then sends one to another expert."""
    path = catalog.exported(name)
    exact = logits(greedy.Decoder(with_float_activations(name, tmp_path)))

    def error(decoder):
        return np.median(list(map(samples.relative_error, logits(decoder), exact)))

    assert error(ours(inlay, path, "cpu")) < 1.5 * error(greedy.Decoder(path))


# The first prompt is longer than the windows, and Phi-3.5 changes its tables soon after it. The second is
# longer than a chunk, and only its second chunk takes Phi-4 to its long tables.
@pytest.mark.parametrize("length", [40, 300])
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", FLOAT)
def test_greedy_tokens(inlay, name, backend, length, tmp_path):
    path, prompt = catalog.exported(name), greedy.prompt(length, decoders.VOCABULARY)
    want = greedy.Decoder(path).generate(prompt, 30).tokens
    assert len(set(want)) > 3, "a model that repeats itself shows little"
    assert generate(inlay, path, backend, prompt, 30, tmp_path) == want


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", QUANTISED)
def test_greedy_tokens_with_quantised_weights(inlay, name, backend, tmp_path):
    path, prompt = with_float_activations(name, tmp_path), greedy.prompt(300, decoders.VOCABULARY)
    want = greedy.Decoder(path).generate(prompt, 12).tokens
    assert generate(inlay, path, backend, prompt, 12, tmp_path) == want


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", HALF)
def test_greedy_tokens_in_half_precision(inlay, name, backend, tmp_path):
    """Each token is the best in fp32 too, or within fp16's error of it."""
    prompt = greedy.prompt(300, decoders.VOCABULARY)
    tokens = generate(inlay, catalog.exported(name), backend, prompt, 20, tmp_path)
    exact = greedy.Decoder(in_fp32(name)).append(prompt + tokens[:-1])[-len(tokens) :]
    behind = exact.max(axis=1) - exact[np.arange(len(tokens)), tokens]
    assert behind.max() < samples.FP16_TOLERANCE * exact.std()
