"""Measurements in words: what is wrong, what is sound, and what could not be tested."""

from dataclasses import dataclass, field

from semodepth.rig.estimates import Estimate, Unknown
from semodepth.rig.measurement import Measurement, RadarMeasurement

TESTS = "alignment", "mirroring", "elevation", "time offset"
_ANGLE_DEG, _DELAY_S, _SHIFT_M, _HEIGHT_SHARE = 1.5, 0.12, 0.5, 0.15  # smaller errors are no finding
_CALIBRATE = "Run `semodepth calibrate`."


@dataclass
class Verdicts:
    findings: list[str] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)

    def skip(self, tests: str, reason: str) -> None:
        self.untested.append(f"{tests}: {reason}")

    def judge(self, measurement: Measurement, stated_height_m: float | None) -> None:
        for name, radar in measurement.radars.items():
            self._judge_radar(name, radar, f" of {name}" * (len(measurement.radars) > 1))
        if stated_height_m and measurement.road and isinstance(height := measurement.road.height_m, Estimate):
            error = Estimate(height.value - stated_height_m, height.std, height.evidence)
            wrong = f"camera_height_m is {stated_height_m:.2f}, but {height.evidence} gives {height.value:.2f}."
            self._weigh("camera height", error, _HEIGHT_SHARE * height.value, "m", f"{wrong} {_CALIBRATE}")

    def _judge_radar(self, name: str, radar: RadarMeasurement, of: str) -> None:
        if isinstance(radar.mirrored, Unknown):
            self.skip(f"mirroring{of}", radar.mirrored.reason)
        elif radar.mirrored:
            self.findings.append(
                f"The {name} is mirrored: its returns meet what the camera sees only with left and right swapped. "
                f"Its y or azimuth has the wrong sign, or it is mounted upside down. {_CALIBRATE}"
            )
        else:
            self.passed.append(f"mirroring{of}: left and right are as they should be")
        wrong = (
            f"The {name}'s yaw is wrong: its returns lie {{size}} too far to the {{way}}, by {{evidence}}. {_CALIBRATE}"
        )
        self._weigh(f"alignment{of}", radar.yaw_deg, _ANGLE_DEG, "degrees", wrong, ("left", "right"))
        wrong = f"The {name}'s elevation is wrong: its returns lie {{size}} too {{way}}, by {{evidence}}. {_CALIBRATE}"
        ways = "high", "low, which puts the far ones under the road"
        self._weigh(f"elevation{of}", radar.pitch_deg, _ANGLE_DEG, "degrees", wrong, ways)
        wrong = (
            f"The {name} has a time offset: its scans seem to be taken {{size}} {{way}} their images, by {{evidence}}. "
            "Stamp both sensors from one clock, at the moment of measurement. A radar whose mount is wrong along "
            "the direction of travel looks the same."
        )
        self._weigh(f"time offset{of}", radar.delay_s, _DELAY_S, "s", wrong, ("before", "after"))
        for shift, ways in ((radar.ahead_m, ("ahead", "back")), (radar.left_m, ("left", "right"))):
            if isinstance(shift, Estimate) and shift.exceeds(_SHIFT_M):
                wrong = f"The {name}'s position is wrong: it is {{size}} too far {{way}}, by {{evidence}}. {_CALIBRATE}"
                self._weigh(f"position{of}", shift, _SHIFT_M, "m", wrong, ways)

    def _weigh(
        self,
        test: str,
        error: Estimate | Unknown,
        tolerance: float,
        unit: str,
        wrong: str,
        ways: tuple[str, str] = ("", ""),
    ) -> None:
        """`wrong` is the finding's template, and `ways` its words for a negative and a positive correction."""
        if isinstance(error, Unknown):
            return self.skip(test, error.reason)
        digits = 1 if unit == "degrees" else 2
        size = f"{abs(error.value):.{digits}f} +/- {error.std:.{digits}f} {unit}"
        if error.exceeds(tolerance):
            self.findings.append(wrong.format(size=size, way=ways[error.value > 0], evidence=error.evidence))
        elif 3 * error.std > 2 * tolerance:
            self.skip(test, f"this recording would show only an error of over {3 * error.std:.{digits}f} {unit}")
        else:
            self.passed.append(f"{test}: off by {size}, by {error.evidence}")
