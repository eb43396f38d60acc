"""CUDA graphs: a frame's hundreds of small kernels in one launch."""

from collections.abc import Callable

import torch
from torch import Tensor

from semodepth.nn.network import DepthOutput

Forward = Callable[..., DepthOutput]
MAX_GRAPHS = 32  # sets of shapes; further ones run without a graph


class Graphed:
    """Runs each new set of shapes once as it is, captures it the second time, and replays it from then on.

    A result is valid until the next call, as all graphs share their memory.
    """

    def __init__(self, forward: Forward, device: torch.device) -> None:
        self._forward, self._device = forward, device
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self._seen: set[tuple[torch.Size, ...]] = set()
        self._replays: dict[tuple[torch.Size, ...], Forward] = {}

    def __call__(self, *inputs: Tensor) -> DepthOutput:
        shapes = tuple(tensor.shape for tensor in inputs)
        with torch.cuda.device(self._device):
            if shapes in self._seen and shapes not in self._replays and len(self._replays) < MAX_GRAPHS:
                self._replays[shapes] = self._capture(inputs)
            self._seen.add(shapes)
            if shapes in self._replays:
                return self._replays[shapes](*inputs)
            return self._forward(*(tensor.to(self._device) for tensor in inputs))

    def _capture(self, examples: tuple[Tensor, ...]) -> Forward:
        fixed, graph = [example.to(self._device, copy=True) for example in examples], torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._forward(*fixed)  # libraries set up their workspaces for each stream
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            output = self._forward(*fixed)

        def replay(*inputs: Tensor) -> DepthOutput:
            for target, source in zip(fixed, inputs, strict=True):
                target.copy_(source)
            graph.replay()
            return output

        return replay
