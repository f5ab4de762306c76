"""Shared by every Python suite: the `inlay` fixture, and what happens when a model is absent."""

import os

import pytest

from tools.catalog import UnavailableError
from tools.driver import Inlay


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
