import re
import shutil
import subprocess

import pytest

from tests.packaging.consumers import call
from tools.catalog import UnavailableError
from tools.paths import CACHE, ROOT


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree as a git repository of one commit."""
    folder = tmp_path_factory.mktemp("repository") / "inlay"

    def ignored(parent, names):
        if parent == str(ROOT):
            return [name for name in names if name.startswith((".", "build"))]
        if parent == str(ROOT / "subprojects"):
            return [name for name in names if name != "packagefiles" and not name.endswith(".wrap")]
        return [name for name in names if name == "__pycache__"]

    shutil.copytree(ROOT, folder, ignore=ignored)
    identity = ("-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false")
    for command in (["init", "-b", "main"], ["add", "."], [*identity, "commit", "-m", "Inlay"]):
        call("git", *command, cwd=folder)
    return folder


@pytest.fixture
def source(repository, tmp_path):
    """A checkout that Meson may unpack wraps into."""
    call("git", "clone", repository, tmp_path / "inlay")
    return tmp_path / "inlay"


@pytest.fixture(scope="session")
def archives(repository, tmp_path_factory):
    """A folder with the archive of every wrap."""
    cache = CACHE / "wraps"
    cache.mkdir(parents=True, exist_ok=True)
    wraps = "".join(wrap.read_text() for wrap in repository.glob("subprojects/*.wrap"))
    if not all((cache / name).exists() for name in re.findall(r"source_filename = (.*)", wraps)):
        clone = tmp_path_factory.mktemp("download")
        call("git", "clone", repository, clone)
        (clone / "subprojects/packagecache").symlink_to(cache)
        if subprocess.run(["meson", "subprojects", "download"], cwd=clone, check=False).returncode:
            raise UnavailableError("the wraps' archives could not be downloaded")
    return cache
