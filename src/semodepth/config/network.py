"""All that is needed to rebuild a network and its input."""

from typing import Annotated, Literal

import msgspec

from semodepth.config.light import LightConfig
from semodepth.config.radar import RadarOptions

Modulation = Literal["none", "horizon", "readout", "both"]
Count = Annotated[int, msgspec.Meta(ge=1, le=2048)]
Layers = Annotated[int, msgspec.Meta(ge=1, le=16)]
Metres = Annotated[float, msgspec.Meta(gt=0, le=1e5)]


class NetworkConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are the `paper` preset. Stored weights rely on them, so they never change."""

    # Input
    radar: bool = True  # False drops every return: the image-only arm
    radar_options: RadarOptions = RadarOptions()  # which radars and sweeps a data set supplies
    max_returns: Annotated[int, msgspec.Meta(ge=1, le=65536)] = 512  # beyond it, a choice that covers the image
    image_channels: Literal[1, 3] = 3  # with 1, as for a thermal camera, the network sees only brightness

    # Output
    min_depth: Metres = 0.5
    max_depth: Metres = 120.0
    clamp_in_training: bool = True  # False keeps a gradient on pixels outside the depth range

    # How radar enters, in the full and the light network alike
    modulation: Modulation = "both"  # what radar steers in a scan: its step size (horizon), its readout, or both
    blend: bool = False  # also add gated radar features to the tokens before each scan
    scan_tiers: bool = True  # False leaves FiLM alone at every level
    resize_quirk: bool = False  # the authors' bilinear resize of the sparse map, which loses most returns
    window_quirk: bool = False  # the authors' gather of windows without a transpose

    # The full network's sizes
    encoder: str = "resnet34.tv_in1k"  # a timm model with features at strides 2 to 32
    radar_width: Count = 64
    graph_layers: Layers = 3
    scan_width: Count = 256
    scan_layers: Layers = 2
    window_width: Count = 128
    states: Count = 16
    decoder_widths: tuple[Count, Count, Count, Count, Count] = (256, 256, 128, 64, 64)  # strides 32 to 2
    head_width: Count = 32

    light: LightConfig | None = None  # set, it selects the light network, which has sizes of its own

    def __post_init__(self) -> None:
        if self.min_depth >= self.max_depth:
            raise ValueError(f"max_depth ({self.max_depth} m) must exceed min_depth ({self.min_depth} m)")
        if self.light is None and self.max_returns > 2048:
            raise ValueError("max_returns can be at most 2048 in the full network, whose graph joins all pairs")
