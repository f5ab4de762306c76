"""Each case is a mistake that was shipped: by another runtime in cases, by Inlay in faults."""

import json

import numpy as np
import pytest

from tools import catalog
from tools.compare import Answer
from tools.driver import merged, on_backend
from tools.paths import SHARED


def cases_in(folder):
    """Without the folder there is still one test, to say that it is missing."""
    names = sorted(file.parent.name for file in SHARED.glob(f"{folder}/*/case.json")) or ["case.json"]
    return [f"{folder}/{name}" for name in names]


@pytest.mark.parametrize("backend", ["reference", "cpu", "opencl"])
@pytest.mark.parametrize("name", [*cases_in("cases"), *cases_in("faults/wrong"), *cases_in("faults/refused")])
def test_case(inlay, name, backend):
    folder = catalog.shared(name)
    case = json.loads((folder / "case.json").read_text())
    inputs = {file.stem.removeprefix("input_"): np.load(file) for file in folder.glob("input_*.npy")}
    want = [np.load(folder / f"output_{index}.npy") for index in range(len(list(folder.glob("output_*"))))]
    options = merged(on_backend(backend, fallback=False), case["options"])
    got = inlay.run(next(folder.glob("model.*")), inputs, options)
    assert not Answer(want, [case["tolerance"]] * len(want)).complaints(got), case["rule"]
