"""The frames that a recipe trains and validates on. The two never overlap."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from semodepth.datasets import has_split, open_dataset
from semodepth.datasets.base import DamagedFrame, Dataset, Sample, Selection
from semodepth.datasets.lists import points_of
from semodepth.errors import InputError
from semodepth.geometry import nearest_per_pixel, rasterise, rescaled
from semodepth.training.recipe import DataEntry, Recipe

log = logging.getLogger(__name__)

PROBED_FRAMES = 50


def open_training(recipe: Recipe) -> list[Dataset]:
    if not recipe.data:
        raise InputError("There is nothing to train on. Name DATA, or give [[data]] tables in --config.")
    datasets = [open_entry(recipe, entry) for entry in recipe.data]
    for entry, dataset in zip(recipe.data, datasets, strict=True):
        if all(sample.truth is None and sample.dense is None for sample in probed(dataset)):
            raise InputError(
                f"{entry.path} has no LiDAR and no depth maps, and training needs one of them. "
                "To fine-tune on a drive that has neither, use `semodepth adapt`."
            )
    return datasets


def open_entry(recipe: Recipe, entry: DataEntry) -> Dataset:
    """With no split or scenes named, an entry gives its train split, or every frame if it has no splits."""
    path, split = Path(entry.path), entry.split
    if split is None and not entry.scenes:
        split = "train" if has_split(path, "train") else None
        if split is None and (has_split(path, "val") or has_split(path, "test")):
            raise InputError(
                f"{path} has validation or test frames but no train split. Choose frames with --scenes or --split."
            )
    return _open(recipe, entry, split)


def open_validation(recipe: Recipe, training: Sequence[Dataset]) -> list[tuple[str, "Subset"]]:
    """Each validation entry's name, and its frames that are not trained on."""
    entries = recipe.validation
    if entries is None:
        own = [entry for entry in recipe.data if has_split(Path(entry.path), "val")]
        entries = tuple(DataEntry(path=s.path, cameras=s.cameras, calib=s.calib, topics=s.topics) for s in own)
    opened = []
    for entry in dict.fromkeys(entries):
        split = entry.split or (None if entry.scenes or not has_split(Path(entry.path), "val") else "val")
        if split == "test":
            raise InputError(f"{entry.path}: a checkpoint is never chosen on test data. Validate on another split.")
        dataset = _open(recipe, entry, split)
        trained = {
            data.name(index)
            for other, data in zip(recipe.data, training, strict=True)
            if Path(other.path).resolve() == Path(entry.path).resolve()
            for index in range(len(data))
        }
        if unseen := [index for index in range(len(dataset)) if dataset.name(index) not in trained]:
            opened.append((entry.name, Subset(dataset, unseen)))
        if len(unseen) < len(dataset):
            log.info(
                "%s: %d frames are trained on, so validation leaves them out.", entry.path, len(dataset) - len(unseen)
            )
    return opened


def _open(recipe: Recipe, entry: DataEntry, split: str | None) -> Dataset:
    calib = None if entry.calib is None else Path(entry.calib)
    radar = recipe.network.radar_options
    selection = Selection(split, entry.scenes, entry.cameras, radar=radar, calib=calib, topics=entry.topics)
    dataset = open_dataset(Path(entry.path), selection)
    size = recipe.image_size or recipe.image_scale
    return dataset if size == 1 else Scaled(dataset, size)


def spread(count: int, most: int) -> list[int]:
    """At most `most` of `count` indices, evenly from the first to the last."""
    return [int(index) for index in np.linspace(0, count - 1, min(count, most)).round()]


def probed(dataset: Dataset) -> Iterator[Sample]:
    """The sound ones among a few frames from all over a data set, with their targets."""
    for index in spread(len(dataset), PROBED_FRAMES):
        with suppress(DamagedFrame):
            yield dataset.sample(index, truth=True, dense=True)


class Subset(Dataset):
    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __len__(self) -> int:
        return len(self.indices)

    def name(self, index: int) -> str:
        return self.dataset.name(self.indices[index])

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        return self.dataset.sample(self.indices[index], truth=truth, dense=dense)


class Scaled(Subset):
    """The same frames at another size: a share of their own, or a height and a width."""

    def __init__(self, dataset: Dataset, size: float | tuple[int, int]) -> None:
        super().__init__(dataset, range(len(dataset)))
        self.size = size

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        sample = super().sample(index, truth=truth, dense=dense)
        frame, old = sample.frame, sample.frame.image.shape[1::-1]
        if isinstance(self.size, tuple):
            size = self.size[::-1]
        else:
            size = max(1, round(old[0] * self.size)), max(1, round(old[1] * self.size))
        if size == old:
            return sample
        image = cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA)
        returns = frame.returns.moved_to(rescaled(frame.returns.points, old, size)).in_view(*size)
        mask = None if frame.mask is None else cv2.resize(frame.mask.astype(np.uint8), size) > 0
        frame = replace(
            frame, image=image, returns=returns, camera=frame.camera and frame.camera.resized(*size), mask=mask
        )
        sample = replace(sample, frame=frame)
        if sample.truth is not None:
            points = rescaled(sample.truth, old, size)
            points[:, :2] = np.rint(points[:, :2])
            sample = replace(sample, truth=points[nearest_per_pixel(points, *size)])
        if sample.dense is not None:
            sample = replace(sample, dense=rasterise(rescaled(points_of(sample.dense), old, size), *size))
        return sample
