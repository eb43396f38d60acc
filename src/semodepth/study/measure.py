"""What is measured of one trained arm: each frame's error, and how far wrong radar moves the depth."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import cv2
import msgspec
import numpy as np
from scipy.spatial import KDTree

from semodepth.datasets.base import Dataset, Sample
from semodepth.errors import InputError
from semodepth.evaluation import ModelSource, score
from semodepth.evaluation.scores import FULL_RANGE_M
from semodepth.frame import Frame
from semodepth.geometry import Returns, nearest_per_pixel
from semodepth.inference import Model
from semodepth.inputs import camera_of, choose_covering
from semodepth.io.atomic import write_files
from semodepth.simulation.radar import corrupt
from semodepth.study.plan import FAULTS
from semodepth.training.data import spread

PROBED_FRAMES = 30  # of each data set, under each fault
PROBED_RETURNS, MOVED_BY = 2, 1.3  # of a frame, one at a time, to this many times their range
FAR = 0.1  # share of the image's width
MAP_SIZE, MAP_STEP = (65, 37), 1 / 64  # columns and rows of the influence map, and its cell in image widths

Table = dict[str, list[float]]  # a value for each frame, by quantity


class Measurements(msgspec.Struct):
    errors: dict[str, list[float]]  # each frame's MAE@80 in mm, by data set
    probes: dict[str, Table]  # by data set: see `_probe`. Empty for the image-only arm
    influence: list[list[float]]  # the mean change in log depth around a moved return, which is at the centre

    def write(self, path: Path) -> None:
        write_files({path: msgspec.json.encode(self)})

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is damaged ({error}). Delete it, and it will be measured again.") from error


def measure(model: Model, validation: Sequence[tuple[str, Dataset]]) -> Measurements:
    errors, probes = {}, dict[str, Table]()
    maps = np.zeros((2, *MAP_SIZE[::-1]))  # the sum of the changes, and how many there were
    for name, dataset in validation:
        scores = score(dataset, ModelSource(model)).frames
        if not scores:
            raise InputError(f"No frame of {name} has true depth within {FULL_RANGE_M} m. Validate on other data.")
        errors[name] = [frame.mae_mm for frame in scores.values()]
        sound = [index for index in range(len(dataset)) if dataset.name(index) in scores]
        with_radar = [index for index in sound if model.config.radar and scores[dataset.name(index)].has_radar]
        for place in spread(len(with_radar), PROBED_FRAMES):
            sample = dataset.sample(with_radar[place], truth=True)
            for quantity, value in _probe(model, sample, np.random.default_rng(place), maps):
                probes.setdefault(name, defaultdict(list))[quantity].append(float(value))
    return Measurements(errors, probes, (maps[0] / maps[1].clip(1)).tolist())


def _probe(model: Model, sample: Sample, rng: np.random.Generator, maps: np.ndarray) -> Iterator[tuple[str, float]]:
    """One frame's quantities. Changes are in log depth, at the pixels that have truth; distances in image widths."""
    assert sample.truth is not None
    frame, truth = _thinned(sample.frame, model.config.max_returns), sample.truth[sample.truth[:, 2] < FULL_RANGE_M]
    at, width = (truth[:, 1].astype(int), truth[:, 0].astype(int)), frame.image.shape[1]
    clean = model.predict(frame).depth

    def depth_with(returns: Returns) -> np.ndarray:
        return model.predict(replace(frame, returns=returns)).depth

    yield "error", 1000 * np.abs(clean[at] - truth[:, 2]).mean()
    for fault, corruption in FAULTS.items():
        returns = corrupt(frame.returns, camera_of(frame), corruption, rng)
        depth = depth_with(returns)[at]
        wrong = returns.points[~(returns.points[:, None] == frame.returns.points).all(2).any(1)]
        far = KDTree(wrong[:, :2]).query(truth[:, :2])[0] > FAR * width
        change = np.abs(np.log(depth / clean[at]))
        yield f"{fault}: error", 1000 * np.abs(depth - truth[:, 2]).mean()
        yield f"{fault}: change", change.mean()
        yield f"{fault}: far change", (change * far).mean()

    totals = np.zeros(2)
    for index in rng.integers(len(frame.returns), size=PROBED_RETURNS):
        points = frame.returns.points.copy()
        points[index, 2] *= MOVED_BY
        change = np.abs(np.log(depth_with(frame.returns.moved_to(points)) / clean))
        distance = np.hypot(*(truth[:, :2] - points[index, :2]).T) / width
        totals += change[at].mean(), (change[at] * (distance > FAR)).mean()
        maps += [_centred(values, points[index, :2]) for values in (change, np.ones_like(change))]
    yield "one return: change", totals[0] / PROBED_RETURNS
    yield "one return: far change", totals[1] / PROBED_RETURNS


def _thinned(frame: Frame, most: int) -> Frame:
    """With room for ghosts, so that no fault changes which of the other returns the network is given."""
    returns = frame.returns[nearest_per_pixel(frame.returns.points, *frame.image.shape[1::-1])]
    return replace(frame, returns=returns[choose_covering(returns.points, max(1, most * 3 // 4))])


def _centred(values: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """An (H, W) map on the influence map's cells around a column and row; 0 outside the image."""
    step = MAP_STEP * values.shape[1]
    corner = centre - step * (np.array(MAP_SIZE) // 2)
    return cv2.warpAffine(values, np.column_stack([step * np.eye(2), corner]), MAP_SIZE, flags=cv2.WARP_INVERSE_MAP)
