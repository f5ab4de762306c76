"""The generation benchmark refuses wrong tokens, and measures divergence rightly."""

import numpy as np
import pytest

from tools.bench_generate import WrongTokensError, check, divergence
from tools.generators import Outcome


def judged(*shortfalls):
    return Outcome([7, 8, 9], 1, 1, 1, 1, shortfalls={(7, 8, 9): list(shortfalls)})


def test_a_close_second_passes_only_with_narrow_weights():
    close = judged(0, 0.01, 0)
    check(close, close, exact=False)
    with pytest.raises(WrongTokensError, match="1 of 3 tokens"):
        check(close, close, exact=True)


@pytest.mark.parametrize("shortfall", [3, np.nan])
def test_an_unlikely_token_never_passes(shortfall):
    with pytest.raises(WrongTokensError):
        check(judged(0, 0, 0), judged(0, shortfall, 0), exact=False)


def test_divergence_is_from_the_first_distribution():
    want, got = np.log([[0.5, 0.5], [0.2, 0.8]]), np.log([[0.9, 0.1], [0.2, 0.8]])
    assert divergence(want + 700, got) == pytest.approx(np.log(5 / 3) / 2)
