"""Files past the limits are refused by name in 4 GiB of address space, and large ones below them run."""

import pytest

from tools.bench_limits import run_capped
from tools.extreme_models import LARGE, PAST_THE_LIMITS
from tools.paths import BUILD

pytestmark = pytest.mark.skipif(BUILD.name == "build-address", reason="ASan needs all the address space")


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_refused(inlay, name):
    make, words = PAST_THE_LIMITS[name]
    outcome = run_capped(inlay.program, make())
    assert outcome.status == 1, outcome.message
    assert words in outcome.message


@pytest.mark.parametrize("name", LARGE)
def test_large_graph_runs(inlay, name):
    outcome = run_capped(inlay.program, LARGE[name](4000))
    assert outcome.status == 0, outcome.message
