"""Weights on disk: our folders, and the authors' checkpoints."""

from semodepth.weights.authors import convert_checkpoint
from semodepth.weights.folder import load_network, save_weights
from semodepth.weights.tensors import read_tensors

__all__ = ["convert_checkpoint", "load_network", "read_tensors", "save_weights"]
