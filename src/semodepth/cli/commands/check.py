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
    frames: Annotated[int, typer.Option(min=1, help="The most frames to read, spread evenly.")] = 100,
    weights: options.Weights = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
    split: options.Split = None,
    scenes: options.Scenes = None,
    cameras: options.Cameras = None,
    topics: options.Topics = None,
    as_json: options.Json = False,
) -> None:
    """Test the calibration and estimate the depth's error, with or without LiDAR. Exits with 1 on a finding."""
    from semodepth.datasets import open_dataset
    from semodepth.io.guard import refuse_to_spoil
    from semodepth.rig import check_data, check_files, predictor

    picture = out / "check.png" if out.is_dir() or not out.suffix else out
    if picture.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"-o {out}: name a .jpg or .png file, or a folder.")
    selection = options.selection(split, scenes, cameras, calib, topics)
    is_image = source.is_image(data, radar, projected)
    refuse_to_spoil([picture], [data, radar, calib])
    if is_image:
        source.refuse_for_image(data, weights=weights, split=split, scenes=scenes, topics=topics)
        report = check_files(data, radar, source.calibration(selection), projected, picture)
    else:
        report = check_data(open_dataset(data, selection), predictor(weights, device, precision), picture, frames)
    print(json.dumps(asdict(report)) if as_json else report)
    raise typer.Exit(1 if report.findings else 0)
