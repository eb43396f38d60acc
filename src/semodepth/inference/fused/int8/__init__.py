"""A vision transformer's blocks in small integers, for x86 CPUs.

No calibration data is needed, since tokens and output channels have their own scales. A few channels of a transformer
are far larger than the rest and would use up the range, so tokens and weights alike are first rotated, in groups of 32
channels, by a Hadamard matrix. That spreads those channels out and changes no product.
"""

from semodepth.inference.fused.int8.block import Int8Block, is_plain_block

__all__ = ["Int8Block", "is_plain_block"]
