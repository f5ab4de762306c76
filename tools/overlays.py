"""Python packages that clash with the shared environment, each set in a folder to be put ahead of it."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools.paths import CACHE, ROOT


class InstallError(Exception):
    pass


def overlay(name: str) -> Path:
    """Installs tools/requirements-NAME.txt, without dependencies, unless this very version of it is in."""
    folder, wanted = CACHE / name, ROOT / "tools" / f"requirements-{name}.txt"
    installed = folder / "requirements.txt"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != wanted.read_text():
            print(f"Installing tools/{wanted.name} into {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            pip = [
                sys.executable,
                "-m",
                "pip",
                "install",
                "-q",
                "--no-deps",
                "--no-compile",
                "--no-cache-dir",
            ]
            if subprocess.run([*pip, "--target", str(folder), "-r", str(wanted)], check=False).returncode:
                raise InstallError(f"tools/{wanted.name} could not be installed")
            shutil.copyfile(wanted, installed)
    return folder


def executorch_environment() -> dict[str, str]:
    """For a process that imports ExecuTorch, and so its own PyTorch."""
    if subprocess.run([ROOT / "dev", "setup", "export"], check=False).returncode:
        raise InstallError("tools/requirements-export.txt could not be installed")
    folders = [str(overlay("executorch")), str(overlay("executorch-torch")), str(ROOT)]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))
    }
