"""A simulated drive in nuScenes' layout, with sweeps, moving boxes and the true depth of each key frame."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from semodepth.geometry import Camera, Cloud, invert
from semodepth.io.depth import write_depth
from semodepth.io.images import write_image
from semodepth.io.pcd import write_pcd
from semodepth.simulation.objects import STEEL
from semodepth.simulation.radar import PLANAR
from semodepth.simulation.raycast import Snapshot
from semodepth.simulation.render import CameraView
from semodepth.simulation.rig import new_folder
from semodepth.simulation.scenes import build_world
from semodepth.simulation.sensors import BODY_FROM_OPTICAL, lidar_sweep, mounted, radar_scan
from semodepth.simulation.weather import Light, draw_weather
from semodepth.simulation.world import Material, World

VERSION = "v1.0-simulated"
_START_US, _TICK_US, _TICKS_A_KEY_FRAME = 1_600_000_000_000_000, 50_000, 10
_FASTEST_M_S = 11
_GLOBAL_FROM_WORLD = mounted((600, 1600, 0), yaw=0.7)
_SENSORS = {  # channel: modality, ego_from_sensor, ticks between readings, microseconds after the tick
    "LIDAR_TOP": ("lidar", mounted((0.94, 0, 1.84), yaw=-np.pi / 2), 1, 0),
    "CAM_FRONT": ("camera", mounted((1.7, 0, 1.5)) @ BODY_FROM_OPTICAL, _TICKS_A_KEY_FRAME, -35_000),
    "RADAR_FRONT": ("radar", mounted((3.4, 0, 0.5)), 5, 12_000),
}
_RADAR_FIELDS = "x y z dyn_prop id rcs vx vy vx_comp vy_comp is_quality_valid ambig_state x_rms y_rms invalid_state pdh0 vx_rms vy_rms"  # noqa: E501
_RADAR_RECORD = np.dtype(list(zip(_RADAR_FIELDS.split(), "fffbhfffffbbbbbbbb", strict=True)))


def write_nuscenes(
    folder: Path | str,
    seed: int,
    *,
    key_frames: int = 9,
    width: int = 640,
    height: int = 360,
    slope: float = 0.05,
    light: Light = "day",
    name: str = "scene-simulated",
) -> None:
    """Write one town scene into a new folder: key frames at 2 Hz, and LiDAR sweeps at 20 Hz.

    The road is level behind the start and then rises by `slope` for each metre. As in nuScenes, ego poses have z = 0
    all the same. `true_depth/<image stem>.png` holds each key frame's exact depth.
    """
    building, lighting, sensing = np.random.default_rng(seed).spawn(3)
    world = build_world("town", building, drive=_FASTEST_M_S * key_frames / 2, slope=slope)
    world.place(*world.ego)
    world.add(Material.PAINT, (0.3, 0, 0.3), (2.4, 1.5, 1.15), STEEL)  # our own roof, which the LiDAR sees
    camera = Camera(width, height, 0.79 * width, 0.79 * width, 0.51 * width, 0.54 * height)
    weather, tables = draw_weather(light, lighting), _Tables(world, camera, name, light, key_frames)
    with new_folder(Path(folder)) as root:
        for channel, (modality, ego_from_sensor, period, delay) in _SENSORS.items():
            for tick in range(0, (key_frames - 1) * _TICKS_A_KEY_FRAME + 1, period):
                seconds = (tick * _TICK_US + delay) / 1e6
                snapshot, world_from_ego = Snapshot(world, seconds), world.poses([world.ego], seconds)[0]
                path = root / tables.add_reading(channel, tick, world_from_ego)
                path.parent.mkdir(parents=True, exist_ok=True)
                world_from_sensor = world_from_ego @ ego_from_sensor
                if modality == "lidar":
                    np.pad(lidar_sweep(snapshot, world_from_sensor), ((0, 0), (0, 2))).tofile(path)
                elif modality == "camera":
                    view = CameraView(snapshot, camera, world_from_sensor)
                    write_image(path, view.picture(weather, np.random.default_rng(seed)))  # the same textures
                    write_depth(root / "true_depth" / f"{path.stem}.png", view.depth)
                else:
                    small, ego_from_camera = camera.resized(160, 90), _SENSORS["CAM_FRONT"][1]
                    view = CameraView(snapshot, small, world_from_ego @ ego_from_camera)
                    radar_from_camera = invert(ego_from_sensor) @ ego_from_camera
                    _write_radar(path, radar_scan(view, radar_from_camera, PLANAR, sensing))
        tables.write(root)


def _write_radar(path: Path, cloud: Cloud) -> None:
    records = np.zeros(len(cloud.xyz), _RADAR_RECORD)
    records["x"], records["y"], records["rcs"], records["ambig_state"] = *cloud.xyz.T[:2], cloud.rcs, 3
    write_pcd(path, {name: records[name] for name in _RADAR_FIELDS.split()})


class _Tables:
    """The JSON tables of one scene. Rows are named by tuples, from which their tokens are made."""

    def __init__(self, world: World, camera: Camera, name: str, light: Light, key_frames: int) -> None:
        self.name, self.camera = name, camera
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list, attribute=[], visibility=[])
        self._latest: dict[tuple[str, object], dict[str, Any]] = {}
        log = self._add("log", 0, logfile=name, vehicle="simulated", date_captured="", location="simulated")
        self._add("map", 0, log_tokens=[log], category="semantic_prior", filename="maps/blank.png")
        ends = {
            "first_sample_token": self._token("sample", 0),
            "last_sample_token": self._token("sample", key_frames - 1),
        }
        scene = self._add("scene", 0, log_token=log, name=name, description=light, nbr_samples=key_frames, **ends)
        intrinsic = [[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]
        for channel, (modality, ego_from_sensor, _, _) in _SENSORS.items():
            sensor = self._add("sensor", channel, channel=channel, modality=modality)
            lens = intrinsic if modality == "camera" else []
            self._add(
                "calibrated_sensor", channel, sensor_token=sensor, camera_intrinsic=lens, **_pose(ego_from_sensor)
            )
        for key in range(key_frames):
            time = _START_US + key * _TICKS_A_KEY_FRAME * _TICK_US
            self._add("sample", key, chain=scene, scene_token=scene, timestamp=time)
        self._add_boxes(world, key_frames)

    def add_reading(self, channel: str, tick: int, world_from_ego: np.ndarray) -> str:
        """List one reading of a sensor, and return its file's name."""
        modality, _, _, delay = _SENSORS[channel]
        time, is_key = _START_US + tick * _TICK_US + delay, tick % _TICKS_A_KEY_FRAME == 0
        suffix = {"camera": "jpg", "lidar": "pcd.bin", "radar": "pcd"}[modality]
        filename = f"{'samples' if is_key else 'sweeps'}/{channel}/{self.name}__{channel}__{time}.{suffix}"
        pose = _pose(_global(world_from_ego, world_from_ego))
        self._add(
            "sample_data",
            (channel, tick),
            chain=channel,
            sample_token=self._token("sample", -(-tick // _TICKS_A_KEY_FRAME)),  # a sweep's is the next key frame
            ego_pose_token=self._add("ego_pose", (channel, tick), timestamp=time, **pose),
            calibrated_sensor_token=self._token("calibrated_sensor", channel),
            timestamp=time,
            is_key_frame=is_key,
            filename=filename,
            fileformat=suffix[:3],
            width=self.camera.width * (modality == "camera"),
            height=self.camera.height * (modality == "camera"),
        )
        return filename

    def write(self, root: Path) -> None:
        write_image(root / "maps" / "blank.png", np.zeros((8, 8), np.uint8))  # the devkit insists on a map
        (root / VERSION).mkdir()
        for table, rows in self.rows.items():
            (root / VERSION / f"{table}.json").write_text(json.dumps(rows, indent=0))

    def _add_boxes(self, world: World, key_frames: int) -> None:
        users = [body for body in world.bodies if body.category and body != world.ego]
        for category in sorted({body.category for body in users}):
            self._add("category", category, name=category, description="")
        for number, body in enumerate(users):
            self._add(
                "instance",
                number,
                category_token=self._token("category", body.category),
                nbr_annotations=key_frames,
                first_annotation_token=self._token("sample_annotation", (number, 0)),
                last_annotation_token=self._token("sample_annotation", (number, key_frames - 1)),
            )
        for key in range(key_frames):
            world_from_ego, *poses = world.poses([world.ego, *users], key * _TICKS_A_KEY_FRAME * _TICK_US / 1e6)
            for number, (body, world_from_body) in enumerate(zip(users, poses, strict=True)):
                length, width, height = body.size
                self._add(
                    "sample_annotation",
                    (number, key),
                    chain=number,
                    sample_token=self._token("sample", key),
                    instance_token=self._token("instance", number),
                    attribute_tokens=[],
                    visibility_token="",
                    size=[width, length, height],
                    **_pose(_global(world_from_body @ mounted((0, 0, height / 2)), world_from_ego)),
                )

    def _add(self, table: str, key: object, chain: object = None, **fields: Any) -> str:
        """Add a row, linked by prev and next to the other rows of its chain if it has one, and return its token."""
        row = {"token": self._token(table, key), **fields}
        if chain is not None:
            previous = self._latest.get((table, chain), {"token": ""})
            row.update(prev=previous["token"], next="")
            previous["next"], self._latest[table, chain] = row["token"], row
        self.rows[table].append(row)
        return row["token"]

    def _token(self, table: str, key: object) -> str:
        return hashlib.sha256(repr((self.name, table, key)).encode()).hexdigest()[:32]


def _global(world_from_thing: np.ndarray, world_from_ego: np.ndarray) -> np.ndarray:
    """nuScenes' global frame, which rises and falls with the vehicle."""
    return _GLOBAL_FROM_WORLD @ mounted((0, 0, -world_from_ego[2, 3])) @ world_from_thing


def _pose(matrix: np.ndarray) -> dict[str, Any]:
    rotation = Rotation.from_matrix(matrix[:3, :3]).as_quat(scalar_first=True)
    return {"translation": matrix[:3, 3].tolist(), "rotation": rotation.tolist()}
