"""What the manual points at exists: pages, headings, files and members of public classes."""

import re

from project_includes import with_includes

from tools.pages import Page, manual
from tools.paths import ROOT

PAGES = manual(ROOT)


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.path.parent / name if name else page.path
    return target.exists() and (not anchor or anchor in Page(target).anchors())


def spans_like(pattern):
    found = [
        (page, match) for page in PAGES for span in page.code_spans() if (match := re.match(pattern, span))
    ]
    assert found
    return found


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in page.relative_links()]
    assert any("#" in link for _, link in links)
    assert not [f"{page.path.name}: {link}" for page, link in links if not leads_somewhere(page, link)]


def test_readme_lists_every_page_once():
    rows = [line for line in PAGES[0].prose.partition("## Manual")[2].splitlines() if line.startswith("|")]
    listed = re.findall(r"\(docs/([\w-]+\.md)\)", "\n".join(rows))
    assert sorted(listed) == [page.path.name for page in PAGES[1:]]


def test_named_files_exist():
    paths = spans_like(r"(?:include|src|kernels|tests|tools|examples)/[\w./*-]*\w/?$|<(inlay/[\w/.*-]+)>$")
    named = [(page, f"include/{match[1]}" if match[1] else match[0]) for page, match in paths]
    assert not [f"{page.path.name}: {path}" for page, path in named if not any(ROOT.glob(path))]


def test_named_members_exist():
    words_beside = {}
    for header in (ROOT / "include").rglob("*.hpp"):
        text = header.read_text()
        for name in re.findall(r"^(?:class|struct|enum class) (?:\[\[\w+\]\] )?(\w+)[^;\n]*\{", text, re.M):
            words_beside.setdefault(name, set()).update(re.findall(r"\w+", text))
    members = [(page, *match.groups()) for page, match in spans_like(r"(?:inlay::)?([A-Z]\w+)::(\w+)")]
    assert not [
        f"{page.path.name}: {owner}::{member}"
        for page, owner, member in members
        if owner != "Ort" and member not in words_beside.get(owner, ())
    ]


def test_public_names_come_from_the_headers_that_the_api_page_lists():
    table = Page(ROOT / "docs" / "api.md").prose.partition("## What is public")[2]
    cells = "".join(re.findall(r"^\| `<[^|]+", table, re.M))
    patterns = set(re.findall(r"<(.+?)>", cells)) - {"inlay/header_only.hpp"}
    headers = {file for file in (ROOT / "include").rglob("*.hpp") if not file.name.endswith("-inl.hpp")}
    listed = with_includes(headers & {file for name in patterns for file in (ROOT / "include").glob(name)})
    # A namespace that only declares a name ahead does not count.
    opens_public = re.compile(r"^namespace inlay(::op|::opencl)? \{(?!\nstruct \w+;\n\})", re.M)
    public = {file for file in headers if opens_public.search(file.read_text())}
    assert public
    assert not public - listed
