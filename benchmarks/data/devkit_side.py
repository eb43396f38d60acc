"""The nuscenes-devkit half of the comparisons. It runs in an environment of its own, without semodepth."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from nuscenes.nuscenes import NuScenes
from nuscenes.utils.data_classes import LidarPointCloud, RadarPointCloud
from nuscenes.utils.geometry_utils import points_in_box, transform_matrix, view_points
from pyquaternion import Quaternion


def project(nusc, output):
    """Save the devkit's columns, rows and metres for every camera, with each radar and the LiDAR."""
    projected = {}
    for sample in nusc.sample:
        readings = [nusc.get("sample_data", token) for token in sample["data"].values()]
        for image in (reading for reading in readings if reading["sensor_modality"] == "camera"):
            for cloud in (reading for reading in readings if reading["sensor_modality"] != "camera"):
                for name, set_filters in (
                    ("none", RadarPointCloud.disable_filters),
                    ("devkit", RadarPointCloud.default_filters),
                ):
                    if name == "none" or cloud["sensor_modality"] == "radar":
                        set_filters()
                        pixels, depth, _ = nusc.explorer.map_pointcloud_to_image(cloud["token"], image["token"])
                        key = f"{Path(image['filename']).stem} {cloud['channel']} {name}"
                        projected[key] = np.column_stack([pixels[:2].T, depth])
    np.savez(output, **projected)


def accumulate(nusc, scene):
    """Print the seconds that a frame's 160 sweeps take, with and without removing moving objects."""
    first = next(row for row in nusc.scene if row["name"] == scene)["first_sample_token"]
    samples = [nusc.get("sample", first)]
    while samples[-1]["next"]:
        samples.append(nusc.get("sample", samples[-1]["next"]))

    def seconds(chosen, without_movers):
        start = time.perf_counter()
        sweeps = sum(depth_map(nusc, sample, without_movers)[1] for sample in chosen)
        return (time.perf_counter() - start) / sweeps

    depth_map(nusc, samples[len(samples) // 2], False)  # warm the page cache
    print(json.dumps({"plain": seconds(samples[4::8], False), "without_movers": seconds(samples[20:21], True)}))


def depth_map(nusc, sample, without_movers):
    """The plain loop: read each sweep, move it with one matrix, project it, and keep the nearest for each pixel."""

    def world_from(reading):
        pose, mount = (nusc.get(table, reading[f"{table}_token"]) for table in ("ego_pose", "calibrated_sensor"))
        return np.matmul(*(transform_matrix(row["translation"], Quaternion(row["rotation"])) for row in (pose, mount)))

    image = nusc.get("sample_data", sample["data"]["CAM_FRONT"])
    intrinsic = np.array(nusc.get("calibrated_sensor", image["calibrated_sensor_token"])["camera_intrinsic"])
    sweeps = [nusc.get("sample_data", sample["data"]["LIDAR_TOP"])]
    for link, count in ("prev", 79), ("next", 80):
        sweep = sweeps[0]
        for _ in range(count):
            if sweep[link]:
                sweeps.append(sweep := nusc.get("sample_data", sweep[link]))
    camera_from_world = np.linalg.inv(world_from(image))
    depth = np.full((image["height"], image["width"]), np.inf, np.float32)
    for sweep in sweeps:
        cloud = LidarPointCloud.from_file(nusc.get_sample_data_path(sweep["token"]))
        cloud.remove_close(1.0)
        if without_movers and sweep is not sweeps[0]:
            for box in nusc.get_sample_data(sweep["token"])[1]:
                if np.linalg.norm(nusc.box_velocity(box.token)) > 0.5:
                    cloud.points = cloud.points[:, ~points_in_box(box, cloud.points[:3])]
        cloud.transform(camera_from_world @ world_from(sweep))
        points = cloud.points[:3, cloud.points[2] > 1]
        columns, rows = np.rint(view_points(points, intrinsic, normalize=True)[:2]).astype(int)
        seen = (columns >= 0) & (columns < image["width"]) & (rows >= 0) & (rows < image["height"])
        np.minimum.at(depth, (rows[seen], columns[seen]), points[2, seen])
    return depth, len(sweeps)


if __name__ == "__main__":
    task, tables, argument = sys.argv[1:]
    {"project": project, "accumulate": accumulate}[task](
        NuScenes(Path(tables).name, str(Path(tables).parent), False), argument
    )
