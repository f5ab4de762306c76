import numpy as np
import pytest

from tools.driver import InlayError


def test_a_back_end_that_ran_nothing_is_not_verified(inlay, one_node_model):
    model = one_node_model("Softmax")
    with pytest.raises(InlayError, match="nothing ran on cpu") as failure:
        inlay.on_model("verify", model, None, {"cpu.exclude": ["Softmax"]})
    assert failure.value.status == 1


def test_a_random_model_is_verified_on_the_same_numbers(inlay, one_node_model):
    model = one_node_model("RandomUniformLike")
    assert "agree" in inlay.on_model("verify", model, None, {"backends": ["reference"]})


def test_each_process_draws_other_numbers_unless_it_has_a_seed(inlay, one_node_model):
    model, inputs = one_node_model("RandomNormalLike"), {"x": np.zeros((4, 4), np.float32)}
    assert not np.array_equal(*(inlay.run(model, inputs)[0] for _ in range(2)))
    assert np.array_equal(*(inlay.run(model, inputs, {"seed": 3})[0] for _ in range(2)))
