"""Simulated frames as a rig folder."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from semodepth.errors import InputError
from semodepth.io.atomic import atomic_path
from semodepth.io.calibration import write_calibration
from semodepth.io.clouds import write_cloud
from semodepth.io.depth import write_depth
from semodepth.io.images import write_image
from semodepth.simulation.capture import simulate


def write_rig(folder: Path | str, seeds: Iterable[int], *, val: int = 0, **options: Any) -> None:
    """Write a frame for each seed into a new folder, with the last `val` in val.txt. `options` are `simulate`'s."""
    with new_folder(Path(folder)) as rig:
        stems = []
        for seed in seeds:
            capture = simulate(seed, **options)
            stems.append(stem := f"{seed:06d}-{capture.scene}-{capture.light}")
            write_image(rig / "image" / f"{stem}.jpg", capture.image)
            write_depth(rig / "depth" / f"{stem}.png", capture.depth)
            write_cloud(rig / "radar" / f"{stem}.pcd", capture.radar)
            write_cloud(rig / "lidar" / f"{stem}.pcd", capture.lidar)
            write_calibration(rig / "calib" / f"{stem}.yaml", capture.calibration)
        if val:
            (rig / "train.txt").write_text("\n".join([*stems[:-val], ""]))
            (rig / "val.txt").write_text("\n".join([*stems[-val:], ""]))


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a folder that becomes `folder` once it is whole."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Name a new one.")
    with atomic_path(folder.resolve()) as temporary:
        temporary.mkdir()
        yield temporary
