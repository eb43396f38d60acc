"""The paper's network: a ResNet, the radar graph and the Multi-View Scan Pyramid."""

from typing import Annotated

import msgspec

from semodepth.config.network import Count, NetworkConfig

Layers = Annotated[int, msgspec.Meta(ge=1, le=16)]


class PaperConfig(NetworkConfig, frozen=True, kw_only=True, tag="paper"):
    """The defaults are the `paper` preset."""

    encoder: str = "resnet34.tv_in1k"  # a timm model with features at strides 2 to 32
    max_returns: Annotated[int, msgspec.Meta(ge=1, le=2048)] = 512  # the graph joins all pairs
    clamp_in_training: bool = True  # False keeps a gradient on pixels outside the depth range
    radar_width: Count = 64
    graph_layers: Layers = 3
    scan_width: Count = 256
    scan_layers: Layers = 2
    window_width: Count = 128
    window_stride: Annotated[int, msgspec.Meta(ge=1, le=8)] = 1  # returns within so many cells share a window
    states: Count = 16
    decoder_widths: tuple[Count, Count, Count, Count, Count] = (256, 256, 128, 64, 64)  # strides 32 to 2
    head_width: Count = 32
