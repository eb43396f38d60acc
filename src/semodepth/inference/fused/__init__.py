"""A trained network rewritten for inference. It computes the same function."""

from semodepth.inference.fused.rewrite import fuse

__all__ = ["fuse"]
