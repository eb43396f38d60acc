"""Measure a drive, fine-tune on it, and keep the result only if it is better on frames that were held out."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from semodepth.errors import InputError
from semodepth.evaluation.scores import FULL_RANGE_M
from semodepth.inference import load
from semodepth.inference.hardware import choose_device
from semodepth.inference.host import standard_tensors
from semodepth.progress import track
from semodepth.training.adapt.frames import Choice, choose_frames
from semodepth.training.adapt.targets import held_out_set, measure, training_set
from semodepth.training.comparison import BEFORE, comparison_table
from semodepth.training.data import open_entry
from semodepth.training.folder import RunFolder
from semodepth.training.monitor import Stopped
from semodepth.training.processes import Processes
from semodepth.training.request import changed, make_recipe
from semodepth.training.trainer import Trainer
from semodepth.training.validation import Validated, metrics_of
from semodepth.weights import load_network, save_weights
from semodepth.weights.folder import CARD, locate

FRAMES, STEPS, BATCH, VIEWS = 40, 150, 4, 2
KEPT_START = 0.4  # the last part of the way learns the targets' errors, and forgets what one drive does not show
FEWEST_FRAMES = 3  # to train on, and to judge by
LEAST_GAIN = 0.03
HELD_OUT = "held-out frames, against parallax"
_CARD = (
    "Adapted with no LiDAR. The targets were triangulated points, radar returns and the starting weights' own output, "
    "and the scores above are against triangulated points. These weights suit that rig, and may be worse on others."
)


class Adaptation(NamedTuple):
    helped: bool  # if not, the output is a copy of the starting weights
    verdict: str  # in words
    table: str  # Markdown


def adapt(
    data: str | Path,
    out: str | Path,
    weights: str | Path | None = None,
    *,
    frames: int = FRAMES,
    steps: int = STEPS,
    device: str | None = None,
    stop: Event | None = None,
    **selection: Any,
) -> Adaptation:
    """Adapt weights (by default the bundled ones) to a recording, and write them to the new folder `out`.

    `selection` takes the keys of a `[[data]]` table, such as `scenes` and `calib`.
    """
    out, init, stop = Path(out), str(weights or "default"), stop or Event()
    if out.is_file() or (out.exists() and any(not entry.name.startswith(".") for entry in out.iterdir())):
        raise InputError(f"{out} already exists. Choose a new folder for the adapted weights.")
    entry = {"path": str(data), "views": VIEWS, **selection}
    recipe = make_recipe(init=init, data=[entry], steps=steps, batch=BATCH, validate_every=steps, card=_CARD)
    recipe = changed(recipe, {"keep_start": KEPT_START} | recipe.adapting)
    dataset = open_entry(recipe, recipe.data[0])
    training, held_out = choose_frames(dataset, frames)
    if min(len(training), len(held_out)) < FEWEST_FRAMES:
        raise InputError(f"{data} has too few consecutive frames to adapt on. Give a drive of at least 15 frames.")
    out.mkdir(parents=True, exist_ok=True)  # a folder that cannot be written fails before the work

    def watched(choices: list[Choice], name: str) -> Iterator[Choice]:
        for choice in track(choices, name, len(choices)):
            if stop.is_set():
                raise Stopped("Stopped.")
            yield choice

    try:
        model, measured = load(init, device), []
        for name, choices in (("held-out", held_out), ("training", training)):
            measured.append(measure(dataset, watched(choices, f"Measuring {name} frames"), model))
            if len(measured[-1]) < FEWEST_FRAMES:
                raise InputError(
                    f"{data}: only {len(measured[-1])} of {len(choices)} {name} frames have enough parallax. Adapting "
                    "needs consecutive frames from a rig that moves, to the end of the recording, past visible "
                    "texture. The distance travelled must come from poses, or from times and raw Doppler."
                )
        sets = [training_set(dataset, measured[1])], [(HELD_OUT, held_out_set(dataset, measured[0]))]
        del model, measured
        with standard_tensors(), tempfile.TemporaryDirectory(prefix="semodepth-adapt-") as scratch:
            trainer = Trainer(recipe, RunFolder(Path(scratch)), Processes(choose_device(device)), *sets)
            trainer.start(resume=False)
            trainer.run(stop=stop)
            helped, verdict = _judged(trainer.results.get(HELD_OUT))
            kept = trainer.folder.weights if helped else locate(init)
            card = (kept / CARD).read_text("utf-8", "replace") if (kept / CARD).is_file() else ""
            save_weights(out, load_network(kept), f"{card}\n{verdict}\n")
    finally:
        if not any(out.iterdir()):
            out.rmdir()
    return Adaptation(helped, verdict, comparison_table(trainer.results))


def _judged(result: Validated | None) -> tuple[bool, str]:
    """It helped if the relative error fell clearly, on most frames, and the error in metres did not rise."""
    unchanged = "These are the starting weights, unchanged."
    if result is None:
        return False, f"Adapting could not be judged, as no held-out point is within {FULL_RANGE_M} m. {unchanged}"
    both = result.rivals[BEFORE], result.scores
    before, after = map(metrics_of, both)
    errors = np.array(
        [[scores.frames[name].metrics[FULL_RANGE_M]["abs_rel"] for scores in both] for name in both[0].frames]
    )
    better = int((errors[:, 1] < errors[:, 0]).sum())
    helped = after["abs_rel"] < (1 - LEAST_GAIN) * before["abs_rel"] and after["mae_mm"] <= before["mae_mm"]
    helped = helped and 2 * better > len(errors)
    facts = (
        f"on held-out frames, the relative error went from {before['abs_rel']:.1%} to {after['abs_rel']:.1%} and the "
        f"MAE from {before['mae_mm']:.0f} to {after['mae_mm']:.0f} mm, and {better} of {len(errors)} frames improved."
    )
    if not helped:
        return False, f"Adapting did not help: {facts} {unchanged}"
    return True, (
        f"Adapting helped: {facts} That covers static scenery only. Vehicles that the radar does not see may have "
        "become worse, so compare some previews of traffic before you rely on these weights."
    )
