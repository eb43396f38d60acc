"""`semodepth check`: what is wrong with a recording, what was not tested, and how far to trust the depth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from semodepth.datasets import Dataset
from semodepth.frame import Capture, Frame, read_clouds
from semodepth.geometry import Calibration
from semodepth.io.files import printable
from semodepth.io.images import read_image, write_image
from semodepth.rig import pictures
from semodepth.rig.depth_error import DepthError, estimate_depth_error
from semodepth.rig.estimates import Unknown
from semodepth.rig.measurement import measure
from semodepth.rig.stations import Predict
from semodepth.rig.survey import FRAMES, Reading, Survey, read, read_stations, reading_of, survey, survey_data
from semodepth.rig.verdicts import TESTS, Verdicts

_MOST_PROBLEMS = 12


@dataclass(frozen=True)
class Report:
    frames: int
    returns_in_view: int  # the median over frames, as are the next two
    returns_scanned: int | None
    lidar_in_view: int | None
    image_only: int  # frames with no returns in view
    findings: list[str]
    passed: list[str]
    untested: list[str]
    depth_error: DepthError | None
    picture: str | None

    def __str__(self) -> str:
        of = "" if self.returns_scanned is None else f" of {self.returns_scanned:,}"
        rows = {
            "Frames checked": self.frames,
            "Radar returns in view": f"{self.returns_in_view:,}{of}" + " (median)" * (self.frames > 1),
            "Frames with none in view": self.image_only,
            "LiDAR points in view": None if self.lidar_in_view is None else f"{self.lidar_in_view:,}",
            "Estimated depth error": self.depth_error,
            "Picture": self.picture,
        }
        lines = [f"{name + ':':26}{value}" for name, value in rows.items() if value is not None]
        groups = {"Passed": self.passed, "Not tested": self.untested, "Problem": self.findings}
        lines += ["", *(f"{label + ':':12}{text}" for label, texts in groups.items() for text in texts)]
        if not self.findings:
            lines.append("\nNo problem in what could be tested." if self.untested else "\nNo problem found.")
        return printable("\n".join(lines))


def check_files(image: Path, radar: Path | None, calibration: Calibration | None, projected: bool, out: Path) -> Report:
    """One frame shows only plain mistakes."""
    if radar is None or calibration is None or projected:
        reading = Reading(Frame.from_files(image, radar, calibration, projected=projected))
    else:
        clouds = read_clouds({"radar": radar}, calibration)
        reading = reading_of(Capture(read_image(image), calibration, clouds, name=image.stem))
    found = survey([(0, reading)], 1)
    verdicts = Verdicts(_plain_findings(found, has_radar=radar is not None))
    verdicts.skip(", ".join([*TESTS, "depth error"]), "these need a drive, not one image")
    return _report(found, verdicts, None, [], out)


def check_data(dataset: Dataset, predict: Predict, out: Path | None = None, most: int = FRAMES) -> Report:
    """Read up to `most` frames for plain mistakes, and study a fixed number of them. `out` is for the picture."""
    found = survey_data(dataset, most)
    problems = dataset.problems()[:_MOST_PROBLEMS]
    verdicts = Verdicts(problems + _plain_findings(found, dataset.has_radar and not problems))
    reason = found.too_few if dataset.has_radar else "the data has no radar"
    if reason is None and not any(found.returns_scanned or found.returns_in_view):
        reason = "no radar return was read"
    stations = [] if reason else read_stations(dataset, found.distinct, predict)
    if not stations:
        verdicts.skip(", ".join([*TESTS, "depth error"]), reason or "the frames have no camera model")
        return _report(found, verdicts, None, [], out)

    measurement = measure(stations)
    verdicts.judge(measurement, stations[0].frame.camera_height_m if measurement.one_camera else None)
    if not measurement.radars:
        verdicts.skip(", ".join(TESTS), "the data holds only returns that are already projected")
    error = estimate_depth_error(stations, lambda index: read(dataset, index, lidar=False).frame, predict)
    if isinstance(error, Unknown):
        verdicts.skip("depth error", error.reason)
    charts = pictures.charts(stations, measurement) if out else []
    return _report(found, verdicts, None if isinstance(error, Unknown) else error, charts, out)


def _plain_findings(found: Survey, has_radar: bool) -> list[str]:
    if found.mistakes:
        return list(found.mistakes)
    findings = []
    if has_radar and not any(found.returns_in_view):
        causes = (example.capture.why_out_of_view() for example in found.examples if example.capture)
        cause = next(filter(None, causes), "If the radar faces the camera's way, its extrinsic is wrong.")
        empty = found.returns_scanned and not any(found.returns_scanned)
        findings.append("Every radar scan is empty or missing." if empty else f"No radar return is in view. {cause}")
    if found.lidar_in_view and not any(found.lidar_in_view):
        findings.append("No LiDAR point is in view. If the LiDAR covers the camera's view, its extrinsic is wrong.")
    return findings


def _report(
    found: Survey, verdicts: Verdicts, error: DepthError | None, charts: list[np.ndarray], out: Path | None
) -> Report:
    if out and found.examples:
        write_image(out, pictures.sheet([pictures.overlay(each.frame, each.truth) for each in found.examples], charts))
    return Report(
        frames=found.frames,
        returns_in_view=_median(found.returns_in_view) or 0,
        returns_scanned=_median(found.returns_scanned),
        lidar_in_view=_median(found.lidar_in_view),
        image_only=found.returns_in_view.count(0),
        findings=verdicts.findings,
        passed=verdicts.passed,
        untested=verdicts.untested,
        depth_error=error,
        picture=str(out) if out and found.examples else None,
    )


def _median(counts: list[int]) -> int | None:
    return int(np.median(counts)) if counts else None
