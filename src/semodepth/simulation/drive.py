"""A seeded drive: frames in order of time, with moving traffic and exact poses."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy.spatial.transform import Rotation

from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry import Calibration, Cloud, invert
from semodepth.io.calibration import write_calibration
from semodepth.simulation import objects
from semodepth.simulation.frame import SimulatedFrame, Sparse, _choose, _draw_camera
from semodepth.simulation.radar import IMAGING, PLANAR, random_sensor
from semodepth.simulation.raycast import Snapshot
from semodepth.simulation.render import CameraView
from semodepth.simulation.rig import new_folder, write_frame
from semodepth.simulation.scenes import SCENE_SHARES, Scene, build_world
from semodepth.simulation.sensors import BODY_FROM_OPTICAL, lidar_sweep, mounted, radar_scan, road_users
from semodepth.simulation.weather import LIGHT_SHARES, Light, draw_weather
from semodepth.simulation.world import Body, World

Event = Literal["cut_in", "step_out"]

LONGEST_S = 300
_FASTEST_M_S: dict[Scene, float] = {"town": 11, "car_park": 3, "country": 20, "motorway": 33}
_LANE_M = 3.3


@dataclass(frozen=True)
class DriveFrame(SimulatedFrame):
    name: str
    sequence: str
    seconds: float
    world_from_camera: np.ndarray  # 4x4, exact
    actors: dict[Event, np.ndarray]  # (H, W) bool: where each event's car or person shows

    @property
    def frame(self) -> Frame:
        """As a rig with no recorded poses would give it."""
        return replace(super().frame, name=self.name, sequence=self.sequence, time_ns=round(self.seconds * 1e9))

    @property
    def posed_frame(self) -> Frame:
        return replace(self.frame, world_from_camera=self.world_from_camera)


class Drive:
    """Renders a frame when it is indexed. The seed chooses whatever is left out.

    rear: the camera and the radar look back. parked: the rig stands while traffic passes.
    events: a car that overtakes and cuts in, and a person who steps out from behind a parked vehicle.
    radar_delay_s: each scan is taken this long after its image, as by a radar with another clock.
    """

    def __init__(
        self,
        seed: int,
        frames: int = 30,
        *,
        rate_hz: float = 10,
        width: int | None = None,
        height: int | None = None,
        scene: Scene | None = None,
        light: Light | None = None,
        sparse: Sparse = "any",
        thermal: bool = False,
        rear: bool = False,
        parked: bool = False,
        events: Collection[Event] = (),
        radar_delay_s: float = 0,
    ) -> None:
        if not (rate_hz > 0 and 0 < frames / rate_hz <= LONGEST_S):
            raise InputError(f"A drive lasts up to {LONGEST_S} s, and {frames} frames at {rate_hz:g} Hz do not.")
        if events and rear:
            raise InputError("A car cuts in, and a person steps out, only before a camera that looks ahead.")
        choices, building, lighting, sensing = np.random.default_rng(seed).spawn(4)
        drawn = _choose(SCENE_SHARES, choices), _choose(LIGHT_SHARES, choices)
        self.scene, self.light = scene or drawn[0], light or drawn[1]
        self._seed, self._frames, self._rate_hz = seed, frames, rate_hz
        self._thermal, self._radar_delay_s = thermal, radar_delay_s
        self._weather, camera, duration = (
            draw_weather(self.light, lighting),
            _draw_camera(width, height, choices),
            frames / rate_hz,
        )
        world = build_world(self.scene, building, drive=_FASTEST_M_S[self.scene] * duration, backward=rear)
        self._world = _ScriptedWorld(*(getattr(world, each.name) for each in fields(World)))
        self._world.steer(parked)
        self._actors = {event: getattr(self._world, event)(duration) for event in events}
        self._start_s = -duration * rear  # a rear camera's drive ends at the start of the furnished road

        above, yaw = choices.uniform(1.2, 2), choices.normal(0, 0.02)
        tilt = choices.normal((0.01, 0), (0.03, 0.01))
        self._ego_from_camera = mounted((0.5, 0, above), yaw, *tilt) @ BODY_FROM_OPTICAL
        self._sensor = {"planar": PLANAR, "4d": IMAGING}.get(sparse) or random_sensor(sensing)
        mounts = {"radar": mounted((2, 0, self._sensor.mount_height_m)), "lidar": mounted((0.3, 0, above + 0.15))}
        self._lidar_as_radar = sparse == "lidar"
        if self._lidar_as_radar:
            mounts["radar"] = mounts["lidar"]
        self.calibration = Calibration(camera, {name: invert(self._ego_from_camera) @ m for name, m in mounts.items()})
        self.camera_height_m = above

    def __len__(self) -> int:
        return self._frames

    def __iter__(self) -> Iterator[DriveFrame]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> DriveFrame:
        index = range(len(self))[index]
        seconds, noise = index / self._rate_hz, np.random.default_rng([self._seed, index])
        view, camera_from = self._view(seconds), self.calibration.camera_from
        image = view.picture(self._weather, _SameLooks(self._seed, noise), thermal=self._thermal)
        world_from_lidar = view.world_from_camera @ camera_from["lidar"]
        radar = lidar = Cloud(lidar_sweep(view.snapshot, world_from_lidar))
        if not self._lidar_as_radar:
            scanned = self._view(seconds + self._radar_delay_s) if self._radar_delay_s else view
            radar = radar_scan(scanned, invert(camera_from["radar"]), self._sensor, noise)
        body = np.where(view.hits.part >= 0, view.snapshot.parts["body"][view.hits.part], -1).reshape(view.shape)
        return DriveFrame(
            image,
            view.depth,
            radar,
            lidar,
            self.calibration,
            self.scene,
            self.light,
            road_users(view.snapshot).moved(invert(world_from_lidar)),
            name=f"{index:06d}",
            sequence=f"drive-{self._seed}",
            seconds=seconds,
            world_from_camera=view.world_from_camera,
            actors={event: body == actor for event, actor in self._actors.items()},
        )

    def _view(self, seconds: float) -> CameraView:
        world, seconds = self._world, self._start_s + seconds
        world_from_camera = world.poses([world.ego], seconds)[0] @ self._ego_from_camera
        return CameraView(Snapshot(world, seconds), self.calibration.camera, world_from_camera)


def write_drive(
    folder: Path | str,
    frames: Iterable[DriveFrame],
    *,
    val: int = 0,
    truth: bool = True,
    poses: bool = False,
    yaw_error_deg: float = 0,
) -> None:
    """Write a new rig folder, with the last `val` frames in val.txt.

    Without `truth` it has no LiDAR, depth or boxes. `yaw_error_deg` turns the radar left in calib.yaml alone.
    """
    with new_folder(Path(folder)) as rig:
        stems, times, path = [], ["frame,seconds"], ["frame,x,y,z,qw,qx,qy,qz"]
        for frame in frames:
            write_frame(rig, frame.name, frame)
            turn = Rotation.from_matrix(frame.world_from_camera[:3, :3]).as_quat(scalar_first=True)
            stems.append(frame.name)
            times.append(f"{frame.name},{frame.seconds:.6f}")
            path.append(",".join([frame.name, *(f"{value:.8f}" for value in (*frame.world_from_camera[:3, 3], *turn))]))
        mounts = {name: mount for name, mount in frame.calibration.camera_from.items() if truth or name == "radar"}
        mounts["radar"] = mounts["radar"] @ mounted((0, 0, 0), np.radians(yaw_error_deg))
        write_calibration(rig / "calib.yaml", replace(frame.calibration, camera_from=mounts))
        for unwanted in ["calib"] if truth else ["calib", "lidar", "depth", "boxes"]:
            shutil.rmtree(rig / unwanted)
        lists = {"times.csv": times, "poses.csv": path * poses}
        if val:
            lists |= {"train.txt": stems[:-val], "val.txt": stems[-val:]}
        for name, lines in lists.items():
            if lines:
                (rig / name).write_text("\n".join([*lines, ""]))


@dataclass
class _ScriptedWorld(World):
    """Some bodies follow a script: their along and across, and their yaw, as a function of time."""

    scripts: dict[Body, Callable[[float], tuple[float, float, float]]] = field(default_factory=dict)

    def poses(self, bodies: list[Body], seconds: float) -> np.ndarray:
        now = [Body(*script(seconds), 0, *body[4:]) if (script := self.scripts.get(body)) else body for body in bodies]
        return super().poses(now, seconds)

    def steer(self, parked: bool) -> None:
        """Let the ego vehicle's speed swing a little, or stop it."""
        along, across, _, speed = self.ego[:4]
        phase = self.rng.uniform(0, 2 * np.pi)
        self._clear(lambda body: abs(body.across - across) < 2 and bool(body.speed) and body.along < 12 + body.size[0])
        if parked:
            self._clear(lambda body: bool(body.speed) and abs(body.across - across) < 2)
            self.ego = self.ego._replace(speed=0)
        else:
            swing = min(1.5, abs(speed) / 4)
            self.scripts[self.ego] = lambda t: (along + speed * t + swing * np.sin(0.8 * t + phase), across, 0)

    def cut_in(self, duration: float) -> int:
        """Add a car that overtakes, and is in our lane by three quarters of the drive. Returns its body's index."""
        _, across, _, speed = self.ego[:4]
        side = -np.copysign(_LANE_M, across)
        self._clear(lambda body: abs(body.across - across - side / 2) < _LANE_M and abs(body.along) < 60)
        self._clear(lambda body: abs(body.across - across - side) < 2)
        objects.vehicle(self, 0, across + side, 0, speed + 1, 0)

        def script(t: float) -> tuple[float, float, float]:
            ahead = 5 + 11 * _ease(t / (0.75 * duration))
            return speed * t + ahead, across + side * (1 - _ease((t / duration - 0.35) / 0.4)), 0

        self.scripts[self.bodies[-1]] = script
        return len(self.bodies) - 1

    def step_out(self, duration: float) -> int:
        """Add a parked lorry, and a person who walks out from behind it in the last 2 s. Returns the person's index."""
        _, across, _, speed = self.ego[:4]
        side, along, start = np.copysign(1, across), speed * duration + 10, max(duration - 2, 0.3 * duration)
        self._clear(lambda body: -2 < (body.across - across) * side < 5 and body.along < along + 5)
        objects.vehicle(self, 0, across + side * _LANE_M, 0, 0, 1)
        self.bodies[-1] = self.bodies[-1]._replace(along=along - 1 - self.bodies[-1].size[0] / 2)
        objects.person(self, along, across + side * _LANE_M)
        self.scripts[self.bodies[-1]] = lambda t: (
            along,
            across + side * (2.8 - np.clip(1.2 * (t - start), 0, 1.6)),
            -side * np.pi / 2,
        )
        return len(self.bodies) - 1

    def _clear(self, in_the_way: Callable[[Body], bool]) -> None:
        """Send road users far off. They keep their indices, which parts and lights refer to."""
        self.bodies = [
            body._replace(across=9000) if body.category and body not in self.scripts and in_the_way(body) else body
            for body in self.bodies
        ]


class _SameLooks(np.random.Generator):
    """Keeps textures, clouds and tone alike in every frame. The renderer draws only its noise by `random`."""

    def __init__(self, seed: int, noise: np.random.Generator) -> None:
        super().__init__(np.random.PCG64(seed))
        self._noise = noise

    def random(self, *arguments: Any, **options: Any) -> Any:
        return self._noise.random(*arguments, **options)


def _ease(share: float) -> float:
    return float(np.sin(np.clip(share, 0, 1) * np.pi / 2) ** 2)
