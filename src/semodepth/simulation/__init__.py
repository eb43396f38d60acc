"""A seeded street simulator: images with exact depth, LiDAR and radar, for training, the demo and tests."""

from semodepth.simulation.frame import SimulatedFrame, simulate
from semodepth.simulation.rig import write_rig

__all__ = ["SimulatedFrame", "simulate", "write_rig"]
