"""What ./dev tells the users of other distributions, with stand-ins for their package managers."""

import os
import re
import subprocess

import pytest

from tools.paths import ROOT


def advice(folder, release, *packages):
    """For two calls, on a system that has only Meson."""
    (folder / "os-release").write_text(release)
    for manager in ("rpm", "pacman"):
        (folder / manager).write_text("#!/bin/bash\n[[ ${!#} == meson ]]\n")
        (folder / manager).chmod(0o755)
    script = 'source tools/packages.sh; os_release=$0; install_packages "$@"; install_packages "$@"'
    return subprocess.run(
        ["bash", "-euc", script, folder / "os-release", *packages],
        cwd=ROOT,
        env={"PATH": f"{folder}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        check=True,
    ).stderr


@pytest.mark.parametrize(
    ("release", "command"),
    [
        ("ID=fedora", "sudo dnf install gcc-c++ xnnpack-devel clang-tools-extra"),
        (
            'ID="rocky"\nID_LIKE="rhel centos fedora"',
            "sudo dnf install gcc-c++ xnnpack-devel clang-tools-extra",
        ),
        ("ID=arch", "sudo pacman -S --needed gcc clang"),
        ("ID=manjaro\nID_LIKE=arch", "sudo pacman -S --needed gcc clang"),
    ],
)
def test_it_names_what_is_missing_once(tmp_path, release, command):
    wanted = ("g++", "meson", "libxnnpack-dev", "clang-format-17", "clang-tidy-17", "libother-dev")
    lines = advice(tmp_path, release, *wanted).splitlines()
    assert [line.strip() for line in lines[1:]] == [
        command,
        "This also needs what Debian calls: libother-dev",
    ]


def test_it_is_silent_when_nothing_is_missing(tmp_path):
    assert advice(tmp_path, "ID=fedora", "meson") == ""


def test_it_knows_the_packages_of_the_build_and_the_tests(tmp_path):
    lists = re.findall(r"^(?:build|test)_packages=\(([^)]*)\)", (ROOT / "dev").read_text(), re.MULTILINE)
    assert len(lists) == 2
    assert "Debian calls" not in advice(tmp_path, "ID=arch", *" ".join(lists).split())
