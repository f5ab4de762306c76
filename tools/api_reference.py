"""Makes the API reference from the public headers and their doc comments."""

import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cxxheaderparser import types
from cxxheaderparser.parser import CxxParser
from cxxheaderparser.visitor import NullVisitor

from tools.paths import ROOT

INCLUDE = ROOT / "include"
WIDTH = 110
NOTICE = "`./dev docs` generates this page from the headers. To change it, edit their doc comments."
NAMESPACES = {"inlay", "inlay::op", "inlay::opencl"}

# Each page's headers. A name that is declared under inlay/detail goes with the first header that includes it.
PAGES = {
    "result": "inlay/result.hpp",
    "inlay": "inlay/inlay.hpp",
    "generate": "inlay/generate.hpp",
    "builder": "inlay/builder.hpp",
    "ops": "inlay/ops/*.hpp",
    "policies": "inlay/memory/policies.hpp",
    "frame": "inlay/frame.hpp",
    "top_k": "inlay/top_k.hpp",
    "opencl": "inlay/opencl.hpp",
    "cache": "inlay/cache.hpp",
    "backend": "inlay/backend/backend.hpp",
    "delegate": "inlay/backend/delegate.hpp",
    "c": "inlay/inlay.h",
    "plugin": "inlay/plugin.h",
}
C_PAGES = {"c": "The C API", "plugin": "The C interface of plug-ins"}


@dataclass
class Entry:
    """One name at namespace scope, with all its overloads."""

    name: str
    lines: list[str] = field(default_factory=list)


def comment_lines(doxygen: str | None) -> list[str]:
    return [re.sub(r"^\s*///<?", "///", line) for line in (doxygen or "").splitlines()]


def spelled(value: Any) -> str:
    """A type or an expression, with the spacing that the headers use."""
    text = re.sub(r"\s*([{}])\s*", r"\1", value.format())
    text = re.sub(r"\s*(?<![<>=!])=(?!=)\s*", " = ", text)
    text = re.sub(r"(?<=\w) (?=[(*])", "", text).replace("requires(", "requires (")
    return re.sub(r"\s*(<<|&&|\|\||->)\s*", r" \1 ", text).replace(",.", ", .").replace(";", "; ")


def name_of(name: types.PQName) -> str:
    return "::".join(segment.format() for segment in name.segments)


def parameter(given: Any) -> str:
    dots = "..." if given.param_pack else ""
    if isinstance(given, types.TemplateTypeParam):
        text = f"{given.typekey}{dots} {given.name or ''}"
    elif given.name and not dots:
        text = given.type.format_decl(given.name)
    else:
        text = f"{given.type.format()}{dots} {given.name or ''}"
    return text.rstrip() + (f" = {spelled(given.default)}" if given.default else "")


def template_lines(template: Any) -> list[str]:
    if template is None:
        return []
    lines = [f"template <{', '.join(map(parameter, template.params))}>"]
    return (
        [*lines, f"  requires {spelled(template.raw_requires_pre)}"] if template.raw_requires_pre else lines
    )


def signature(function: Any) -> list[str]:
    def has(flag: str) -> bool:
        return bool(getattr(function, flag, False))

    words = [word for word in ("static", "virtual", "constexpr", "explicit") if has(word)]
    name, result = name_of(function.name), function.return_type.format() if function.return_type else ""
    words += ["operator", result] if function.operator == "conversion" else [result, name]
    endings = {
        " const": has("const"),
        f" {getattr(function, 'ref_qualifier', '')}": has("ref_qualifier"),
        " noexcept": function.noexcept is not None,
        " override": has("override"),
        " = 0": has("pure_virtual"),
        " = default": has("default"),
        " = delete": has("deleted"),
    }
    tail = ")" + "".join(text for text, applies in endings.items() if applies) + ";"
    head, parameters = " ".join(filter(None, words)) + "(", list(map(parameter, function.parameters))
    line = head + ", ".join(parameters) + tail
    if len(line) > WIDTH - 2:
        line = head + ",".join(f"\n    {text}" for text in parameters) + tail
    return [*template_lines(function.template), *line.splitlines()]


def variable(declared: Any) -> list[str]:
    words = "".join(f"{word} " for word in ("static", "constexpr") if getattr(declared, word))
    name = declared.name if isinstance(declared.name, str) else name_of(declared.name)
    value = spelled(declared.value) if declared.value else ""
    start = f" = {value}" if value else ""
    line = f"{words}{declared.type.format_decl(name)}{start};"
    return [
        *template_lines(getattr(declared, "template", None)),
        *textwrap.wrap(line, WIDTH - 2, subsequent_indent="    ", break_long_words=False),
    ]


class Collector(NullVisitor):
    """Gathers what one header declares in the public namespaces, without bodies and private members."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.namespaces: list[str] = []
        self.classes: list[list[str]] = []

    def add(self, name: str, declared: Any, lines: list[str]) -> None:
        lines = [*comment_lines(declared.doxygen), *lines]
        namespace = "::".join(self.namespaces)
        if self.classes:
            if getattr(declared, "access", None) in (None, "public"):
                self.classes[-1] += [f"  {line}" for line in lines]
        elif namespace in NAMESPACES:
            name = f"{namespace}::{name}".removeprefix("inlay::")
            self.entries.setdefault(name, Entry(name)).lines += lines

    def on_namespace_start(self, state: Any) -> None:
        self.namespaces.append("::".join(state.namespace.names))

    def on_namespace_end(self, state: Any) -> None:
        self.namespaces.pop()

    def on_class_start(self, state: Any) -> None:
        self.classes.append([])

    def on_class_end(self, state: Any) -> None:
        declared, members = state.class_decl, self.classes.pop()
        key, name = declared.typename.classkey, name_of(declared.typename)
        bases = ", ".join(
            f"public {name_of(base.typename)}" for base in declared.bases if base.access == "public"
        )
        head = [*template_lines(declared.template), f"{key} {name}{f' : {bases}' if bases else ''} {{"]
        self.add(
            name.partition("<")[0],
            declared,
            [*head, *([" public:"] if key == "class" else []), *members, "};"],
        )

    def on_function(self, state: Any, fn: Any) -> None:
        if len(fn.name.segments) == 1:  # Otherwise it defines a member, which its class lists.
            self.add(name_of(fn.name), fn, signature(fn))

    def on_class_method(self, state: Any, method: Any) -> None:
        self.add("", method, signature(method))

    def on_class_friend(self, state: Any, friend: Any) -> None:
        if friend.fn and friend.fn.operator:
            *template, first = signature(friend.fn)
            self.add("", friend.fn, [*template, f"friend {first}"])

    def on_variable(self, state: Any, v: Any) -> None:
        self.add(name_of(v.name).partition("<")[0], v, variable(v))

    def on_class_field(self, state: Any, f: Any) -> None:
        self.add("", f, variable(f))

    def on_using_alias(self, state: Any, using: Any) -> None:
        line = f"using {using.alias} = {using.type.format()};"
        self.add(using.alias, using, [*template_lines(using.template), line])

    def on_concept(self, state: Any, concept: Any) -> None:
        text = f"concept {concept.name} = {spelled(concept.raw_constraint)};"
        lines = text.replace("){", ") {\n  ", 1).replace("; }", ";\n}").replace("; ", ";\n  ").splitlines()
        self.add(concept.name, concept, [*template_lines(concept.template), *lines])

    def on_enum(self, state: Any, enum: Any) -> None:
        lines = [f"{enum.typename.format()}{f' : {enum.base.format()}' if enum.base else ''} {{"]
        for value in enum.values:
            note = " ".join(line[3:].strip() for line in comment_lines(value.doxygen))
            number = f" = {spelled(value.value)}" if value.value else ""
            lines.append(f"  {value.name}{number},{f'  ///< {note}' if note else ''}")
        self.add(name_of(enum.typename), enum, [*lines, "};"])


def entries_of(file: Path) -> list[Entry]:
    text = file.read_text()
    collector = Collector()
    if re.search(r"^namespace inlay(::op|::opencl)? \{", text, re.M):
        source = re.sub(r"^#(.*\\\n)*.*$", "", text, flags=re.M)
        source = re.sub(r"/\*(\w+)\*/(?=[,)])", r"\1", source)  # The names of unused parameters.
        CxxParser(str(file), source, collector).parse()
    macros = re.findall(r"((?:^///.*\n)+)(#define (INLAY_\w+)\(.*?\))", text, re.M)
    return [
        *collector.entries.values(),
        *(Entry(name, [*doc.splitlines(), line]) for doc, line, name in macros),
    ]


def included_by(header: Path) -> set[Path]:
    found, pending = set(), [header]
    while pending:
        if (file := pending.pop()) not in found and not file.name.endswith("-inl.hpp"):
            found.add(file)
            pending += (
                INCLUDE / name for name in re.findall(r"^#include <(inlay/.*?)>", file.read_text(), re.M)
            )
    return found


def preface(header: Path) -> list[str]:
    """The comment on the header as a whole, which stands before its namespace."""
    comments = re.findall(r"^//(?!/) ?(.*)$", header.read_text().partition("\nnamespace ")[0], re.M)
    return ["```text", *comments, "```", ""] if comments else []


def section(header: Path, entries: list[Entry]) -> list[str]:
    lines = [f"## `<{header.relative_to(INCLUDE)}>`", ""]
    if header.suffix == ".h":  # A C header has no bodies or private parts to leave out.
        source = re.sub(r"^.*NOLINT.*\n\n?", "", header.read_text(), flags=re.M)
        return [*lines, "```c", source.rstrip(), "```", ""]
    lines += preface(header)
    for entry in entries:
        lines += [f"### `{entry.name}`", "", "```cpp", *entry.lines, "```", ""]
    return lines


def pages() -> dict[Path, str]:
    """The text of the index and of each page, by path."""
    index = ["# API reference", "", NOTICE, ""]
    index += ["Names are in the namespace `inlay`. [The C++ API](api.md) explains how to use them.", ""]
    index += ["| Include | Declares |", "|---|---|"]
    made, taken = {}, set[Path]()
    for page, pattern in PAGES.items():
        lines, names = (
            [f"# Reference: {page}", "", f"{NOTICE} See also the [index](../reference.md).", ""],
            [],
        )
        for header in sorted(INCLUDE.glob(pattern)):
            private = sorted(
                file for file in included_by(header) - taken if "detail" in file.parts[len(INCLUDE.parts) :]
            )
            taken.update(private)
            merged: dict[str, Entry] = {}
            for entry in (entry for file in (header, *private) for entry in entries_of(file)):
                merged.setdefault(entry.name, Entry(entry.name)).lines += entry.lines
            lines += section(header, list(merged.values()))
            names += [name for name in merged if not name.startswith("operator")]
        made[ROOT / "docs" / "reference" / f"{page}.md"] = "\n".join(lines)
        anchors = {name: re.sub(r"\W", "", name.lower()) for name in sorted(names, key=str.lower)}
        links = ", ".join(f"[`{name}`](reference/{page}.md#{anchor})" for name, anchor in anchors.items())
        index.append(f"| [`<{pattern}>`](reference/{page}.md) | {links or C_PAGES[page]} |")
    return {ROOT / "docs" / "reference.md": "\n".join([*index, ""]), **made}
