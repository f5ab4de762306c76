"""What a phone has and Linux can imitate: little cores, and OpenCL under a vendor's name."""

import json
import os
import subprocess

import pytest


def devices(inlay, backend, *prefix, **variables):
    command = [*prefix, inlay.program, "devices", "--json"]
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    report = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    return [device for device in report["devices"] if device["backend"] == backend and device["available"]]


def test_little_cores_get_no_threads(inlay, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True, check=False).returncode:
        pytest.skip("a made-up /sys needs a mount namespace")
    if devices(inlay, "cpu")[0]["properties"]["threads"] == "1":
        pytest.skip("it needs two cores")
    cores = sorted(os.sched_getaffinity(0))
    for name in ("possible", "online"):
        (tmp_path / name).write_text(f"0-{cores[-1]}\n")
    for core in range(cores[-1] + 1):
        (tmp_path / f"cpu{core}").mkdir()
        (tmp_path / f"cpu{core}/cpu_capacity").write_text("1024\n" if core == cores[-1] else "380\n")
    inside = ("unshare", "-rm", "sh", "-c", 'mount --bind "$0" /sys/devices/system/cpu && exec "$@"')
    # No drivers, since PoCL ends the process when it cannot read the topology.
    found = devices(inlay, "cpu", *inside, tmp_path, OCL_ICD_VENDORS=tmp_path)
    assert found[0]["properties"]["threads"] == "1"


@pytest.fixture(scope="module")
def partial_opencl(inlay, tmp_path_factory):
    """A library with one of OpenCL's functions, which finds nothing."""
    assert devices(inlay, "opencl"), "this needs an OpenCL driver"
    library = tmp_path_factory.mktemp("partial") / "partial.so"
    source = b"int clGetPlatformIDs(unsigned room, void* ids, unsigned* count) { return -1001; }"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, check=True)
    return library


def test_a_host_with_a_part_of_opencl_does_not_hide_the_loader(inlay, partial_opencl):
    unchecked = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    assert devices(inlay, "opencl", LD_PRELOAD=partial_opencl, ASAN_OPTIONS=unchecked)


@pytest.mark.parametrize("name", ["libmali.so", "libGLES_mali.so", "libPVROCL.so"])
def test_opencl_is_found_under_a_vendors_name(inlay, partial_opencl, tmp_path, name):
    for hidden in ("libOpenCL.so.1", "libOpenCL.so"):
        (tmp_path / hidden).symlink_to(partial_opencl)
    assert not devices(inlay, "opencl", LD_LIBRARY_PATH=tmp_path)
    loader = subprocess.check_output(["cc", "-print-file-name=libOpenCL.so.1"], text=True).strip()
    (tmp_path / name).symlink_to(loader)
    assert devices(inlay, "opencl", LD_LIBRARY_PATH=tmp_path)
