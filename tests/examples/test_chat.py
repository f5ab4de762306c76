import os
import re
import signal
import subprocess
import sys

import pytest

from tools import greedy, pretrained
from tools.catalog import UnavailableError
from tools.paths import ROOT

pytestmark = pytest.mark.large

COMMAND = [sys.executable, ROOT / "examples/chat.py", "--temperature", "0"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT)}
STORY = "Tell me a very long story about a lighthouse."


def exported(precision):
    subprocess.run([ROOT / "dev", "setup", "examples"], check=True)
    try:
        return pretrained.decoder(pretrained.SMOLLM2, precision)
    except pretrained.DownloadError as error:
        raise UnavailableError(str(error)) from error


@pytest.fixture(scope="module")
def folder():
    return exported("int8")


def chat(lines, *arguments, status=0):
    text = "".join(f"{line}\n" for line in lines)
    result = subprocess.run(
        [*COMMAND, *arguments], input=text, capture_output=True, text=True, env=ENVIRONMENT, timeout=300
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr if status else result.stdout


def counts(text):
    found = re.findall(r"\[(\d+) tokens cached, (\d+) read, (\d+) made", text)
    return [tuple(map(int, numbers)) for numbers in found]


def test_the_default_model_answers_and_keeps_its_cache(folder):
    questions = ["What is the capital of France?", "And what is the capital of Italy?"]
    text = chat([*questions, "/new", questions[0]], "--timing", "--longest", "24")
    answers = re.split(r"\[\d+ tokens cached.*\n", text)
    assert "Paris" in answers[0]
    assert "Rome" in answers[1]
    assert answers[2] == answers[0]
    first, second, third = counts(text)
    assert (first[0], second[0], third[1]) == (0, sum(first), 0)


def test_two_turns_from_a_folder_are_onnx_runtimes():
    folder = exported("fp32")
    import transformers

    tokenizer, messages, want = transformers.AutoTokenizer.from_pretrained(folder), [], []
    for question in ("Translate 'good morning' into Japanese.", "Now into Greek."):
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        tokens = greedy.Decoder(folder / "model.onnx").generate(prompt, 24).tokens
        tokens = tokens[: [*tokens, tokenizer.eos_token_id].index(tokenizer.eos_token_id)]
        want.append(tokenizer.decode(tokens))
        messages.append({"role": "assistant", "content": want[-1]})
    text = chat([message["content"] for message in messages[::2]], folder, "--longest", "24")
    assert re.sub(r"\[The answer was cut at 24 tokens.*\n", "", text) == "".join(f"{part}\n" for part in want)


def test_ctrl_c_stops_an_answer_and_the_chat_goes_on(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*COMMAND, folder, "--timing"], env=ENVIRONMENT, process_group=0, **pipes
    ) as program:
        print(STORY, file=program.stdin, flush=True)
        assert program.stdout.read(20)
        os.killpg(program.pid, signal.SIGINT)  # As a terminal does.
        print("/new\nWhat is the capital of France?", file=program.stdin)
        program.stdin.close()
        text = program.stdout.read()
    assert program.returncode == 0
    assert "Paris" in text.partition("[Stopped.]")[2]


def test_a_full_context_is_explained(folder):
    text = chat(
        [STORY, "Go on.", "/new", "word " * 80, "What is the capital of France?"], folder, "--context=64"
    )
    assert text.count("The context of 64 tokens is full. Type /new") == 2
    assert "Paris" in text.partition("and the context holds 64")[2]


def test_a_seed_repeats_an_answer(folder):
    first, again, other = (
        chat([STORY], folder, "--longest=16", "--temperature=1", f"--seed={seed}") for seed in (1, 1, 2)
    )
    assert first == again != other


def test_mistakes_are_explained(folder, tmp_path):
    assert "is not a folder" in chat([], tmp_path / "absent", status=1)
    assert "neither an ONNX model nor" in chat([], tmp_path, status=1)
    assert "threds" in chat([], folder, "--options", '{"cpu": {"threds": 1}}', status=1)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(folder / name)
    (tmp_path / "model.onnx").symlink_to(ROOT / "examples/digits.onnx")
    assert "no chat template" in chat([], tmp_path, status=1)
    (tmp_path / "chat_template.jinja").symlink_to(folder / "chat_template.jinja")
    assert "decoder" in chat([], tmp_path, status=1)
