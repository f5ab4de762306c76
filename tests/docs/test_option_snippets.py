"""The options that the manual shows pass the real parser, and the back ends' checks."""

import re

import pytest

from tools.pages import manual
from tools.paths import BUILD, ROOT

IN_BLOCKS = {
    "json": re.compile(r"\A(.+)\Z", re.DOTALL),
    "sh": re.compile(r"--options '([^']*)'"),
    "cpp": re.compile(r'R"\((\{.*?\})\)"', re.DOTALL),
}


def options_on(page):
    for block in page.blocks:
        if block.language in IN_BLOCKS:
            yield from IN_BLOCKS[block.language].findall(block.code)
    for span in page.code_spans():
        if span.startswith('{"'):
            yield span
        elif re.match(r'"[\w.]+": ', span):
            yield "{" + span + "}"


@pytest.fixture
def refusal_of(inlay, tmp_path, monkeypatch):
    """Options are checked before the model is opened, so good ones get as far as a missing file."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "net.tunings").write_text("Inlay CPU tunings, version 1\n")

    def refusal(options):
        message = inlay.call("inspect", "absent.onnx", "--options", options).stderr
        return None if "cannot read 'absent.onnx'" in message else f"{options}: {message}"

    return refusal


def test_options_are_accepted(refusal_of):
    shown = {options for page in manual(ROOT) for options in options_on(page)}
    assert {'{"fallback": false}', '{"backends": ["opencl", "cpu"]}'} <= shown
    assert not [refusal for options in sorted(shown) if (refusal := refusal_of(options))]


@pytest.mark.parametrize("options", ['{"fallbak": false}', '{"cpu.gemm": "ours"}', '{"cahce": {"dir": "x"}}'])
def test_a_slip_is_refused(refusal_of, options):
    assert "option" in refusal_of(options)
