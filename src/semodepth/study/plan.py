"""What the study trains and compares."""

from pathlib import Path
from typing import Any, NamedTuple

from semodepth.errors import InputError
from semodepth.io.files import about
from semodepth.simulation.radar import Corruption
from semodepth.training import Recipe
from semodepth.training.request import changed, read_settings, recipe_from

# Changes to the network's config. The image-only model has no radar weights in its scans, so each arm's start at zero.
ARMS: dict[str, dict[str, Any]] = {
    "both": {},
    "plain-scans": {"modulation": "none"},
    "film-everywhere": {"scan_tiers": False},
    "blend-without-rms": {"blend": True, "modulation": "none"},
    "blend-with-rms": {"blend": True},
    "horizon-only": {"modulation": "horizon"},
    "readout-only": {"modulation": "readout"},
    "both-quirks": {"resize_quirk": True, "window_quirk": True},
    "image-only": {"radar": False, "modulation": "none"},
    "resize-quirk": {"resize_quirk": True},
    "window-quirk": {"window_quirk": True},
}
USUAL_ARMS = tuple(ARMS)[:9]
MODEL, IMAGE_ONLY = "both", "image-only"
RIVALS = ("plain-scans", "film-everywhere", "blend-without-rms")  # fusion outside the scan

# Each claim is that the first arm's error differs from the second's.
CLAIMS = (
    (MODEL, IMAGE_ONLY),
    *((MODEL, rival) for rival in RIVALS),
    ("horizon-only", "plain-scans"),
    ("readout-only", "plain-scans"),
    (MODEL, "horizon-only"),
    (MODEL, "readout-only"),
    *((arm, MODEL) for arm in ("blend-with-rms", "both-quirks", "resize-quirk", "window-quirk")),
)

FAULTS = {
    "range 10% long": Corruption(range_bias=0.1),
    "turned 3 degrees": Corruption(yaw_deg=3),
    "2 clusters of ghosts": Corruption(clusters=2),
}
START_SEED = 1000  # no arm's, or that arm would meet the same examples again


class Plan(NamedTuple):
    arms: Recipe  # before an arm's own settings and seed
    start: Recipe | None  # of the image-only model; None where `arms.init` names it


def make_plan(config: str | Path, **options: Any) -> Plan:
    """From a recipe's file, whose `[start]` table changes it for the image-only model. `options` go to the arms."""
    settings = read_settings(Path(config))
    own = settings.pop("start", {})
    arms = recipe_from(settings, config, **options)
    if arms.init is not None:
        return Plan(arms, None)
    with about(config):
        if not isinstance(own, dict) or own.keys() & {"network", "data", "validation"}:
            raise InputError("[start] must be a table of training settings. Its network and data are the arms'.")
        return Plan(arms, changed(arms, {"seed": START_SEED, "network": ARMS[IMAGE_ONLY]} | own))
