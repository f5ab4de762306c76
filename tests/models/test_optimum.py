"""Decoders as optimum and torch.onnx export them, beside ONNX Runtime."""

import json

import numpy as np
import pytest

from tools import catalog, greedy, optimum_export, samples
from tools.compare import Answer
from tools.driver import on_backend

pytestmark = pytest.mark.large

DECODERS = [name for name in optimum_export.NAMES if name not in optimum_export.ENCODER_DECODERS]
VOCABULARY = optimum_export.LLAMA["vocab_size"]
WITHOUT_ROTARY = {"gpt2", "gpt2-eager", "whisper", "t5"}


def path_of(name):
    return catalog.exported(f"optimum/{name}") / (
        "model.onnx" if name in DECODERS else "decoder_model_merged.onnx"
    )


def tolerance(name):
    return samples.FP16_TOLERANCE if name.endswith("fp16") else samples.FP32_TOLERANCE


def encoded(name):
    """What a decoder takes from its encoder."""
    if name in DECODERS:
        return {}
    states = {"encoder_hidden_states": np.random.default_rng(0).standard_normal((1, 20, 64), np.float32)}
    return states | ({"encoder_attention_mask": np.array([[1] * 17 + [0] * 3])} if name == "t5" else {})


def oracle(name, check=lambda inputs, outputs: None):
    """ONNX Runtime, which shows `check` each of its runs."""
    run = greedy.onnx_runtime(path_of(name))

    def step(inputs):
        inputs = inputs | encoded(name)
        outputs = run(inputs)
        check(inputs, outputs)
        if not inputs.get("use_cache_branch", False):
            return outputs
        # The branch with a past gives empty tensors for the encoder's keys and values.
        pasts = [inputs.get(output.replace("present", "past_key_values")) for output in decoder.outputs]
        return [new if new.size else past for new, past in zip(outputs, pasts, strict=True)]

    decoder = greedy.Decoder(path_of(name), step)
    return decoder


def assert_placed(inlay, name, backend, generating):
    steps = inlay.inspect(path_of(name), None, on_backend(backend, generation={"enabled": generating}))[
        "nodes"
    ]
    heavy = ("MatMul", "Gemm", "GroupQueryAttention", "RotaryEmbedding", "CacheAppend")
    assert {step["backend"] for step in steps if step["op"] in heavy} == {backend}


@pytest.mark.parametrize("name", optimum_export.NAMES)
def test_attention_and_rotation_are_single_nodes(inlay, name):
    steps = [step["op"] for step in inlay.inspect(path_of(name))["nodes"]]
    assert steps.count("GroupQueryAttention") == (2 if name in DECODERS else 4)
    assert steps.count("RotaryEmbedding") == (0 if name in WITHOUT_ROTARY else 4)
    assert not {"Sqrt", "Rsqrt", "ReduceMean", "Erf"} & set(steps)


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
@pytest.mark.parametrize("name", optimum_export.NAMES)
def test_plain_runs_match(inlay, name, backend):
    def check(inputs, outputs):
        got = inlay.run(path_of(name), inputs, on_backend(backend))
        Answer(outputs, [tolerance(name)] * len(outputs)).check(got)

    oracle(name, check).generate(greedy.prompt(2 * optimum_export.WINDOW, VOCABULARY), 2)
    assert_placed(inlay, name, backend, generating=False)


@pytest.mark.parametrize("name", ["llama", "llama-eager", "gpt2", "gemma2-eager", "gpt_oss"])
def test_a_padded_batch_matches(inlay, name):
    inputs = greedy.Decoder(path_of(name)).inputs(greedy.prompt(12, VOCABULARY))
    inputs = {key: np.concatenate([value, value]) for key, value in inputs.items()}
    inputs["attention_mask"][1, :5] = 0
    outputs = greedy.onnx_runtime(path_of(name))(inputs)
    Answer(outputs, [tolerance(name)] * len(outputs)).check(inlay.run(path_of(name), inputs))


@pytest.mark.parametrize(("backend", "length"), [("cpu", 3), ("cpu", 300), ("opencl", 300)])
@pytest.mark.parametrize("name", optimum_export.NAMES)
def test_greedy_tokens_match(inlay, tmp_path, name, backend, length):
    prompts = (greedy.prompt(length, VOCABULARY, seed) for seed in range(20))
    tries = ((prompt, oracle(name).generate(prompt, 12)) for prompt in prompts)
    # A near tie would make it a matter of rounding.
    prompt, want = next(tried for tried in tries if tried[1].margins().min() > 5 * tolerance(name))
    np.save(tmp_path / "prompt.npy", prompt)
    flags = ["--prompt", tmp_path / "prompt.npy", "--new", "12", "--json"]
    report = inlay.on_model("generate", path_of(name), encoded(name), on_backend(backend), *flags)
    assert json.loads(report)["tokens"] == want.tokens
    assert_placed(inlay, name, backend, generating=True)
