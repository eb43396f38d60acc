"""What is learned about one rig from its recording: `check` names its mistakes, and `calibrate` corrects them."""

from semodepth.rig.calibrate import Calibrated, Declined, calibrate
from semodepth.rig.check import Report, check_data, check_files
from semodepth.rig.stations import predictor

__all__ = ["Calibrated", "Declined", "Report", "calibrate", "check_data", "check_files", "predictor"]
