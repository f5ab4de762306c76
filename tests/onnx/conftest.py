import pytest
from onnx_models import Checker


@pytest.fixture
def check(inlay, tmp_path):
    return Checker(inlay, tmp_path)
