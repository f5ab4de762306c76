"""Writes the generated parts of the manual, and the generated files that are committed beside them."""

import json
import subprocess
from pathlib import Path

from tools import api_reference, opset_table, option_tables, schema_fields
from tools.catalog import UnavailableError
from tools.paths import BUILD, ROOT


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def options() -> dict[Path, str]:
    schema, page = output_of(BUILD / "inlay", "schema"), ROOT / "docs" / "options.md"
    return {
        ROOT / "schema" / "options.schema.json": schema,
        page: option_tables.filled(page.read_text(), json.loads(schema)),
    }


def operators() -> dict[Path, str]:
    generator = BUILD / "tests" / "docs" / "operator_page"
    if not generator.exists():
        raise UnavailableError("docs/operators.md is generated only in builds with OpenCL")
    return {ROOT / "docs" / "operators.md": output_of(generator)}


GENERATORS = {
    "reference": api_reference.pages,
    "options": options,
    "operators": operators,
    "opsets": opset_table.files,
    "fields": schema_fields.files,
}


def stale(files: dict[Path, str]) -> list[Path]:
    return [path for path, text in files.items() if not path.exists() or path.read_text() != text]


def main() -> None:
    for generate in GENERATORS.values():
        files = generate()
        for path in stale(files):
            path.parent.mkdir(exist_ok=True)
            path.write_text(files[path])
            print(f"Wrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
