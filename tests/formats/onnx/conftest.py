import re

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


# PoCL takes seconds to compile each form of attention, and other tests run the kernels that these reach.
RARELY_ON_OPENCL = re.compile(
    r"over_a_cache_is_one_node|a_past_with_limits|in_a_shared_buffer|masked_fill_is_fused(?!.*twice)"
)


def pytest_itemcollected(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if parameters.get("check_on_each") == "opencl" and RARELY_ON_OPENCL.search(item.name):
        item.add_marker(pytest.mark.large)
