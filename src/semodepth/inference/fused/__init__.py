"""A trained network rewritten for inference. `fuse` keeps the function that it computes."""

from semodepth.inference.fused.rewrite import fuse, int8_encoders, quantise

__all__ = ["fuse", "int8_encoders", "quantise"]
