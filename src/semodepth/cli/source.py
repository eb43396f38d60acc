"""The input of `predict` and `check`: one image with its files, or data."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from semodepth.errors import InputError

if TYPE_CHECKING:
    from semodepth.datasets import Selection
    from semodepth.geometry import Calibration

Item = TypeVar("Item")

Source = Annotated[Path, typer.Argument(metavar="IMAGE|DATA", help="An image, or a data set, rig folder or bag.")]
Radar = Annotated[Path | None, typer.Option(help="The image's radar scan: PCD, CSV, NPY or raw floats.")]
Projected = Annotated[bool, typer.Option("--projected", help="The radar file holds rows of column, row, metres.")]


def is_image(path: Path, radar: Path | None, projected: bool) -> bool:
    from semodepth.io.bags.files import bag_files

    if not path.exists():
        raise InputError(f"{path} does not exist. Give an image, a bag, or the folder of a data set or rig.")
    is_data = path.is_dir() or bool(bag_files(path))
    if is_data and (radar or projected):
        raise InputError(f"{path} brings its own radar. --radar and --projected go with a single image.")
    return not is_data


def calibration(selection: "Selection") -> "Calibration | None":
    from semodepth.io.calibration import read_calibration

    return read_calibration(selection.calib, "".join(selection.cameras[:1])) if selection.calib else None


def track(items: Iterable[Item], total: int) -> Iterable[Item]:
    from rich import console, progress

    return progress.track(items, "Frames", total, console=console.Console(stderr=True), transient=True)
