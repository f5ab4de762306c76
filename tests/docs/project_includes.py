"""Follows `#include` lines within the project."""

from tools.lint import direct_includes
from tools.paths import ROOT


def with_includes(files):
    found, pending = set(), list(files)
    while pending:
        if (file := pending.pop()) not in found:
            found.add(file)
            pending += direct_includes(file, (ROOT, ROOT / "include"))
    return found
