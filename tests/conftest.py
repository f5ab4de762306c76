"""Shared by every Python suite: the `inlay` fixture, and what happens when a model is absent."""

import os
import re

import pytest

from tools.catalog import UnavailableError
from tools.driver import Inlay, InlayError, on_backend

# Why `opencl` may leave a node to another back end.
OPENCL_GAPS = re.compile(
    r"(does not take|takes no) .*(float64|uint64|bfloat16)|takes no int16 for input"
    r"|no OpenCL kernel for (DFT|Det|GridSample|MaxRoiPool|Pow on these types|RoiAlign)"
    r"|the size of its result depends on the data|has no third spatial axis|ranks rows of a known length"
)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked large")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("large")])
        items[:] = [item for item in items if not item.get_closest_marker("large")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except UnavailableError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session")
def inlay():
    return Inlay()


@pytest.fixture(scope="session")
def run_on_opencl(inlay):
    """Runs a model with every node on `opencl`. A known gap skips the test; any other refusal fails it."""

    def run(model, inputs, repeat=1):
        try:
            return inlay.run(model, inputs, on_backend("opencl", fallback=False), repeat)
        except InlayError as error:
            reasons = re.findall(r"\): opencl: (.*)", error.message)
            if error.status != 1 or not reasons or not all(map(OPENCL_GAPS.search, reasons)):
                raise
            pytest.skip(reasons[0])

    return run
