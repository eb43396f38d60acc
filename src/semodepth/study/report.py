"""The study's tables and plots."""

from pathlib import Path

import numpy as np

from semodepth.errors import require_extra
from semodepth.io.atomic import atomic_path
from semodepth.study.plan import AS_RECORDED, FAULTS, MODEL, Errors

Table = dict[str, dict[str, list[float]]]  # MAE@80 in mm of each seed, by row and then by validation source


def write_report(results: dict[str, list[Errors]], folder: Path) -> Path:
    """Write `study.md` and a plot of each table, from each arm's errors for each seed."""
    tables = {"ablation": {arm: _row(seeds, AS_RECORDED) for arm, seeds in results.items()}}
    if MODEL in results:
        tables["robustness"] = {fault: _row(results[MODEL], fault) for fault in FAULTS}
    lines = ["MAE@80 in mm: the mean and standard deviation over seeds, and the change from the first row."]
    for title, table in tables.items():
        _plot(table, folder / f"{title}.png")
        lines += ["", f"## {title.capitalize()}", "", *_markdown(table), "", f"![{title}]({title}.png)"]
    with atomic_path(folder / "study.md") as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "study.md"


def _row(seeds: list[Errors], fault: str) -> dict[str, list[float]]:
    return {source: [errors[source][fault] for errors in seeds] for source in seeds[0]}


def _markdown(table: Table) -> list[str]:
    first = next(iter(table.values()))

    def cell(source: str, seeds: list[float]) -> str:
        spread = f" ± {np.std(seeds, ddof=1):.0f}" if len(seeds) > 1 else ""
        return f"{np.mean(seeds):.0f}{spread} ({np.mean(seeds) / np.mean(first[source]) - 1:+.1%})"

    rows = [["", *first], ["---"] * (1 + len(first))]
    rows += [[name, *(cell(*column) for column in row.items())] for name, row in table.items()]
    return [f"| {' | '.join(row)} |" for row in rows]


def _plot(table: Table, path: Path) -> None:
    first = next(iter(table.values()))
    figure = require_extra("matplotlib.figure", "study").Figure(
        (2 + 3.5 * len(first), 1 + 0.3 * len(table)), layout="constrained"
    )
    for axes, source in zip(figure.subplots(1, len(first), sharey=True, squeeze=False)[0], first, strict=True):
        axes.axvline(np.mean(first[source]), color="0.6", linewidth=1)
        for place, row in enumerate(table.values()):
            axes.plot(row[source], [-place] * len(row[source]), "o", color="C0", alpha=0.6)
        axes.set_yticks(-np.arange(len(table)), list(table))
        axes.set_title(source, parse_math=False)
        axes.set_xlabel("MAE@80 (mm), a dot a seed")
        axes.grid(axis="y", color="0.92")
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=100)
