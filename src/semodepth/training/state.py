"""All that changes in a run, and its checkpoint: one safetensors file, replaced atomically."""

import math
from collections.abc import Container
from copy import deepcopy
from pathlib import Path

import msgspec
import torch
from torch import Tensor

from semodepth.config.stored import FORMAT_VERSION
from semodepth.errors import InputError
from semodepth.io.atomic import write_files
from semodepth.nn import Network
from semodepth.training.fingerprint import Fingerprint
from semodepth.training.muon import Muon, suits_muon
from semodepth.training.recipe import Recipe
from semodepth.weights import read_tensors
from semodepth.weights.tensors import encode_tensors, mismatches, read_metadata


class Counters(msgspec.Struct):
    step: int = 0  # steps done
    skipped: int = 0  # of those, how many were not finite
    best_mae_mm: float | None = None
    weights_due: bool = False  # this step is still to be validated, and its weights saved
    data: list[Fingerprint] = []  # none in format version 1


class TrainingState:
    def __init__(self, network: Network, recipe: Recipe, steps: int) -> None:
        self.network, self.counters = network, Counters()
        self.trained = {name: value for name, value in network.named_parameters() if value.requires_grad}
        self.statistics = _flattened_statistics(network)
        decayed = {name for name, value in self.trained.items() if value.ndim > 1 and not name.endswith("A_log")}
        for_muon = {name for name in decayed if recipe.optimiser == "muon" and suits_muon(self.trained[name])}
        groups = [
            {"params": self._among(decayed - for_muon), "weight_decay": recipe.weight_decay},
            {"params": self._among(self.trained.keys() - decayed), "weight_decay": 0.0},
        ]
        self.optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, recipe.learning_rate, fused=True)]
        if for_muon:
            self.optimisers.append(Muon(self._among(for_muon), recipe.learning_rate, recipe.weight_decay))
        self.average_rate = 1 / max(1.0, recipe.average * steps)
        self.average = {name: value.detach().clone() for name, value in self.trained.items() if self.average_rate < 1}
        self.keep_start, stored = recipe.keep_start, network.stored_state() if recipe.keep_start else {}
        self.start = {name: value.clone() for name, value in stored.items() if value.is_floating_point()}

    @torch.no_grad()
    def update(self, learning_rate: float, finite: Tensor) -> None:
        """Take a step along the gradients if the scalar `finite` is true, which only the device needs to know."""
        for optimiser in self.optimisers:
            optimiser.found_inf = (~finite).float()  # type: ignore[attr-defined]  # as GradScaler sets it
            for group in optimiser.param_groups:
                group["lr"] = learning_rate
            optimiser.step()
        if self.average:
            rate = max(self.average_rate, 4 / (self.counters.step + 4))  # forget the first weights quickly
            torch._foreach_lerp_(list(self.average.values()), list(self.trained.values()), rate)

    def averaged_network(self) -> Network:
        """The network to validate and save."""
        if not (self.average or self.start):
            return self.network
        network = deepcopy(self.network)
        network.load_state_dict(self.average, strict=False)
        stored = network.stored_state()
        for name, value in self.start.items():
            stored[name].lerp_(value, self.keep_start)
        return network

    def save(self, path: Path) -> None:
        tensors = self._weights()
        for name, parameter in self.trained.items():
            tensors |= {f"{kind}/{name}": value for kind, value in self._moments(parameter).items()}
        metadata = {"format_version": str(FORMAT_VERSION), "counters": msgspec.json.encode(self.counters).decode()}
        write_files({path: encode_tensors(tensors, metadata)})

    @torch.no_grad()
    def restore(self, path: Path) -> None:
        tensors, metadata, weights = read_tensors(path), read_metadata(path), self._weights()
        if metadata.get("format_version") not in [str(version + 1) for version in range(FORMAT_VERSION)]:
            raise InputError(
                f"{path} is not a checkpoint of format 1 to {FORMAT_VERSION}. A newer semodepth may read it."
            )
        found = {name: value for name, value in tensors.items() if name.startswith(("network/", "average/", "start/"))}
        if problems := mismatches(found, weights):
            raise InputError(f"{path} does not fit the run's recipe ({problems}). Restore both from the same run.")
        for key, value in tensors.items():
            kind, _, name = key.partition("/")
            if key in weights:
                weights[key].copy_(value)
            else:  # fused Adam wants its moments laid out like their parameter
                like = self.trained[name]
                self._moments(like)[kind] = (
                    torch.empty_like(like).copy_(value) if value.ndim else value.to(like.device, copy=True)
                )
        self.counters = msgspec.json.decode(metadata["counters"], type=Counters)

    def _among(self, names: Container[str]) -> list[Tensor]:
        return [value for name, value in self.trained.items() if name in names]

    def _moments(self, parameter: Tensor) -> dict[str, Tensor]:
        """The state of whichever optimiser moves a parameter."""
        return next(
            optimiser.state[parameter]
            for optimiser in self.optimisers
            if any(parameter is own for group in optimiser.param_groups for own in group["params"])
        )

    def _weights(self) -> dict[str, Tensor]:
        parts = {"network": self.network.stored_state(), "average": self.average, "start": self.start}
        return {f"{part}/{name}": value for part, tensors in parts.items() for name, value in tensors.items()}


def _flattened_statistics(network: Network) -> list[Tensor]:
    """Move the stored buffers, such as batch norm's, into one tensor a type, so that one call copies them all."""
    stored = network.stored_state()
    buffers = [buffer for name, buffer in network.named_buffers() if name in stored]
    flats = []
    for dtype in dict.fromkeys(buffer.dtype for buffer in buffers):
        alike = [buffer for buffer in buffers if buffer.dtype == dtype]
        flats.append(torch.cat([buffer.flatten() for buffer in alike]))
        for buffer, part in zip(alike, flats[-1].split([buffer.numel() for buffer in alike]), strict=True):
            buffer.data = part.view_as(buffer)
    return flats


def learning_rate(recipe: Recipe, step: int, steps: int, epoch: int) -> float:
    if recipe.schedule == "paper":
        return recipe.learning_rate * max(0.5, 1 - 0.1 * (epoch // 10))
    warm_up = min(1.0, (step + 1) / min(100, 0.1 * steps))
    return recipe.learning_rate * warm_up * (0.51 + 0.49 * math.cos(math.pi * step / steps))
