"""Export, check, and only then publish the file."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from semodepth.errors import InputError, require_extra
from semodepth.frame import Frame
from semodepth.geometry import Returns
from semodepth.inference.model import is_exported
from semodepth.inputs import make_inputs
from semodepth.io.atomic import atomic_path

log = logging.getLogger(__name__)

SHORTEST_SIDE, MOST_PIXELS = 32, 9_000_000


@dataclass(frozen=True)
class Exported:
    nodes: int
    slots: int  # rows of returns that the file takes
    difference: float  # the largest from PyTorch, in log depth or confidence


def export(
    output: Path | str,
    size: tuple[int, int],
    weights: Path | str | None = None,
    slots: int | None = None,
    *,
    fast: bool = False,
) -> Exported:
    """Write a network as one ONNX file for images of `size` (height, width), if it then agrees with PyTorch.

    `slots` is the most returns that the file takes; by default, as many as the network does. `fast` is as in `load`.
    """
    output = Path(output)
    _check_request(output, size, weights)
    require_extra("onnxscript", "export")
    from semodepth.export.check import TOLERANCE, differences
    from semodepth.export.trace import write_onnx
    from semodepth.inference import Model, from_network
    from semodepth.inference.exported import ExportedRunner
    from semodepth.inference.runtimes import import_onnxruntime
    from semodepth.nn.light.low_rank import merge_updates
    from semodepth.weights import load_network

    import_onnxruntime()
    network = load_network(weights, fast=fast)
    merge_updates(network)
    config = network.config
    slots = config.max_returns if slots is None else slots
    if not 1 <= slots <= config.max_returns:
        raise InputError(f"--returns {slots} is out of range. This network takes 1 to {config.max_returns}.")
    blank = Frame(np.zeros((*size, 3), np.uint8), Returns.from_projected())
    with atomic_path(output) as path:
        log.info("Tracing the network.")
        nodes = write_onnx(network, config, make_inputs([blank], config, slots), path)
        log.info("Checking the file against PyTorch, with 0, 1 and %d returns.", slots)
        exported = Model(ExportedRunner(path, "onnxruntime", "fp32"))
        found = differences(from_network(network, "cpu", "fp32"), exported, size, slots)
        for count, difference in found.items():
            if not difference < TOLERANCE:
                raise InputError(
                    f"{output} was not written: with {count} returns it differs from PyTorch by {difference:.1e}, "
                    f"and the limit is {TOLERANCE:.0e}. Upgrade torch, onnxscript and onnxruntime, and try again."
                )
    return Exported(nodes, slots, max(found.values()))


def _check_request(output: Path, size: tuple[int, int], weights: Path | str | None) -> None:
    if output.suffix.lower() != ".onnx" or output.is_dir():
        raise InputError(f"{output} cannot be an exported model. Give -o a file name that ends in .onnx.")
    if is_exported(weights):
        raise InputError(f"{weights} is already exported. Give --weights the folder that it came from.")
    if min(size) < SHORTEST_SIDE or size[0] * size[1] > MOST_PIXELS:
        raise InputError(
            f"--size {size[0]}x{size[1]} is out of range. "
            f"Give at least {SHORTEST_SIDE} pixels a side, and at most {MOST_PIXELS:,} in all."
        )
