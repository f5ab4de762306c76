"""The generated parts of the manual say what the code does."""

import re

import pytest

from tools import api_reference, docs
from tools.paths import ROOT


@pytest.mark.parametrize("part", docs.GENERATORS)
def test_it_is_current(part):
    assert not docs.stale(docs.GENERATORS[part]()), "run ./dev docs"


def reference():
    return "".join(path.read_text() for path in (ROOT / "docs/reference").glob("*.md"))


def test_every_public_header_has_a_page():
    include = ROOT / "include"
    public = {file for file in include.rglob("*.h*") if "detail" not in file.relative_to(include).parts}
    covered = {file for pattern in api_reference.PAGES.values() for file in include.glob(pattern)}
    assert public - covered == {include / "inlay/header_only.hpp"}  # It declares nothing of its own.
    assert {path.stem for path in (ROOT / "docs/reference").iterdir()} == set(api_reference.PAGES)


def test_every_public_type_is_in_the_reference():
    """Finds the types without the generator's parser."""
    defined = set()
    for header in (ROOT / "include").rglob("*.hpp"):
        text = re.sub(
            r"(?ms)^namespace (inlay::)?detail\b.*?^\}  // namespace (inlay::)?detail", "", header.read_text()
        )
        if not header.name.endswith("-inl.hpp"):
            defined.update(
                re.findall(r"^(?:class|struct|enum class) (?:\[\[\w+\]\] )?(\w+) [^;\n]*\{", text, re.M)
            )
    assert {"BackendContext", "Delegate", "GraphBuilder", "PoolAllocator", "ErrorCode", "Options"} <= defined
    assert not defined - set(re.findall(r"^### `(?:\w+::)?(\w+)`", reference(), re.M))


def test_the_reference_has_members_and_comments_but_nothing_private():
    text = reference()
    assert '  /// In order of preference.\n  std::vector<std::string> backends = {"cpu"};' in text
    assert "  virtual Status before_unload(std::uint64_t model);" in text
    assert not re.search(r"\bstate_\b", text)
