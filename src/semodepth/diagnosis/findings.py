"""Going through frames, and gathering what is wrong with them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from semodepth.datasets import Dataset
from semodepth.datasets.bag import Bag
from semodepth.datasets.rig import RigFolder
from semodepth.diagnosis.agreement import Agreement
from semodepth.diagnosis.overlay import overlay, sheet
from semodepth.errors import InputError
from semodepth.frame import Capture, Frame, read_clouds
from semodepth.geometry import Calibration
from semodepth.io.ahead import read_ahead
from semodepth.io.images import read_image, write_image

_FRAMES_DRAWN = 3
_MOST_FINDINGS = 12


@dataclass(frozen=True)
class _View:
    frame: Frame
    truth: np.ndarray | None = None
    scanned: int | None = None  # returns, in view or not, where the layout tells
    mistakes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Diagnosis:
    frames: int
    returns_in_view: int  # the median over frames, as are the next two
    returns_scanned: int | None
    lidar_in_view: int | None
    image_only: int  # frames with no returns in view
    agreement: float | None  # the share of returns that meet an obstacle which the LiDAR sees
    findings: list[str]
    picture: str | None

    def __str__(self) -> str:
        of = "" if self.returns_scanned is None else f" of {self.returns_scanned:,}"
        rows = {
            "Frames checked": self.frames,
            "Radar returns in view": f"{self.returns_in_view:,}{of}" + " (median)" * (self.frames > 1),
            "Frames with none in view": self.image_only,
            "LiDAR points in view": None if self.lidar_in_view is None else f"{self.lidar_in_view:,}",
            "Returns that meet the LiDAR": None if self.agreement is None else f"{self.agreement:.0%}",
            "Picture": self.picture,
        }
        table = [f"{name + ':':29}{value}" for name, value in rows.items() if value is not None]
        verdict = [f"Problem: {finding}" for finding in self.findings] or ["No mistake found."]
        return "\n".join([*table, "", *verdict])


def check_files(
    image: Path, radar: Path | None, calibration: Calibration | None, projected: bool, out: Path
) -> Diagnosis:
    if radar is None or calibration is None or projected:
        view = _View(Frame.from_files(image, radar, calibration, projected=projected))
    else:
        view = _view_of(
            Capture(read_image(image), calibration, read_clouds({"radar": radar}, calibration), name=image.stem)
        )
    return _diagnose([view], 1, out, [])


def check_data(dataset: Dataset, most: int, out: Path, track: Callable[[Iterable, int], Iterable]) -> Diagnosis:
    """Look at up to `most` frames, spread evenly."""

    def view(index: int) -> _View | InputError:
        try:
            if isinstance(dataset, RigFolder | Bag):
                return _view_of(dataset.capture(index, lidar=True))
            sample = dataset.sample(index, truth=True)
            return _View(sample.frame, sample.truth)
        except InputError as error:
            return error

    indices = np.linspace(0, len(dataset) - 1, min(most, len(dataset))).round().astype(int).tolist()
    views = (reading.result() for reading in track(read_ahead(view, indices), len(indices)))
    return _diagnose(views, len(indices), out, dataset.damage if isinstance(dataset, Bag) else [])


def _view_of(capture: Capture) -> _View:
    scanned = sum(len(cloud.xyz) for cloud in capture.radars.values())
    return _View(capture.frame(checked=False), capture.truth(), scanned, capture.mistakes())


def _diagnose(views: Iterable[_View | InputError], total: int, out: Path, damage: list[str]) -> Diagnosis:
    agreement = Agreement()
    pictures: list[np.ndarray] = []
    in_view, scanned, lidar = [], [], []
    kinds: Counter[str] = Counter()
    first_of_kind: dict[str, str] = {}
    for index, view in enumerate(views):
        mistakes = [str(view)] if isinstance(view, InputError) else view.mistakes
        first_mistake = bool(mistakes) and not kinds
        for mistake in mistakes:
            kind = re.sub(r"^.*?: |[\d.,]+", "", mistake)  # the same words about another file, with other figures
            first_of_kind.setdefault(kind, mistake)
            kinds[kind] += 1
        if isinstance(view, InputError):
            continue
        frame = view.frame
        in_view.append(len(frame.returns))
        scanned += [] if view.scanned is None else [view.scanned]
        if view.truth is not None:
            lidar.append(len(view.truth))
            if frame.camera is not None:
                agreement.add(frame.returns.points, view.truth, frame.camera)
        if index >= len(pictures) * total / _FRAMES_DRAWN or first_mistake:
            pictures.append(overlay(frame, view.truth))

    findings = [
        first_of_kind[kind] + (f" ({count} of {total} frames)" if total > 1 else "")
        for kind, count in kinds.most_common(_MOST_FINDINGS)
    ]
    if not findings:
        if any(scanned) and not any(in_view):
            findings.append("No radar return is in view. If the radar faces the camera's way, its extrinsic is wrong.")
        if lidar and not any(lidar):
            findings.append("No LiDAR point is in view. If the LiDAR covers the camera's view, its extrinsic is wrong.")
        findings += filter(None, [agreement.mistake()])
    if pictures:
        write_image(out, sheet(pictures))
    return Diagnosis(
        frames=total,
        returns_in_view=_median(in_view) or 0,
        returns_scanned=_median(scanned),
        lidar_in_view=_median(lidar),
        image_only=in_view.count(0),
        agreement=agreement.share,
        findings=findings + damage[:_MOST_FINDINGS],
        picture=str(out) if pictures else None,
    )


def _median(counts: list[int]) -> int | None:
    return int(np.median(counts)) if counts else None
