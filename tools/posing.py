"""Has an OpenCL driver of this machine pose as a GPU, through tests/backends/opencl/posing_layer.cpp."""

from tools.catalog import UnavailableError
from tools.paths import BUILD, CACHE

LAYER = BUILD / "tests" / "backends" / "opencl" / "posing_layer.so"


def environment(pose: str, driver: str | None = None) -> dict[str, str]:
    """`driver` is one that `./dev test` installs. Without it, the system's drivers pose."""
    variables = {"OPENCL_LAYERS": str(LAYER), "INLAY_POSE": pose}
    if driver is None:
        return variables
    vendors = CACHE / "drivers" / driver / "vendors"
    if not any(vendors.glob("*.icd")):
        raise UnavailableError(f"needs {driver}, which ./dev test installs")
    return {**variables, "OCL_ICD_VENDORS": str(vendors), "RUSTICL_ENABLE": "llvmpipe"}
