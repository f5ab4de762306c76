"""The hosts load Inlay into this process. Its dumps show what it ran, and where."""

import re
import sys

import pytest

from tools import hosts
from tools.paths import ROOT

sys.path += [str(ROOT / "tests/formats/onnx"), str(ROOT / "tests/formats/tflite"), str(ROOT / "tests/models")]


@pytest.fixture(autouse=True)
def libraries():
    if not hosts.DELEGATE.exists():
        pytest.skip("this build has -Dhosts=false")


class Dump:
    def __init__(self, folder):
        self.folder, self.options = folder, {"dump": {"dir": str(folder)}}

    def loads(self):
        return len(list(self.folder.glob("*")))

    def runs(self):
        return len(list(self.folder.glob("*/run_*")))

    def steps(self):
        """The operator and the back end of each step, in every model that was loaded."""
        graphs = "".join(path.read_text() for path in sorted(self.folder.glob("*/graph.dot")))
        return re.findall(r'label="(.*?)\\n.*?\\n(\w+)"', graphs)

    def operators(self):
        return sorted(operator for operator, _ in self.steps())


@pytest.fixture
def dump(tmp_path):
    return Dump(tmp_path / "dump")
