"""The wraps, as far as setting up a build shows. test_offline.py compiles them."""

import json
import shutil

import pytest

from tests.packaging.consumers import call

pytestmark = pytest.mark.packaging


def introspected(build, name):
    return json.loads((build / f"meson-info/intro-{name}.json").read_text())


def test_every_wrap_is_used_and_none_is_installed(source, archives):
    shutil.copytree(archives, source / "subprojects/packagecache")
    options = ("--wrap-mode=forcefallback", "--fatal-meson-warnings", "-Dxnnpack=false")
    call("meson", "setup", "build", *options, cwd=source)
    build = source / "build"
    used = {project["name"] for project in introspected(build, "projectinfo")["subprojects"]}
    assert used == {wrap.stem for wrap in source.glob("subprojects/*.wrap")}
    assert [file for file in introspected(build, "installed") if "/subprojects/" in file] == []
    assert "-lhwy" not in (build / "meson-private/inlay.pc").read_text()
