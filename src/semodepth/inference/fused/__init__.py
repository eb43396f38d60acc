"""A trained network rewritten for inference. The function stays the same; each rewrite is tested against its original."""

from semodepth.inference.fused.rewrite import fuse

__all__ = ["fuse"]
