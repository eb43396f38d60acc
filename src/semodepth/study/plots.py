"""The study's pictures."""

from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from semodepth.errors import require_extra
from semodepth.io.atomic import atomic_path
from semodepth.study.measure import MAP_STEP, MOVED_BY
from semodepth.training.folder import RunFolder


def plot_curves(start: Path, arms: dict[str, list[Path]], names: list[str], path: Path) -> None:
    """Validation error along the image-only model's run, if the study made it, and each arm's mean over its seeds."""
    figure = _figure(3 * len(names) + 2, 5.6)
    stages = {"Steps of the image-only model": {"": [start]} if start.exists() else {}, "Steps of the arms": arms}
    for row, (label, stage) in zip(figure.subplots(2, len(names), squeeze=False), stages.items(), strict=True):
        curves = {arm: [read_scalars(RunFolder(run).tensorboard) for run in runs] for arm, runs in stage.items()}
        for axes, name in zip(row, names, strict=True):
            for arm, seeds in curves.items():
                points = [seed.get(f"validation {name}/mae_mm", {}) for seed in seeds]
                steps = sorted(set.intersection(*map(set, points)))
                means = [np.mean([seed[step] for seed in points]) for step in steps]
                axes.plot(steps, means, ".-", label=arm, color=None if arm else "0.2")
            axes.set_title(name, parse_math=False)
            axes.set_xlabel(label)
            axes.grid(color="0.92")
        row[0].set_ylabel("MAE@80 (mm)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right lower")
    _save(figure, path)


def plot_influence(maps: dict[str, np.ndarray], path: Path) -> None:
    """Each arm's mean change in log depth around one moved return."""
    columns = min(4, len(maps))
    rows = -(-len(maps) // columns)
    figure = _figure(3.4 * columns + 1.4, 2.1 * rows + 0.8)
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    for axes, (arm, change) in zip(grid.flat, maps.items(), strict=False):
        down, across = np.array(change.shape) * MAP_STEP / 2
        extent = -across, across, down, -down
        shown = axes.imshow(100 * change.clip(1e-9), "magma", "log", vmin=0.01, vmax=10, extent=extent)
        axes.set_title(arm)
    for axes in grid.flat[len(maps) :]:
        axes.remove()
    figure.supxlabel(f"Image widths from a return that is moved {MOVED_BY - 1:.0%} farther")
    figure.colorbar(shown, ax=figure.axes, label="Mean change in depth (%)")
    _save(figure, path)


def read_scalars(folder: Path) -> dict[str, dict[int, float]]:
    """The curves in a run's TensorBoard folder, by tag and step. Of a step that was taken twice, the last counts."""
    curves: dict[str, dict[int, float]] = {}
    for path in sorted(folder.glob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                curves.setdefault(value.tag, {})[event.step] = value.simple_value
    return curves


def _figure(width: float, height: float) -> Any:
    return require_extra("matplotlib.figure", "study").Figure((width, height), layout="constrained")


def _save(figure: Any, path: Path) -> None:
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=90)
