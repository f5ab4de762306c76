"""`pip install`, from a git repository into an empty environment."""

import sys
from pathlib import Path

import pytest

from tests.packaging.consumers import DIGITS, call
from tools.paths import ROOT

pytestmark = [pytest.mark.packaging, pytest.mark.large]


def test_pip_builds_and_installs_it(repository, tmp_path):
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    source = f"git+{repository.as_uri()}"
    call(python, "-m", "pip", "install", source, cwd=tmp_path, PYTHONPATH="")
    check = Path(__file__).with_name("installed_package.py")
    assert "works" in call(python, "-I", check, DIGITS, ROOT / "README.md", cwd=tmp_path, PYTHONPATH="")
