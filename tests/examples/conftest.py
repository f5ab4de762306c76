import subprocess
from pathlib import Path

import pytest

from tools.catalog import UnavailableError
from tools.paths import BUILD


@pytest.fixture(scope="session")
def example():
    """Runs an example, checks its exit status, and gives its output, or for a failure its message."""

    def run(name, *arguments, status=0):
        command = [BUILD / "examples" / name, *arguments]
        result = subprocess.run(command, capture_output=True, timeout=300)
        assert result.returncode == status, result.stderr
        return (result.stderr if status else result.stdout).decode()

    return run


def packaged(package, path):
    if not Path(path).exists():
        raise UnavailableError(f"needs the Debian package {package}")
    return Path(path)


@pytest.fixture(scope="session")
def portrait():
    """The US Navy's portrait of Grace Hopper, as Matplotlib ships it."""
    return packaged("python-matplotlib-data", "/usr/share/matplotlib/mpl-data/sample_data/grace_hopper.jpg")


@pytest.fixture(scope="session")
def sentence():
    """Three seconds of Sense and Sensibility, read for LibriVox, as CMU Sphinx ships it."""
    name = "sense_and_sensibility_01_austen_64kb-0880.wav"
    return packaged("pocketsphinx-testdata", f"/usr/share/pocketsphinx/test/data/librivox/{name}")
