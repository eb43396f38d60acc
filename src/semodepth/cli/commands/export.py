from pathlib import Path
from typing import Annotated

import typer

from semodepth.cli import options


def run(
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    size: options.Size,
    weights: Annotated[
        str | None,
        typer.Option(help="default, simulated, a weights folder or a Hugging Face id.", show_default="default"),
    ] = None,
    returns: Annotated[
        int | None,
        typer.Option(help="The most returns a frame may use. Fewer is faster.", show_default="the network's"),
    ] = None,
    fast: options.Fast = False,
) -> None:
    """Write one ONNX file that runs without PyTorch, and check it against PyTorch."""
    from semodepth.export import export

    done = export(output, options.height_and_width(size), weights, returns, fast=fast)
    print(
        f"Wrote {output}: {done.nodes} nodes, up to {done.slots} returns, within {done.difference:.0e} of PyTorch. "
        "Use it with --weights."
    )
