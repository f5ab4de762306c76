"""Every node test with all its nodes on `opencl`, in fp32 and fp16, on each driver and as a phone."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from test_onnx_node_tests import ACCEPTED, FOLDER, check

from tools import posing, samples
from tools.driver import known_opencl_gap, on_backend

PARTS = 4
ERRORS = {"fp32": None, "fp16": samples.FP16_TOLERANCE}


def outcomes(names, folder):
    """Call it in a fresh process."""
    import inlay_runtime

    runtime = inlay_runtime.Runtime(**on_backend("opencl", fallback=False))
    # While it has a model, a runtime keeps the programs that it has compiled.
    _keeper = runtime.load(FOLDER / "abs" / "model.onnx")
    right, gaps, wrong = 0, 0, []
    for name in names:
        for precision, error in ERRORS.items():

            def run(path, inputs, precision=precision):
                with runtime.load(path, precision=precision) as model:
                    return model.run(inputs)

            try:
                check(run, folder, name, error)
                right += 1
            except (AssertionError, inlay_runtime.Error) as failure:
                if known_opencl_gap(str(failure)):
                    gaps += 1
                else:
                    wrong.append(f"{name} in {precision}: {str(failure)[:400]}")
    return right, gaps, wrong


@pytest.mark.large
@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("driver", posing.DRIVERS, indirect=True)
def test_right_answers(tmp_path, driver, part):
    names = ACCEPTED[part * len(ACCEPTED) // PARTS : (part + 1) * len(ACCEPTED) // PARTS]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        right, gaps, wrong = process.submit(outcomes, names, tmp_path).result()
    print(f"{driver}: {right} right, {gaps} in known gaps")
    assert not wrong, "\n".join(wrong)
    assert gaps < right / 4
