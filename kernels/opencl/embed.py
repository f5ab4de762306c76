#!/usr/bin/env python3
"""Writes the C++ file that holds the OpenCL sources: embed.py OUTPUT.cpp FILE.cl..."""

import re
import sys
from pathlib import Path


def main() -> None:
    output, *sources = map(Path, sys.argv[1:])
    lines = [
        '#include "kernels/opencl/sources.hpp"',
        "std::string_view inlay::detail::opencl::embedded_source(std::string_view file) {",
    ]
    for source in sources:
        text = source.read_text(encoding="utf-8")
        if source.suffix == ".cl":
            # Comments would add to every program's size. Their lines stay, for a compiler's messages.
            text = re.sub(r"^ *//[^\\\n]*$", "", text, flags=re.M)
        lines.append(f'  if (file == "{source.name}") return R"opencl({text})opencl";')
    lines += ["  return {};", "}", ""]
    output.write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
