"""A working copy of a partial nuScenes download, complete enough for the devkit and for timing."""

import json
import shutil
from pathlib import Path

import numpy as np

from semodepth.datasets import Selection
from semodepth.datasets.nuscenes import NuScenes


def complete(download: Path, copy: Path, scene: str | None = None) -> Path:
    """Link the key frames, add the tables that the devkit insists on, and return the version folder.

    Each of `scene`'s missing LiDAR sweeps gets a copy of the nearest key sweep. Under its own pose, that lands on
    other pixels, as a real sweep would, so it costs the same; the depth that results means nothing.
    """
    index = NuScenes(download, Selection(scenes=(scene,) if scene else ())).index
    tables = copy / index.folder.name
    shutil.copytree(index.folder, tables, copy_function=shutil.copyfile)
    tables.chmod(0o755)
    (copy / "samples").symlink_to(index.folder.parent / "samples")
    logs = sorted({row["log_token"] for row in json.loads((tables / "scene.json").read_text())})
    (copy / "map.png").touch()
    spare = {"attribute": [], "visibility": [], "log": [{"token": token} for token in logs]}
    for name, rows in {**spare, "map": [{"token": "map", "log_tokens": logs, "filename": "map.png"}]}.items():
        if name == "map" or not (tables / f"{name}.json").exists():
            (tables / f"{name}.json").write_text(json.dumps(rows))
    if scene:
        sweeps = np.array(index.stream([row.name for row in index.scenes].index(scene), index.sensors("lidar")[0]))
        keys = sweeps[index.records["is_key"][sweeps]]
        for sweep in np.setdiff1d(sweeps, keys):
            path = copy / index.filenames([sweep])[0]
            path.parent.mkdir(parents=True, exist_ok=True)
            source = sweep if index.path(sweep).exists() else keys[np.abs(keys - sweep).argmin()]
            shutil.copyfile(index.path(source), path)
    return tables
