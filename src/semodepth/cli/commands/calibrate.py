"""`semodepth calibrate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from semodepth.cli import options
from semodepth.errors import InputError


def run(
    data: Annotated[Path, typer.Argument(help="A drive: a bag, a rig folder or a data set.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="A new .yaml file for the corrected calibration.")],
    calib: options.Calib = None,
    weights: options.Weights = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
    split: options.Split = None,
    scenes: options.Scenes = None,
    cameras: options.Cameras = None,
    topics: options.Topics = None,
    as_json: options.Json = False,
) -> None:
    """Correct the radar's mount, and measure its accuracy and the camera's height, with or without LiDAR."""
    from semodepth.datasets import open_dataset
    from semodepth.io.calibration import write_calibration
    from semodepth.io.files import printable
    from semodepth.io.guard import refuse_to_spoil
    from semodepth.rig import Declined, calibrate, predictor

    if out.suffix.lower() not in (".yaml", ".yml") or out.is_dir():
        raise InputError(f"-o {out}: name a .yaml file.")
    refuse_to_spoil([out], [data, calib, *data.glob("calib.*"), data / "metadata.yaml"])
    dataset = open_dataset(data, options.selection(split, scenes, cameras, calib, topics))
    try:
        result = calibrate(dataset, predictor(weights, device, precision))
    except Declined as reason:
        raise InputError(f"{data} was not calibrated: {reason}") from None
    write_calibration(out, result.calibration)
    if as_json:
        print(json.dumps({"calibration": str(out), "values": [asdict(value) for value in result.values]}))
    else:
        print(result, printable(f"Wrote {out}. Pass it to other commands with --calib."), sep="\n\n")
