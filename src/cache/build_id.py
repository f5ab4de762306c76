"""Writes the C++ file that defines build_id(): a hash of the library's sources and its architecture."""

import hashlib
import sys
from pathlib import Path


def library_sources(root: Path) -> list[Path]:
    users = {root / "src/capi", root / "src/cli", root / "src/python"}
    files = (path for folder in ("include", "src", "kernels") for path in (root / folder).rglob("*"))
    return sorted(
        path
        for path in files
        if path.suffix in {".hpp", ".cpp", ".cl", ".ptx"} and users.isdisjoint(path.parents)
    )


def main(root: Path, output: Path, depfile: Path, options: list[str]) -> None:
    sources = [*library_sources(root), root / "schema/inlay.fbs"]
    digest = hashlib.sha256(" ".join(options).encode())
    for path in sources:
        digest.update(path.relative_to(root).as_posix().encode() + b"\0" + path.read_bytes())
    output.write_text(
        '#include "src/formats/common/digest.hpp"\n'
        f"std::uint64_t inlay::detail::store::build_id() {{ return 0x{digest.hexdigest()[:16]}U; }}\n"
    )
    names = [str(path).replace(" ", "\\ ") for path in (output, *sources)]
    depfile.write_text(f"{names[0]}: {' '.join(names[1:])}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
