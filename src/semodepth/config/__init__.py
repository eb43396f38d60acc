"""Typed network settings and their presets. Nothing here imports torch."""

from semodepth.config.light import LightConfig
from semodepth.config.network import Modulation, NetworkConfig
from semodepth.config.paper import PaperConfig
from semodepth.config.presets import PRESETS, preset
from semodepth.config.stored import decode_config, encode_config

__all__ = [
    "PRESETS",
    "LightConfig",
    "Modulation",
    "NetworkConfig",
    "PaperConfig",
    "decode_config",
    "encode_config",
    "preset",
]
