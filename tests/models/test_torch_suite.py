"""PyTorch's operator samples and small Transformers models, through both exporters, against PyTorch."""

import collections
import functools
import warnings

import pytest

from tools import catalog
from tools.driver import on_backend
from tools.torch_suite import cases
from tools.torch_suite.cases import Verdict

pytestmark = pytest.mark.large

# An exporter that broke would otherwise leave nothing to fail.
LEAST_FILES = {
    "opinfo-torchscript": 1000,
    "opinfo-dynamo": 400,
    "models-torchscript": 70,
    "models-dynamo": 35,
}
# PoCL takes a second or so to compile each kernel.
ON_OPENCL = {"opinfo": 30, "models": 2}


@pytest.mark.parametrize("backend", ["reference", "cpu", "opencl"])
@pytest.mark.parametrize("group", cases.GROUPS)
def test_no_wrong_answer_and_no_needless_refusal(inlay, group, backend):
    catalog.exported(f"torch/{group}")
    chosen = cases.stored(group)
    assert len(chosen) >= LEAST_FILES[group]
    if backend == "opencl":
        places = cases.draw(group).permutation(len(chosen))[: ON_OPENCL[group.split("-")[0]]]
        chosen = [chosen[at] for at in places]
    findings = {
        case.name: case.judge(functools.partial(inlay.run, options=on_backend(backend))) for case in chosen
    }
    failures = [f"{name}: {finding.detail}" for name, finding in findings.items() if finding.verdict.failed]
    assert not failures, "\n".join(failures)

    counts = collections.Counter(finding.verdict for finding in findings.values())
    assert counts[Verdict.RIGHT] >= (1 if backend == "opencl" else 0.7 * len(chosen))
    if counts[Verdict.RIGHT] < len(chosen):
        command = f"./dev export torch --group {group} --check {backend}"
        warnings.warn(f"{cases.summary(counts)}. `{command}` lists them.", stacklevel=1)
