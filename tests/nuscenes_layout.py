"""A miniature download in nuScenes' or TruckScenes' documented layout, with geometry that can be worked out by hand.

The vehicle drives along the world's x at 10 m/s towards a post that stands at `origin` + POST. Each sensor sees only
that post, and reads at its own time.
"""

import json
from collections import defaultdict

import numpy as np
from scipy.spatial.transform import Rotation

from semodepth.io.images import write_image
from semodepth.io.pcd import write_pcd

SPEED, POST = 10.0, np.array([40.0, 2.0, 0.5])
WIDTH, HEIGHT, FOCAL = 64, 48, 50.0
CAMERA_AT, CAMERA_DELAY = np.array([1.5, 0.0, 1.5]), -0.03
SWEEPS_PER_SAMPLE = 2
LOOKS_AHEAD, LOOKS_BACK = [0.5, -0.5, 0.5, -0.5], [0.5, -0.5, -0.5, 0.5]
TURNED_LEFT = [np.sqrt(0.5), 0, 0, np.sqrt(0.5)]

NUSCENES = {  # channel: modality, translation, rotation, seconds after the sample
    "CAM_FRONT": ("camera", CAMERA_AT, LOOKS_AHEAD, CAMERA_DELAY),
    "CAM_BACK": ("camera", [0, 0, 1.5], LOOKS_BACK, -0.01),
    "RADAR_FRONT": ("radar", [3.4, 0, 0.5], [1, 0, 0, 0], 0.02),
    "RADAR_FRONT_LEFT": ("radar", [2.4, 0.8, 0.5], TURNED_LEFT, -0.04),
    "LIDAR_TOP": ("lidar", [0.9, 0, 1.8], TURNED_LEFT, 0.0),
}
TRUCKSCENES = {
    "CAMERA_LEFT_FRONT": NUSCENES["CAM_FRONT"],
    "RADAR_LEFT_FRONT": ("radar", [5, 1, 2], [1, 0, 0, 0], 0.02),
    "RADAR_RIGHT_FRONT": ("radar", [5, -1, 2], TURNED_LEFT, -0.04),
    "LIDAR_LEFT": ("lidar", [5, 1, 2], TURNED_LEFT, 0.0),
    "LIDAR_RIGHT": ("lidar", [5, -1, 2], [1, 0, 0, 0], 0.01),
}


def post_in_image(sample):
    """Column, row and metres in the front camera."""
    ahead, left, up = POST - CAMERA_AT - (SPEED * (sample / 2 + CAMERA_DELAY), 0, 0)
    return np.array([WIDTH / 2 - FOCAL * left / ahead, HEIGHT / 2 - FOCAL * up / ahead, ahead])


def write_download(root, scenes, *, samples=3, version="v1.0-mini", sensors=NUSCENES, origin=(600.0, 1600.0, 0.0)):
    """`scenes` maps names to descriptions. Every table's rows are shuffled."""
    tables = defaultdict(list)
    for channel, (modality, translation, rotation, _) in sensors.items():
        intrinsic = [[FOCAL, 0, WIDTH / 2], [0, FOCAL, HEIGHT / 2], [0, 0, 1]] if modality == "camera" else []
        mount = {"translation": list(translation), "rotation": rotation, "camera_intrinsic": intrinsic}
        tables["sensor"].append({"token": channel, "channel": channel, "modality": modality})
        tables["calibrated_sensor"].append({"token": channel, "sensor_token": channel, **mount})
    for scene, description in scenes.items():
        tables["scene"].append({"token": scene, "name": scene, "description": description})
        for sample in range(samples):
            token = f"{scene}/{sample}"
            tables["sample"].append({"token": token, "timestamp": 10**15 + sample * 500_000, "scene_token": scene})
            box = {"translation": list(np.add(origin, (0, 30, 1))), "rotation": [1, 0, 0, 0], "size": [2, 4, 2]}
            tables["sample_annotation"].append({"token": token, "sample_token": token, "instance_token": scene, **box})
        for channel, (modality, translation, rotation, delay) in sensors.items():
            for sweep in range((samples - 1) * SWEEPS_PER_SAMPLE + 1):
                seconds, is_key = sweep / 2 / SWEEPS_PER_SAMPLE + delay, sweep % SWEEPS_PER_SAMPLE == 0
                ego = np.array([SPEED * seconds, 0, 0])
                post = Rotation.from_quat(rotation, scalar_first=True).inv().apply(POST - ego - translation)
                stem = f"{'samples' if is_key else 'sweeps'}/{channel}/{scene}__{channel}__{sweep}"
                path = _write_reading(root / stem, modality, post, sensors is TRUCKSCENES)
                tables["ego_pose"].append({"token": stem, "translation": list(origin + ego), "rotation": [1, 0, 0, 0]})
                tables["sample_data"].append(
                    {
                        "token": stem,
                        "sample_token": f"{scene}/{-(-sweep // SWEEPS_PER_SAMPLE)}",
                        "ego_pose_token": stem,
                        "calibrated_sensor_token": channel,
                        "timestamp": 10**15 + round(seconds * 1e6),
                        "is_key_frame": is_key,
                        "filename": path.relative_to(root).as_posix(),
                        "width": WIDTH,
                        "height": HEIGHT,
                    }
                )
    (root / version).mkdir()
    for name, rows in tables.items():
        if name != "scene":
            np.random.default_rng(0).shuffle(rows)
        (root / version / f"{name}.json").write_text(json.dumps(rows, indent=0))
    return root


def _write_reading(stem, modality, post, is_truck):
    if modality == "camera":
        write_image(path := stem.with_suffix(".jpg"), np.full((HEIGHT, WIDTH, 3), 128, np.uint8))
    elif modality == "lidar" and not is_truck:
        stem.parent.mkdir(parents=True, exist_ok=True)
        np.array([*post, 0, 0], np.float32).tofile(path := stem.with_suffix(".pcd.bin"))
    else:
        fields = dict(zip("xyz", post.astype(np.float32)[:, None], strict=True))
        if modality == "lidar":
            fields |= {"intensity": np.float32([1]), "timestamp": np.uint64([10**15])}
        elif is_truck:
            fields |= {name: np.float32([3]) for name in ("vrel_x", "vrel_y", "vrel_z", "rcs")}
        else:  # 7 is "stopped", which the devkit's filter drops
            states = {"dyn_prop": 7 * ("LEFT" in stem.name), "ambig_state": 3, "invalid_state": 0}
            fields |= {name: np.float32([0]) for name in ("rcs", "vx", "vy", "vx_comp", "vy_comp")}
            fields |= {name: np.int8([state]) for name, state in states.items()}
        write_pcd(path := stem.with_suffix(".pcd"), fields)
    return path
