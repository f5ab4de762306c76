"""Each case is a mistake that was shipped: by another runtime in cases, by Inlay in faults/wrong."""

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


DECODING = (
    "attention_25_window",
    "attention_with_sinks",
    "causal_conv_with_state",
    "four_bit_groups_out_of_order",
    "gqa_sliding_window_cache",
    "matmul_bnb4",
    "mha_past_sequence_length",
    "moe",
)
ONCE_REFUSED = [f"faults/refused/{name}" for name in DECODING]
ONCE_REFUSED += [name for name in cases_in("faults/refused") if "/tflite_" in name]
CONTROL_FLOW = (
    "empty_stack_of_open_items",
    "initialiser_given_at_run_time",
    "list_built_in_loop",
    "list_read_at_trip_number",
    "optional_carried_by_loop",
    "split_open_axis_to_list",
    "untaken_branch_does_not_fit",
)
ONCE_REFUSED += [f"faults/refused/{name}" for name in CONTROL_FLOW]
OPERATOR_FORMS = (
    "batch_norm_without_running_statistics",
    "dropout_kept_on",
    "eight_bit_float_weights",
    "legacy_crop",
    "legacy_image_scaler",
    "opset_27",
)
ONCE_REFUSED += [f"faults/refused/{name}" for name in OPERATOR_FORMS]


@pytest.mark.parametrize("backend", ["reference", "cpu", "opencl"])
@pytest.mark.parametrize("name", [*cases_in("cases"), *cases_in("faults/wrong"), *ONCE_REFUSED])
def test_case(inlay, name, backend):
    folder = catalog.shared(name)
    case = json.loads((folder / "case.json").read_text())
    inputs = {file.stem.removeprefix("input_"): np.load(file) for file in folder.glob("input_*.npy")}
    want = [np.load(folder / f"output_{index}.npy") for index in range(len(list(folder.glob("output_*"))))]
    options = merged(on_backend(backend, fallback=False), case["options"])
    got = inlay.run(next(folder.glob("model.*")), inputs, options)
    assert not Answer(want, [case["tolerance"]] * len(want)).complaints(got), case["rule"]
