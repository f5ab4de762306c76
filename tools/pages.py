"""Reads the manual's Markdown. As a script, writes the one whole program on a page to a source file."""

import argparse
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(
    r"^ *(?P<fence>`{3,}|~{3,}) *(?P<language>[^\s`]*).*\n(?P<code>(?:.*\n)*?) *(?P=fence) *$", re.MULTILINE
)
CODE_SPAN = re.compile(r"`([^`]+)`")
LINK = re.compile(r"\]\(([^)\s]+)\)")
HEADING = re.compile(r"^#+ +(.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int  # Of its first line of code.
    language: str
    code: str

    def __str__(self) -> str:
        return f"{self.page.name}:{self.line}"

    @property
    def is_program(self) -> bool:
        return re.search(r"^int main\(", self.code, re.MULTILINE) is not None

    def located(self, code: str | None = None) -> str:
        """The code, behind a marker that has the compiler report places in the page."""
        path = self.page.as_posix().replace('"', r"\"")
        return f'#line {self.line} "{path}"\n{self.code if code is None else code}'


class Page:
    def __init__(self, path: Path) -> None:
        text = path.read_text(encoding="utf-8")
        self.path = path
        self.blocks = [
            Block(
                path, text.count("\n", 0, at.start("code")) + 1, at["language"], textwrap.dedent(at["code"])
            )
            for at in FENCE.finditer(text)
        ]
        self.prose = FENCE.sub("", text)

    def code_spans(self) -> list[str]:
        return CODE_SPAN.findall(self.prose)

    def relative_links(self) -> list[str]:
        return [link for link in LINK.findall(CODE_SPAN.sub("", self.prose)) if not re.match(r"\w+:", link)]

    def anchors(self) -> set[str]:
        """As GitHub names headings. A repeated heading's numbered anchor is too fragile to link to."""
        return {
            re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in HEADING.findall(self.prose)
        }


def manual(root: Path) -> list[Page]:
    return [Page(path) for path in (root / "README.md", *sorted((root / "docs").glob("*.md")))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("source", type=Path)
    arguments = parser.parse_args()
    programs = [block for block in Page(arguments.page).blocks if block.is_program]
    if len(programs) != 1:
        parser.error(f"{arguments.page} has {len(programs)} whole programs, not one")
    arguments.source.write_text(programs[0].located(), encoding="utf-8")


if __name__ == "__main__":
    main()
