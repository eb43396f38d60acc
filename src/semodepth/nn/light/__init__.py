"""The default model: a frozen vision transformer under a small RMS and MVSP decoder."""

from semodepth.nn.light.network import LightNetwork

__all__ = ["LightNetwork"]
