"""The rule by which whole quantised models are judged."""

import math

import pytest

from tools.compare import quantised_tolerance


@pytest.mark.parametrize(("move", "allowed"), [(0, 0.03), (0.1, 0.2), (0.6, 0.25), (math.inf, 0.25)])
def test_an_unsteady_oracle_cannot_excuse_everything(move, allowed):
    assert quantised_tolerance(move) == allowed
