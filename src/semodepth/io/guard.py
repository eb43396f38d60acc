"""Keeps results from replacing a user's inputs, or from landing where a later run would take them for inputs."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from semodepth.errors import InputError
from semodepth.io.bags.files import bag_files

# What marks a folder as data, as glob patterns that must all match, and the names in it that are then read.
_LAYOUTS = {
    ("image", "calib*"): r"image|depth|calib|boxes|(radar|lidar)[^.]*|mask\.png",
    ("image", "radar*"): r"image|depth|calib|boxes|(radar|lidar)[^.]*|mask\.png|gt(_interp)?",
    ("v1.0-*",): r"samples|sweeps|v1\.0-.*",
    ("radar/training",): r"(radar|lidar)[^.]*",
    ("validation/nuscenes",): r"training|validation|testing",
    ("prepared.json",): r"targets",
}


def refuse_to_spoil(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Stop if any output file is an input, or lies where some data set, rig folder or bag keeps its own files.

    The data need not be among the inputs: a rig's depth/ is its truth, whatever is being predicted.
    """
    given = [path for path in inputs if path is not None and path.exists()]
    files = [*given, *(part for path in given if path.is_dir() for part in bag_files(path))]
    folders = [folder for path in given for folder in (path, path / "data") if folder.is_dir()]
    parts = [part for folder in folders for part in folder.iterdir() if _is_read(part, given)]  # they may be links
    outputs = list(outputs)
    existing = [output for output in outputs if output.exists()]
    linked = {link.resolve() for part in parts for link in _links(part)} if existing else set()
    for output in existing:
        if output.resolve() in linked or any(output.samefile(path) for path in files):
            raise InputError(f"{output} is an input, and would be overwritten. Choose another name for -o.")
    for output in {(path.parent, path.suffix, path.name == "mask.png"): path for path in outputs}.values():
        places = Path(os.path.abspath(output)), output.parent.resolve() / output.name  # noqa: PTH100 (keeps links)
        step = next((step for place in places for step in (place, *place.parents) if _is_read(step, given)), None)
        if step := step or next((part for part in parts if places[1].is_relative_to(part.resolve())), None):
            raise InputError(
                f"{output} would lie among the inputs: the data in {step.parent} reads {step.name}. "
                "Choose another place for -o."
            )
        if output.suffix.lower() == ".mcap" and _is_bag_folder(output.parent, given):
            raise InputError(f"{output} would become part of the bag in {output.parent}. Choose another folder for -o.")


def _is_read(path: Path, given: list[Path]) -> bool:
    """Whether the folder above `path` is data that reads it, or would once it exists."""
    folder = path.parent
    for marks, names in _LAYOUTS.items():
        if re.fullmatch(names, path.name, re.IGNORECASE) and any(folder.glob(marks[0])):
            is_given = any(folder.samefile(other) for other in given)
            if is_given or all(any(folder.glob(mark)) for mark in marks):
                return True
    return False


def _links(folder: Path) -> Iterator[Path]:
    if folder.is_dir():
        with os.scandir(folder) as entries:
            yield from (Path(entry) for entry in entries if entry.is_symlink())


def _is_bag_folder(folder: Path, given: list[Path]) -> bool:
    return (
        folder.is_dir()
        and bool(bag_files(folder))
        and ((folder / "metadata.yaml").exists() or any(folder.samefile(path) for path in given))
    )
