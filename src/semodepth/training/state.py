"""All that changes in a run, and its checkpoint: one safetensors file, replaced atomically."""

import math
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
        groups = [
            {
                "params": [value for name, value in self.trained.items() if (name in decayed) == decays],
                "weight_decay": rate,
            }
            for decays, rate in ((True, recipe.weight_decay), (False, 0.0))
        ]
        self.optimiser = torch.optim.AdamW(groups, recipe.learning_rate, fused=True)
        self.average_rate = 1 / max(1.0, recipe.average * steps)
        self.average = {name: value.detach().clone() for name, value in self.trained.items() if self.average_rate < 1}

    @torch.no_grad()
    def update(self, learning_rate: float, finite: Tensor) -> None:
        """Take a step along the gradients if the scalar `finite` is true, which only the device needs to know."""
        self.optimiser.found_inf = (~finite).float()  # type: ignore[attr-defined]  # as GradScaler sets it
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate
        self.optimiser.step()
        if self.average:
            rate = max(self.average_rate, 4 / (self.counters.step + 4))  # forget the first weights quickly
            torch._foreach_lerp_(list(self.average.values()), list(self.trained.values()), rate)

    def averaged_network(self) -> Network:
        """The network to validate and save."""
        if not self.average:
            return self.network
        network = deepcopy(self.network)
        network.load_state_dict(self.average, strict=False)
        return network

    def save(self, path: Path) -> None:
        tensors = self._weights()
        for name, parameter in self.trained.items():
            tensors |= {f"{kind}/{name}": value for kind, value in self.optimiser.state[parameter].items()}
        metadata = {"format_version": str(FORMAT_VERSION), "counters": msgspec.json.encode(self.counters).decode()}
        write_files({path: encode_tensors(tensors, metadata)})

    @torch.no_grad()
    def restore(self, path: Path) -> None:
        tensors, metadata, weights = read_tensors(path), read_metadata(path), self._weights()
        if metadata.get("format_version") not in [str(version + 1) for version in range(FORMAT_VERSION)]:
            raise InputError(
                f"{path} is not a checkpoint of format 1 to {FORMAT_VERSION}. A newer semodepth may read it."
            )
        found = {name: value for name, value in tensors.items() if name.startswith(("network/", "average/"))}
        if problems := mismatches(found, weights):
            raise InputError(f"{path} does not fit the run's recipe ({problems}). Restore both from the same run.")
        for key, value in tensors.items():
            kind, _, name = key.partition("/")
            if key in weights:
                weights[key].copy_(value)
            else:  # fused Adam wants its moments laid out like their parameter
                like = self.trained[name]
                self.optimiser.state[like][kind] = (
                    torch.empty_like(like).copy_(value) if value.ndim else value.to(like.device, copy=True)
                )
        self.counters = msgspec.json.decode(metadata["counters"], type=Counters)

    def _weights(self) -> dict[str, Tensor]:
        parts = {"network": self.network.stored_state(), "average": self.average}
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
