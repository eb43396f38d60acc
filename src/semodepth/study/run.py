"""Training and measuring the arms. Finished runs keep their results, so the study resumes and can be shared out."""

import logging
from collections.abc import Sequence
from pathlib import Path
from threading import Event

from msgspec.structs import replace
from torch import Tensor

from semodepth.errors import InputError, require_extra
from semodepth.inference import from_network
from semodepth.inference.host import standard_tensors
from semodepth.study.measure import Measurements, measure
from semodepth.study.memory import RememberedFrames, remembering
from semodepth.study.plan import ARMS, USUAL_ARMS, Plan
from semodepth.study.report import write_report
from semodepth.training import Recipe
from semodepth.training.batches import Order
from semodepth.training.data import Subset, open_training, open_validation, spread
from semodepth.training.folder import RunFolder
from semodepth.training.processes import joined_processes
from semodepth.training.request import changed
from semodepth.training.trainer import Trainer
from semodepth.weights import load_network

log = logging.getLogger(__name__)

CURVE_POINTS, CURVE_FRAMES = 8, 30  # validations in a run, and frames of each data set in one
MEASUREMENTS = "measurements.json"


def run_study(
    plan: Plan,
    folder: Path,
    seeds: int = 3,
    arms: Sequence[str] = (),
    device: str | None = None,
    stop: Event | None = None,
) -> Path:
    """Train the image-only model and then `arms` from it, measure the last weights of each, and return the report."""
    require_extra("matplotlib", "study")  # before hours of training
    if unknown := [arm for arm in arms if arm not in ARMS]:
        raise InputError(f"There is no arm {unknown[0]!r}. Choose from: {', '.join(ARMS)}.")
    training = open_training(plan.arms)
    if not (validation := open_validation(plan.arms, training)):
        raise InputError(
            "The study needs frames to score. Give the recipe [[validation]] tables, or data with a val split."
        )
    training = [RememberedFrames(dataset) for dataset in training]
    scored = [(name, RememberedFrames(dataset)) for name, dataset in validation]
    watched = [(name, Subset(dataset, spread(len(dataset), CURVE_FRAMES))) for name, dataset in scored]
    features: dict[bytes, Tensor] = {}

    with standard_tensors(), joined_processes(device) as processes:

        def train(recipe: Recipe, run: RunFolder) -> None:
            steps = Order(recipe, [len(dataset) for dataset in training]).steps
            recipe = replace(recipe, validate_every=recipe.validate_every or -(-steps // CURVE_POINTS))
            resume = run.recipe.exists()
            run.check(recipe, resume)
            trainer = Trainer(recipe, run, processes, training, watched, compare=False)
            trainer.start(resume)
            trainer.run(cache=folder / "views", stop=stop)

        recipe, start = plan.arms, RunFolder(folder / "start")
        if plan.start is not None:
            log.info("The image-only model")
            train(plan.start, start)
            recipe = replace(recipe, init=str(start.weights.absolute()))
        for seed in range(seeds):
            for arm in arms or USUAL_ARMS:
                log.info("Arm %s, seed %d", arm, seed)
                run = RunFolder(folder / arm / f"seed-{seed}")
                train(changed(recipe, {"seed": seed, "network": ARMS[arm]}), run)
                if processes.is_main and not (run.path / MEASUREMENTS).exists():
                    model = from_network(remembering(load_network(run.weights), features), processes.device, "fp32")
                    measure(model, scored).write(run.path / MEASUREMENTS)
        if processes.is_main:
            found = {arm: sorted(folder.glob(f"{arm}/seed-*/{MEASUREMENTS}")) for arm in ARMS}
            runs = {arm: {path.parent: Measurements.read(path) for path in found[arm]} for arm in ARMS if found[arm]}
            write_report(runs, start.path, folder)
    return folder / "study.md"
