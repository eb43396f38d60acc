"""The network that a run starts from."""

import logging
import re
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

import torch

from semodepth.errors import InputError
from semodepth.io.files import about
from semodepth.nn import Network, build_network, load_mamba
from semodepth.nn.build import network_class
from semodepth.training.recipe import Recipe
from semodepth.weights import load_network, read_tensors
from semodepth.weights.tensors import mismatches

log = logging.getLogger(__name__)


def first_network(recipe: Recipe, resumed: bool) -> Network:
    """Seeded new weights, then those of `init` and `mamba`. A resumed run needs only the frozen parts."""
    from_scratch = not resumed and recipe.init is None
    pretrained = bool(network_class(recipe.network).frozen_parts) or (
        from_scratch and recipe.wants_pretrained_encoder()
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)  # torch.manual_seed would also reseed every GPU
        network = build_network(recipe.network, pretrained)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if recipe.init is not None and not resumed:
        earlier = load_network(recipe.init)
        with about(recipe.init):
            _start_from(earlier, network, recipe)
    if recipe.mamba is not None and not resumed:
        log.info("%d RMS blocks start from %s.", load_mamba(network, read_tensors(Path(recipe.mamba))), recipe.mamba)
    parts = dict(network.named_modules())
    for name in recipe.parts_to_freeze():
        if name not in parts:
            choices = ", ".join(part for part, child in network.named_children() if list(child.parameters()))
            raise InputError(f"`frozen` names {name!r}, which is no part of this network. It has: {choices}.")
        parts[name].requires_grad_(False)
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError("`frozen` leaves nothing to train. Name fewer parts.")
    return network


def _start_from(earlier: Network, network: Network, recipe: Recipe) -> None:
    """The run's settings may add or drop whole parts, as an ablation does. New parts keep their seeded start."""
    advice = "Leave out --preset and the network's sizes to keep its own."
    old, new = (f"the {config.kind} network on {config.encoder}" for config in (earlier.config, network.config))
    if old != new:
        raise InputError(f"it is {old}, and this run's is {new}. {advice}")
    recipe.check_init(earlier.config)
    found, needed = earlier.stored_state(), network.stored_state()
    added, dropped = _parts_absent(needed, found), _parts_absent(found, needed)
    found = {name: found[name] for name in found if name not in dropped} | {name: needed[name] for name in added}
    if problems := mismatches(found, needed):
        raise InputError(f"it does not fit this run's network ({problems}). {advice}")
    for parts, fate in ((added, "are new, and start untrained"), (dropped, "are not used")):
        if parts:
            names = dict.fromkeys(re.sub(r"\.\d+\.", ".*.", part) for part in parts.values())
            log.info("These parts %s: %s.", fate, ", ".join(names))
    network.load_state_dict(found, strict=False)  # lacks only the frozen parts


def _parts_absent(names: Iterable[str], others: Iterable[str]) -> dict[str, str]:
    """Each tensor name in a part that `others` lack altogether, and that part. One more numbered layer is no part."""

    def prefixes(name: str) -> Iterable[str]:
        return accumulate(name.split("."), "{}.{}".format)

    present = {prefix for name in others for prefix in prefixes(name)}
    parts = {name: next((prefix for prefix in prefixes(name) if prefix not in present), "") for name in names}
    return {name: part for name, part in parts.items() if part and not part.rpartition(".")[2].isdigit()}
