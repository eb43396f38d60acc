"""Pretrained Mamba-1 weights into RMS blocks."""

import logging
from collections.abc import Mapping
from itertools import cycle

import torch
from torch import Tensor, nn

from semodepth.errors import InputError
from semodepth.nn.blocks.selection import RadarModulatedMamba

log = logging.getLogger(__name__)
_NAMES = "in_proj.weight conv1d.weight conv1d.bias x_proj.weight dt_proj.weight dt_proj.bias A_log D out_proj.weight"


@torch.no_grad()
def load_mamba(network: nn.Module, state: Mapping[str, Tensor]) -> int:
    """Fill every RMS block in `network`, or the one block that it is, from a Mamba-1 state dict. Returns their count.

    The state dict may be one block's or a whole model's, whose layers go to the blocks in turn. A wider Mamba gives its
    leading channels, which is a starting point and no longer the same function. Radar weights are left as they are.
    """
    prefixes = [name.removesuffix("A_log") for name in state if name.rpartition(".")[2] == "A_log"]
    if not prefixes:
        raise InputError("These weights hold no Mamba-1 block: no tensor is named A_log. Give Mamba-1 weights.")
    prefixes.sort(key=lambda prefix: [part.zfill(6) for part in prefix.split(".")])
    blocks = [module for module in network.modules() if isinstance(module, RadarModulatedMamba)]
    fitted = [_fitted(block, state, prefix) for block, prefix in zip(blocks, cycle(prefixes))]
    for block, tensors in zip(blocks, fitted, strict=True):
        block.load_state_dict(tensors, strict=False)
    if any(block.A_log.shape != state[prefixes[0] + "A_log"].shape for block in blocks):
        log.info("The pretrained Mamba is wider than the RMS blocks, which take its leading channels.")
    return len(blocks)


def _fitted(block: RadarModulatedMamba, state: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    tensors = {}
    for name in _NAMES.split():
        found, shape = state.get(prefix + name), block.get_parameter(name).shape
        if found is None or found.ndim != len(shape) or any(a < b for a, b in zip(found.shape, shape, strict=True)):
            problem = "is missing" if found is None else f"has shape {tuple(found.shape)}"
            raise InputError(
                f"{prefix}{name} {problem}, and the RMS block needs {tuple(shape)}. Give a Mamba-1 at least as wide."
            )
        tensors[name] = found
    (inner, states), rank = block.A_log.shape, block.dt_proj.in_features
    step, write, read = tensors["x_proj.weight"].split(
        [tensors["dt_proj.weight"].shape[1], *2 * [tensors["A_log"].shape[1]]]
    )
    tensors["x_proj.weight"] = torch.cat([step[:rank], write[:states], read[:states]])
    tensors["in_proj.weight"] = torch.cat([half[:inner] for half in tensors["in_proj.weight"].chunk(2)])
    tensors["conv1d.weight"] = tensors["conv1d.weight"][..., -block.conv1d.kernel_size[0] :]
    return {name: tensor[tuple(map(slice, block.get_parameter(name).shape))] for name, tensor in tensors.items()}
