"""Every command as a user runs it, start-up included, on a small and a large simulated input.

python benchmarks/commands.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from semodepth.simulation.nuscenes import write_nuscenes

SIZES = {"small": (240, 432, 4), "large": (1080, 1920, 24)}  # height, width, frames


def commands(height, width, frames):
    """Later ones read what earlier ones wrote."""
    size, stem = f"{height}x{width}", "060000-town-day"
    image = f"rig/image/{stem}.jpg --radar rig/radar/{stem}.pcd --calib rig/calib/{stem}.yaml"
    return {
        "simulate": f"simulate -o rig --frames {frames} --seed 60000 --size {size} --scene town --light day",
        "check IMAGE": f"check {image}",
        "check DATA": "check rig",
        "predict IMAGE": f"predict {image} -o depth.npy",
        "predict DATA": "predict rig -o depth",
        "eval --report": "eval rig --report report.html",
        "eval --predictions": "eval rig --predictions depth",
        "prepare": "prepare nuscenes -o prepared",
        "train, a step a frame": f"train rig -o run --init default --steps {frames}",
        "bench": f"bench --size {size}",
        "export": f"export -o model.onnx --size {size}",
        "predict IMAGE, exported": f"predict {image} -o depth.npy --weights model.onnx",
    }


def seconds(command, folder):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "semodepth", *command.split()], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    rows = {}
    for height, width, frames in SIZES.values():
        with tempfile.TemporaryDirectory() as folder:
            write_nuscenes(Path(folder, "nuscenes"), 60000, key_frames=max(2, frames // 3), width=width, height=height)
            for name, command in (commands(height, width, frames) | {"demo": "demo", "--help": "--help"}).items():
                rows.setdefault(name, []).append(f"{seconds(command, folder):.1f}")
    print(f"| command | {' | '.join(f'{name}, s' for name in SIZES)} |\n|---|---|---|")
    for name, times in rows.items():
        print(f"| `{name}` | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
