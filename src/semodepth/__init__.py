"""Dense metric depth from a camera image and sparse radar returns."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from semodepth.errors import InputError
    from semodepth.frame import Frame
    from semodepth.geometry import Calibration, Camera, Returns
    from semodepth.inference import Prediction, load
    from semodepth.io.calibration import read_calibration

__version__ = "0.1.0"
__all__ = ["Calibration", "Camera", "Frame", "InputError", "Prediction", "Returns", "load", "read_calibration"]

# Resolved on first use, so that `semodepth --help` imports nothing heavy.
_HOMES = {
    "Calibration": "geometry",
    "Camera": "geometry",
    "Frame": "frame",
    "InputError": "errors",
    "Prediction": "inference",
    "Returns": "geometry",
    "load": "inference",
    "read_calibration": "io.calibration",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'semodepth' has no attribute {name!r}")
    return getattr(import_module(f"semodepth.{_HOMES[name]}"), name)
