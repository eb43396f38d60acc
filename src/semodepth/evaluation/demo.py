"""One simulated street through a model."""

from pathlib import Path
from typing import NamedTuple

from semodepth import viz
from semodepth.datasets import Sample
from semodepth.evaluation.scores import Scores
from semodepth.geometry import project_lidar
from semodepth.inference import Model
from semodepth.io.calibration import write_calibration
from semodepth.io.clouds import write_cloud
from semodepth.io.depth import write_depth
from semodepth.io.guard import refuse_to_spoil
from semodepth.io.images import write_image
from semodepth.simulation import simulate

SEED = 70_009  # the bundled weights were not trained on it


class Demo(NamedTuple):
    picture: Path
    depth: Path
    image: Path
    radar: Path
    calib: Path
    mae_m: float  # against the simulated LiDAR, to 80 m


def run_demo(model: Model, folder: Path) -> Demo:
    """Write the picture and the depth, and the inputs as the files that `semodepth predict` takes."""
    endings = ".png", "-depth.npy", "-image.png", "-radar.pcd", "-calib.yaml"
    picture, depth_file, image, radar, calib = files = [folder / f"demo{ending}" for ending in endings]
    refuse_to_spoil(files, ())
    capture = simulate(SEED, width=1024, height=576, scene="town", light="day", sparse="planar")
    frame, calibration = capture.frame, capture.calibration
    depth = model.predict(frame).depth
    truth = project_lidar(capture.lidar.xyz, calibration.extrinsic("lidar"), calibration.camera)
    score = Scores().add(Sample(frame, truth), depth)
    assert score is not None

    write_image(picture, viz.preview(frame, depth))
    write_depth(depth_file, depth)
    write_image(image, frame.image)
    write_cloud(radar, capture.radar)
    write_calibration(calib, calibration)
    return Demo(picture, depth_file, image, radar, calib, score.mae_mm / 1000)
