"""`load`, and the model that it returns."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Protocol, cast, overload

import numpy as np

from semodepth.config import NetworkConfig
from semodepth.config.network import HALF_CONFIDENCE_M
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry.upright import quarter_turns
from semodepth.inference.cloud import Axes, PointCloud, point_cloud
from semodepth.inputs import Inputs, make_inputs, turned_back
from semodepth.io.images import MAX_PIXELS

if TYPE_CHECKING:
    import torch

    from semodepth.inference.stream import Stream
    from semodepth.nn import Network

PRECISIONS = ("auto", "fp32", "bf16", "fp16", "int8")
MIN_SIDE, MAX_SIDE = 2, 32_000  # pixels
BATCH_PIXELS = 17_000_000  # eight frames of 1080x1920


@dataclass(frozen=True)
class Prediction:
    depth: np.ndarray  # (H, W) float32 metres along the camera's z, aligned with the image
    confidence: np.ndarray | None  # (H, W) float32 in 0..1, from networks that estimate it
    max_depth: float  # metres; the far end of the network's range
    frame: Frame | None = field(default=None, repr=False)  # what it was predicted from

    @cached_property
    def sky(self) -> np.ndarray:
        """(H, W) bool: the pixels at the far end of the range, which are sky or too far to measure."""
        return self.depth >= 0.9999 * self.max_depth

    @property
    def expected_error_m(self) -> np.ndarray | None:
        """(H, W) float32: the error that `confidence` stands for. It is infinite where that is 0."""
        with np.errstate(divide="ignore"):
            return None if self.confidence is None else HALF_CONFIDENCE_M / self.confidence - HALF_CONFIDENCE_M

    def points(self, axes: Axes = "camera") -> PointCloud:
        """The depth as coloured points in the "camera", "rig" or "world" frame, without sky, the mask and outlines."""
        if self.frame is None:
            raise InputError("This prediction has no frame, and so no camera to place its points.")
        return point_cloud(self.frame, self.depth, self.sky, axes)


class Runner(Protocol):
    """A network on some runtime."""

    config: NetworkConfig
    device: str
    precision: str  # never "auto"
    slots: int | None  # the number of return rows, where the runtime fixes it
    batch: int  # the most frames that are worth running at once

    @property
    def scan_backend(self) -> str: ...

    def __call__(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray | None]:
        """Float32 (B, H, W) depth and confidence, in arrays that the caller may keep."""


class Model:
    """Predicts depth for frames of any size. Up to rounding, a frame's result does not depend on the other frames."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.config, self.device, self.precision = runner.config, runner.device, runner.precision

    @property
    def scan_backend(self) -> str:
        """What runs the scan. On a GPU it changes from "triton" to "torch" if a kernel fails its first check."""
        return self.runner.scan_backend

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "A model cannot be pickled or copied: its weights are packed for this process and device. "
            "Call semodepth.load() in each process, for example in a Pool's initializer."
        )

    @overload
    def predict(self, frames: Frame) -> Prediction: ...
    @overload
    def predict(self, frames: Iterable[Frame]) -> list[Prediction]: ...
    def predict(self, frames: Frame | Iterable[Frame]) -> Prediction | list[Prediction]:
        """One prediction for a frame, or a list for a list. A GPU takes consecutive frames of one size as a batch."""
        if not isinstance(frames, Iterable) or isinstance(frames, str | np.ndarray):
            return self.predict([cast(Frame, frames)])[0]
        predictions: list[Prediction] = []
        for (height, width), alike in groupby(frames, _checked_size):
            while batch := list(islice(alike, max(1, min(self.runner.batch, BATCH_PIXELS // (height * width))))):
                predictions += self._predict_within_memory(batch)
        return predictions

    def stream(self) -> "Stream":
        """For frames in order of time: each prediction also uses the frames before it."""
        from semodepth.inference.stream import Stream

        return Stream(self.predict)

    def _predict_within_memory(self, frames: list[Frame]) -> list[Prediction]:
        try:
            return self._predict(frames)
        except MemoryError:
            if len(frames) == 1:
                raise
        self.runner.batch = len(frames) // 2
        return self.predict(frames)

    def _predict(self, frames: list[Frame]) -> list[Prediction]:
        """Frames of one size, in one pass."""
        depths, confidences = self.runner(make_inputs(frames, self.config, self.runner.slots))
        predictions = []
        for index, (frame, depth) in enumerate(zip(frames, depths, strict=True)):
            if not np.isfinite(depth.max()):
                advice = "The weights are unsound." if self.precision == "fp32" else "Try --precision fp32."
                raise InputError(f"{frame.name}: the network gave non-finite depth in {self.precision}. {advice}")
            confidence = None if confidences is None else turned_back(confidences[index], frame)
            if confidence is not None and frame.mask is not None:
                confidence[frame.mask] = 0
            predictions.append(Prediction(turned_back(depth, frame), confidence, self.config.max_depth, frame))
        return predictions


def _checked_size(frame: object) -> tuple[int, int]:
    """Of the image once it is upright."""
    if not isinstance(frame, Frame):
        raise InputError(f"predict takes Frames, not {type(frame).__name__}. See semodepth.Frame.from_files.")
    height, width = frame.image.shape[:2]
    check_size(frame.name, height, width)
    return (width, height) if quarter_turns(frame.up) % 2 else (height, width)


def check_size(name: str, height: int, width: int) -> None:
    if min(height, width) < MIN_SIDE:
        raise InputError(f"{name}: {width}x{height} is too small. An image needs at least {MIN_SIDE} pixels a side.")
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise InputError(
            f"{name}: {width}x{height} is over the limit of {MAX_PIXELS:,} pixels, or of {MAX_SIDE:,} a side. "
            "Make the image smaller."
        )


def is_exported(weights: str | Path | None) -> bool:
    return weights is not None and Path(weights).suffix.lower() == ".onnx"


def load(
    weights: str | Path | None = None,
    device: "str | torch.device | None" = None,
    precision: str = "auto",
    *,
    fast: bool = False,
    compile: bool = False,
) -> Model:
    """A model that is ready to predict, on the fastest path that the device has.

    weights: a weights folder, a Hugging Face id or an exported `.onnx` file; by default, the bundled weights.
    device: "cpu", "cuda", "cuda:1", ...; by default, a GPU if there is one.
    precision: "fp32", "bf16", "fp16", "int8" or "auto". That is bf16 where the hardware has it, int8 for the default
        network on other x86 CPUs, and fp32 elsewhere.
    fast: run the same weights at a lower resolution, for less accuracy. The default network has such a setting.
    compile: on a GPU, also fuse kernels with torch.compile, which is slow for each new image size and count of returns.
    """
    if precision not in PRECISIONS:
        raise InputError(f"There is no precision {precision!r}. Choose from: {', '.join(PRECISIONS)}.")
    if weights is not None and is_exported(weights):
        from semodepth.inference.exported import ExportedRunner

        if fast or compile:
            raise InputError(
                f"{weights} is exported, so it cannot be {'made faster' if fast else 'compiled'} now. "
                "Leave that option out; for a faster file, run `semodepth export --fast`."
            )
        return Model(ExportedRunner(Path(weights), None if device is None else str(device), precision))
    from semodepth.inference.runner import TorchRunner
    from semodepth.weights import load_network

    return Model(TorchRunner(partial(load_network, weights, fast=fast), device, precision, compile))


def from_network(
    network: "Network", device: "str | torch.device | None" = None, precision: str = "auto", *, compile: bool = False
) -> Model:
    """A model from a copy of a network in memory, such as one in training."""
    from semodepth.inference.runner import TorchRunner

    return Model(TorchRunner(partial(deepcopy, network), device, precision, compile))
