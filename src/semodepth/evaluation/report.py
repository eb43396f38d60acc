"""A result as one HTML file that needs nothing else."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from semodepth import viz
from semodepth.datasets import Sample
from semodepth.errors import InputError
from semodepth.evaluation.scores import FULL_RANGE_M, FrameScore
from semodepth.evaluation.sources import Estimate
from semodepth.evaluation.tables import Table, provenance, tables
from semodepth.io.atomic import atomic_path
from semodepth.io.images import encode_image

WORST_FRAMES = 6

PUBLISHED = Table(
    "Published figures: MAE / RMSE in mm, to 80 m",
    ["Method", "nuScenes", "ZJU-4DRadarCam", "Taken from"],
    [
        ["SemoDepth", "1285 / 3935", "1137 / 3053", "the authors' project page"],
        ["POLAR", "1408 / 3194", "630 / 1171", "a third-party digest"],
        ["TacoDepth, with a monocular model", "1492 / 3325", "1033 / 2850", "a digest; RbFT-Net's table"],
        ["RadarCam-Depth", "1690 / 3948", "1184 / 3229", "SA-RCD's and RbFT-Net's tables"],
        ["JustDepth", "1771 / 4602", "1335 / 3618", "its README"],
        ["TacoDepth, alone", "1833 / 4150", "1201 / 2991", "SemoDepth's page"],
        ["Singh et al.", "2179 / 4899", "1980 / 4309", "JustDepth's table"],
    ],
)


class Report:
    """Pass `watch` to `evaluate`, so that it keeps the worst frames, then `write` the result."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() not in (".html", ".htm") or self.path.is_dir():
            raise InputError(f"{path}: the report is one HTML file. Name one, such as report.html.")
        self.path.parent.mkdir(parents=True, exist_ok=True)  # fail now, not after the scoring
        self._worst: list[tuple[FrameScore, Sample, Estimate]] = []

    def watch(self, score: FrameScore, sample: Sample, estimate: Estimate) -> None:
        self._worst = sorted([*self._worst, (score, sample, estimate)], key=lambda kept: -kept[0].mae_mm)[:WORST_FRAMES]

    def write(self, result: dict[str, Any]) -> None:
        pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
        page = pages.get_template("report.html").render(
            result=result,
            facts=provenance(result),
            tables=tables(result),
            published=PUBLISHED,
            worst=[(score, _jpeg(_picture(sample, estimate))) for score, sample, estimate in self._worst],
        )
        with atomic_path(self.path) as temporary:
            temporary.write_text(page, encoding="utf-8", errors="replace")


def _picture(sample: Sample, estimate: Estimate) -> np.ndarray:
    """The preview, with the scored truth drawn over the prediction: a dot stands out where the two differ."""
    assert sample.truth is not None
    return viz.preview(estimate.frame, estimate.depth, sample.truth[sample.truth[:, 2] <= FULL_RANGE_M])


def _jpeg(picture: np.ndarray) -> str:
    return b64encode(encode_image(picture, ".jpg")).decode()
