"""Simulated frames as a rig folder."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from semodepth.errors import InputError
from semodepth.io.atomic import atomic_path
from semodepth.io.calibration import write_calibration
from semodepth.io.clouds import write_cloud
from semodepth.io.depth import write_depth
from semodepth.io.images import write_image
from semodepth.simulation.frame import SimulatedFrame, simulate


def write_rig(folder: Path | str, seeds: Iterable[int], *, val: int = 0, **options: Any) -> None:
    """Write a frame for each seed into a new folder, with the last `val` in val.txt. `options` are `simulate`'s."""
    with new_folder(Path(folder)) as rig:
        stems = []
        for seed in seeds:
            frame = simulate(seed, **options)
            stems.append(f"{seed:06d}-{frame.scene}-{frame.light}")
            write_frame(rig, stems[-1], frame)
        if val:
            (rig / "train.txt").write_text("\n".join([*stems[:-val], ""]))
            (rig / "val.txt").write_text("\n".join([*stems[-val:], ""]))


def write_frame(rig: Path, stem: str, frame: SimulatedFrame) -> None:
    write_image(rig / "image" / f"{stem}.jpg", frame.image)
    write_depth(rig / "depth" / f"{stem}.png", frame.depth)
    write_cloud(rig / "radar" / f"{stem}.pcd", frame.radar)
    write_cloud(rig / "lidar" / f"{stem}.pcd", frame.lidar)
    write_calibration(rig / "calib" / f"{stem}.yaml", frame.calibration)
    poses = frame.boxes.poses
    turns = Rotation.from_matrix(poses[:, :3, :3]).as_quat(scalar_first=True) if len(poses) else np.empty((0, 4))
    with atomic_path(rig / "boxes" / f"{stem}.csv") as path:
        rows = np.hstack([poses[:, :3, 3], frame.boxes.sizes, turns])
        np.savetxt(path, rows, "%.5f", ",", header="x,y,z,length,width,height,qw,qx,qy,qz", comments="")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a folder that becomes `folder` once it is whole."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Name a new one.")
    with atomic_path(folder.resolve()) as temporary:
        temporary.mkdir()
        yield temporary
