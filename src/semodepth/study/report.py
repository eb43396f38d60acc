"""The study's page of tables."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from semodepth.errors import InputError
from semodepth.io.atomic import write_files
from semodepth.study.intervals import Interval, Quantity, compare
from semodepth.study.measure import FAR, MOVED_BY, Measurements
from semodepth.study.plan import CLAIMS, FAULTS, IMAGE_ONLY, MODEL, RIVALS
from semodepth.study.plots import plot_curves, plot_influence

Runs = dict[str, dict[Path, Measurements]]  # by arm, and by each seed's folder


def write_report(runs: Runs, start: Path, folder: Path) -> None:
    """Write `study.md` and its pictures, from the seeds that every arm has finished."""
    seeds = set.intersection(*({path.name for path in paths} for paths in runs.values()))
    runs = {arm: {path: found for path, found in each.items() if path.name in seeds} for arm, each in runs.items()}
    first = _first(runs)
    for path, found in (run for each in runs.values() for run in each.items()):
        if {name: len(e) for name, e in found.errors.items()} != {name: len(e) for name, e in first.errors.items()}:
            raise InputError(f"{path} was measured on other frames than the other runs. Delete its measurements.json.")
    plot_curves(start, {arm: list(each) for arm, each in runs.items()}, list(first.errors), folder / "curves.png")
    lines = [
        f"Seeds: {len(seeds)}. Brackets hold 95% intervals over seeds and scenes, and bold ones leave out zero.",
        '"All" is the geometric mean over the data sets.',
        *_accuracy(runs),
        "\n![Learning curves](curves.png)",
    ]
    if (probed := {arm: each for arm, each in runs.items() if arm != IMAGE_ONLY}) and _first(probed).probes:
        maps = {arm: np.mean([found.influence for found in each.values()], 0) for arm, each in probed.items()}
        plot_influence(maps, folder / "influence.png")
        lines += [*_faults(probed), "\n![The influence of one return](influence.png)"]
    write_files({folder / "study.md": "\n".join([*lines, ""]).encode()})


def _accuracy(runs: Runs) -> list[str]:
    names, arms = list(_first(runs).errors), list(runs)
    sets = [Quantity(_stacked(runs, lambda found, name=name: found.errors[name])) for name in names]
    means = np.array([quantity.values.mean((1, 2)) for quantity in sets]).T
    errors = [
        [arm, *(f"{mm:,.0f}" for mm in [*row, np.exp(np.log(row).mean())])]
        for arm, row in zip(arms, means, strict=True)
    ]
    columns = [*([quantity] for quantity in sets), sets]
    claims = [
        [f"{arm} against {other}", *(_interval(compare(each, arms.index(arm), arms.index(other))) for each in columns)]
        for arm, other in CLAIMS
        if arm in runs and other in runs
    ]
    heads = [*names, "All"]
    return [
        *_table("MAE@80 in mm", heads, errors),
        *_table("The first arm's error against the second's", heads, claims),
    ]


def _faults(runs: Runs) -> list[str]:
    arms, probes = list(runs), [*FAULTS, "one return"]

    def quantity(*keys: str) -> list[Quantity]:
        return [
            Quantity(*(_stacked(runs, lambda found, name=name, key=key: found.probes[name][key]) for key in keys))
            for name in _first(runs).probes
        ]

    def table(
        title: str, heads: Sequence[str], columns: list[list[Quantity]], show: Callable[[float], str]
    ) -> list[str]:
        means = np.exp([np.mean([each.log_mean() for each in column], (0, 2)) for column in columns]).T
        rows = [[arm, *map(show, row)] for arm, row in zip(arms, means, strict=True)]
        rows += [
            [
                f"{MODEL} against {rival}",
                *(_interval(compare(c, arms.index(MODEL), arms.index(rival))) for c in columns),
            ]
            for rival in RIVALS
            if rival in runs and MODEL in runs
        ]
        return _table(title, heads, rows)

    heads = [*FAULTS, f"one return {MOVED_BY - 1:.0%} farther"]
    rises = [quantity(f"{fault}: error", "error") for fault in FAULTS]
    changes = [quantity(f"{probe}: change") for probe in probes]
    shares = [quantity(f"{probe}: far change", f"{probe}: change") for probe in probes]
    far = f"The share of that change which is over {FAR:.0%} of the image's width from any wrong return"
    return [
        *table("The rise in error under wrong radar, on all data sets", list(FAULTS), rises, lambda x: f"{x - 1:+.1%}"),
        *table("The mean change in depth", heads, changes, "{:.2%}".format),
        *table(far, heads, shares, "{:.0%}".format),
    ]


def _first(runs: Runs) -> Measurements:
    return next(found for each in runs.values() for found in each.values())


def _stacked(runs: Runs, values: Callable[..., list[float]]) -> np.ndarray:
    """(arms, seeds, frames)."""
    return np.array([[values(found) for found in each.values()] for each in runs.values()])


def _interval(interval: Interval) -> str:
    if np.isnan(interval.low):
        return f"{interval.change:+.1%}"
    text = f"{interval.change:+.1%} [{100 * interval.low:+.1f}, {100 * interval.high:+.1f}]"
    return f"**{text}**" if interval.low * interval.high > 0 else text


def _table(title: str, heads: Iterable[str], rows: list[list[str]]) -> list[str]:
    heads = ["", *(re.sub(r"([\\`*_<>\[\]|&!])", r"\\\1", " ".join(head.split())) for head in heads)]  # users' names
    lines = [f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows]]
    return [f"\n## {title}\n", *lines] if rows else []
