"""Scoring depth against LiDAR."""

from semodepth.evaluation.scores import Scores

__all__ = ["Scores"]
