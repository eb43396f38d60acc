"""Training and scoring the arms. Each finished run keeps its scores, so the study resumes and can be shared out."""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from threading import Event
from typing import Any

from msgspec.structs import replace
from torch import Tensor, nn

from semodepth.datasets.base import Dataset
from semodepth.errors import InputError, require_extra
from semodepth.evaluation import ModelSource, score
from semodepth.evaluation.scores import FULL_RANGE_M
from semodepth.inference import from_network
from semodepth.io.atomic import atomic_path
from semodepth.nn import Network
from semodepth.study.plan import ARMS, AS_RECORDED, FAULTS, MODEL, Errors
from semodepth.study.report import write_report
from semodepth.training import Recipe, train
from semodepth.training.data import open_training, open_validation
from semodepth.training.folder import RunFolder
from semodepth.training.request import changed
from semodepth.weights import load_network

log = logging.getLogger(__name__)

REMEMBERED_IMAGES = 400  # about 5 MB each


def run_study(
    recipe: Recipe,
    folder: Path,
    seeds: int = 3,
    arms: Sequence[str] = (),
    device: str | None = None,
    stop: Event | None = None,
) -> Path:
    """Train `arms` (by default all) on the recipe's data, score the last weights of each, and return the report."""
    require_extra("matplotlib", "study")  # before hours of training
    if unknown := [arm for arm in arms if arm not in ARMS]:
        raise InputError(f"There is no arm {unknown[0]!r}. Choose from: {', '.join(ARMS)}.")
    validation = open_validation(recipe, open_training(recipe))
    if not validation:
        raise InputError(
            "The study needs frames to score. Give the recipe [[validation]] tables, or data with a val split."
        )
    recipe = replace(recipe, validation=())
    features: dict[bytes, Tensor] = {}
    for seed in range(seeds):
        for arm in arms or ARMS:
            run = RunFolder(folder / arm / f"seed-{seed}")
            log.info("Arm %s, seed %d", arm, seed)
            settings = {"seed": seed, "network": ARMS[arm]}
            weights = train(
                changed(recipe, settings),
                run.path,
                resume=run.recipe.exists(),
                device=device,
                cache=folder / "views",
                compare=False,
                stop=stop,
            )
            if not (run.path / "errors.json").exists():
                errors = _errors(weights, validation, list(FAULTS) if arm == MODEL else [AS_RECORDED], features, device)
                with atomic_path(run.path / "errors.json") as temporary:
                    temporary.write_text(json.dumps(errors, indent=2))
    found = {arm: sorted(folder.glob(f"{arm}/seed-*/errors.json")) for arm in ARMS}
    return write_report(
        {arm: [json.loads(p.read_bytes()) for p in paths] for arm, paths in found.items() if paths}, folder
    )


def _errors(
    weights: Path,
    validation: Sequence[tuple[str, Dataset]],
    faults: Sequence[str],
    features: dict[bytes, Tensor],
    device: str | None,
) -> Errors:
    model = from_network(remembering(load_network(weights), features), device)
    sources = {fault: ModelSource(model, corruption=FAULTS[fault]) for fault in faults}
    return {name: {fault: mae_mm(dataset, sources[fault]) for fault in faults} for name, dataset in validation}


def mae_mm(dataset: Dataset, source: ModelSource) -> float:
    return float(score(dataset, source).summary()["metrics"][str(FULL_RANGE_M)]["mae_mm"])


def remembering(network: Network, features: dict[bytes, Tensor]) -> Network:
    """Let the network's frozen parts, which are the same in every arm, see each validation image once."""
    for name in network.frozen_parts:
        network.set_submodule(name, _Remembering(network.get_submodule(name), name, features))
    return network


class _Remembering(nn.Module):
    def __init__(self, part: nn.Module, name: str, features: dict[bytes, Tensor]) -> None:
        super().__init__()
        self.part, self.name = part, name.encode()
        self.features = lambda: features  # a copy of the network shares a function, where it would copy a dict

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
            return getattr(super().__getattr__("part"), name)

    def forward(self, image: Tensor, *others: Tensor | None) -> Tensor:
        if not image.is_cpu:  # the key would need a copy to the host, which a CUDA graph cannot hold
            return self.part(image, *others)
        content = b"".join(tensor.float().numpy().tobytes() for tensor in (image, *others) if tensor is not None)
        known, key = self.features(), self.name + hashlib.sha256(content).digest()
        features = known[key] if key in known else self.part(image, *others)
        if len(known) < REMEMBERED_IMAGES:
            known[key] = features
        return features
