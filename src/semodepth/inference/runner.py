"""A network on PyTorch."""

import logging
import os
from collections.abc import Callable
from functools import partial
from threading import Lock

import numpy as np
import torch
from torch import Tensor

from semodepth.errors import InputError, first_line
from semodepth.inference.forks import on_live_thread
from semodepth.inference.fused import fuse, int8_encoders, quantise
from semodepth.inference.graphs import Forward, Graphed
from semodepth.inference.hardware import DTYPES, choose_device, choose_precision, has_tf32
from semodepth.inference.host import full_float32, standard_tensors
from semodepth.inputs import Inputs
from semodepth.nn import DepthOutput, Network
from semodepth.nn.light.low_rank import merge_updates
from semodepth.ops import scan_backend

log = logging.getLogger(__name__)

GPU_BATCH = 8  # frames


class TorchRunner:
    """Runs the network that `make_network` returns, after rewriting it in place."""

    slots: int | None = None

    def __init__(
        self,
        make_network: Callable[[], Network],
        device: str | torch.device | None,
        precision: str,
        compile: bool = False,
    ) -> None:
        self._device = choose_device(device)
        on_gpu = self._device.type == "cuda"
        self.device = str(self._device)
        if compile and not on_gpu:
            raise InputError(f"Compiling is for NVIDIA GPUs, and the device is {self.device}. Leave it out.")
        self.network, self.precision = on_live_thread(partial(self._prepare, make_network, precision))
        if compile and self.precision == "fp32" and has_tf32(self._device):
            raise InputError("Compiled convolutions would round fp32 to TF32 on this GPU. Use bf16, or do not compile.")
        self.config, self.batch = self.network.config, GPU_BATCH if on_gpu else 1
        self._compiled: Forward | None = torch.compile(self.network, dynamic=False) if compile else None
        self._run: Forward = Graphed(self._network, self._device) if on_gpu else self._network
        self._locks: dict[int, Lock] = {}  # by process, since a fork may copy one that is held

    @property
    def scan_backend(self) -> str:
        return scan_backend(self._device)

    def __call__(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray | None]:
        return on_live_thread(partial(self._predict, inputs))

    def _predict(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray | None]:
        with self._locks.setdefault(os.getpid(), Lock()):
            try:
                depth, confidence = self.forward(*map(torch.from_numpy, inputs))
            except torch.OutOfMemoryError as error:
                raise MemoryError(f"{self.device} is out of memory") from error
            return depth.cpu().numpy(), None if confidence is None else confidence.float().cpu().numpy()

    def forward(self, *inputs: Tensor) -> DepthOutput:
        """The network alone, with its result left on the device, where it is valid until the next call."""
        with torch.inference_mode(), standard_tensors():
            return self._run(*inputs)

    def _prepare(self, make_network: Callable[[], Network], precision: str) -> tuple[Network, str]:
        with standard_tensors():
            network = make_network().float().to(self._device)
            with full_float32(self._device), torch.autocast(self._device.type, enabled=False):
                merge_updates(network)
                encoders = int8_encoders(network, self._device)
                precision = choose_precision(precision, self._device, has_int8=bool(encoders))
                for encoder in encoders if precision == "int8" else ():
                    quantise(encoder)
                fuse(network, self._device, DTYPES[precision])
        return network, precision

    def _network(self, *inputs: Tensor) -> DepthOutput:
        half, inputs = DTYPES[self.precision] != torch.float32, tuple(tensor.to(self._device) for tensor in inputs)
        with torch.autocast(self._device.type, DTYPES[self.precision] if half else None, half, cache_enabled=False):
            if self._compiled is not None:
                try:
                    return self._compiled(*inputs)
                except torch._dynamo.exc.TorchDynamoException as error:
                    log.warning("torch.compile failed (%s). Carrying on without it.", first_line(error))
                    self._compiled = None
            with full_float32(self._device):
                return self.network(*inputs)
