from pathlib import Path
from typing import Annotated, Literal

import typer

from semodepth.cli import options
from semodepth.errors import InputError


def run(
    output: Annotated[Path, typer.Option("--output", "-o", help="A new rig folder.")],
    frames: Annotated[int, typer.Option(min=1, help="How many frames, each of another street.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="The first frame's seed; the rest count up.")] = 0,
    val: Annotated[int, typer.Option(min=0, help="List the last so many in val.txt, and the rest in train.txt.")] = 0,
    size: Annotated[str | None, typer.Option(metavar="HxW", show_default="varied, 250,000 pixels")] = None,
    scene: Annotated[
        Literal["town", "car_park", "country", "motorway"] | None, typer.Option(show_default="varied")
    ] = None,
    light: Annotated[Literal["day", "dusk", "night", "fog"] | None, typer.Option(show_default="varied")] = None,
    sparse: Annotated[
        Literal["any", "planar", "4d", "lidar"], typer.Option(help="The sensor in radar/; any is a random radar.")
    ] = "any",
    thermal: Annotated[bool, typer.Option("--thermal", help="One-channel thermal images.")] = False,
) -> None:
    """Write simulated streets, with exact depth, LiDAR and radar, as a rig folder."""
    from semodepth.cli.source import track
    from semodepth.simulation import write_rig

    if val >= frames:
        raise InputError(f"--val {val} leaves none of the {frames} frames for train.txt. Make it smaller.")
    height, width = options.height_and_width(size) if size else (None, None)
    seeds = track(range(seed, seed + frames), frames)
    write_rig(
        output, seeds, val=val, width=width, height=height, scene=scene, light=light, sparse=sparse, thermal=thermal
    )
    print(f"Wrote {frames} frames to {output}")
