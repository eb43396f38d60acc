"""The input of `predict` and `check`: one image with its files, or data."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from semodepth.errors import InputError

if TYPE_CHECKING:
    from semodepth.datasets import Selection
    from semodepth.geometry import Calibration

Source = Annotated[Path, typer.Argument(metavar="IMAGE|DATA", help="An image, or a data set, rig folder or bag.")]
Radar = Annotated[Path | None, typer.Option(help="The image's radar scan: PCD, CSV, NPY or raw floats.")]
Projected = Annotated[bool, typer.Option("--projected", help="The radar file holds rows of column, row, metres.")]
Every = Annotated[int, typer.Option(min=1, metavar="N", help="Take every Nth frame.")]
Frames = Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after N frames.", show_default="all")]
Video = Annotated[bool, typer.Option("--video", help="Let each frame also use the frames before it.")]


def part(every: int, frames: int | None) -> slice:
    """What --every and --frames leave of the selected frames."""
    return slice(0, None if frames is None else frames * every, every)


def is_image(path: Path, radar: Path | None, projected: bool) -> bool:
    from semodepth.io.bags.files import bag_files

    if not path.exists():
        raise InputError(f"{path} does not exist. Give an image, a bag, or the folder of a data set or rig.")
    is_data = path.is_dir() or bool(bag_files(path))
    if is_data and (radar or projected):
        raise InputError(f"{path} brings its own radar. --radar and --projected go with a single image.")
    return not is_data


def refuse_for_image(path: Path, **options: object) -> None:
    """Stop at any of these options that is set, since one image would ignore it."""
    if option := next((name for name, value in options.items() if value), None):
        raise InputError(f"--{option} means nothing for the single image {path}. Leave it out.")


def calibration(selection: "Selection") -> "Calibration | None":
    from semodepth.io.calibration import read_calibration

    return read_calibration(selection.calib, "".join(selection.cameras[:1])) if selection.calib else None
