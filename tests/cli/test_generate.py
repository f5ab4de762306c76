"""`inlay generate`, and the other commands on a decoder."""

import json

import numpy as np
import onnx
import pytest

from tools import greedy
from tools.driver import InlayError, on_backend

PROMPT = greedy.prompt(21, 40)


@pytest.fixture
def generate(inlay, decoder, tmp_path):
    def call(*flags, prompt=PROMPT, new=12, model=decoder, options=None):
        np.save(tmp_path / "ids.npy", prompt)
        flags = ["--prompt", tmp_path / "ids.npy", "--new", new, "--json", *flags]
        return json.loads(inlay.on_model("generate", model, None, options, *map(str, flags)))

    return call


@pytest.fixture
def expected(decoder):
    return greedy.Decoder(decoder).generate(PROMPT, 12)


@pytest.mark.parametrize("backend", ["reference", "cpu", "opencl"])
def test_greedy_tokens_are_onnx_runtimes(generate, expected, backend):
    report = generate(options=on_backend(backend, fallback=False))
    assert report.pop("tokens") == expected.tokens
    assert len(set(expected.tokens)) > 3
    assert set(report) == {"load_ms", "prompt_ms", "token_ms", "peak_rss_bytes"}
    assert all(value > 0 for value in report.values())


def test_tokens_are_printed_for_a_person(inlay, decoder, expected, tmp_path):
    np.save(tmp_path / "ids.npy", PROMPT)
    lines = inlay.on_model("generate", decoder, None, None, "--prompt", tmp_path / "ids.npy", "--new", "12")
    assert [int(word) for word in lines.splitlines()[0].split()] == expected.tokens
    assert "Each token" in lines


@pytest.mark.parametrize("dtype", [np.int32, np.uint16, ">i8"])
def test_a_prompt_may_be_saved_as_a_tokeniser_gives_it(generate, expected, dtype):
    assert generate(prompt=np.array([PROMPT], dtype))["tokens"] == expected.tokens


def test_a_stop_token_is_the_last(generate, expected):
    stop = expected.tokens[5]
    tokens = generate("--stop", 9999, "--stop", stop, new=100_000)["tokens"]
    assert tokens == expected.tokens[: expected.tokens.index(stop) + 1]


def test_padding_at_either_end_changes_nothing(generate, decoder, expected):
    short = PROMPT[:4]
    rows = [PROMPT, [0] * 17 + short, short + [0] * 17]
    alone = greedy.Decoder(decoder).generate(short, 12).tokens
    assert generate("--pad", 0, prompt=rows)["tokens"] == [expected.tokens, alone, alone]


def test_sampling_repeats_with_its_seed(generate, expected):
    def drawn(*flags):
        return generate(*flags)["tokens"]

    first = drawn("--temperature", 3, "--seed", 1)
    assert first == drawn("--temperature", 3, "--seed", 1)
    assert first not in (expected.tokens, drawn("--temperature", 3, "--seed", 2))
    assert drawn("--temperature", 3, "--top-k", 1) == expected.tokens
    assert drawn("--temperature", 3, "--top-p", 0.001) == expected.tokens
    assert drawn("--top-k", 40, "--seed", 1) == drawn("--temperature", 1, "--seed", 1)


def test_given_tokens_are_scored(generate, decoder, tmp_path):
    forced = [7, 8, 9]
    np.save(tmp_path / "forced.npy", forced)
    report = generate("--force", tmp_path / "forced.npy", "--logits", tmp_path / "logits.npy", new=3)
    assert report["tokens"] == forced
    want = greedy.Decoder(decoder).append(PROMPT + forced[:2])[-3:]
    assert np.linalg.norm(np.load(tmp_path / "logits.npy") - want) < 1e-4 * np.linalg.norm(want)


def test_the_whole_context_can_be_used(generate, decoder):
    prompt = greedy.prompt(290, 40)
    assert generate(prompt=prompt, new=10)["tokens"] == greedy.Decoder(decoder).generate(prompt, 10).tokens


@pytest.mark.parametrize(
    ("prompt", "flags", "status", "words"),
    [
        ([5] * 289, [], 1, "at most 300 tokens"),
        ([5], ["--max-length", 12], 1, "at most 12 tokens"),
        ([5, 40], [], 1, "no token 40"),
        ([5, -1], [], 1, "no token -1"),
        ([], [], 1, "no token ids"),
        ([0.5], [], 1, "float64"),
        ([[[5]]], [], 1, "[1, 1, 1]"),
        ([[5, 0], [0, 0]], ["--pad", 0], 1, "row 1 is all padding"),
        ([5], ["--top-p", 0], 2, "--top-p"),
        ([5], ["--temperature", "nan"], 2, "--temperature"),
        ([5], ["--stop", "eos"], 2, "a token id"),
    ],
)
def test_refusals_name_their_cause(generate, prompt, flags, status, words):
    with pytest.raises(InlayError) as refusal:
        generate(*flags, prompt=prompt)
    assert refusal.value.status == status
    assert words in refusal.value.message


def test_a_model_that_is_no_decoder_is_refused(generate, digits):
    with pytest.raises(InlayError, match="no decoder"):
        generate(model=digits)


def test_the_other_commands_know_a_decoder(inlay, decoder):
    def output(command, *flags):
        return inlay.on_model(command, decoder, None, None, *flags)

    assert "1 token after a prompt of 128" in output("bench", "--runs", "400")
    assert "8 tokens after a prompt of 50" in output(
        "bench", "--runs", "9", "--context", "50", "--tokens", "8"
    )
    assert "GroupQueryAttention" in output("profile")
    assert "2 inputs hold its past" in output("inspect")
    assert "[1, 2, 128, 16]" in output("run", "--make-up-inputs")
    with pytest.raises(InlayError, match="at most 300"):
        output("bench", "--context", "300")


@pytest.mark.parametrize("cache", ["fp32", "fp16"])
def test_verify_follows_a_prompt_and_a_token(inlay, decoder, cache):
    # Such a cache cannot be empty, so no made-up past would do.
    proto = onnx.load(decoder)
    attention = next(node for node in proto.graph.node if node.op_type == "GroupQueryAttention")
    for name, value in (("local_window_size", 4), ("sliding_window_cache", 1)):
        attention.attribute.append(onnx.helper.make_attribute(name, value))
    onnx.save(proto, decoder)
    report = inlay.on_model("verify", decoder, None, {"generation": {"cache_precision": cache}}, "--all")
    assert " ".join(report.split()).count("GroupQueryAttention cpu") == 2
    assert "logits of a prompt" in report and "logits of a token" in report


def test_a_given_cache_is_run_as_it_is(inlay, decoder):
    oracle = greedy.Decoder(decoder)
    oracle.append(PROMPT)
    inputs = oracle.inputs([3])
    _, outputs = inlay.bench(decoder, inputs, {}, "--runs", "3")
    for got, want in zip(outputs, oracle.run(inputs), strict=True):
        assert np.linalg.norm(got - want) < 1e-4 * np.linalg.norm(want)
