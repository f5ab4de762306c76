"""Builds from the wraps' archives, with no network, in the root that `./dev port wraps` makes.

It has a compiler and build tools, and no copy of any dependency. The builds are unoptimised, to save time.
"""

import os
import shutil

import pytest

from tests.packaging.consumers import JOBS, call, check_cmake, check_pkg_config, check_scores, copy_consumer
from tools.paths import CACHE

pytestmark = [pytest.mark.packaging, pytest.mark.large]

BARE = CACHE / "roots/bare"
ENTER = """
for folder in dev proc; do mount --rbind /$folder "$0/$folder"; done
mkdir -p "$0$PWD" && mount --bind "$PWD" "$0$PWD"
user=$1 && shift
exec chroot --userspec "$user" "$0" env -i -C "$PWD" PATH=/usr/bin "$@"
"""


@pytest.fixture
def inside(tmp_path):
    """Runs a command in that root, where tmp_path is the current folder and has the same name."""
    if not (BARE / "usr/bin/meson").exists():
        pytest.skip("./dev port wraps runs it")
    assert not any((BARE / "usr/include" / name).exists() for name in ("hwy", "CL", "xnnpack.h", "nlohmann"))
    unshare = [*(["sudo"] if os.geteuid() else []), "unshare", "--mount", "--net"]
    user = f"{os.getuid()}:{os.getgid()}"
    return lambda *command: call(*unshare, "sh", "-ec", ENTER, BARE, user, *command, cwd=tmp_path)


def test_meson_subproject(inside, source, archives, tmp_path):
    consumer = copy_consumer(tmp_path)
    shutil.copytree(archives, consumer / "subprojects/packagecache")
    source.rename(consumer / "subprojects/inlay")
    (consumer / "subprojects/inlay.wrap").write_text("[wrap-file]\n\n[provide]\ndependency_names = inlay\n")
    # Inlay would optimise itself in a debug build.
    inside("CMAKE=/absent", "meson", "setup", "consumer/build", "consumer", "--buildtype=plain")
    inside("ninja", "-C", "consumer/build", JOBS)
    check_scores(consumer / "build/consumer")


def test_cmake_fetch_content_and_then_an_installation(inside, source, archives, tmp_path):
    consumer = copy_consumer(tmp_path)
    shutil.copytree(archives, source / "subprojects/packagecache")
    call("tar", "-cf", "inlay.tar", "inlay", cwd=tmp_path)
    # With its assertions on, Inlay calls Highway's library, and so shows whether that was built into it.
    options = f"-DINLAY_MESON_OPTIONS=-Doptimization=0;-Db_ndebug=false;--prefix={tmp_path}/prefix"
    settings = (f"-DFETCH={tmp_path}/inlay.tar", "-DINLAY_OPENCL=OFF", options)
    inside("cmake", "-G", "Ninja", "-S", "consumer", "-B", "parent", *settings)
    inside("cmake", "--build", "parent")
    check_scores(tmp_path / "parent/consumer")

    inside("meson", "install", "-C", "parent/_deps/inlay-build/meson")
    prefix = tmp_path / "prefix"
    installed = [str(file.relative_to(prefix)) for file in prefix.rglob("*") if file.is_file()]
    assert [name for name in installed if "inlay" not in name] == []
    assert "hwy" not in next(prefix.rglob("inlay.pc")).read_text()
    check_pkg_config(consumer, prefix, shared=False)
    check_cmake(consumer, prefix, "static")
