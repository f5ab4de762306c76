"""ExecuTorch pins its own PyTorch, so the cases beside this file run in processes of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

from tools import catalog
from tools.overlays import InstallError, executorch_environment

pytestmark = pytest.mark.large


@pytest.mark.parametrize("cases", ["small_cases.py", "pretrained_cases.py"])
def test_cases(cases):
    pytest.importorskip("inlay_runtime._native")
    try:
        environment = executorch_environment()
    except InstallError as error:
        raise catalog.UnavailableError(str(error)) from error
    command = [sys.executable, "-m", "pytest", "--all", "-rfEs", Path(__file__).parent / cases]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-20000:] + result.stderr[-4000:]
    if "SKIPPED" in result.stdout:
        pytest.skip(result.stdout[result.stdout.index("SKIPPED") :])
