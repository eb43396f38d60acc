"""Scoring depth against LiDAR."""

from semodepth.evaluation.run import evaluate, score
from semodepth.evaluation.scores import Scores
from semodepth.evaluation.sources import ModelSource, SavedSource

__all__ = ["ModelSource", "SavedSource", "Scores", "evaluate", "score"]
