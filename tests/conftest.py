"""Shared by every Python suite: the `inlay` fixture, and what happens when a model is absent."""

import os
import re
import sys

import pytest

from tools import catalog
from tools.driver import Inlay, InlayError, on_backend
from tools.paths import PYTHON_PACKAGES

# `import inlay_runtime` finds the build folder's package, in the tests and in the processes that they start.
sys.path.insert(0, str(PYTHON_PACKAGES))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PYTHON_PACKAGES), os.environ.get("PYTHONPATH")]))

# Why `opencl` may leave a node to another back end.
OPENCL_GAPS = re.compile(
    r"(does not take|takes no) .*(float64|uint64|bfloat16)"
    r"|no OpenCL kernel for (Det|GridSample|MaxRoiPool|Pow on these types|RoiAlign)"
    r"|the size of its result depends on the data|ranks rows of a known length"
)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked large")


def is_large(item):
    """Marked so, or given the name of a model that takes PyTorch to make."""
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    exported = any(isinstance(value, str) and value in catalog.EXPORTED_MODELS for value in values)
    return exported or item.get_closest_marker("large") is not None


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        for item in filter(is_large, items):
            item.add_marker(pytest.mark.skip(reason="slow, or needs PyTorch; ./dev test --all runs it"))


@pytest.fixture(autouse=True)
def exports_need_all(request, monkeypatch):
    """Keeps a test that lacks its mark from downloading PyTorch, or passing only where that was done."""
    if not request.config.getoption("--all"):
        monkeypatch.setattr(catalog, "exported", lambda name: pytest.fail(f"mark it large: it needs {name}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except catalog.UnavailableError as error:
        if os.environ.get("CI") == "true" and not isinstance(error, catalog.NoSharedFolderError):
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
