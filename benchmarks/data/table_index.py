"""Time the opening of tables as large as nuScenes trainval's, which are made up in FOLDER if it has none (2 GB).

python benchmarks/data/table_index.py FOLDER
"""

import hashlib
import json
import multiprocessing
import os
import pickle
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SCENES, SAMPLES = 850, 40
SWEEPS_PER_SAMPLE = {
    **dict.fromkeys(
        (f"CAM_{side}" for side in ("FRONT", "BACK", "FRONT_LEFT", "FRONT_RIGHT", "BACK_LEFT", "BACK_RIGHT")), 6
    ),
    **dict.fromkeys((f"RADAR_{side}" for side in ("FRONT", "FRONT_LEFT", "FRONT_RIGHT", "BACK_LEFT", "BACK_RIGHT")), 6),
    "LIDAR_TOP": 11,
}
MODALITIES = {"CAM": ("camera", "jpg"), "RADAR": ("radar", "pcd"), "LIDAR": ("lidar", "pcd.bin")}
LOG = "n015-2018-07-18-11-07-57+0800"
POSE = {
    "rotation": [0.5731787718287827, -0.0015811634307974854, 0.013859363182046986, -0.8193116095230444],
    "translation": [410.77878632230204, 1179.4673290964536, 0.0],
}


def token(*parts):
    return hashlib.md5(repr(parts).encode()).hexdigest()


def write_tables(root):
    """Rows with all the real fields, laid out as the real files are; and an empty file for each front image."""
    folder = root / "v1.0-trainval"
    folder.mkdir(parents=True)
    (root / "samples" / "CAM_FRONT").mkdir(parents=True)
    small = {"scene": [], "sample": [], "calibrated_sensor": []}
    small["sensor"] = [
        {"token": token(name), "channel": name, "modality": MODALITIES[name.split("_")[0]][0]}
        for name in SWEEPS_PER_SAMPLE
    ]
    pose_row = json.dumps({"token": "%s", "timestamp": "%d", **POSE}, indent=0).replace('"%d"', "%d")
    links = dict.fromkeys(("token", "sample_token", "ego_pose_token", "calibrated_sensor_token"), "%s")
    record = {**links, "timestamp": "%d", "fileformat": "jpg", "is_key_frame": "%r", "height": 900, "width": 1600}
    record_row = json.dumps({**record, **dict.fromkeys(("filename", "prev", "next"), "%s")}, indent=0)
    record_row = record_row.replace('"%d"', "%d").replace('"%r"', "%s")
    with (folder / "ego_pose.json").open("w") as poses, (folder / "sample_data.json").open("w") as records:
        separator = "[\n"
        for scene in range(SCENES):
            start = 1_531_883_530_000_000 + scene * 10**8
            small["scene"].append({"token": token(scene), "name": f"scene-{scene + 1:04}", "description": ""})
            samples = [token(scene, sample) for sample in range(SAMPLES)]
            small["sample"] += [
                {"token": sample, "timestamp": start + n * 500_000, "scene_token": token(scene)}
                for n, sample in enumerate(samples)
            ]
            for channel, rate in SWEEPS_PER_SAMPLE.items():
                mount, suffix = token(scene, channel), MODALITIES[channel.split("_")[0]][1]
                small["calibrated_sensor"].append({"token": mount, "sensor_token": token(channel), **POSE})
                for n in range(SAMPLES * rate):
                    own, when, is_key = os.urandom(16).hex(), start + n * 500_000 // rate, n % rate == 0
                    name = f"{'samples' if is_key else 'sweeps'}/{channel}/{LOG}__{channel}__{when}.{suffix}"
                    poses.write(separator + pose_row % (own, when))
                    records.write(
                        separator
                        + record_row % (own, samples[n // rate], own, mount, when, str(is_key).lower(), name, own, own)
                    )
                    separator = ",\n"
                    if is_key and channel == "CAM_FRONT":
                        (root / name).touch()
        poses.write("\n]")
        records.write("\n]")
    for name, rows in small.items():
        (folder / f"{name}.json").write_text(json.dumps(rows, indent=0))


def measure(root):
    start = time.perf_counter()
    from semodepth.datasets import open_dataset

    dataset = open_dataset(root)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return (
        f"{seconds:.2f} s with imports, {peak:.2f} GB at peak; {len(dataset.index.records):,} rows, "
        f"{len(dataset):,} frames, {len(pickle.dumps(dataset)) / 1e6:.2f} MB sent to a worker"
    )


if __name__ == "__main__":
    root = Path(sys.argv[1])
    if not any(root.glob("v*/scene.json")):
        write_tables(root)
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        for title in "first", "second":
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                print(f"{title} time: {fresh.submit(measure, root).result()}")
