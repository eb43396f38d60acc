"""Every command as a user runs it, start-up included, on a small and a large simulated drive.

    python benchmarks/commands.py [--sizes small,large] [--skip export,adapt,...]

`--skip` takes the beginnings of rows' names. A command that refuses its input is marked, since its time says little.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from semodepth.simulation.nuscenes import write_nuscenes

SIZES = {"small": (240, 432, 16), "large": (1080, 1920, 24)}  # height, width, frames


def commands(height, width, frames):
    """Later ones read what earlier ones wrote. IMAGE stands for the first frame's files."""
    size = f"{height}x{width}"
    return {
        "simulate": f"simulate -o rig --drive --frames {frames} --seed 60000 --size {size} --scene town --light day",
        "check IMAGE": "check IMAGE",
        "check DATA": "check rig",
        "calibrate": "calibrate rig -o calibrated.yaml",
        "predict IMAGE": "predict IMAGE -o depth.npy",
        "predict DATA": "predict rig -o depth",
        "predict DATA --fast": "predict rig -o fast --fast",
        "predict DATA --video": "predict rig -o video --video",
        "eval --report": "eval rig --report report.html",
        "eval --predictions": "eval rig --predictions depth",
        "prepare": "prepare nuscenes -o prepared",
        "train": f"train rig -o run --init default --steps {frames}",
        "adapt": f"adapt rig -o adapted --frames {frames} --steps {frames}",
        "bench": f"bench --size {size}",
        "export": f"export -o model.onnx --size {size}",
        "exported predict IMAGE": "predict IMAGE -o depth.npy --weights model.onnx",
        "demo": "demo",
        "--help": "--help",
    }


def seconds(command, folder):
    if "IMAGE" in command:
        image, radar = (min(folder.glob(f"rig/{kind}/*")).relative_to(folder) for kind in ("image", "radar"))
        command = command.replace("IMAGE", f"{image} --radar {radar} --calib rig/calib.yaml")
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "semodepth", *command.split()], cwd=folder, capture_output=True)
    taken, errors = time.perf_counter() - start, done.stderr.decode()
    if refused := "error: " in errors or "Traceback" in errors or done.returncode not in (0, 1):
        print(errors, file=sys.stderr)
    return f"{taken:.1f}" + " (refused)" * refused


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=lambda text: text.split(","), default=list(SIZES))
    parser.add_argument("--skip", type=lambda text: tuple(text.split(",")), default=())
    options, rows = parser.parse_args(), {}
    for size in options.sizes:
        height, width, frames = SIZES[size]
        with tempfile.TemporaryDirectory() as folder:
            if not "prepare".startswith(options.skip):
                write_nuscenes(Path(folder, "nuscenes"), 60000, key_frames=frames // 6, width=width, height=height)
            for name, command in commands(height, width, frames).items():
                if not name.startswith(options.skip):
                    rows.setdefault(name, []).append(seconds(command, Path(folder)))
                    print(f"{size}, {name}: {rows[name][-1]}", file=sys.stderr)
    print(f"| command | {' | '.join(f'{size}, s' for size in options.sizes)} |\n|---{'|---' * len(options.sizes)}|")
    for name, times in rows.items():
        print(f"| `{name}` | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
