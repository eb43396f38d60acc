"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from semodepth.errors import InputError

if TYPE_CHECKING:
    from semodepth.datasets.base import Selection

Weights = Annotated[
    str | None,
    typer.Option(
        help="default, simulated, a weights folder, a Hugging Face id or an exported model.", show_default="default"
    ),
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1, ...", show_default="a GPU if there is one")]
Precision = Annotated[
    Literal["auto", "fp32", "bf16", "fp16", "int8"],
    typer.Option(
        help="auto is bf16 where the hardware has it, else int8 where the network and the CPU have it, else fp32."
    ),
]
Fast = Annotated[bool, typer.Option("--fast", help="Run the same weights at a lower resolution, for less accuracy.")]
Split = Annotated[str | None, typer.Option(help="train, val, test, all, or a split of the data set's own.")]
Scenes = Annotated[list[str] | None, typer.Option(help="Scene names, separated by commas.")]
Cameras = Annotated[list[str] | None, typer.Option(help="Camera names, separated by commas, or all.")]
Calib = Annotated[Path | None, typer.Option(help="A calibration file: ROS, Kalibr, OpenCV or KITTI.")]
Topics = Annotated[list[str] | None, typer.Option(help="A bag's topics, separated by commas, where it has several.")]
Init = Annotated[str | None, typer.Option(metavar="WEIGHTS", help="Start from `default`, `simulated` or a folder.")]
Steps = Annotated[int | None, typer.Option(min=1, help="Updates in a whole run.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on standard output.")]
Size = Annotated[str, typer.Option(metavar="HxW", help="Image height and width in pixels.")]


def selection(
    split: str | None,
    scenes: list[str] | None,
    cameras: list[str] | None,
    calib: Path | None = None,
    topics: list[str] | None = None,
) -> "Selection":
    from semodepth.datasets.base import Selection

    return Selection(split, names(scenes), names(cameras), calib=calib, topics=names(topics))


def names(given: list[str] | None) -> tuple[str, ...]:
    """The names in an option that may be repeated, or hold several between commas."""
    return tuple(name for text in given or [] for name in text.replace(",", " ").split())


def height_and_width(size: str) -> tuple[int, int]:
    height, _, width = size.lower().partition("x")
    if not (height.isdecimal() and width.isdecimal() and int(height) and int(width)):
        raise InputError(f"--size {size!r} is not a height and a width. Give it as, for example, 900x1600.")
    return int(height), int(width)
