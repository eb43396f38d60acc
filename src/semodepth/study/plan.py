"""What the study compares."""

from typing import Any

from semodepth.simulation.radar import Corruption

# Changes to the network's config. The first is the model itself, which the others are compared with.
ARMS: dict[str, dict[str, Any]] = {
    "both": {},
    "horizon-only": {"modulation": "horizon"},
    "readout-only": {"modulation": "readout"},
    "plain-scans": {"modulation": "none"},
    "film-everywhere": {"scan_tiers": False},
    "blend-with-rms": {"blend": True},
    "blend-without-rms": {"blend": True, "modulation": "none"},
    "resize-quirk": {"resize_quirk": True},
    "window-quirk": {"window_quirk": True},
    "image-only": {"radar": False},
}
MODEL = "both"

AS_RECORDED = "as recorded"
FAULTS = {
    AS_RECORDED: None,
    "half dropped": Corruption(drop=0.5),
    "90% dropped": Corruption(drop=0.9),
    "all dropped": Corruption(drop=1),
    "2 ghosts a return": Corruption(ghosts=2),
    "range 5% long": Corruption(range_bias=0.05),
    "range 10% short": Corruption(range_bias=-0.1),
    "turned 3 degrees": Corruption(yaw_deg=3),
}

Errors = dict[str, dict[str, float]]  # MAE@80 in mm, by validation source and then by fault
