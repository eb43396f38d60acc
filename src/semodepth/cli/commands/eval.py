"""`semodepth eval`."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer

from semodepth.cli import options, source
from semodepth.errors import InputError


def run(
    data: Annotated[Path, typer.Argument(help="A data set, rig folder or bag with LiDAR or depth maps.")],
    predictions: Annotated[
        list[Path] | None,
        typer.Option(help="Score a folder of saved <image stem>.npy or .png. Repeat it to compare several."),
    ] = None,
    weights: Annotated[
        list[str] | None,
        typer.Option(
            help="A weights folder, a Hugging Face id or an exported model. Repeat it to compare several.",
            show_default="bundled",
        ),
    ] = None,
    protocol: Annotated[
        Literal["default", "semodepth"],
        typer.Option(help="semodepth clips predictions to the cap, as that paper does."),
    ] = "default",
    video: source.Video = False,
    no_radar: Annotated[bool, typer.Option("--no-radar", help="Give the model no returns.")] = False,
    corrupt_radar: Annotated[
        str | None,
        typer.Option(metavar="FAULTS", help="Any of drop=0.5,ghosts=2,clusters=2,range_bias=0.05,yaw_deg=2."),
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Also write an HTML report to this file.")] = None,
    as_json: options.Json = False,
    split: options.Split = None,
    scenes: options.Scenes = None,
    cameras: options.Cameras = None,
    every: source.Every = 1,
    frames: source.Frames = None,
    calib: options.Calib = None,
    topics: options.Topics = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
    fast: options.Fast = False,
) -> None:
    """Score models or saved depth maps against LiDAR: on the val split where there is one, else on every frame."""
    from semodepth.datasets import has_split
    from semodepth.evaluation import ModelSource, SavedSource, evaluate
    from semodepth.evaluation.report import WorstFrames, check_report_path, write_report
    from semodepth.evaluation.run import BUNDLED
    from semodepth.evaluation.tables import print_results
    from semodepth.inference import load

    models: list[str | None] = [*weights] if weights else [] if predictions else [None]
    if not models and (no_radar or corrupt_radar or video or fast):
        raise InputError("--predictions runs no model. Leave out --no-radar, --corrupt-radar, --video and --fast.")
    if report:
        check_report_path(report, (data, calib))
    corruption = None
    if corrupt_radar is not None:
        from semodepth.simulation.radar import Corruption

        corruption = Corruption.parse(corrupt_radar)
    has_split(data, "val")  # refuses unknown data before the slow import of torch

    def sources() -> Iterator[SavedSource | ModelSource]:
        yield from [SavedSource(folder) for folder in predictions or ()]
        for name in models:
            model = load(name, device, precision, fast=fast)
            yield ModelSource(model, name or BUNDLED, no_radar=no_radar, corruption=corruption, video=video, fast=fast)

    selection, part = options.selection(split, scenes, cameras, calib, topics), source.part(every, frames)
    results, worst = [], []
    for each in list(sources()):
        worst.append(WorstFrames())
        results.append(evaluate(data, each, selection, protocol, worst[-1] if report else None, part))
    if not as_json:
        print_results(results)
    elif len(results) == 1:
        print(json.dumps(results[0], indent=2))
    else:
        print(json.dumps({"frames": results[0]["frames"], "protocol": protocol, "results": results}, indent=2))
    if report:  # last, so that a full disk does not lose the scores
        write_report(report, results, worst)
        logging.getLogger(__name__).info(f"Wrote {report}")
