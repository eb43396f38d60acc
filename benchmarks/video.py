"""What video gains over single frames, what it costs, and how good the fused map is.

python benchmarks/video.py DATA [--weights W] [--only nuscenes,night,drives,cut_in,step_out,memory] [--pictures DIR]

DATA holds nuscenes/ with scene-0916, and motorway-night/. The network runs once a frame, for both methods.
Two processes share the parts, with one thread each. Times are CPU time.
"""

import argparse
import io
import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.spatial import KDTree

import semodepth
from semodepth import viz
from semodepth.datasets import Sample, Selection, open_dataset
from semodepth.evaluation import Scores
from semodepth.evaluation.objects import depth_ratio, object_points
from semodepth.geometry import project_lidar, transform
from semodepth.inference.stream import Stream
from semodepth.inference.stream.mapping import FusedMap
from semodepth.simulation.drive import Drive
from semodepth.viz.panels import captioned, legend

SIZE = {"width": 640, "height": 360}
DRIVES = {  # no setting was tuned on these
    8201: ("town", "day"),
    8202: ("country", "day"),
    8203: ("motorway", "night"),
    8211: ("town", "night"),
    8212: ("country", "night"),
    8213: ("motorway", "day"),
    8214: ("car_park", "day"),
    8215: ("town", "day"),
}


class Run:
    """One sequence through both methods. Pairs are (single frames, video)."""

    def __init__(self, model, name):
        self.model, self.name, self.stream = model, name, model.stream()
        self.scores, self.seconds, self.objects, self.errors = (Scores(), Scores()), [], [], []

    def add(self, sample, world_from_camera=None):
        start = time.process_time()
        single = self.model.predict(sample.frame)
        middle = time.process_time()
        pair = single, self.stream.refine(sample.frame, single)
        self.seconds.append((middle - start, time.process_time() - middle))
        for scores, prediction in zip(self.scores, pair, strict=True):
            scores.add(sample, prediction.depth)
        boxes = sample.boxes if world_from_camera is None else sample.boxes.moved(world_from_camera)
        self.objects.append(
            [
                (boxes.poses[box, :3, 3], boxes.sizes[box], np.array([depth_ratio(p.depth, points) for p in pair]))
                for box, points in object_points(sample)
            ]
        )
        if single.confidence is not None:
            columns, rows = sample.truth[sample.truth[:, 2] < 80, :2].astype(int).T
            self.errors.append([p.expected_error_m[rows, columns].clip(max=98).mean() for p in pair])
        return pair

    def changes(self):
        """(N, 2) changes in objects' relative error. An object is the nearest box of its size in the frame before."""
        for before, after in pairwise(self.objects):
            for place, size, ratios in after:
                gaps = [np.linalg.norm(place - old[0]) + 5 * np.abs(size - old[1]).sum() for old in before]
                if min(gaps, default=np.inf) < 4:
                    yield np.abs(ratios - before[np.argmin(gaps)][2])


def report(name, runs):
    summaries = [[scores.summary() for scores in run.scores] for run in runs]
    mae = np.mean([[each["metrics"]["80"]["mae_mm"] for each in pair] for pair in summaries], axis=0)
    print(f"{name}: MAE@80 {mae[0]:.0f} -> {mae[1]:.0f} mm ({mae[1] / mae[0] - 1:+.1%})")
    if ratios := [ratios for run in runs for frame in run.objects for *_, ratios in frame]:
        off = np.array(ratios) - 1
        figures = {"within 10%": abs(off) < 0.1, "over 50% too far": off > 0.5, "mean error": abs(off)}
        print(f"  {len(off)} objects:", ", ".join(f"{k} {percent(v.mean(0))}" for k, v in figures.items()))
    if changes := [change for run in runs for change in run.changes()]:
        print(f"  change between frames: median {percent(np.median(changes, 0))}, mean {percent(np.mean(changes, 0))}")
    if runs[0].errors:
        expected = 1000 * np.mean([np.mean(run.errors, axis=0) for run in runs], axis=0) / mae
        print(f"  error that confidence expects, over the real one: {expected[0]:.2f} -> {expected[1]:.2f}")
    network, stream = 1000 * np.median([pair for run in runs for pair in run.seconds[1:]], axis=0)
    print(f"  time: network {network:.0f} ms, stream {stream:.0f} ms ({stream / network:+.0%})", flush=True)


def percent(pair):
    return f"{pair[0]:.1%} -> {pair[1]:.1%}"


def simulated(seed, frames, **options):
    """Each frame with no pose, as a sample, and with all that the simulator knows."""
    for frame in Drive(seed, frames, **SIZE, **options):
        mount = frame.calibration.extrinsic("lidar")
        truth = project_lidar(frame.lidar.xyz, mount, frame.calibration.camera)
        yield Sample(frame.frame, truth, boxes=frame.boxes.moved(mount), sweep=transform(mount, frame.lidar.xyz)), frame


def nuscenes(model, options):
    run, fused, sweeps, seen = Run(model, "scene-0916"), FusedMap(), [], []
    for sample in open_dataset(options.data / "nuscenes", Selection(scenes=("scene-0916",))).samples(truth=True):
        pose = sample.frame.world_from_camera
        fused.add(run.add(sample, pose)[1])
        sweeps.append(transform(pose, sample.sweep[np.linalg.norm(sample.sweep, axis=1) > 4]))
        seen.append(transform(pose, sample.frame.camera.unproject(sample.truth[sample.truth[:, 2] < 30])))
    report("scene-0916 CAM_FRONT, recorded poses", [run])
    xyz, rgb = fused.cloud()
    lidar, seen = (np.concatenate(points) - fused.origin for points in (sweeps, seen))
    off, missed = KDTree(lidar).query(xyz)[0], KDTree(xyz).query(seen)[0]
    print(
        f"  map: {len(xyz):,} points, median {np.median(off):.2f} m from the LiDAR, {np.mean(off < 0.5):.0%} within "
        f"0.5 m, {np.mean(off > 2):.1%} beyond 2 m; "
        f"{np.mean(missed < 0.5):.0%} of LiDAR in view to 30 m has one within 0.5 m"
    )
    if options.pictures:
        draw_map(options.pictures / "map.jpg", xyz, rgb, seen)


def night(model, options):
    run = Run(model, "night")
    for sample in open_dataset(options.data / "motorway-night").samples(truth=True):
        run.add(sample)
    report("motorway-night, Doppler and images", [run])


def drives(model, options):
    runs = []
    for seed, (scene, light) in DRIVES.items():
        runs.append(Run(model, scene))
        for sample, frame in simulated(seed, 14, scene=scene, light=light):
            runs[-1].add(sample, frame.world_from_camera)
        single, video = (scores.summary()["metrics"]["80"]["mae_mm"] for scores in runs[-1].scores)
        print(f"simulated {scene} by {light}: MAE@80 {single:.0f} -> {video:.0f} mm")
    report("simulated drives, Doppler and images", runs)


def scripted(seed, event, model, options):
    run, errors, pictures = Run(model, event), {}, []
    for index, (sample, frame) in enumerate(simulated(seed, 24, rate_hz=8, scene="town", light="day", events=[event])):
        pair, pixels = run.add(sample, frame.world_from_camera), frame.actors[event]
        if pixels.sum() >= 30:
            errors[index] = [abs(np.median(p.depth[pixels] / frame.depth[pixels]) - 1) for p in pair]
        pictures.append(panels(sample.frame, pair, frame.depth))
    within = [[index for index, pair in errors.items() if pair[method] < 0.1] for method in (0, 1)]
    first, mean = [min(frames, default=None) for frames in within], np.mean(list(errors.values()), axis=0)
    print(
        f"{event}: in view for {len(errors)} frames from {min(errors)}; "
        f"first within 10% at {first[0]} -> {first[1]}, "
        f"and in {len(within[0])} -> {len(within[1])} frames; mean error {percent(mean)}"
    )
    report("  its drive", [run])
    if options.pictures and event == "cut_in":
        first, *rest = map(Image.fromarray, pictures)
        first.save(options.pictures / "video.webp", save_all=True, append_images=rest, duration=125, quality=60)


def memory(model, options):
    """A short drive, back and forth, with its true depth in the network's place."""
    frames = list(Drive(8106, 6, width=160, height=96, scene="town", light="day"))
    stream, megabytes, used = Stream(model.predict), [], 0
    for index in range(2000):
        frame = frames[abs(index % 10 - 5)]
        single = semodepth.Prediction(np.fmin(frame.depth, 120), None, 120)
        used += stream.refine(replace(frame.posed_frame, time_ns=index * 10**8), single).motion is not None
        if index in (99, 1999):
            megabytes.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20)
    print(f"memory: {megabytes[0]:.1f} MB after 100 frames, {megabytes[1]:.1f} MB after 2,000; {used} used their past")


def panels(frame, pair, truth, size=(320, 180)):
    image = viz.draw_points(frame.image, frame.returns.points)
    depths = pair[0].depth, pair[1].depth, truth
    titles = "image and radar", "single frames", "video", "true depth"
    small = [cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (image, *map(viz.colourise, depths))]
    a, b, c, d = map(captioned, small, titles)
    return np.vstack([np.hstack([a, d]), np.hstack([b, c]), legend(2 * size[0])])


def draw_map(path, xyz, rgb, lidar, pixel_m=0.22):
    """From above: the map in its own colours, the map by height, and the LiDAR in view by height."""
    corner, far = np.percentile(xyz[:, :2], [0.2, 99.8], axis=0)
    (width, height), ground = ((far - corner) / pixel_m).astype(int), np.percentile(lidar[:, 2], 5)

    def above(points, colours=None):
        order = np.argsort(points[:, 2])
        columns, rows = ((points[order, :2] - corner) / pixel_m).astype(int).T
        inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height) & (points[order, 2] < ground + 4)
        if colours is None:
            levels = np.clip(30 + 60 * (points[:, 2:] - ground), 0, 255).astype(np.uint8)
            colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]
        picture = np.full((height, width, 3), 255, np.uint8)
        picture[height - 1 - rows[inside], columns[inside]] = colours[order][inside]
        return picture

    views = {"the map": above(xyz, rgb), "the map, by height": above(xyz), "LiDAR to 30 m, by height": above(lidar)}
    Image.fromarray(np.hstack([captioned(picture, title) for title, picture in views.items()])).save(path, quality=85)


PARTS = {
    "nuscenes": nuscenes,
    "night": night,
    "drives": drives,
    "cut_in": partial(scripted, 8104, "cut_in"),
    "step_out": partial(scripted, 8105, "step_out"),
    "memory": memory,
}
load = cache(semodepth.load)


def printed_by(options, name):
    cv2.setNumThreads(1)
    with redirect_stdout(io.StringIO()) as text:
        PARTS[name](load(options.weights), options)
    return text.getvalue()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--weights")
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(PARTS))
    parser.add_argument("--pictures", type=Path, help="a folder for the docs' map.jpg and video.webp")
    options = parser.parse_args()
    if options.pictures:
        options.pictures.mkdir(parents=True, exist_ok=True)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NUMBA_NUM_THREADS="1")
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for text in pool.map(partial(printed_by, options), options.only):
            print(text, end="", flush=True)
