import json
from typing import Annotated

import typer

from semodepth.cli import options


def run(
    size: options.Size = "900x1600",
    returns: Annotated[int, typer.Option(min=0, max=10_000_000, help="Radar returns in view.")] = 70,
    runs: Annotated[int, typer.Option(min=1, help="Timed frames, after two to warm up.")] = 9,
    weights: options.Weights = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
    fast: options.Fast = False,
    as_json: options.Json = False,
) -> None:
    """Time a model on one frame, from arrays in memory to depth in memory."""
    from semodepth.bench import bench, random_frame
    from semodepth.inference import load

    frame = random_frame(*options.height_and_width(size), returns)
    timing = bench(load(weights, device, precision, fast=fast), frame, runs)
    summary = (
        "{median_ms:.1f} ms a frame (median of {runs}, {min_ms:.1f} to {max_ms:.1f}; the first took {first_ms:.0f})\n"
        "{height}x{width}, {returns} returns, {device}, {precision}, scan on {scan_backend}"
    )
    print(json.dumps(timing) if as_json else summary.format(**timing))
