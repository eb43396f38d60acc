"""`semodepth calibrate`: a recording's calibration, corrected as far as the drive can tell."""

from dataclasses import dataclass, field, replace

import numpy as np

from semodepth.datasets import Dataset
from semodepth.datasets.base import RawDataset
from semodepth.errors import InputError
from semodepth.geometry import Accuracy, Calibration
from semodepth.io.files import printable
from semodepth.rig.estimates import Estimate, Unknown
from semodepth.rig.measurement import SHIFT_TOLERANCE_M, Measurement, RadarMeasurement, measure, turned
from semodepth.rig.stations import MOST_STATIONS, Predict, Station, spread
from semodepth.rig.survey import read_stations, survey_data

_SURE_YAW_DEG, _SURE_PITCH_DEG, _SURE_HEIGHT_SHARE = (
    0.6,
    1.0,
    0.08,
)  # the largest standard deviations that count as known
_WIDEST_BLIND_TURN_DEG = 20  # a mirrored side radar passes for one that is turned by more


class Declined(InputError):
    """The recording holds too little evidence, or cannot be used as it is."""


@dataclass(frozen=True)
class Value:
    """One line of the result. For a mount, `value` is the correction."""

    name: str
    value: float | bool | None  # None if the drive cannot tell
    std: float | None
    changed: bool
    note: str  # the evidence, or why the old value is kept

    def __str__(self) -> str:
        if self.std is not None:
            measured = f"{self.value:6.2f} +/- {self.std:.2f}"
        else:
            measured = {None: "unknown", True: "yes", False: "no"}[
                self.value if self.value is None else bool(self.value)
            ]
        return f"{self.name:31} {measured:>15}  {'written' if self.changed else 'kept':8} {self.note}"


@dataclass
class Calibrated:
    calibration: Calibration
    values: list[Value] = field(default_factory=list)

    def __str__(self) -> str:
        return printable("\n".join(map(str, self.values)))


def calibrate(dataset: Dataset, predict: Predict) -> Calibrated:
    """Raises `Declined` where the recording cannot tell anything."""
    if not isinstance(dataset, RawDataset) or not dataset.has_radar:
        raise Declined("there are no radar scans with a mount to correct. Give a bag or rig folder that has them.")
    found = survey_data(dataset)
    if found.mistakes and (found.too_few or len(found.distinct) < found.frames / 2):
        raise Declined(f"correct this first: {found.mistakes[0]}")
    if not any(found.returns_scanned):
        raise Declined(f"no radar return was read. {' '.join(dataset.problems()[:1])}".strip())
    if found.too_few:
        raise Declined(f"{found.too_few}. Record half a minute of driving past parked cars and poles.")
    old = _only_calibration(dataset, found.distinct)
    stations = read_stations(dataset, found.distinct, predict)
    return corrected_calibration(old, stations[0], measure(stations))


def corrected_calibration(old: Calibration, station: Station, measurement: Measurement) -> Calibrated:
    """`station` is any of those that were measured, for the directions of up, ahead and left."""
    result = Calibrated(old)
    for name, radar in measurement.radars.items():
        _correct_mount(result, name, radar, station)
    _set_height(result, measurement)
    _set_accuracy(result, measurement)
    if not any(_is_informative(radar) for radar in measurement.radars.values()):
        reasons = "\n".join(map(str, result.values))
        raise Declined(
            f"the drive cannot tell how the radar is mounted. Record a longer one, by day, in a town.\n{reasons}"
        )
    _set_up(result, old, measurement)
    return result


def _only_calibration(dataset: RawDataset, indices: list[int]) -> Calibration:
    first, *others = (dataset.calibration(index) for index in spread(indices, MOST_STATIONS))
    for other in others:
        shared = first.camera_from.keys() & other.camera_from.keys()
        same = all(np.allclose(first.camera_from[name], other.camera_from[name], atol=1e-3) for name in shared)
        if other.camera != first.camera or not same:
            raise Declined(
                "the frames have different calibrations, and the result is one file. "
                "Choose the frames of one camera and one rig, with --cameras, --scenes or --split."
            )
        first = replace(first, camera_from={**other.camera_from, **first.camera_from})
    return first


def _is_informative(radar: RadarMeasurement) -> bool:
    angles = (radar.yaw_deg, _SURE_YAW_DEG), (radar.pitch_deg, _SURE_PITCH_DEG)
    return any(isinstance(angle, Estimate) and (angle.std <= sure or angle.exceeds(0)) for angle, sure in angles)


def _record(result: Calibrated, name: str, found: Estimate | Unknown, changed: bool, why_kept: str = "") -> float:
    """List a measurement, and return it if it is to be applied, else 0."""
    if isinstance(found, Unknown):
        result.values.append(Value(name, None, None, False, found.reason))
        return 0
    note = f"from {found.evidence}" + ("" if changed else f"; {why_kept or 'the old value fits as well'}")
    result.values.append(Value(name, found.value, found.std, changed, note))
    return found.value * changed


def _correct_mount(result: Calibrated, name: str, radar: RadarMeasurement, station: Station) -> None:
    def correction(label: str, found: Estimate | Unknown, least: float = 0, sigmas: float = 3) -> float:
        return _record(result, f"{name} {label}", found, isinstance(found, Estimate) and found.exceeds(least, sigmas))

    mirrored, yaw = radar.mirrored, radar.yaw_deg
    if isinstance(mirrored, Unknown):
        result.values.append(Value(f"{name} mirrored", None, None, False, mirrored.reason))
        if isinstance(yaw, Estimate) and abs(yaw.value) > _WIDEST_BLIND_TURN_DEG:
            yaw = radar.yaw_deg = Unknown(
                f"Doppler is {abs(yaw.value):.0f} degrees off: the radar is turned or mirrored"
            )
    else:
        result.values.append(
            Value(f"{name} mirrored", mirrored, None, mirrored, "from where its returns meet surfaces")
        )
    sure = isinstance(yaw, Estimate) and yaw.std <= _SURE_YAW_DEG
    turn = correction("yaw, degrees left", yaw, 0, 1 if sure else 3), correction("pitch, degrees up", radar.pitch_deg)
    ahead = correction("shift, metres ahead", radar.ahead_m, SHIFT_TOLERANCE_M)
    left = correction("shift, metres left", radar.left_m, SHIFT_TOLERANCE_M)
    old = result.calibration
    mount = turned(old.extrinsic(name), station.up, *turn)
    mount[:3, 3] += (ahead, left) @ station.axes[:2]
    flipped = old.mirrored ^ {name} if mirrored is True else old.mirrored
    result.calibration = replace(old, camera_from={**old.camera_from, name: mount}, mirrored=flipped)


def _set_height(result: Calibrated, measurement: Measurement) -> None:
    height = measurement.road.height_m if measurement.road else Unknown("the road was not found")
    old, sure, new = result.calibration.camera_height_m, False, False
    if isinstance(height, Estimate):
        sure, new = (
            height.std < _SURE_HEIGHT_SHARE * height.value,
            old is None or abs(height.value - old) > 2 * height.std,
        )
    if value := _record(result, "camera_height_m", height, sure and new, "" if sure else "too uncertain to use"):
        result.calibration = replace(result.calibration, camera_height_m=round(value, 3))


def _set_accuracy(result: Calibrated, measurement: Measurement) -> None:
    """One accuracy serves all radars, so it is the worst one's."""
    measured = [radar.accuracy for radar in measurement.radars.values()]
    if not (known := [each for each in measured if not isinstance(each, Unknown)]):
        _record(result, "radar_accuracy", next(each for each in measured if isinstance(each, Unknown)), False)
        return
    accuracy = (result.calibration.radar_accuracy or Accuracy())._asdict()
    for place, (name, stated) in enumerate(accuracy.items()):
        if found := [each[place] for each in known if place < len(each)]:
            worst = max(found, key=lambda estimate: estimate.value)
            why = "the stated value is smaller, and this one includes the motion's error"
            accuracy[name] = (
                round(_record(result, f"radar_accuracy {name}", worst, not stated < worst.value, why), 3) or stated
            )
    result.calibration = replace(result.calibration, radar_accuracy=Accuracy(**accuracy))


def _set_up(result: Calibrated, old: Calibration, measurement: Measurement) -> None:
    """Where it is not stated, up is inferred from the mounts, so it would turn with a radar."""
    up, road = old.up_direction(), measurement.road
    if road is not None:
        off = 90.0 if up is None else float(np.degrees(np.arccos(np.clip(up @ road.up, -1, 1))))
        tilt = Estimate(0 if up is None else off, road.up_std_deg, road.evidence)
        changed = off > 2 * road.up_std_deg and road.up_std_deg < 2
        _record(result, "up, degrees from the old", tilt, changed)
        up = road.up if changed else up
    result.calibration = replace(result.calibration, up=None if up is None else up.round(6))
