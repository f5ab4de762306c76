"""PyTorch on an NVIDIA GPU at its best, as the rival of the OpenCL path."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from tools import networks
from tools.measure import median_ms
from tools.samples import Array, Arrays

Call = Callable[[], Any]


def configure() -> None:
    """True fp32, cuDNN's own search for its fastest algorithms, and weights that the compiler may fold."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch._inductor.config.freezing = True
    torch.set_grad_enabled(False)


def to_arrays(result: Tensor | tuple[Tensor, ...]) -> list[Array]:
    return [tensor.float().cpu().numpy() for tensor in (result if isinstance(result, tuple) else (result,))]


@dataclass
class Placed:
    module: nn.Module
    inputs: list[Tensor]

    def __call__(self) -> Any:
        return self.module(*self.inputs)

    def compiled(self) -> Call:
        # A break in the graph would quietly make the rival slower.
        module = torch.compile(self.module, dynamic=False, fullgraph=True)
        return lambda: module(*self.inputs)


def placed(module: nn.Module, network: networks.Network, device: str, dtype: Any, layout: Any) -> Placed:
    def moved(value: Tensor) -> Tensor:
        if not value.is_floating_point():
            return value.to(device)
        return value.to(device, dtype, memory_format=layout if value.dim() == 4 else torch.contiguous_format)

    module = copy.deepcopy(module).to(device, dtype, memory_format=layout)
    return Placed(module, [moved(value) for value in network.inputs.values()])


def candidates(network: networks.Network, device: str, half: bool) -> Iterator[Placed]:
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
    call: Call  # It keeps the weights alive.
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
    """One network. Data stays on the device and each run is waited for, as in `inlay bench --resident`."""

    def __init__(self, name: str, batch: int) -> None:
        torch.set_num_threads(1)  # Each process must make the very same weights.
        configure()
        self.network = networks.made_up(name, batch)
        self.eager: dict[bool, list[Placed]] = {}
        self.graphs: dict[tuple[str, bool], list[Captured]] = {}

    def load(self) -> None:
        """Starts CUDA, which takes seconds."""
        if torch.cuda.is_available():
            torch.zeros(1, device="cuda")

    def sample(self) -> tuple[Arrays, list[Array]]:
        """Inputs, and their outputs in fp32."""
        device = "cuda" if torch.cuda.is_available() else "cpu"
        exact = placed(self.network.module, self.network, device, torch.float32, torch.contiguous_format)
        return {port: value.numpy() for port, value in self.network.inputs.items()}, to_arrays(exact())

    def capture(self, half: bool) -> None:
        self.eager[half] = list(candidates(self.network, "cuda", half))
        self.graphs["replay", half] = [capture(form) for form in self.eager[half]]

    def compile(self, half: bool) -> None:
        """Replaying the compiled kernels spares them Python's guards, which `reduce-overhead` would not."""
        self.graphs["compiled", half] = [capture(self.eager[half][-1].compiled())]

    def outputs(self, rival: str, half: bool) -> list[list[Array]]:
        forms = self.graphs[rival, half]
        for form in forms:
            form.graph.replay()
        return [to_arrays(form.result) for form in forms]

    def median_ms(self, rival: str, half: bool, seconds: float) -> float:
        calls = (
            self.eager[half] if rival == "eager" else [form.graph.replay for form in self.graphs[rival, half]]
        )
        return min(waited_ms(call, seconds) for call in calls)
