"""The headers and the platform layer hold nothing that only GCC and Clang take."""

import re
import subprocess

import pytest

from tools.paths import ROOT

PLATFORM = ROOT / "src/platform"
HEADERS = sorted((ROOT / "include").rglob("*.h*"))
FILES = [*HEADERS, *sorted(PLATFORM.rglob("*.[ch]pp"))]

EXTENSION = re.compile(
    r"__attribute|__builtin|\b(gnu|clang)::|\b(__)?asm(?!/)|\b(__)?typeof|__int128|__restrict__|__extension__"
    r"|__PRETTY_FUNCTION__|\b_Float\d|__fp16|__bf16|__sync_|__atomic_|__gnu_|pragma +(GCC|clang)|_Pragma"
    r"|include_next|<(bits|ext)/|<cpuid\.h>|\bM_(PI|E|LN|SQRT)|\?\s*:(?!:)"
)
# Windows' `long` has 32 bits.
LONG = re.compile(r"(?<!long )\blong\b(?! long| double)|\b(?!202002L)\d+[uU]?[lL]\b")
# A condition that MSVC never meets.
NOT_MSVC = re.compile(
    r"(el)?if(def)?\b[^|]*?(?<!!)(defined\(|(?<=def ))(__GNUC__|__clang__|__MINGW\d\d__)[^|]*$"
)


def lines_for_msvc(source):
    """Without comments, strings and what only other compilers see."""
    code = re.sub(r""""(\\.|[^"\\\n])*"|//.*|/\*(.|\n)*?\*/""", "_", source)
    hidden = []
    for line in code.splitlines():
        directive = line.strip().removeprefix("#").strip() if line.lstrip().startswith("#") else ""
        if directive.startswith(("elif", "else", "endif")):
            hidden.pop()
        if directive.startswith(("if", "elif", "else")):
            hidden.append(bool(NOT_MSVC.match(directive)))
        if not any(hidden):
            yield line.strip()


def offences(files, pattern):
    return [
        f"{file.relative_to(ROOT)}: {line}"
        for file in files
        for line in lines_for_msvc(file.read_text())
        if pattern.search(line)
    ]


@pytest.mark.parametrize(
    ("source", "is_found"),
    [
        ("int x = __builtin_clz(y);", True),
        ("#if defined(__GNUC__)\n[[gnu::cold]]\n#endif", False),
        ("#if defined(__GNUC__)\n#else\n[[gnu::cold]]\n#endif", True),
        ("#if !defined(__GNUC__)\n[[gnu::cold]]\n#endif", True),
        ("#if defined(__GNUC__) || defined(_MSC_VER)\nasm();\n#endif", True),
        ("int x;  // __builtin_clz", False),
    ],
)
def test_the_search_sees_what_msvc_would(source, is_found):
    assert any(map(EXTENSION.search, lines_for_msvc(source))) == is_found


def test_extensions_are_used_only_where_the_compiler_is_known():
    assert len(FILES) > 200
    assert not offences(FILES, EXTENSION)


def test_nothing_relies_on_the_width_of_long():
    shared = [file for top in ("src", "kernels/cpu") for file in (ROOT / top).rglob("*.[ch]pp")]
    built_on_windows = [
        file
        for file in shared
        if not {"posix", "linux", "macos", "python"} & set(file.relative_to(ROOT).parts)
    ]
    assert not offences([*HEADERS, *built_on_windows], LONG)


def test_files_are_named_only_through_the_platform_layer():
    """On Windows the standard library takes a narrow path in another encoding."""
    sources = [file for file in (ROOT / "src").rglob("*.[ch]pp") if not file.is_relative_to(PLATFORM)]
    sources = [file for file in sources if not file.is_relative_to(ROOT / "src/python")]
    assert not offences([*HEADERS, *sources], re.compile(r"<(filesystem|fstream)>|\bfopen\b"))


def test_the_headers_are_pedantic_cpp_and_survive_the_macros_of_windows_h():
    """The standard headers come first, since those of this system need not survive them."""
    system = {name for file in HEADERS for name in re.findall(r"^#include <(\w+)>", file.read_text(), re.M)}
    public = [file for file in HEADERS if "detail" not in file.relative_to(ROOT).parts]
    source = "\n".join(
        [
            *(f"#include <{name}>" for name in sorted(system)),
            *(
                f"#define {name} @"
                for name in ("far", "near", "small", "interface", "IN", "OUT", "ERROR", "DELETE")
            ),
            "#define min(a, b) @\n#define max(a, b) @",
            "#include <inlay/header_only.hpp>",
            *(f"#include <{file.relative_to(ROOT / 'include')}>" for file in public),
        ]
    )
    command = [
        "c++",
        "-std=c++20",
        "-pedantic-errors",
        "-fsyntax-only",
        f"-I{ROOT / 'include'}",
        "-xc++",
        "-",
    ]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[:3000]
