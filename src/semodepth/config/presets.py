"""Named networks."""

from semodepth.config.light import DEFAULT_LIGHT
from semodepth.config.network import NetworkConfig
from semodepth.errors import InputError

PRESETS = {
    "default": NetworkConfig(light=DEFAULT_LIGHT, max_returns=8192, clamp_in_training=False),
    "published": NetworkConfig(resize_quirk=True, window_quirk=True),
    "paper": NetworkConfig(),
    "tiny": NetworkConfig(
        max_returns=128,
        clamp_in_training=False,
        encoder="test_resnet.r160_in1k",
        radar_width=8,
        graph_layers=1,
        scan_width=16,
        scan_layers=1,
        window_width=16,
        states=4,
        decoder_widths=(16, 16, 16, 8, 8),
        head_width=8,
    ),
}


def preset(name: str) -> NetworkConfig:
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[name]
