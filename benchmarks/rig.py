"""How well `check` and `calibrate` do with no LiDAR. LiDAR and exact depth are used only to score them.

python benchmarks/rig.py ../shared/data [--weights W]     three real recordings, each with its calibration spoilt
python benchmarks/rig.py --scorecard FOLDER [--weights W] the error estimate on the rig folders of a scorecard
python benchmarks/rig.py --simulated 50                   seeded drives, with spoilt true depth in place of a network
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from semodepth import Prediction
from semodepth.datasets import Selection, open_dataset
from semodepth.datasets.base import Moment, RawDataset
from semodepth.frame import Capture
from semodepth.geometry import transform
from semodepth.rig import Declined, check_data, predictor
from semodepth.rig.calibrate import corrected_calibration
from semodepth.rig.depth_error import estimate_depth_error
from semodepth.rig.measurement import corrected, measure
from semodepth.rig.road import road_in_points
from semodepth.rig.stations import spread
from semodepth.rig.survey import read, read_stations, survey_data
from semodepth.rig.verdicts import Verdicts
from semodepth.simulation.drive import Drive
from semodepth.simulation.sensors import mounted

RECORDINGS = {
    "astyx": ("astyx", Selection("val")),
    "nuscenes-front": ("nuscenes", Selection(scenes=("scene-0916",))),
    "motorway-night": ("motorway-night", Selection()),
}
FAULTS = {"mirrored, +10": (True, 10), "yaw +3": (False, 3), "yaw -3": (False, -3), "yaw -10": (False, -10)}


class WithoutLidar(RawDataset):
    """Captures without the LiDAR, or anything that a calibration owes to it."""

    def __init__(self, count, capture, moment):
        self._count, self._capture, self.moment = count, capture, moment

    def __len__(self):
        return self._count

    def name(self, index):
        return str(index)

    def sample(self, index, **_):
        raise NotImplementedError

    def calibration(self, index):
        return self.capture(index).calibration

    def capture(self, index, *, lidar=False):
        capture = self._capture(index)
        mounts = {name: capture.calibration.camera_from[name] for name in capture.radars}
        return replace(
            capture, calibration=replace(capture.calibration, camera_from=mounts, up=None, camera_height_m=None)
        )


def turn_between(mount, true):
    """Degrees of yaw and of pitch from a true camera_from_radar to another."""
    x, y, z = true[:3, :3].T @ mount[:3, 0]
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z))


def study(stations, calibration):
    """What `check` finds, and what `calibrate` writes, or None if it declines."""
    measurement, verdicts = measure(stations), Verdicts()
    verdicts.judge(measurement, None)
    try:
        return measurement, verdicts, corrected_calibration(calibration, stations[0], measurement).calibration
    except Declined:
        return measurement, verdicts, None


def pitch_by_lidar(dataset):
    """The pitch, in degrees, that brings the returns nearest to LiDAR points that are clear of the road."""
    pitches, total = np.arange(0, 7, 0.1), 0
    for index in spread(range(len(dataset)), 12):
        capture = dataset.capture(index, lidar=True)
        sweep, (cloud, mount) = capture.sweep(), capture.scans()["radar"]
        heights = sweep @ capture.calibration.up_direction()
        tree = KDTree(sweep[heights > np.percentile(heights[np.linalg.norm(sweep, axis=1) < 30], 10) + 0.3])
        raised = (transform(mount @ mounted((0, 0, 0), pitch=-np.radians(pitch)), cloud.xyz) for pitch in pitches)
        total += np.array([np.minimum(tree.query(points)[0], 2).mean() for points in raised])
    return pitches[total.argmin()]


def recorded(folder, predict):
    for name, (path, selection) in RECORDINGS.items():
        dataset = open_dataset(folder / path, selection)
        bare = WithoutLidar(len(dataset), dataset.capture, dataset.moment)
        stations, old = read_stations(bare, survey_data(bare).distinct, predict), bare.calibration(0)
        true = old.extrinsic("radar")
        print(name)
        for fault, (mirrored, yaw) in {"as published": (False, 0), **(FAULTS if "night" not in name else {})}.items():
            spoilt = [corrected(station, "radar", mirrored, yaw) for station in stations]
            given = replace(old, camera_from={"radar": true @ mounted((0, 0, 0), np.radians(yaw))})
            measurement, verdicts, new = study(spoilt, given)
            ends = (
                "declines"
                if new is None
                else "ends at yaw {:+.2f}, pitch {:+.2f}".format(*turn_between(new.extrinsic("radar"), true))
            )
            ends += ", and writes radar_mirrored" * bool(new and new.mirrored)
            print(f"  {fault:13} calibrate {ends}; check finds {[text.split(':')[0] for text in verdicts.findings]}")
            if fault == "as published":
                sound, road = spoilt, measurement.road
        samples = [dataset.sample(sound[place].index, truth=True) for place in spread(range(len(sound)), 12)]
        estimate = estimate_depth_error(sound, lambda index, bare=bare: read(bare, index).frame, predict)
        errors = [lidar_mae_m(predict(sample.frame).depth, sample.truth) for sample in samples]
        print(f"  error: {estimate}; the LiDAR gives {np.mean(errors):.1f} m on the same frames")
        seen = [replace(s, lidar=dataset.capture(s.index, lidar=True).sweep()) for s in sound[::3]]
        print(f"  height: {road.height_m}; the LiDAR gives {road_in_points(seen, lidar=True).height_m.value:.2f} m")
        if "night" in name:
            print(f"  pitch: the LiDAR gives {pitch_by_lidar(dataset):+.1f}", flush=True)


def lidar_mae_m(depth, truth):
    columns, rows, metres = truth[truth[:, 2] < 80].T
    return np.abs(depth[rows.astype(int), columns.astype(int)] - metres).mean()


def scorecard(folder, predict, rows):
    """The scorecard's frames take the direction of up from the LiDAR's mount, so both errors are given."""
    for name in rows:
        dataset = open_dataset(folder / name)
        bare = WithoutLidar(len(dataset), dataset.capture, dataset.moment)
        report, errors = check_data(bare, predict), []
        for index in range(len(dataset)):
            sample = dataset.sample(index, truth=True)
            frames = sample.frame, read(bare, index).frame
            errors.append([lidar_mae_m(predict(frame).depth, sample.truth) for frame in frames])
        real = np.mean(errors, 0)
        ratios = (report.depth_error.mae_mm / 1000 if report.depth_error else np.nan) / real
        print(
            f"{name:16} {report.depth_error}: {ratios[0]:.2f} of the scorecard's {real[0]:.1f} m, and {ratios[1]:.2f} "
            f"of the {real[1]:.1f} m without the LiDAR's mount; findings {report.findings}",
            flush=True,
        )


def spoilt_depth(frames, seed):
    """True depth with a network's faults: a wrong scale, a squeezed range, soft edges and smooth local errors."""
    bias, power = np.random.default_rng(seed).normal((0, 0.95), (0.15, 0.07))

    def predict(frame):
        rng, depth = np.random.default_rng([seed, int(frame.name)]), frames[int(frame.name)].depth
        log = cv2.GaussianBlur(np.log(np.minimum(depth, 120) / 12), (0, 0), 1.5) * power + rng.normal(bias, 0.1)
        local = cv2.resize(rng.normal(0, 0.12, (5, 12)), log.shape[::-1], interpolation=cv2.INTER_CUBIC)
        depth = 12 * np.exp(log + local * np.clip(log + 0.5, 0.15, 1.5))
        return Prediction(depth.astype(np.float32), None, 120)

    return predict


def simulated(seeds):
    """Each has a yaw error. Every second has a pitch error, every fifth is mirrored, and every tenth is parked."""
    rows = []
    for seed in seeds:
        drive = Drive(seed, 18, rate_hz=5, width=320, height=180, rear=seed % 4 == 3, parked=seed % 10 == 7)
        frames, true = list(drive), drive.calibration.extrinsic("radar")
        yaw, pitch = np.random.default_rng(seed).uniform((-10, -4), (10, 4)) * (1, seed % 2)
        given = replace(drive.calibration, camera_from={"radar": true @ mounted((0, 0, 0), *np.radians([yaw, pitch]))})
        side = np.array([1, -1 if seed % 5 == 4 else 1, 1], np.float32)
        captures = [
            Capture(f.image, given, {"radar": replace(f.radar, xyz=f.radar.xyz * side)}, {}, f.name, f.frame.time_ns)
            for f in frames
        ]
        bare = WithoutLidar(len(frames), captures.__getitem__, lambda i, c=captures: Moment(time_ns=c[i].time_ns))
        found, new = survey_data(bare), None
        if not found.too_few:
            measurement, _, new = study(read_stations(bare, found.distinct, spoilt_depth(frames, seed)), given)
        line = f"{seed:4} {drive.scene:9}{drive.light:6}"
        if new is None:
            print(line, "declined", "(parked)" * (seed % 10 == 7), flush=True)
            rows.append((np.nan, False))
            continue
        radar, height = measurement.radars["radar"], measurement.road and measurement.road.height_m
        truths = {"yaw": (radar.yaw_deg, -yaw), "pitch": (radar.pitch_deg, pitch), "delay": (radar.delay_s, 0)}
        truths["height"] = height, drive.camera_height_m
        errors = {name: (e.value - truth, e.std) for name, (e, truth) in truths.items() if hasattr(e, "std")}
        wrong = [name for name, (error, std) in errors.items() if abs(error) > 3 * std]
        wrong += ["mirroring"] * (isinstance(radar.mirrored, bool) and radar.mirrored != bool(side[1] < 0))
        rows.append((abs(turn_between(new.extrinsic("radar"), true)[0]), bool(wrong)))
        told = "  ".join(f"{name} {error:+.2f} +/- {std:.2f}" for name, (error, std) in errors.items())
        mirroring = radar.mirrored if isinstance(radar.mirrored, bool) else "unknown"
        print(
            line,
            f"ends {rows[-1][0]:.2f}; mirrored {mirroring}; errors: {told}",
            *(f"WRONG {w}" for w in wrong),
            flush=True,
        )
    ends, wrong = np.array(rows, float).T
    print(
        f"{len(ends)} drives: {np.isnan(ends).sum()} declined, {(ends <= 0.5).sum()} end within 0.5 degrees of yaw "
        f"(median {np.nanmedian(ends):.2f}, worst {np.nanmax(ends):.2f}), "
        f"{wrong.sum():.0f} have a value over 3 sigmas off"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--weights")
    parser.add_argument("--scorecard", type=Path)
    parser.add_argument("--rows", default="nuscenes-front,nuscenes-around,astyx,motorway-night")
    parser.add_argument("--simulated", type=int, default=0)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    if options.data:
        recorded(options.data, predictor(options.weights))
    if options.scorecard:
        scorecard(options.scorecard, predictor(options.weights), options.rows.split(","))
    if options.simulated:
        simulated(range(options.first_seed, options.first_seed + options.simulated))
