import json
import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from semodepth.cli import options
from semodepth.errors import InputError


def run(
    data: Annotated[Path, typer.Argument(help="A data set, rig folder or bag with LiDAR or depth maps.")],
    predictions: Annotated[
        Path | None, typer.Option(help="Score a folder of saved <image stem>.npy or .png instead of a model.")
    ] = None,
    protocol: Annotated[
        Literal["default", "semodepth"],
        typer.Option(help="semodepth clips predictions to the cap, as that paper does."),
    ] = "default",
    no_radar: Annotated[bool, typer.Option("--no-radar", help="Give the model no returns.")] = False,
    corrupt_radar: Annotated[
        str | None, typer.Option(metavar="FAULTS", help="Any of drop=0.5,ghosts=2,range_bias=0.05,yaw_deg=2.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Also write an HTML report to this file.")] = None,
    as_json: options.Json = False,
    split: options.Split = None,
    scenes: options.Scenes = None,
    cameras: options.Cameras = None,
    calib: options.Calib = None,
    topics: options.Topics = None,
    weights: options.Weights = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
) -> None:
    """Score a model or saved depth maps against LiDAR: on the val split where there is one, else on every frame."""
    from semodepth.datasets import has_split
    from semodepth.evaluation import ModelSource, SavedSource, evaluate
    from semodepth.evaluation.report import Report
    from semodepth.evaluation.run import BUNDLED
    from semodepth.evaluation.tables import print_result
    from semodepth.inference import load

    if predictions and (weights or no_radar or corrupt_radar):
        raise InputError("--predictions runs no model. Leave out --weights, --no-radar and --corrupt-radar.")
    page, corruption = Report(report) if report else None, None
    if corrupt_radar is not None:
        from semodepth.simulation.radar import Corruption

        corruption = Corruption.parse(corrupt_radar)
    has_split(data, "val")  # refuses unknown data before the slow import of torch
    source = (
        SavedSource(predictions)
        if predictions
        else ModelSource(load(weights, device, precision), weights or BUNDLED, no_radar=no_radar, corruption=corruption)
    )
    selection = options.selection(split, scenes, cameras, calib, topics)
    result = evaluate(data, source, selection, protocol, page.watch if page else None)
    if page:
        page.write(result)
        logging.getLogger(__name__).info(f"Wrote {report}")
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print_result(result)
