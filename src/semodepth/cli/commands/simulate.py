"""`semodepth simulate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from semodepth.cli import options
from semodepth.errors import InputError


def _of_drives(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="With --drive")


def run(
    output: Annotated[Path, typer.Option("--output", "-o", help="A new rig folder.")],
    frames: Annotated[int, typer.Option(min=1, help="How many frames: each of another street, or of one drive.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="The drive's seed, or the first street's; the rest count up.")] = 0,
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
    rear: Annotated[bool, typer.Option("--rear", help="The camera and the radar always look back.")] = False,
    drive: Annotated[bool, typer.Option("--drive", help="One drive through moving traffic, with times.")] = False,
    rate: Annotated[float, _of_drives("Frames a second.")] = 10,
    cut_in: Annotated[bool, _of_drives("A car overtakes and cuts in.", "--cut-in")] = False,
    step_out: Annotated[bool, _of_drives("A person steps out from behind a lorry.", "--step-out")] = False,
    poses: Annotated[bool, _of_drives("Write the exact poses to poses.csv.", "--poses")] = False,
    no_lidar: Annotated[bool, _of_drives("Write no LiDAR, depth or boxes.", "--no-lidar")] = False,
    yaw_error: Annotated[float, _of_drives("Degrees by which calib.yaml turns the radar too far left.")] = 0,
) -> None:
    """Write simulated streets or a drive, with exact depth, LiDAR and radar, as a rig folder."""
    from semodepth.progress import track
    from semodepth.simulation import write_rig
    from semodepth.simulation.drive import Drive, Event, write_drive

    if val >= frames:
        raise InputError(f"--val {val} leaves none of the {frames} frames for train.txt. Make it smaller.")
    if not abs(yaw_error) <= 180:
        raise InputError(f"--yaw-error is from -180 to 180 degrees, not {yaw_error}.")
    height, width = options.height_and_width(size) if size else (None, None)
    look: dict[str, Any] = {"width": width, "height": height, "scene": scene, "light": light, "thermal": thermal}
    look |= {"sparse": sparse, "rear": rear}
    if drive:
        wanted: dict[Event, bool] = {"cut_in": cut_in, "step_out": step_out}
        events = [event for event in wanted if wanted[event]]
        rendered = track(Drive(seed, frames, rate_hz=rate, events=events, **look), "Frames", frames)
        write_drive(output, rendered, val=val, truth=not no_lidar, poses=poses, yaw_error_deg=yaw_error)
    elif rate != 10 or cut_in or step_out or poses or no_lidar or yaw_error:
        raise InputError("--rate, --cut-in, --step-out, --poses, --no-lidar and --yaw-error need --drive.")
    else:
        write_rig(output, track(range(seed, seed + frames), "Frames", frames), val=val, **look)
    print(f"Wrote {frames} frames to {output}")
