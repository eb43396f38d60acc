"""SemoDepth as the paper describes it, and as its authors released it."""

from semodepth.nn.paper.network import PaperNetwork

__all__ = ["PaperNetwork"]
