"""Each way into a program, from a folder outside the checkout."""

import json
import re
import shutil
import subprocess

import pytest

from tests.packaging.consumers import (
    CXX,
    DIGITS,
    JOBS,
    WARNINGS,
    call,
    check_c_alone,
    check_cmake,
    check_pkg_config,
    check_scores,
    copy_consumer,
)
from tools.paths import BUILD, ROOT

pytestmark = pytest.mark.packaging


def symbols(library, *flags):
    """Pairs of kind and mangled name."""
    return re.findall(r"^[0-9a-f]+ (\w) (\S+)$", call("nm", "--defined-only", *flags, library), re.MULTILINE)


@pytest.fixture(scope="module")
def unpacked(repository, tmp_path_factory):
    """`meson dist`'s archive, configured as the checkout's own build is, so that ccache has its objects."""
    folder = tmp_path_factory.mktemp("unpacked")
    call("meson", "setup", folder / "dist", repository, "-Dtests=false", "-Dexamples=false")
    call("meson", "dist", "-C", folder / "dist", "--no-tests", "--formats", "gztar")
    (archive,) = (folder / "dist/meson-dist").glob("*.tar.gz")
    call("tar", "-xf", archive, cwd=folder)
    source = folder / archive.name.removesuffix(".tar.gz")
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    werror = next(option["value"] for option in options if option["name"] == "werror")
    call("meson", "setup", "build", "-Dtests=false", f"-Dwerror={str(werror).lower()}", cwd=source)
    return source


def install(source, kind, folder):
    """Moves the prefix afterwards, since nothing but the pkg-config file may depend on where it was."""
    # ccache has only the static library's objects. What a shared one exports is the same unoptimised.
    options = (f"-Ddefault_library={kind}", f"-Doptimization={2 if kind == 'static' else 0}")
    call("meson", "configure", "build", *options, f"-Dprefix={folder}/first", cwd=source)
    call("ninja", "-C", "build", JOBS, "install", cwd=source)
    (folder / "first").rename(folder / "prefix")
    return folder / "prefix"


def check_exports(prefix):
    """Exactly the public names: none of a dependency's, and none missing."""
    exported = {name for _, name in symbols(next(prefix.rglob("libinlay.so")), "--dynamic")}
    recorded = set(re.findall(r"FUNCTION\(\s*(inlay_\w+)", (ROOT / "tests/capi/abi.cpp").read_text()))
    assert {name for name in exported if not re.match(r"_Z(T[ISV])?N[KO]?5inlay", name)} == recorded
    assert [name for name in exported if re.search("flatbuffers|nlohmann|protozero|hwy|xnn", name)] == []
    defined = {name for kind, name in symbols(next(prefix.rglob("libinlay.a"))) if kind == "T"}
    public = {name for name in defined if re.match(r"_ZN[KO]?5inlay(?!6detail)", name)}
    assert len(public) > 100
    assert public - exported == set()


def check_installed(unpacked, kind, folder):
    consumer = copy_consumer(folder)
    prefix = install(unpacked, kind, folder)
    check_pkg_config(consumer, prefix, shared=kind != "static")
    check_cmake(consumer, prefix, kind)
    check_c_alone(folder, prefix, kind)
    assert "pixels" in call(prefix / "bin/inlay", "inspect", DIGITS)
    assert (prefix / "share/inlay/options.schema.json").read_text() == call(prefix / "bin/inlay", "schema")
    return prefix


def test_static_library_installed_from_the_archive(unpacked, tmp_path):
    check_installed(unpacked, "static", tmp_path)


def test_shared_library_installed_from_the_archive(unpacked, tmp_path):
    """Alone, then beside the static one: in one test, so that two workers do not compile the same files."""
    check_installed(unpacked, "shared", tmp_path / "shared")
    call("meson", "test", "-C", "build", "--no-rebuild", "--print-errorlogs", cwd=unpacked)
    check_exports(check_installed(unpacked, "both", tmp_path / "both"))


def test_subproject_from_a_git_url(repository, tmp_path):
    """With the CPU back end alone, which makes this the minimal program whose size the manual bounds."""
    consumer = copy_consumer(tmp_path)
    (consumer / "subprojects").mkdir()
    (consumer / "subprojects/inlay.wrap").write_text(
        f"[wrap-git]\nurl = {repository.as_uri()}\nrevision = main\n\n[provide]\ndependency_names = inlay\n"
    )
    options = ("--buildtype=release", "--force-fallback-for=inlay", "-Dinlay:opencl=false")
    call("meson", "setup", "build", *options, cwd=consumer)
    call("ninja", "-C", "build", JOBS, cwd=consumer)
    check_scores(consumer / "build/consumer")
    assert not [name for _, name in symbols(consumer / "build/consumer") if name.startswith("inlay_")]
    call("strip", "build/consumer", cwd=consumer)
    assert (consumer / "build/consumer").stat().st_size <= 4_000_000


def test_header_only_needs_no_link_flags(tmp_path):
    shutil.copytree(ROOT / "include", tmp_path / "include")
    shutil.copy(ROOT / "examples/build_a_graph.cpp", tmp_path)
    # A second unit, so that a definition that is not inline would clash.
    (tmp_path / "second.cpp").write_text("#include <inlay/header_only.hpp>\n")
    sources = ("build_a_graph.cpp", "second.cpp")
    call(*CXX, "-std=c++20", "-Iinclude", *WARNINGS, *sources, "-o", "program", cwd=tmp_path)
    call(tmp_path / "program")  # It checks its own result.


def test_an_old_language_level_gets_a_plain_message():
    command = [*CXX, "-std=c++17", "-E", f"-I{ROOT}/include", "-xc++", ROOT / "include/inlay/inlay.hpp"]
    assert "Inlay needs C++20" in subprocess.run(command, capture_output=True, text=True, check=False).stderr
