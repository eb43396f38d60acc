"""Mamba's selective scan and its causal convolution, differentiable, on any device."""

from semodepth.ops.backends import scan_backend
from semodepth.ops.conv import causal_conv_silu
from semodepth.ops.scan import gated_scan, selective_scan

__all__ = ["causal_conv_silu", "gated_scan", "scan_backend", "selective_scan"]
