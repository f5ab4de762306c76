"""The help, and the examples in it."""

import os
import re
import subprocess

import numpy as np
import pytest

COMMANDS = [
    "run",
    "generate",
    "bench",
    "inspect",
    "profile",
    "verify",
    "compile",
    "cache",
    "devices",
    "schema",
]


def test_version(inlay):
    assert re.fullmatch(r"inlay \d+\.\d+\.\d+\n", inlay.call("--version").stdout)


def test_overview_lists_the_commands(inlay):
    listing = inlay.call("--help").stdout.partition("Commands:")[2].partition("Examples:")[0]
    assert re.findall(r"^  (\w+)", listing, re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", [[], ["run"], ["cache", "list"]])
def test_help_is_a_command_too(inlay, command):
    result = inlay.call("help", *command)
    assert (result.returncode, result.stdout) == (0, inlay.call(*command, "--help").stdout)
    assert " ".join(["Usage: inlay", *command]) in result.stdout


@pytest.mark.parametrize("command", ["", *COMMANDS])
@pytest.mark.usefixtures("decoder")
def test_every_example_in_the_help_works(inlay, one_node_model, tmp_path, command):
    examples = re.findall(r"^  (inlay .*)", inlay.call(*command.split(), "--help").stdout, re.MULTILINE)
    assert any(line.startswith(f"inlay {command}") for line in examples)
    one_node_model("Relu", shape=("batch", 3, 224, 224), input_name="image").rename(tmp_path / "net.onnx")
    np.save(tmp_path / "cat.npy", np.ones((1, 3, 224, 224), np.float32))
    np.save(tmp_path / "ids.npy", [5, 6, 7])
    (tmp_path / "labels.txt").write_text("cat\n")
    (tmp_path / "options.json").write_text("{}")
    environment = {**os.environ, "PATH": f"{inlay.program.resolve().parent}:{os.environ['PATH']}"}
    for line in examples:
        result = subprocess.run(
            line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, f"{line}: {result.stderr}"
