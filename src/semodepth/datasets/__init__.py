"""Data layouts, each giving frames through `Dataset`."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from semodepth.datasets.base import Dataset, RawDataset, Sample, Selection
from semodepth.errors import InputError

__all__ = ["Dataset", "RawDataset", "Sample", "Selection", "has_split", "open_dataset"]

log = logging.getLogger(__name__)

_LAYOUTS = {  # module: class, from the most specific
    "prepared": "Prepared",
    "nuscenes": "NuScenes",
    "zju": "Zju",
    "manifests": "Manifests",
    "view_of_delft": "ViewOfDelft",
    "rig": "RigFolder",
    "bag": "Bag",
}


def open_dataset(path: Path | str, selection: Selection = Selection()) -> Dataset:  # noqa: B008 (it is frozen)
    """Recognise the layout of a folder or bag, and open the chosen frames. Its notes and problems are logged."""
    if selection.split == "all":
        selection = replace(selection, split=None)
    dataset = _layout(Path(path))(Path(path), selection)
    for note in dataset.notes() if log.isEnabledFor(logging.INFO) else ():
        log.info("%s", note)
    for problem in dataset.problems():
        log.warning("%s", problem)
    return dataset


def has_split(path: Path | str, name: str) -> bool:
    """Whether the data holds frames of a split, without opening it."""
    return name == "all" or _layout(Path(path)).has_split(Path(path), name)


def _layout(path: Path) -> Any:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the folder of a data set or rig, or a bag.")
    for layout in _layouts():
        if layout.recognises(path):
            return layout
    raise InputError(
        f"{path} is in no layout that semodepth knows. Give a bag, or the folder that holds: image/ and a calibration "
        "(your own rig), v1.0-*/ (nuScenes, TruckScenes), image/ and gt/ (ZJU), radar/training/ (View-of-Delft), "
        "validation/nuscenes/ (derived manifests) or prepared.json (from `semodepth prepare`)."
    )


def _layouts() -> Iterator[Any]:
    return (getattr(import_module(f"{__name__}.{module}"), name) for module, name in _LAYOUTS.items())
