"""Where the depth being scored comes from: a model, or another method's saved maps."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from zlib import crc32

import numpy as np

from semodepth.config.radar import RadarOptions
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.inference import Model
from semodepth.inputs import camera_of
from semodepth.io.depth import DEPTH_SUFFIXES, read_depth

if TYPE_CHECKING:
    from semodepth.simulation.radar import Corruption


class Estimate(NamedTuple):
    frame: Frame  # with the radar that was used
    depth: np.ndarray  # (H, W) metres
    confidence: np.ndarray | None
    used_past: bool = False


class ModelSource:
    """A model, given each frame's radar as recorded, corrupted or not at all.

    With `video`, each frame also uses those before it. `weights` and `fast` say in results how the model was loaded.
    """

    def __init__(
        self,
        model: Model,
        weights: str = "",
        *,
        no_radar: bool = False,
        corruption: "Corruption | None" = None,
        video: bool = False,
        fast: bool = False,
    ) -> None:
        if no_radar and corruption:
            raise InputError("With --no-radar there is no radar to corrupt. Leave out one of the two options.")
        if video and corruption:
            raise InputError("--video reads Doppler from whole scans, which --corrupt-radar spares. Leave one out.")
        self.model, self.no_radar, self.corruption = model, no_radar, corruption
        self.stream = model.stream() if video else None
        self.radar_options = model.config.radar_options
        self.record: dict[str, Any] = {
            "weights": weights,
            "device": model.device,
            "precision": model.precision,
            "fast": fast,
            "video": video,
            "radar": model.config.radar and not no_radar,
            "corruption": asdict(corruption) if corruption else None,
        }

    def __call__(self, frame: Frame) -> Estimate:
        if self.no_radar:
            frame = replace(frame, returns=frame.returns[:0], scans={})
        elif self.corruption:
            from semodepth.simulation.radar import corrupt  # its package imports Numba

            rng = np.random.default_rng(crc32(frame.name.encode()))  # the same faults in any order or selection
            frame = replace(frame, returns=corrupt(frame.returns, camera_of(frame), self.corruption, rng))
        if self.stream is None:
            prediction = self.model.predict(frame)
            return Estimate(frame, prediction.depth, prediction.confidence)
        refined = self.stream.predict(frame)
        return Estimate(frame, refined.depth, refined.confidence, refined.motion is not None)


class SavedSource:
    """A folder of `<image stem>.npy` or KITTI-style `.png`."""

    radar_options = RadarOptions()

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        if not self.folder.is_dir():
            raise InputError(f"{folder} is not a folder. --predictions takes a folder of <image stem>.npy or .png.")
        self.record: dict[str, Any] = {"weights": None, "predictions": str(self.folder.resolve())}

    def __call__(self, frame: Frame) -> Estimate:
        for suffix in DEPTH_SUFFIXES:
            if (path := self.folder / f"{frame.name}{suffix}").is_file():
                return Estimate(frame, read_depth(path), None)
        raise InputError(
            f"{self.folder} has no {frame.name}.npy or .png. Every scored frame needs a map: "
            "save the rest, or choose the frames that you have with --split, --scenes, --every or --frames."
        )


Source = ModelSource | SavedSource
