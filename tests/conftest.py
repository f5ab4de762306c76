"""Shared by every Python suite: the `inlay` fixture, and what happens when a model is absent."""

import os
import platform
import sys

import pytest

from tools import catalog, posing
from tools.driver import Inlay, InlayError, known_opencl_gap, on_backend
from tools.paths import PYTHON_PACKAGES

# `import inlay_runtime` finds the build folder's package, in the tests and in the processes that they start.
sys.path.insert(0, str(PYTHON_PACKAGES))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PYTHON_PACKAGES), os.environ.get("PYTHONPATH")]))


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


@pytest.fixture
def driver(request, monkeypatch, inlay):
    """Makes one of `posing.DRIVERS` the only driver of the processes that a test starts."""
    if request.param in ("intel", "phone") and platform.machine() != "x86_64":
        pytest.skip("Intel's runtime is for x86-64")
    for name, value in posing.on_driver(request.param).items():
        monkeypatch.setenv(name, value)
    devices = inlay.call("devices").stdout
    assert "opencl" in devices
    if request.param == "phone" and "posing as" not in devices:
        pytest.skip("needs an OpenCL loader with layers")
    return request.param


@pytest.fixture(scope="session")
def run_on_opencl(inlay):
    """Runs a model with every node on `opencl`. A known gap skips the test; any other refusal fails it."""

    def run(model, inputs, repeat=1):
        try:
            return inlay.run(model, inputs, on_backend("opencl", fallback=False), repeat)
        except InlayError as error:
            if error.status != 1 or not (gap := known_opencl_gap(error.message)):
                raise
            pytest.skip(gap)

    return run
