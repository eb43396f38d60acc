import shlex
from pathlib import Path
from typing import Annotated

import typer

from semodepth.cli import options


def run(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the demo* files.")] = Path(
        "semodepth-demo"
    ),
    weights: options.Weights = None,
    device: options.Device = None,
    precision: options.Precision = "auto",
) -> None:
    """Run a simulated street through the default weights, and say where the picture is."""
    from semodepth.evaluation.demo import run_demo
    from semodepth.inference import load

    model = load(weights, device, precision)
    demo = run_demo(model, output)
    again = ["semodepth", "predict", demo.image, "--radar", demo.radar, "--calib", demo.calib]
    again += [*(["--weights", weights] if weights else []), "-o", output / "demo.ply"]
    print(f"Ran on {model.device} in {model.precision} with the {model.scan_backend} scan.")
    print(f"Mean error against the simulated LiDAR: {demo.mae_m:.2f} m")
    print(f"Picture: {demo.picture.resolve()}")
    print(f"Depth:   {demo.depth.resolve()}")
    print(f"The same frame from its files, as a point cloud:\n  {shlex.join(map(str, again))}")
