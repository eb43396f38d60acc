"""A rig folder: a user's own recordings, one file a frame for each sensor."""

from semodepth.datasets.rig.dataset import RigFolder

__all__ = ["RigFolder"]
