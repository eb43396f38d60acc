"""`load`, and the model that it returns."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, overload

import numpy as np

from semodepth.config import NetworkConfig
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.inputs import Inputs, make_inputs
from semodepth.io.images import MAX_PIXELS

if TYPE_CHECKING:
    import torch

PRECISIONS = ("auto", "fp32", "bf16", "fp16")
MIN_SIDE = 2


@dataclass(frozen=True)
class Prediction:
    depth: np.ndarray  # (H, W) float32 metres along the camera's z, aligned with the image
    confidence: np.ndarray | None  # (H, W) float32 in 0..1, from networks that estimate it
    max_depth: float  # metres; the far end of the network's range

    @cached_property
    def sky(self) -> np.ndarray:
        """(H, W) bool: the pixels at the far end of the range, which are sky or too far to measure."""
        return self.depth >= 0.9999 * self.max_depth


class Runner(Protocol):
    """A network on some runtime."""

    config: NetworkConfig
    device: str
    precision: str  # never "auto"
    scan_backend: str
    slots: int | None  # the number of return rows, where the runtime fixes it

    def __call__(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray | None]:
        """Float32 (B, H, W) depth and confidence, in arrays that the caller may keep."""


class Model:
    """Predicts depth for frames of any size. Each frame's result is the same whatever else is predicted with it."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.config, self.device = runner.config, runner.device
        self.precision, self.scan_backend = runner.precision, runner.scan_backend

    @overload
    def predict(self, frames: Frame) -> Prediction: ...
    @overload
    def predict(self, frames: Iterable[Frame]) -> list[Prediction]: ...
    def predict(self, frames: Frame | Iterable[Frame]) -> Prediction | list[Prediction]:
        """One prediction for a frame, or a list for a list."""
        if isinstance(frames, Iterable) and not isinstance(frames, str | np.ndarray):
            return [self._predict(frame) for frame in frames]
        return self._predict(frames)

    def _predict(self, frame: object) -> Prediction:
        if not isinstance(frame, Frame):
            raise InputError(f"predict takes Frames, not {type(frame).__name__}. See semodepth.Frame.from_files.")
        check_size(frame.name, *frame.image.shape[:2])
        depth, confidence = self.runner(make_inputs([frame], self.config, self.runner.slots))
        if not np.isfinite(depth.max()):
            mend = "The weights are unsound." if self.precision == "fp32" else "Try --precision fp32."
            raise InputError(f"{frame.name}: the network gave non-finite depth in {self.precision}. {mend}")
        return Prediction(depth[0], None if confidence is None else confidence[0], self.config.max_depth)


def check_size(name: str, height: int, width: int) -> None:
    if min(height, width) < MIN_SIDE:
        raise InputError(f"{name}: {width}x{height} is too small. An image needs at least {MIN_SIDE} pixels a side.")
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{name}: {width}x{height} is over the limit of {MAX_PIXELS:,} pixels. Make the image smaller."
        )


def load(
    weights: str | Path | None = None,
    device: "str | torch.device | None" = None,
    precision: str = "auto",
    *,
    compile: bool = False,
) -> Model:
    """A model that is ready to predict, on the fastest path that the device has.

    weights: a weights folder, a Hugging Face id or an exported `.onnx` file; by default, the bundled weights.
    device: "cpu", "cuda", "cuda:1", ...; by default, a GPU if there is one.
    precision: "fp32", "bf16", "fp16", or "auto", which is bf16 where the hardware has it and fp32 elsewhere.
    compile: on a GPU, also fuse kernels with torch.compile, which is slow for each new image size and count of returns.
    """
    if precision not in PRECISIONS:
        raise InputError(f"There is no precision {precision!r}. Choose from: {', '.join(PRECISIONS)}.")
    if weights is not None and Path(weights).suffix.lower() == ".onnx":
        from semodepth.inference.exported import ExportedRunner

        return Model(ExportedRunner(Path(weights), None if device is None else str(device), precision))
    from semodepth.inference.runner import TorchRunner
    from semodepth.weights import load_network

    return Model(TorchRunner(load_network(weights), device, precision, compile))


def from_network(
    network: "torch.nn.Module", device: "str | torch.device | None" = None, precision: str = "auto"
) -> Model:
    """A model from a copy of a network in memory, such as one in training."""
    from semodepth.inference.runner import TorchRunner

    return Model(TorchRunner(deepcopy(network), device, precision))
