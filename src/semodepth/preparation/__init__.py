"""Dense training targets from many LiDAR sweeps."""

from semodepth.preparation.plan import Plan, make_plan
from semodepth.preparation.run import prepare

__all__ = ["Plan", "make_plan", "prepare"]
