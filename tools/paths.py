"""Where things are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("INLAY_BUILD") or ROOT / "build")
PYTHON_PACKAGES = Path(os.environ.get("INLAY_PYTHON_PACKAGES") or BUILD / "src/python")
SHARED = ROOT.parent / "shared"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "inlay"
