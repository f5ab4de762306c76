"""PyTorch on an NVIDIA GPU at its best, as the rival of the OpenCL path."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from tools.measure import median_ms
from tools.networks import Network
from tools.samples import Array

Call = Callable[[], Any]


def configure() -> None:
    """True fp32, and cuDNN's own search for its fastest algorithms."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False


def to_arrays(result: Tensor | tuple[Tensor, ...]) -> list[Array]:
    return [tensor.float().cpu().numpy() for tensor in (result if isinstance(result, tuple) else (result,))]


def placed(module: nn.Module, network: Network, device: str, dtype: Any, layout: Any) -> Call:
    module = copy.deepcopy(module).to(device, dtype, memory_format=layout)
    inputs = [
        value.to(device, dtype, memory_format=layout) if value.is_floating_point() else value.to(device)
        for value in network.inputs.values()
    ]
    return lambda: module(*inputs)


def right_outputs(network: Network, device: str) -> list[Array]:
    return to_arrays(placed(network.module, network, device, torch.float32, torch.contiguous_format)())


def candidates(network: Network, device: str, half: bool) -> Iterator[Call]:
    """The network with batch norm folded, in each memory layout that could matter."""
    module, layouts = network.module, [torch.contiguous_format]
    if any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules()):
        module = fuse(module)
    if any(isinstance(layer, nn.Conv2d) for layer in module.modules()):
        layouts.append(torch.channels_last)
    for layout in layouts:
        yield placed(module, network, device, torch.float16 if half else torch.float32, layout)


def waited_ms(call: Call, seconds: float) -> float:
    return median_ms(lambda: (call(), torch.cuda.synchronize()), seconds)


@dataclass
class Captured:
    eager: Call
    graph: Any
    result: Any


def capture(call: Call) -> Captured:
    # cuDNN has to choose its algorithms before the capture, and off the default stream.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    return Captured(call, graph, result)


class TorchPeer:
    """Data stays on the device and each run is waited for, as in `inlay bench --resident`."""

    def __init__(self, network: Network, half: bool) -> None:
        self.forms = [capture(call) for call in candidates(network, "cuda", half)]

    def outputs(self) -> Iterator[list[Array]]:
        for form in self.forms:
            form.graph.replay()
            yield to_arrays(form.result)

    def eager_ms(self, seconds: float) -> float:
        return min(waited_ms(form.eager, seconds) for form in self.forms)

    def replay_ms(self, seconds: float) -> float:
        return min(waited_ms(form.graph.replay, seconds) for form in self.forms)
