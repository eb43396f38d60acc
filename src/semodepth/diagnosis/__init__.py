"""What `semodepth check` does: see how radar and LiDAR land on the image, and name what looks wrong."""

from semodepth.diagnosis.findings import Diagnosis, check_data, check_files

__all__ = ["Diagnosis", "check_data", "check_files"]
