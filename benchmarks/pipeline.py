"""What reading and writing add to the network, and how `predict` grows with a bag's length.

python benchmarks/pipeline.py overlap [--weights W]
python benchmarks/pipeline.py bag [--weights W]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from semodepth.simulation import write_rig

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import rigs  # writes bags


def semodepth(*arguments):
    """The command's JSON, its seconds and its peak memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "semodepth", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        document = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return document, time.perf_counter() - start, usage.ru_maxrss / 1024


def overlap(folder, options, frames=40):
    write_rig(folder / "one", [0], width=1600, height=900, sparse="planar", scene="town", light="day")
    for source in (folder / "one").glob("*/*"):
        (target := folder / "rig" / source.parent.name).mkdir(parents=True)
        for index in range(frames):
            (target / f"{index}{source.suffix}").hardlink_to(source)
    network_ms = semodepth("bench", "--size", "900x1600", *options)[0]["median_ms"]
    mean_ms = semodepth("predict", folder / "rig", "-o", folder / "out", *options)[0]["seconds"] / frames * 1000
    median_ms = np.median(np.diff(sorted(path.stat().st_mtime_ns for path in (folder / "out").glob("*.npy")))) / 1e6
    print(f"bench: median {network_ms:.1f} ms. predict: median {median_ms:.1f} ms, {median_ms / network_ms:.2f} times")
    print(f"predict's mean over {frames} frames, with the slower first one: {mean_ms:.1f} ms")


def bag(folder, options):
    rigs.picture = partial(rigs.picture, camera=rigs.CAMERA.resized(480, 320))
    results = []
    for frames in (60, 600):
        path = rigs.write_bag(folder / str(frames), "mcap", frames)
        summary, seconds, megabytes = semodepth("predict", path, "-o", folder / f"out{frames}", *options)
        print(f"{frames} frames: {summary['seconds']:.2f} s of {seconds:.2f} s in all, {megabytes:.0f} MB")
        results.append((summary["seconds"], megabytes))
    print(f"time x{results[1][0] / results[0][0]:.1f}, memory x{results[1][1] / results[0][1]:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["overlap", "bag"])
    chosen, rest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temporary:
        {"overlap": overlap, "bag": bag}[chosen.what](Path(temporary), rest)
