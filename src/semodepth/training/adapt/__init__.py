"""Fine-tuning on a drive with no LiDAR, on targets that the drive supplies itself."""

from semodepth.training.adapt.run import Adaptation, adapt

__all__ = ["Adaptation", "adapt"]
