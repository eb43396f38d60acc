"""CUDA graphs: a frame's hundreds of small kernels in one launch."""

import logging
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from semodepth.errors import first_line
from semodepth.nn.network import DepthOutput

log = logging.getLogger(__name__)

Forward = Callable[..., DepthOutput]
MAX_GRAPHS = 32  # sets of shapes; further ones run without a graph
TOLERANCE = 0.01  # mean relative difference in depth; atomic sums and bf16 keep two runs from being equal


class Graphed:
    """Runs each new set of shapes once as it is, captures it the second time, and replays it from then on.

    If a capture fails, or its replay gives other depth, a warning says so and no more are tried.
    A result is valid until the next call, as all graphs share their memory.
    """

    def __init__(self, forward: Forward, device: torch.device) -> None:
        self._forward, self._device, self._room = forward, device, MAX_GRAPHS
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self._seen: set[tuple[torch.Size, ...]] = set()
        self.replays: dict[tuple[torch.Size, ...], Forward] = {}

    def __call__(self, *inputs: Tensor) -> DepthOutput:
        shapes = tuple(tensor.shape for tensor in inputs)
        with torch.cuda.device(self._device):
            if shapes in self._seen and shapes not in self.replays and len(self.replays) < self._room:
                try:
                    self.replays[shapes] = self._capture(inputs)
                except Exception as error:  # whatever it was, the plain run below shows whether it matters
                    log.warning("A CUDA graph could not be used (%s). Carrying on without, slower.", first_line(error))
                    self._give_up()
            self._seen.add(shapes)
            if shapes in self.replays:
                return self.replays[shapes](*inputs)
            return self._forward(*(tensor.to(self._device) for tensor in inputs))

    def _capture(self, examples: tuple[Tensor, ...]) -> Forward:
        fixed, graph = [example.to(self._device, copy=True) for example in examples], torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):  # which also restores the caller's stream, as a failed capture does not
            expected = self._forward(*fixed).depth  # libraries set up their workspaces for each stream
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                output = self._forward(*fixed)

        def replay(*inputs: Tensor) -> DepthOutput:
            for target, source in zip(fixed, inputs, strict=True):
                target.copy_(source)
            graph.replay()
            return output

        if not (replay(*examples).depth / expected - 1).abs().mean() <= TOLERANCE:
            raise ArithmeticError("its replay gave other depth")
        return replay

    def _give_up(self) -> None:
        """A capture that broke off leaves the device's random generator unusable until another one has ended."""
        self._room, mark = 0, torch.zeros(1, device=self._device)
        with (
            suppress(RuntimeError),
            torch.cuda.stream(self._stream),
            torch.cuda.graph(torch.cuda.CUDAGraph(), capture_error_mode="thread_local"),
        ):
            mark.zero_()
