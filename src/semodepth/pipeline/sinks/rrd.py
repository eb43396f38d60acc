"""A Rerun recording: every camera's image, returns and depth, and their clouds and the path in one scene."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import rerun

from semodepth.frame import Frame
from semodepth.inference import Prediction
from semodepth.inference.cloud import point_cloud, rig_from_camera
from semodepth.io.atomic import atomic_path
from semodepth.io.files import printable
from semodepth.io.images import encode_image
from semodepth.pipeline.sinks import Add, Contents, clock

_MOST_POINTS = 100_000  # of each frame


@contextmanager
def open_sink(path: Path, contents: Contents) -> Iterator[Add]:
    recording, time_of = rerun.RecordingStream("semodepth"), clock()
    origins: dict[str, np.ndarray] = {}  # of each sequence, since the viewer's float32 cannot hold map coordinates
    last_places: dict[str, np.ndarray] = {}  # of the camera that draws each sequence's path
    path_cameras: dict[str, str] = {}

    def add(frame: Frame, prediction: Prediction) -> None:
        check_written()
        frame = prediction.frame or frame  # a stream gives it a pose
        recording.set_time("time", timestamp=np.datetime64(time_ns := time_of(frame), "ns"))
        name = f"world/{rerun.escape_entity_path_part(printable(frame.frame_id))}"
        jpeg = rerun.EncodedImage(contents=encode_image(frame.image, ".jpg"), media_type="image/jpeg")
        recording.log(f"{name}/view/image", jpeg)
        recording.log(f"{name}/view/radar", rerun.Points2D(frame.returns.points[:, :2] + 0.5, radii=3))
        maps = name.removeprefix("world/")  # outside the scene, where the viewer would make a second cloud of them
        recording.log(f"depth/{maps}", rerun.DepthImage(np.where(prediction.sky, 0, prediction.depth), meter=1.0))
        if contents.confidence and prediction.confidence is not None:
            recording.log(f"confidence/{maps}", rerun.Image(prediction.confidence))
        if (camera := frame.camera) is None:
            return
        pose = rig_from_camera(frame) if frame.world_from_camera is None else frame.world_from_camera
        place = pose[:3, 3]
        if frame.world_from_camera is not None:
            place = place - origins.setdefault(frame.sequence, place * (1, 1, 0))
            if path_cameras.setdefault(frame.sequence, frame.frame_id) == frame.frame_id:
                is_new = getattr(prediction, "starts_path", False)
                step = [place if is_new else last_places.get(frame.sequence, place), place]
                recording.log(f"world/path/{time_ns}", rerun.LineStrips3D([step], colors=(255, 255, 255), radii=0.1))
                last_places[frame.sequence] = place
        recording.log(name, rerun.Transform3D(translation=place, mat3x3=pose[:3, :3]))
        pinhole = rerun.Pinhole(image_from_camera=camera.matrix, width=camera.width, height=camera.height)
        recording.log(f"{name}/view", pinhole)
        cloud = point_cloud(frame, prediction.depth, prediction.sky)
        some = slice(None, None, len(cloud.xyz) // _MOST_POINTS + 1)
        recording.log(f"{name}/points", rerun.Points3D(cloud.xyz[some], colors=cloud.rgb[some]))

    with atomic_path(path) as temporary, _piped_to(temporary) as (pipe, check_written), ExitStack() as stack:
        recording.save(pipe)
        stack.callback(recording.disconnect)
        recording.log("world", rerun.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
        yield add


@contextmanager
def _piped_to(path: Path) -> Iterator[tuple[str, Callable[[], None]]]:
    """The name of a pipe whose bytes go to `path`, and a function that raises if they could not.

    Rerun's own writer raises nothing when a disk fills up, and then blocks for ever.
    """
    failures: list[OSError] = []

    def drain() -> None:
        with os.fdopen(outlet, "rb") as pipe:
            try:
                with path.open("wb") as file:
                    while chunk := pipe.read(2**20):
                        file.write(chunk)
            except OSError as error:
                failures.append(error)
                while pipe.read(2**20):
                    pass

    def check() -> None:
        if failures:
            raise failures[0]

    outlet, inlet = os.pipe()
    with ThreadPoolExecutor(1) as pool, os.fdopen(inlet, "wb"):
        pool.submit(drain)
        yield f"/dev/fd/{inlet}", check
    check()
