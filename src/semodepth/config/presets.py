"""Named networks."""

from semodepth.config.light import DEFAULT_LIGHT
from semodepth.config.network import NetworkConfig
from semodepth.config.paper import PaperConfig
from semodepth.errors import InputError

PRESETS: dict[str, NetworkConfig] = {
    "default": DEFAULT_LIGHT,
    "published": PaperConfig(resize_quirk=True, window_quirk=True),
    "paper": PaperConfig(),
    "tiny": PaperConfig(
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
