"""Writes the C++ constants that name a schema's fields, from the output of `flatc --binary --schema`.

flatc's own C++ would verify a whole buffer at once, where FlatTable verifies each field as it is read. The
header is committed, so that only a change of the schema needs flatc.
"""

import re
import shutil
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.catalog import UnavailableError
from tools.paths import ROOT

# BaseType in FlatBuffers' reflection.fbs. The field numbers below are from there too.
INT, LONG, FLOAT, STRING, VECTOR, OBJECT = 7, 9, 11, 13, 14, 15
DEPRECATED = 6

# By a field's type and that of its elements: all that SectionWriter can write.
FIELD_TYPES = {
    (LONG, 0): "Scalar<std::int64_t>",
    (FLOAT, 0): "Scalar<float>",
    (STRING, 0): "Text",
    (OBJECT, 0): "Child",
    (VECTOR, INT): "List<std::int32_t>",
    (VECTOR, LONG): "List<std::int64_t>",
    (VECTOR, FLOAT): "List<float>",
    (VECTOR, OBJECT): "Children",
}


@dataclass(frozen=True)
class Table:
    """A table of the binary schema. Python's flatbuffers package has no reader for it."""

    data: bytes
    start: int

    def read(self, code: str, position: int) -> int:
        return int(struct.unpack_from("<" + code, self.data, position)[0])

    def follow(self, position: int) -> int:
        return position + self.read("I", position)

    def offset(self, field: int) -> int:
        vtable, slot = self.start - self.read("i", self.start), 4 + 2 * field
        return self.read("H", vtable + slot) if slot < self.read("H", vtable) else 0

    def number(self, field: int, code: str) -> int:
        return self.read(code, self.start + self.offset(field)) if self.offset(field) else 0

    def target(self, field: int) -> int:
        return self.follow(self.start + self.offset(field))

    def children(self, field: int) -> list["Table"]:
        start = self.target(field)
        return [Table(self.data, self.follow(start + 4 + 4 * i)) for i in range(self.read("I", start))]

    @property
    def name(self) -> str:
        """Without its namespace."""
        start = self.target(0)
        return self.data[start + 4 : start + 4 + self.read("I", start)].decode().rpartition(".")[2]


def field_constant(field: Table) -> str:
    declared = Table(field.data, field.target(1))
    kind = FIELD_TYPES.get((declared.number(0, "b"), declared.number(1, "b")))
    has_default = field.number(4, "q") or field.number(5, "q")
    if kind is None or has_default:
        sys.exit(f"field '{field.name}' has a type or a default that SectionWriter cannot write")
    return f"inline constexpr flat::{kind} {field.name}{{{field.number(2, 'H')}}};"


def namespace(declaration: Table, lines: list[str]) -> list[str]:
    name = re.sub(r"(?<=.)([A-Z])", r"_\1", declaration.name).lower()
    return ["", f"namespace {name} {{", *lines, f"}}  // namespace {name}"]


def header(data: bytes) -> str:
    schema = Table(data, int.from_bytes(data[:4], "little"))
    lines = [
        "// Generated from schema/inlay.fbs by `./dev docs`.",
        "#pragma once",
        "",
        '#include "src/formats/flat/flat_table.hpp"',
        "",
        "namespace inlay::detail::store::schema {",
    ]
    for table in schema.children(0):
        in_use = [field for field in table.children(1) if not field.number(DEPRECATED, "B")]
        lines += namespace(table, [field_constant(field) for field in in_use])
    for enum in schema.children(1):
        values = enum.children(1)
        lines += namespace(
            enum, [f"inline constexpr std::int64_t {v.name} = {v.number(1, 'q')};" for v in values]
        )
    return "\n".join([*lines, "", "}  // namespace inlay::detail::store::schema", ""])


def files() -> dict[Path, str]:
    if not shutil.which("flatc"):
        raise UnavailableError("flatc is not installed")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["flatc", "--binary", "--schema", "-o", folder, ROOT / "schema/inlay.fbs"], check=True)
        return {ROOT / "src/formats/inlay/schema_fields.hpp": header(Path(folder, "inlay.bfbs").read_bytes())}
