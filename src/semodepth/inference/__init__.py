"""From weights to depth maps. Importing this does not import torch."""

from semodepth.inference.model import Model, Prediction, Runner, from_network, load

__all__ = ["Model", "Prediction", "Runner", "from_network", "load"]
