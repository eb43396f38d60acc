"""The networks, and the blocks that they are made of."""

from semodepth.nn.build import build_network
from semodepth.nn.cells import RadarCells
from semodepth.nn.film import FilmBlock
from semodepth.nn.graph import RadarGraph
from semodepth.nn.mamba_weights import load_mamba
from semodepth.nn.output import DepthOutput
from semodepth.nn.pooling import pool_returns, window_centres
from semodepth.nn.selection import FourDirectionLayer, RadarModulatedMamba
from semodepth.nn.tiers import WholeImageTier, WindowTier

__all__ = [
    "DepthOutput",
    "FilmBlock",
    "FourDirectionLayer",
    "RadarCells",
    "RadarGraph",
    "RadarModulatedMamba",
    "WholeImageTier",
    "WindowTier",
    "build_network",
    "load_mamba",
    "pool_returns",
    "window_centres",
]
