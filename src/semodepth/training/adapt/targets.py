"""Frames of a drive with targets in place of LiDAR."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from semodepth.datasets.base import DamagedFrame, Dataset, Sample
from semodepth.geometry import Camera, Returns, nearest_per_pixel
from semodepth.inference import Model, Prediction
from semodepth.inputs import camera_of
from semodepth.training.adapt.correction import Correction
from semodepth.training.adapt.evidence import (
    Parallax,
    measure_parallax,
    measured_road,
    trusted_returns,
    without_traffic,
)
from semodepth.training.adapt.frames import Choice
from semodepth.training.adapt.road import TRAFFIC_RANGE_M, Road
from semodepth.training.data import Subset

log = logging.getLogger(__name__)

FEWEST_POINTS = 10  # in a frame
CAMERA_REACH, FRAME_REACH = 0.06, 0.04  # of the corrections: one that all of a camera's frames share, then each one's
ROAD_MARGIN = 1.05  # camera heights down, that a target may lie
SKY_M = 255.0  # as a dense target marks it
DOUBTED_PERCENT = 20  # of the pixels in each octave of depth


@dataclass(frozen=True)
class Measured:
    """What is kept of a frame between the passes. Its image is read again when it is needed."""

    index: int
    camera: tuple[str, Camera]
    camera_height_m: float | None
    returns: Returns
    parallax: Parallax
    depth: np.ndarray  # (H, W) float16 metres: the model's
    sky: np.ndarray  # (H, W) bool
    confident: np.ndarray  # (H, W) bool


class Targeted(Subset):
    """Some frames, each with (N, 3) columns, rows and metres as its truth, and perhaps a dense map.

    Any LiDAR in the data is never read.
    """

    def __init__(self, dataset: Dataset, points: Mapping[int, np.ndarray], maps: Mapping[int, np.ndarray]) -> None:
        super().__init__(dataset, sorted(points))
        self.points, self.maps = points, maps

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        frame, points = super().sample(index).frame, self.points[self.indices[index]]
        points = points[nearest_per_pixel(points, frame.image.shape[1], frame.image.shape[0])]
        points[:, :2] = np.rint(points[:, :2])
        depth = self.maps.get(self.indices[index]) if dense else None
        return Sample(frame, points if truth else None, None if depth is None else depth.astype(np.float32))


def measure(dataset: Dataset, choices: Iterable[Choice], model: Model) -> list[Measured]:
    """Predict and triangulate each frame. Those with too few points, as when the rig stands, are left out."""
    measured = []
    for index, neighbours in choices:
        try:
            frame, others = dataset.sample(index).frame, []
        except DamagedFrame as error:
            log.warning("Skipped: %s", error)
            continue
        for neighbour in neighbours:
            with suppress(DamagedFrame):
                others.append(dataset.sample(neighbour).frame)
        prediction = model.predict(frame)
        parallax = measure_parallax(frame, others, prediction.depth)
        if parallax is not None and len(parallax.points) >= FEWEST_POINTS:
            confident = _confident(prediction) & (True if frame.mask is None else ~frame.mask)
            maps = prediction.depth.astype(np.float16), prediction.sky, confident
            camera = frame.frame_id, camera_of(frame)
            measured.append(Measured(index, camera, frame.camera_height_m, frame.returns, parallax, *maps))
    return measured


def held_out_set(dataset: Dataset, measured: Sequence[Measured]) -> Targeted:
    """With triangulated points alone, which no model was given."""
    return Targeted(dataset, {each.index: each.parallax.points for each in measured}, {})


def training_set(dataset: Dataset, measured: Sequence[Measured]) -> Targeted:
    """With triangulated points and trusted returns, and the model's confident output as they correct it."""
    by_camera, points, maps = defaultdict(list), {}, {}
    for each in measured:
        by_camera[each.camera].append(each)
    for (_, camera), frames in by_camera.items():
        depths, corners = [each.depth for each in frames], [each.parallax.points for each in frames]
        up = np.median([each.parallax.up for each in frames], 0)
        road, height_m = Road(camera, up / np.linalg.norm(up)), frames[0].camera_height_m
        road = measured_road(road, depths, corners) if height_m is None else road._replace(height_m=height_m)
        corners = without_traffic(road, depths, corners)
        shared = Correction(depths, corners, CAMERA_REACH)
        farthest, lanes = np.minimum(ROAD_MARGIN * road.depth(), SKY_M - 1), road.traffic_band()
        for each, own in zip(frames, corners, strict=True):
            depth = shared(each.depth)
            own = np.concatenate([own, trusted_returns(each.returns, depth, road)])
            depth = np.minimum(Correction([depth], [own], FRAME_REACH)(depth), farthest)
            sky = each.sky & (farthest > each.depth)
            points[each.index] = own.astype(np.float32)
            # Traffic is what the model is least sure of. Taught only the background, it would learn to overlook it.
            taught = np.where(lanes, depth < TRAFFIC_RANGE_M, each.confident)
            maps[each.index] = np.where(sky, SKY_M, depth * taught).astype(np.float16)
    return Targeted(dataset, points, maps)


def _confident(prediction: Prediction) -> np.ndarray:
    """Confidence falls with depth, so one threshold would leave all far things without a target."""
    confident = ~prediction.sky
    if prediction.confidence is not None:
        octaves = np.log2(prediction.depth).astype(np.int8)
        for octave in np.unique(octaves[confident]):
            band = confident & (octaves == octave)
            confident[band] = prediction.confidence[band] >= np.percentile(prediction.confidence[band], DOUBTED_PERCENT)
    return confident
