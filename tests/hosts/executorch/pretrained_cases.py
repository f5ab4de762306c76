"""Run by test_executorch.py."""

import pytest
import torch
from lowering import Lowered

from inlay_runtime.executorch import report
from tools import export, samples


def whole(make):
    try:
        network = make()
    except export.DownloadError as error:
        pytest.skip(str(error))
    lowered = Lowered(
        network.module, tuple(network.inputs.values()), {"fallback": "false"}, network.dynamic_shapes
    )
    assert (lowered.parts, lowered.host_operators, lowered.partitioner.left) == (1, set(), {})
    return lowered


def test_resnet50():
    resnet = whole(export.resnet50_network)
    for seed in (1, 2):
        resnet.check(torch.from_numpy(samples.images(1, seed=seed)))
    assert report().last_backends == "cpu"


def test_minilm_follows_the_batch_and_the_length():
    def bounded():
        network = export.minilm_network()
        axes = {0: torch.export.Dim("batch", max=4), 1: torch.export.Dim("length", max=128)}
        network.dynamic_shapes = {"values": (axes, axes, axes)}
        return network

    minilm = whole(bounded)
    for shape in [(2, 16), (1, 128), (1, 128), (3, 9)]:
        minilm.check(*map(torch.from_numpy, samples.sentences(*shape).values()))
    assert report().last_backends == "cpu"
