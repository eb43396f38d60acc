"""Training: a recipe goes in, and a run folder with weights comes out."""

from semodepth.training.monitor import Stopped
from semodepth.training.recipe import Recipe
from semodepth.training.request import make_recipe
from semodepth.training.trainer import train

__all__ = ["Recipe", "Stopped", "make_recipe", "train"]
