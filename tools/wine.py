"""Drives inlay.exe under Wine, in the environment that `./dev port windows` sets."""

from dataclasses import dataclass
from pathlib import Path

from tools.driver import Inlay
from tools.paths import ROOT

WINDOWS_BUILD = ROOT / "build-windows"


@dataclass(frozen=True)
class WindowsInlay(Inlay):
    program: Path = WINDOWS_BUILD / "inlay.exe"
    launcher: tuple[str, ...] = ("wine",)
