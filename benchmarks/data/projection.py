"""Hold our nuScenes projection to the devkit's, for every key frame, camera, radar and filter.

python benchmarks/data/projection.py NUSCENES DEVKIT_ENV/bin/python
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from stand_in import complete

from semodepth.config.radar import RadarOptions
from semodepth.datasets import Selection, open_dataset

# The devkit passes through world coordinates in float32, whose step there is a tenth of a millimetre.
METRES = 0.001


def differences(ours, theirs, camera, rounded):
    """For each of our points inside the devkit's border: the pixels and metres to its nearest; and its count."""

    def inner(points):
        return points[((points[:, :2] > 2.5) & (points[:, :2] < (camera.width - 2.5, camera.height - 2.5))).all(1)]

    weights = (1, 1, 1000)
    gaps = np.abs(theirs[KDTree(theirs * weights).query(inner(ours) * weights)[1]] - inner(ours))
    if rounded:  # to whole pixels, of which each keeps one point
        gaps = np.maximum(gaps - (0.5, 0.5, 0), 0)
    metres = np.maximum(gaps[:, :2].max(1) * inner(ours)[:, 2] / camera.fx, gaps[:, 2])
    count = len(np.unique(np.rint(inner(theirs)[:, :2]), axis=0) if rounded else inner(theirs))
    return np.column_stack([gaps[:, :2].max(1), metres]), count


def main(download, devkit_python):
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "devkit.npz")
        side = Path(__file__).with_name("devkit_side.py")
        subprocess.run([devkit_python, side, "project", complete(download, Path(folder)), saved], check=True)
        theirs = dict(np.load(saved))
    radars = sorted({key.split()[1] for key in theirs} - {"LIDAR_TOP"})
    found = {}
    for name in "none", "devkit":
        dataset = open_dataset(download, Selection(cameras=("all",), radar=RadarOptions(("all",), name)))
        for sample in dataset.samples(truth=name == "none"):
            frame = sample.frame
            returns = np.concatenate([theirs[f"{frame.name} {radar} {name}"] for radar in radars])
            found.setdefault(f"radar, filter {name}", []).append(
                differences(frame.returns.points, returns, frame.camera, False)
            )
            if sample.truth is not None:
                sweep = theirs[f"{frame.name} LIDAR_TOP none"]
                found.setdefault("LiDAR", []).append(differences(sample.truth, sweep, frame.camera, True))
    agree = True
    for title, frames in found.items():
        gaps, count = np.concatenate([gaps for gaps, _ in frames]), sum(count for _, count in frames)
        pixels, metres = gaps.max(0)
        agree &= metres < METRES and abs(len(gaps) - count) <= 1e-4 * count
        print(
            f"{title}: {len(frames)} images, {len(gaps):,} points (devkit {count:,}), "
            f"within {pixels:.3f} px and {metres * 1e3:.2f} mm"
        )
    sys.exit(not agree)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
