"""docs/operators.md lists every core operator."""

import re

from tools.paths import ROOT

PAGE = ROOT / "docs" / "operators.md"


def test_every_core_operator_is_listed():
    headers = "".join(path.read_text() for path in (ROOT / "include" / "inlay" / "ops").glob("*.hpp"))
    defined = set(re.findall(r'OpTraits traits\{\s*\.name = "(\w+)"', headers))
    listed = set(re.findall(r"`(\w+)`", PAGE.read_text().partition("## ONNX")[0]))
    assert "Conv" in defined
    assert defined <= listed, "add the others to sample_nodes.cpp"
