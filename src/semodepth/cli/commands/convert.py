from pathlib import Path
from typing import Annotated

import typer


def run(
    checkpoint: Annotated[Path, typer.Argument(help="The authors' .pth file.")],
    max_depth: Annotated[float, typer.Option(help="Metres, as it was trained: 120 for nuScenes, 80 for ZJU.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The weights folder to write.")],
) -> None:
    """Import a checkpoint of the SemoDepth authors' code."""
    from semodepth.weights import convert_checkpoint

    convert_checkpoint(checkpoint, max_depth, output)
    print(f"Wrote {output}. Use it with --weights.")
