"""Long work shows a line of progress on a terminal, and nowhere else."""

import contextlib
import json
import os
import pty
import re
import subprocess
import tempfile
import termios

import numpy as np
import pytest

from tools.driver import on_backend


def on_terminal(inlay, *arguments, columns=100, status=0):
    """Gives standard output, and what standard error sent to a terminal."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    with tempfile.TemporaryFile("w+") as output, open(screen, "rb", buffering=0) as reader:
        process = subprocess.Popen([inlay.program, *arguments], stdout=output, stderr=terminal)
        os.close(terminal)
        sent = b""
        with contextlib.suppress(OSError):  # How a terminal says that its last writer is gone.
            while chunk := reader.read(4096):
                sent += chunk
        assert process.wait(300) == status, sent
        output.seek(0)
        return output.read(), sent.decode()


def left_on_screen(sent):
    lines = []
    for line in sent.split("\n"):
        shown = ""
        for stroke in line.split("\r"):
            shown = stroke + shown[len(stroke) :]
        lines.append(shown.rstrip())
    return [line for line in lines if line]


@pytest.fixture
def model_and_input(digits, pixels, tmp_path):
    np.save(tmp_path / "x.npy", pixels)
    return [digits, "--input", f"pixels={tmp_path}/x.npy"]


@pytest.mark.parametrize(
    ("command", "pattern"),
    [
        (["inspect"], r"Loading digits\.onnx"),
        (
            ["run", "--repeat", "2000", "--options", '{"backends": ["reference"]}'],
            r"Running: \d+ of 2000 runs",
        ),
        (["bench", "--seconds", "0.3"], r"Timing: \d+ runs"),
        (["profile"], "Timing each step"),
        (["verify"], r"Running the reference: step 1, \w+"),
        (["compile", "-o", "net.inlay"], r"Writing net\.inlay"),
    ],
)
def test_progress_shows_only_on_a_terminal(inlay, model_and_input, command, pattern, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output, sent = on_terminal(inlay, *command, *model_and_input)
    assert re.search(pattern, sent)
    assert left_on_screen(sent) == []
    assert "Loading" not in output
    result = inlay.call(*command, *model_and_input)
    assert (result.returncode, result.stderr) == (0, "")


def test_tuning_is_reported(inlay, digits):
    options = json.dumps(on_backend("opencl", **{"opencl.tuning": "fast"}))
    _, sent = on_terminal(inlay, "inspect", digits, "--options", options, columns=300)
    assert re.search(r"Loading digits\.onnx: tuned .* s used", sent)


def test_json_stays_clean_and_messages_stay_on_the_screen(inlay, digits):
    output, sent = on_terminal(inlay, "bench", digits, "--runs", "5", "--json")
    assert json.loads(output)["runs"] == 5
    assert left_on_screen(sent) == ["inlay: made up input 'pixels', float32 [1, 1, 8, 8]"]


def test_an_error_has_a_line_of_its_own(inlay, tmp_path):
    _, sent = on_terminal(inlay, "inspect", tmp_path / "absent.onnx", status=1)
    [line] = left_on_screen(sent)
    assert line.startswith("inlay: ")


def test_the_line_fits_a_narrow_terminal(inlay, model_and_input):
    _, sent = on_terminal(inlay, "verify", *model_and_input, columns=20)
    assert 0 < max(map(len, sent.split("\r"))) < 20


def test_warnings_are_printed_anywhere(inlay, model_and_input, tmp_path):
    (tmp_path / "taken").touch()
    result = inlay.call("run", *model_and_input, "--options", json.dumps({"dump.dir": f"{tmp_path}/taken"}))
    assert result.returncode == 0
    assert "the dump is incomplete" in result.stderr
