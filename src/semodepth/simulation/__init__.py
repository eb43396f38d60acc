"""A seeded street simulator: images with exact depth, LiDAR and radar, for training, the demo and tests."""

from semodepth.simulation.capture import Capture, simulate
from semodepth.simulation.rig import write_rig

__all__ = ["Capture", "simulate", "write_rig"]
