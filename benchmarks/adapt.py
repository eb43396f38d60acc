"""What `adapt` gains against LiDAR, which it never reads, on frames that it never saw.

python benchmarks/adapt.py DATA_FOLDER [CASE ...] [--keep DIR]

DATA_FOLDER holds motorway-night/, nuscenes/ and astyx/. Weights adapted on them must not be bundled.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import semodepth
from semodepth.datasets import Selection, open_dataset
from semodepth.evaluation import ModelSource, score
from semodepth.training.adapt import adapt

FRONT, AROUND = {"scenes": ("scene-0523",)}, {"scenes": ("scene-0523",), "cameras": ("all",)}
CASES = {  # data, starting weights, frames to adapt on, frames to score
    "motorway-night": ("motorway-night", "default", {"split": "train"}, Selection("val")),
    "simulated-to-nuscenes": ("nuscenes", "simulated", FRONT, Selection(scenes=("scene-0916",))),
    "nuscenes-front": ("nuscenes", "default", FRONT, Selection(scenes=("scene-0916",))),
    "nuscenes-around": ("nuscenes", "default", AROUND, Selection(scenes=("scene-0916",), cameras=("all",))),
    "astyx": ("astyx", "default", {"split": "train"}, Selection("val")),
}


def with_splits(rig, folder, trained=35):
    """A rig folder of links, in which the first frames are the train split and the rest are val."""
    folder.mkdir()
    for entry in rig.iterdir():
        (folder / entry.name).symlink_to(entry.resolve())
    dataset = open_dataset(rig)
    names = [dataset.name(index) for index in range(len(dataset))]
    (folder / "train.txt").write_text("\n".join(names[:trained]))
    (folder / "val.txt").write_text("\n".join(names[trained:]))
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--keep", type=Path, help="a folder for the adapted weights")
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("semodepth").setLevel(logging.INFO)
    for case in given.cases:
        name, weights, adapted_on, scored = CASES[case]
        with tempfile.TemporaryDirectory() as scratch:
            data, out = given.data / name, (given.keep or Path(scratch)) / case
            if name == "motorway-night":
                data = with_splits(data, Path(scratch, "rig"))
            started = time.monotonic(), time.process_time()
            try:
                result = adapt(data, out, weights, **adapted_on)
            except semodepth.InputError as error:
                print(f"{case}: declined. {error}")
                continue
            wall_s, cpu_s = time.monotonic() - started[0], time.process_time() - started[1]
            frames = open_dataset(data, scored)
            both = [score(frames, ModelSource(semodepth.load(each))).summary() for each in (weights, out)]
            before, after = (each["metrics"]["80"]["mae_mm"] for each in both)
            print(
                f"{case}: MAE@80 {before:.0f} to {after:.0f} mm ({after / before - 1:+.1%}) on {len(frames)} frames, "
                f"in {wall_s:.0f} s ({cpu_s:.0f} CPU-s). {result.verdict}"
            )
            print("Objects before and after:", *(each.get("objects") for each in both))
