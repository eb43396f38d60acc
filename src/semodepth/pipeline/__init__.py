"""From a user's files to depth on disk: what `semodepth predict` does."""

from semodepth.pipeline.outputs import Outputs
from semodepth.pipeline.run import Summary, predict_data, predict_frame

__all__ = ["Outputs", "Summary", "predict_data", "predict_frame"]
