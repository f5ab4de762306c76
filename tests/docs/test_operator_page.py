"""docs/operators.md says what the code does."""

import re
import subprocess

from tools.catalog import UnavailableError
from tools.paths import BUILD, ROOT

PAGE = ROOT / "docs" / "operators.md"
GENERATOR = BUILD / "tests" / "docs" / "operator_page"


def test_page_is_current():
    if not GENERATOR.exists():
        raise UnavailableError("the page is generated only in builds with OpenCL")
    generated = subprocess.run([GENERATOR], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert PAGE.read_text() == generated, f"run {GENERATOR} > {PAGE}"


def test_every_core_operator_is_listed():
    headers = "".join(path.read_text() for path in (ROOT / "include" / "inlay" / "ops").glob("*.hpp"))
    defined = set(re.findall(r'OpTraits traits\{\s*\.name = "(\w+)"', headers))
    listed = set(re.findall(r"`(\w+)`", PAGE.read_text().partition("## ONNX")[0]))
    assert "Conv" in defined
    assert defined <= listed, "add the others to sample_nodes.cpp"
