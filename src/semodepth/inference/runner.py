"""A network on PyTorch."""

from typing import cast

import numpy as np
import torch
from torch import nn

from semodepth.config import NetworkConfig
from semodepth.inference.fused import fuse
from semodepth.inference.hardware import DTYPES, choose_device, choose_precision
from semodepth.inference.heap import bound_heap
from semodepth.inputs import Inputs
from semodepth.ops import scan_backend


class TorchRunner:
    slots: int | None = None

    def __init__(self, network: nn.Module, device: str | torch.device | None, precision: str) -> None:
        self._device = choose_device(device)
        self.config, self.device = cast(NetworkConfig, network.config), str(self._device)
        self.precision, self.scan_backend = choose_precision(precision, self._device), scan_backend(self._device)
        self.network = fuse(network, self._device, DTYPES[self.precision])
        if self._device.type == "cpu":
            bound_heap(self.network, self.precision)

    @torch.inference_mode()
    def __call__(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray | None]:
        with torch.autocast(self._device.type, DTYPES[self.precision], enabled=self.precision != "fp32"):
            depth, confidence = self.network(*(torch.from_numpy(array).to(self._device) for array in inputs))
        return depth.cpu().numpy(), None if confidence is None else confidence.float().cpu().numpy()
