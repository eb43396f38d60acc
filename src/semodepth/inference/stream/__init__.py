"""Depth from video: a model's single-frame depth, corrected by the frames before. NumPy, OpenCV and SciPy only.

odometry -> matching -> parallax -> smoothing, with `traffic` saying what moves by itself
"""

from semodepth.inference.stream.stream import Stream, StreamPrediction

__all__ = ["Stream", "StreamPrediction"]
