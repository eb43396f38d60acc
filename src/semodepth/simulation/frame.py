"""One simulated frame from a seed."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from semodepth.errors import InputError
from semodepth.frame import Capture, Frame
from semodepth.geometry import Boxes, Calibration, Camera, Cloud, invert
from semodepth.io.images import as_rgb
from semodepth.simulation.radar import IMAGING, PLANAR, random_sensor
from semodepth.simulation.raycast import Snapshot
from semodepth.simulation.render import CameraView
from semodepth.simulation.scenes import SCENE_SHARES, Scene, build_world
from semodepth.simulation.sensors import BODY_FROM_OPTICAL, lidar_sweep, mounted, radar_scan, road_users
from semodepth.simulation.weather import LIGHT_SHARES, Light, draw_weather

Sparse = Literal["any", "planar", "4d", "lidar"]  # what stands in the radar's place

_REAR_CAMERAS, _DISTORTED_LENSES = 0.3, 0.5  # shares of frames, and of lenses over 75 degrees across
_PIXELS = 250_000  # of a frame whose size is left to the seed
_SHORTEST_SIDE, _MOST_PIXELS = 32, 9_000_000
_ASPECTS = (4 / 3, 1.6, 16 / 9, 16 / 9, 2.1, 3.2)


@dataclass(frozen=True)
class SimulatedFrame:
    image: np.ndarray  # (H, W, 3) uint8 RGB, or (H, W) if thermal
    depth: np.ndarray  # (H, W) float32 metres, exact; infinite for sky
    radar: Cloud
    lidar: Cloud
    calibration: Calibration
    scene: Scene
    light: Light
    boxes: Boxes  # of vehicles and people, in the LiDAR's frame

    @property
    def sky(self) -> np.ndarray:
        return np.isinf(self.depth)

    @property
    def frame(self) -> Frame:
        return Capture(as_rgb(self.image), self.calibration, {"radar": self.radar}).frame(checked=False)


def simulate(
    seed: int,
    *,
    width: int | None = None,
    height: int | None = None,
    scene: Scene | None = None,
    light: Light | None = None,
    sparse: Sparse = "any",
    thermal: bool = False,
    rear: bool = False,
) -> SimulatedFrame:
    """Render a street. The seed chooses whatever is left out, the camera's lens and mounting included."""
    choices, building, lighting, sensing = np.random.default_rng(seed).spawn(4)
    drawn = _choose(SCENE_SHARES, choices), _choose(LIGHT_SHARES, choices)
    scene, light = scene or drawn[0], light or drawn[1]
    camera = _draw_camera(width, height, choices)
    world = build_world(scene, building, backward=choices.random() < _REAR_CAMERAS or rear, wooded=True)
    snapshot, world_from_ego = Snapshot(world), world.poses([world.ego], 0)[0]

    draw = choices.uniform
    above = draw(1.2, 1.8) if draw() < 0.7 else draw(0.6, 2.8)
    yaw = draw(-1.3, 1.3) if draw() < 0.15 and scene != "motorway" else choices.normal(0, 0.04)
    ego_from_camera = mounted((0, 0, above), yaw, choices.normal(0.01, 0.04), choices.normal(0, 0.015))
    ego_from_camera = ego_from_camera @ BODY_FROM_OPTICAL
    ego_from_lidar = mounted((-0.2, 0, above + 0.15))
    view = CameraView(snapshot, camera, world_from_ego @ ego_from_camera)
    image = view.picture(draw_weather(light, lighting), lighting, thermal=thermal)
    lidar = Cloud(lidar_sweep(snapshot, world_from_ego @ ego_from_lidar))
    if sparse == "lidar":
        radar, ego_from_radar = lidar, ego_from_lidar
    else:
        sensor = {"planar": PLANAR, "4d": IMAGING}.get(sparse) or random_sensor(sensing)
        ego_from_radar = mounted((0, 0, sensor.mount_height_m), yaw)
        radar = radar_scan(view, invert(ego_from_radar) @ ego_from_camera, sensor, sensing)
    camera_from_ego = invert(ego_from_camera)
    extrinsics = {"radar": camera_from_ego @ ego_from_radar, "lidar": camera_from_ego @ ego_from_lidar}
    boxes = road_users(snapshot).moved(invert(world_from_ego @ ego_from_lidar))
    return SimulatedFrame(image, view.depth, radar, lidar, Calibration(camera, extrinsics), scene, light, boxes)


def _choose[T](shares: dict[T, float], rng: np.random.Generator) -> T:
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def _draw_camera(width: int | None, height: int | None, rng: np.random.Generator) -> Camera:
    aspect = rng.choice(_ASPECTS)
    width = width or round(height * aspect if height else (_PIXELS * aspect) ** 0.5)
    height = height or round(width / aspect)
    if min(width, height) < _SHORTEST_SIDE or width * height > _MOST_PIXELS:
        raise InputError(
            f"The simulator cannot render {width}x{height} pixels. "
            f"Choose sides of at least {_SHORTEST_SIDE}, and at most {_MOST_PIXELS:,} pixels in all."
        )
    across_deg = rng.triangular(22, 65, 112)
    focal = max(width, height) / 2 / np.tan(np.radians(across_deg) / 2)
    cx, cy = (np.array([width, height]) * rng.normal(0.5, (0.012, 0.035)) - 0.5).tolist()
    camera = Camera(width, height, float(focal), float(focal), cx, cy)
    if across_deg > 75 and rng.random() < _DISTORTED_LENSES:
        camera = replace(camera, lens="equidistant", distortion=(rng.uniform(0.05, 0.25), 0.02, 0.0, 0.0))
    return camera
