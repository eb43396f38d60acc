"""`semodepth predict`."""

import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from semodepth.cli import options, source


def run(
    data: source.Source,
    out: Annotated[
        Path,
        typer.Option(
            "--out",
            "-o",
            help="For an image, a .npy, .png or .ply file. For data, a folder, .mp4, .mcap, .rrd or a .ply map.",
        ),
    ],
    radar: source.Radar = None,
    calib: options.Calib = None,
    projected: source.Projected = False,
    formats: Annotated[
        list[str] | None, typer.Option("--format", help="Any of npy, png, ply, mp4, mcap and rrd, separated by commas.")
    ] = None,
    preview: Annotated[bool, typer.Option(help="Save a colour preview beside each result.")] = True,
    confidence: Annotated[bool, typer.Option("--confidence", help="Save each pixel's confidence too.")] = False,
    video: source.Video = False,
    weights: options.Weights = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
    fast: options.Fast = False,
    split: options.Split = None,
    scenes: options.Scenes = None,
    cameras: options.Cameras = None,
    topics: options.Topics = None,
    every: source.Every = 1,
    frames: source.Frames = None,
    as_json: options.Json = False,
) -> None:
    """Predict depth for one image, or for every frame of a data set, rig folder or bag."""
    from semodepth.frame import Frame
    from semodepth.inference.model import Model, is_exported, load

    load_model: Callable[[], Model] = partial(load, weights, device, precision, fast=fast)
    if is_exported(weights):  # its runtime starts on another core, while this one imports and reads
        load_model = ThreadPoolExecutor(1).submit(load_model).result
    from semodepth.pipeline import Outputs, predict_data, predict_frame

    selection, kinds = options.selection(split, scenes, cameras, calib, topics), options.names(formats)
    if source.is_image(data, radar, projected):
        source.refuse_for_image(
            data, split=split, scenes=scenes, topics=topics, every=every > 1, frames=frames, video=video
        )
        outputs = Outputs.for_image(out, kinds, (data, radar, calib), preview=preview, confidence=confidence)
        frame = Frame.from_files(data, radar, source.calibration(selection), projected=projected)
        summary = predict_frame(frame, load_model, outputs)
    else:
        outputs = Outputs.for_data(out, kinds, (data, calib), preview=preview, confidence=confidence)
        summary = predict_data(data, selection, load_model, outputs, source.part(every, frames), video)
    print(f"{summary}\nWrote {out}", file=sys.stderr)
    if as_json:
        print(json.dumps({**asdict(summary), "out": str(out)}))
    raise typer.Exit(1 if summary.refused else 0)
