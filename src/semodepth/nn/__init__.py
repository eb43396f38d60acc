"""The networks, and the blocks that they are made of."""

from semodepth.nn.blocks.cells import RadarCells
from semodepth.nn.blocks.film import FilmBlock
from semodepth.nn.blocks.graph import RadarGraph
from semodepth.nn.blocks.mamba_weights import load_mamba
from semodepth.nn.blocks.pooling import pool_returns, window_centres
from semodepth.nn.blocks.selection import FourDirectionLayer, RadarModulatedMamba
from semodepth.nn.blocks.tiers import WholeImageTier, WindowTier
from semodepth.nn.build import build_network
from semodepth.nn.network import DepthOutput, Network

__all__ = [
    "DepthOutput",
    "FilmBlock",
    "FourDirectionLayer",
    "Network",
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
