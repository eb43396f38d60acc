"""One image with its radar: the input of every model."""

from dataclasses import dataclass

import numpy as np

from semodepth.geometry import Camera, Returns


@dataclass(frozen=True)
class Frame:
    image: np.ndarray  # (H, W, 3) uint8 RGB
    returns: Returns  # those in view
    camera: Camera | None = None  # None where returns came already projected
    name: str = "frame"
