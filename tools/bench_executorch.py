"""One row of `./dev bench hosts`, as JSON. It has its own process, since ExecuTorch pins its PyTorch.

ExecuTorch alone runs with its XNNPACK back end. Inlay alone runs the same model's ordinary ONNX export.
"""

import argparse
import json
import math
from collections.abc import Callable
from typing import Any

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from executorch.runtime import Runtime

from inlay_runtime.executorch import InlayPartitioner, register, report
from tools import catalog, export
from tools.compare import right_answer
from tools.driver import Inlay
from tools.measure import median_ms, wait_until_idle

NETWORKS = {"resnet50": export.resnet50_network, "minilm": export.minilm_network}


def lowered(module: Any, tensors: tuple[Any, ...], partitioner: Any) -> Callable[[], Any]:
    edge = to_edge_transform_and_lower(torch.export.export(module, tensors), partitioner=[partitioner])
    method = Runtime.get().load_program(edge.to_executorch().buffer).load_method("forward")
    return lambda: method.execute(tensors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=NETWORKS)
    parser.add_argument("threads", type=int)
    parser.add_argument("rounds", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("options", type=json.loads)
    settings = parser.parse_args()
    model, network = catalog.load(settings.model), NETWORKS[settings.model]()
    answer = right_answer(model)
    tensors = tuple(torch.from_numpy(model.inputs[name]) for name in network.inputs)
    _unsafe_reset_threadpool(settings.threads)
    register(settings.options)
    partitioners = XnnpackPartitioner(), InlayPartitioner({"host.fallback": False})
    calls = [lowered(network.module, tensors, partitioner) for partitioner in partitioners]
    for call in calls:
        answer.check([output.numpy() for output in call()])
    if report().runs != 1:
        raise SystemExit(f"Inlay ran {report().runs} parts of {settings.model}, and not the whole")

    best = [math.inf] * 3
    for _ in range(settings.rounds):
        wait_until_idle()
        figures, outputs = Inlay().bench(
            model.path, model.inputs, settings.options, "--seconds", str(settings.seconds)
        )
        answer.check(outputs)
        times = [figures["median_ms"]]
        for call in calls:
            wait_until_idle()
            times.append(median_ms(call, settings.seconds))
        best = list(map(min, best, times))
    print(json.dumps([time * 1e3 for time in best]))


if __name__ == "__main__":
    main()
