"""`semodepth train`."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from semodepth.cli import options
from semodepth.cli.signals import stop_on_signal


def run(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="RUN", help="The run's folder.")],
    data: Annotated[
        list[Path] | None, typer.Argument(help="Data sets, rig folders or bags, with LiDAR or depth.")
    ] = None,
    preset: Annotated[
        str | None, typer.Option(help="default, paper, published, tiny, paper-nuscenes, paper-zju, published-...")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings; see docs/training.md.")] = None,
    init: options.Init = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue RUN exactly where it stopped.")] = False,
    steps: options.Steps = None,
    seed: Annotated[int | None, typer.Option(min=0)] = None,
    split: options.Split = None,
    scenes: options.Scenes = None,
    cameras: options.Cameras = None,
    calib: options.Calib = None,
    topics: options.Topics = None,
    device: options.Device = None,
    precision: Annotated[Literal["auto", "fp32", "bf16"] | None, typer.Option(show_default="the preset's")] = None,
    workers: Annotated[int | None, typer.Option(min=0, help="Loader processes.", show_default="up to 8 a GPU")] = None,
) -> None:
    """Train or fine-tune a model. For several GPUs, start it with `torchrun -m semodepth train`."""
    from semodepth.errors import InputError
    from semodepth.training import make_recipe, train
    from semodepth.training.folder import RunFolder

    given: dict[str, Any] = {"init": init, "steps": steps, "seed": seed, "precision": precision}
    if data:
        chosen = options.selection(split, scenes, cameras, calib, topics)
        which = {"split": split, "scenes": chosen.scenes, "cameras": chosen.cameras, "topics": chosen.topics}
        given["data"] = [{"path": str(path), "calib": calib and str(calib), **which} for path in data]
    elif split or scenes or cameras or calib or topics:
        raise InputError("--split, --scenes, --cameras, --calib and --topics apply to DATA, and none was named.")
    if resume and all(value is None for value in (*given.values(), preset, config)):
        recipe = RunFolder(out).read_recipe()
    else:
        recipe = make_recipe(preset, config, **given)
    with stop_on_signal(f"Continue with: semodepth train -o {shlex.quote(str(out))} --resume") as stop:
        print(train(recipe, out, resume=resume, device=device, workers=workers, stop=stop))
