"""A network on PyTorch."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from threading import Lock
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from semodepth.config import NetworkConfig
from semodepth.errors import InputError
from semodepth.inference.fused import fuse
from semodepth.inference.graphs import Forward, Graphed
from semodepth.inference.hardware import DTYPES, choose_device, choose_precision
from semodepth.inference.heap import Heap
from semodepth.inputs import Inputs
from semodepth.nn import DepthOutput
from semodepth.ops import scan_backend


class TorchRunner:
    """Takes the network over: it is rewritten in place."""

    slots: int | None = None

    def __init__(
        self, network: nn.Module, device: str | torch.device | None, precision: str, compile: bool = False
    ) -> None:
        self._device = choose_device(device)
        self.config, self.device = cast(NetworkConfig, network.config), str(self._device)
        self.precision, self.scan_backend = choose_precision(precision, self._device), scan_backend(self._device)
        if compile and self._device.type != "cuda":
            raise InputError(f"Compiling is for NVIDIA GPUs, and the device is {self.device}. Leave it out.")
        self.network = fuse(network, self._device, DTYPES[self.precision])
        if compile:
            self.network.compile(dynamic=False)
        self._heap = Heap(self.network, self.precision) if self._device.type == "cpu" and Heap.available() else None
        self._run: Forward = Graphed(self.network, self._device) if self._device.type == "cuda" else self._eagerly
        self._lock = Lock()

    def __call__(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray | None]:
        with self._lock:
            depth, confidence = self.forward(*map(torch.from_numpy, inputs))
            return depth.cpu().numpy(), None if confidence is None else confidence.float().cpu().numpy()

    def forward(self, image: Tensor, returns: Tensor, rays: Tensor) -> DepthOutput:
        """The network alone, with its result left on the device, where it is valid until the next call."""
        memory = self._heap.frame(image.shape[:3].numel()) if self._heap else nullcontext()
        with torch.inference_mode(), self._arithmetic(), memory:
            return self._run(image, returns, rays)

    def _eagerly(self, *inputs: Tensor) -> DepthOutput:
        return self.network(*(tensor.to(self._device) for tensor in inputs))

    @contextmanager
    def _arithmetic(self) -> Iterator[None]:
        half = self.precision != "fp32"
        with ExitStack() as stack:
            dtype = DTYPES[self.precision] if half else None
            stack.enter_context(torch.autocast(self._device.type, dtype, enabled=half, cache_enabled=False))
            if self._device.type == "cuda":  # by default, cuDNN would round float32 to TF32's ten bits
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
            yield
