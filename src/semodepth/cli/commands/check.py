"""`semodepth check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from semodepth.cli import options, source
from semodepth.errors import InputError


def run(
    data: source.Source,
    radar: source.Radar = None,
    calib: options.Calib = None,
    projected: source.Projected = False,
    out: Annotated[Path, typer.Option("--out", "-o", help="The picture, or a folder for it.")] = Path("check.png"),
    frames: Annotated[int, typer.Option(min=1, help="The most frames to look at, spread evenly.")] = 500,
    split: options.Split = None,
    scenes: options.Scenes = None,
    cameras: options.Cameras = None,
    topics: options.Topics = None,
    as_json: options.Json = False,
) -> None:
    """Draw radar and LiDAR over the image, and name likely calibration mistakes. Exits with 1 if it finds any."""
    from semodepth.datasets import open_dataset
    from semodepth.diagnosis import check_data, check_files
    from semodepth.io.files import refuse_to_overwrite, refuse_to_write_among_inputs

    picture = out / "check.png" if out.is_dir() or not out.suffix else out
    if picture.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"-o {out}: name a .jpg or .png file, or a folder.")
    selection = options.selection(split, scenes, cameras, calib, topics)
    if source.is_image(data, radar, projected):
        refuse_to_overwrite([picture], [data])
        diagnosis = check_files(data, radar, source.calibration(selection), projected, picture)
    else:
        refuse_to_write_among_inputs(picture.parent, data)
        diagnosis = check_data(open_dataset(data, selection), frames, picture, source.track)
    print(json.dumps(asdict(diagnosis)) if as_json else diagnosis)
    raise typer.Exit(1 if diagnosis.findings else 0)
