"""Results as one HTML file that needs nothing else."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from semodepth import viz
from semodepth.datasets import Sample
from semodepth.errors import InputError
from semodepth.evaluation.published import FIGURES, NUSCENES
from semodepth.evaluation.scores import FULL_RANGE_M, FrameScore
from semodepth.evaluation.sources import Estimate
from semodepth.evaluation.tables import Table, comparison, label, provenance, tables
from semodepth.io.atomic import write_files
from semodepth.io.guard import refuse_to_spoil
from semodepth.io.images import encode_image

WORST_FRAMES = 6


class WorstFrames:
    """Pass one to `evaluate` as `watch`. It keeps the frames with the largest error."""

    def __init__(self) -> None:
        self._kept: list[tuple[FrameScore, Sample, Estimate]] = []

    def __call__(self, score: FrameScore, sample: Sample, estimate: Estimate) -> None:
        self._kept = sorted([*self._kept, (score, sample, estimate)], key=lambda kept: -kept[0].mae_mm)[:WORST_FRAMES]

    def pictures(self) -> list[tuple[FrameScore, str, str]]:
        """Each frame's score, with its preview and its error map as JPEG in base 64."""
        found = []
        for score, sample, estimate in self._kept:
            assert sample.truth is not None
            errors = viz.error_map(sample.frame.image, estimate.depth, sample.truth[sample.truth[:, 2] <= FULL_RANGE_M])
            found.append((score, _jpeg(viz.preview(estimate.frame, estimate.depth)), _jpeg(errors)))
        return found


def check_report_path(path: Path, inputs: Sequence[Path | None]) -> None:
    """Fail now, and not after the scoring."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"{path}: the report is one HTML file. Name one, such as report.html.")
    refuse_to_spoil([path], inputs)
    path.parent.mkdir(parents=True, exist_ok=True)


def write_report(path: Path, results: Sequence[dict[str, Any]], worst: Sequence[WorstFrames]) -> None:
    """One page for the results of one or more methods on the same frames."""
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    benchmark = results[0]["benchmark"]
    page = pages.get_template("report.html").render(
        comparison=comparison(results) if len(results) > 1 else None,
        published=_published(benchmark) if benchmark else None,
        is_nuscenes=benchmark == NUSCENES,
        parts=[
            (label(result), result, provenance(result), tables(result), frames.pictures())
            for result, frames in zip(results, worst, strict=True)
        ],
    )
    write_files({path: page.encode(errors="replace")})


def _published(benchmark: str) -> Table:
    rows = [[method, figures[benchmark], origin] for method, figures, origin in FIGURES]
    return Table(f"Published figures on {benchmark}", ["Method", "MAE / RMSE (mm), to 80 m", "Taken from"], rows)


def _jpeg(picture: np.ndarray) -> str:
    return b64encode(encode_image(picture, ".jpg")).decode()
