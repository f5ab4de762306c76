import pytest
from onnx_models import Checker

from tools.driver import on_backend


@pytest.fixture
def check(inlay, tmp_path):
    return Checker(inlay, tmp_path)


@pytest.fixture(params=["reference", "cpu", "opencl"])
def check_on_each(inlay, tmp_path, request):
    """Once for each back end, which must take every node."""
    return Checker(inlay, tmp_path, on_backend(request.param, fallback=False))
