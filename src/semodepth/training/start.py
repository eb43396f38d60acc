"""The network that a run starts from."""

import logging
from pathlib import Path
from typing import cast

import torch
from torch import nn

from semodepth.config import NetworkConfig
from semodepth.errors import InputError
from semodepth.nn import build_network, load_mamba
from semodepth.training.recipe import Recipe
from semodepth.weights import load_network, read_tensors
from semodepth.weights.folder import stored_state
from semodepth.weights.tensors import mismatches

log = logging.getLogger(__name__)

BUNDLED_NAME = "default"  # as `init`


def weights_named(init: str) -> str | None:
    """What `load` calls the weights that `init` names."""
    return None if init == BUNDLED_NAME and not Path(init, "config.json").exists() else init


def first_network(recipe: Recipe, resumed: bool) -> nn.Module:
    """Seeded new weights, then those of `init` and `mamba`. A resumed run needs only the frozen encoder."""
    config = recipe.network
    pretrained = config.light is not None or (recipe.pretrained_encoder and not resumed and recipe.init is None)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        network = build_network(config, pretrained).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if recipe.init is not None and not resumed:
        _start_from(network, recipe, recipe.init)
    if recipe.mamba is not None and not resumed:
        log.info("%d RMS blocks start from %s.", load_mamba(network, read_tensors(Path(recipe.mamba))), recipe.mamba)
    return network


def _start_from(network: nn.Module, recipe: Recipe, init: str) -> None:
    earlier = load_network(weights_named(init))
    found, needed = stored_state(earlier), stored_state(network)
    config, old = recipe.network, cast(NetworkConfig, earlier.config)
    if config.light is None and (old.min_depth, old.max_depth) != (config.min_depth, config.max_depth):
        raise InputError(
            f"{init} covers {old.min_depth}..{old.max_depth} m, and this run {config.min_depth}..{config.max_depth} m. "
            "Give the run the same min_depth and max_depth."
        )
    if any(getattr(old, arm) != getattr(config, arm) for arm in ("radar", "modulation", "blend", "scan_tiers")):
        found = needed | {
            name: value for name, value in found.items() if name in needed
        }  # an ablation adds or drops parts
    if (old.light is None) != (config.light is None):
        raise InputError(f"{init} is another kind of network than this run's. Leave out --preset to keep its own.")
    if problems := mismatches(found, needed):
        raise InputError(f"{init} does not fit this run's network ({problems}). Leave out --preset to keep its own.")
    network.load_state_dict(found, strict=False)  # lacks only the frozen encoder
