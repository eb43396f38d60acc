"""nuScenes' layout, which MAN TruckScenes shares."""

from semodepth.datasets.nuscenes.dataset import NuScenes

__all__ = ["NuScenes"]
