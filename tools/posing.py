"""Has an OpenCL driver of this machine pose as a GPU, through tests/backends/opencl/posing_layer.cpp."""

from tools.catalog import UnavailableError
from tools.paths import BUILD, CACHE

LAYER = BUILD / "tests" / "backends" / "opencl" / "posing_layer.so"
DRIVERS = ("system", "rusticl", "intel", "phone")


def only_driver(driver: str | None) -> dict[str, str]:
    """The variables that choose one which `./dev test` installs. None leaves the system's drivers."""
    if driver is None:
        return {}
    vendors = CACHE / "drivers" / driver / "vendors"
    if not any(vendors.glob("*.icd")):
        raise UnavailableError(f"needs {driver}, which ./dev test installs")
    return {"OCL_ICD_VENDORS": str(vendors), "RUSTICL_ENABLE": "llvmpipe"}


def environment(pose: str, driver: str | None = None) -> dict[str, str]:
    return {"OPENCL_LAYERS": str(LAYER), "INLAY_POSE": pose, **only_driver(driver)}


def on_driver(name: str) -> dict[str, str]:
    """The variables for one of DRIVERS. "phone" is Intel's runtime with a phone's limits."""
    if name == "phone":
        return environment("phone", "intel")
    return only_driver(None if name == "system" else name)
