"""SemoDepth at the paper's size: a ResNet, the radar graph and the Multi-View Scan Pyramid (MVSP)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from semodepth.config import PaperConfig
from semodepth.errors import InputError
from semodepth.inputs import Field
from semodepth.nn.blocks.cells import Size
from semodepth.nn.blocks.film import FilmBlock
from semodepth.nn.blocks.graph import RadarGraph
from semodepth.nn.blocks.layers import joined, upsample
from semodepth.nn.blocks.pooling import pool_returns, window_centres
from semodepth.nn.blocks.tiers import WholeImageTier, WindowTier
from semodepth.nn.encoders import Normalise, create_encoder
from semodepth.nn.network import DepthOutput, Network

STRIDES = [32, 16, 8, 4, 2]


class PaperNetwork(Network):
    config: PaperConfig

    def __init__(self, config: PaperConfig, pretrained: bool) -> None:
        super().__init__()
        self.config = config
        self.normalise = Normalise()
        self.encoder = create_encoder(config.encoder, pretrained, features_only=True)
        stages = self.encoder.feature_info
        if stages.reduction()[::-1] != STRIDES:
            raise InputError(f"The encoder {config.encoder!r} must give features at strides 2 to 32, as a ResNet does.")
        self.graph = RadarGraph(3, config.radar_width, config.graph_layers)
        widths = config.decoder_widths
        self.levels = nn.ModuleList(
            Level(config, stride, coarser, skip, outputs)
            for stride, coarser, skip, outputs in zip(
                STRIDES, (0, *widths[:-1]), stages.channels()[::-1], widths, strict=True
            )
        )
        self.head = Head(widths[-1], config.head_width)
        self.to(memory_format=torch.channels_last)

    def forward(self, image: Tensor, returns: Tensor, rays: Tensor, rig: Tensor | None = None) -> DepthOutput:
        """Takes the arrays of `semodepth.inputs.Inputs`. This network makes no use of the rays or the rig."""
        size = height, width = image.shape[1], image.shape[2]
        row, column, metres = returns[..., Field.ROW], returns[..., Field.COLUMN], returns[..., Field.METRES]
        nodes = [row.round() / height, column.round() / width, (metres / self.config.max_depth).clamp(max=1)]
        radar = self.graph(torch.stack(nodes, -1), returns[..., Field.VALID] > 0)
        skips, features = self.encoder(self.normalise(image)), None
        for level in self.levels:
            features = level(features, skips.pop(), radar, returns, size)
        return DepthOutput(decode_depth(self.head(features, size), self.config, self.training))


def decode_depth(level: Tensor, config: PaperConfig, training: bool) -> Tensor:
    """Float32 metres from a level that is linear in log depth: -1 at `min_depth`, 1 at `max_depth`."""
    level = level.float()
    if config.clamp_in_training or not training:
        level = level.clamp(-1, 1)
    low, high = math.log(config.min_depth), math.log(config.max_depth)
    return (level * ((high - low) / 2)).add_((high + low) / 2).exp_()


class Level(nn.Module):
    """One level of the pyramid: join the coarser level to the encoder's features, scan them, then FiLM."""

    def __init__(self, config: PaperConfig, stride: int, coarser: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.resize_quirk = config.resize_quirk
        inputs, radar_width = coarser + skip, config.radar_width
        self.embed_radar = nn.Sequential(nn.Linear(radar_width, radar_width), nn.ReLU())
        options: dict[str, Any] = {"states": config.states, "modulation": config.modulation, "blend": config.blend}
        self.scan: WholeImageTier | WindowTier | None = None
        if config.scan_tiers and stride >= 16:
            self.scan = WholeImageTier(inputs, radar_width, config.scan_width, config.scan_layers, **options)
        elif config.scan_tiers and stride == 8:
            windows = config.window_width, config.window_stride, config.window_quirk
            self.scan = WindowTier(inputs, radar_width, *windows, **options)
        self.film = FilmBlock(inputs, outputs, radar_width, coarser=0 if self.scan else coarser)

    def forward(self, coarser: Tensor | None, skip: Tensor, radar: Tensor, returns: Tensor, image: Size) -> Tensor:
        size = skip.shape[2], skip.shape[3]
        cells = pool_returns(radar, returns, image, size, self.resize_quirk).map(self.embed_radar)
        if self.scan is None:
            return self.film(skip, cells, coarser)
        centres = [window_centres(returns, image, size)] if isinstance(self.scan, WindowTier) else []
        return self.film(self.scan(joined(coarser, skip), cells, *centres), cells)


class Float32Conv(nn.Conv2d):
    """Ignores autocast. In bf16, a level of log depth would come in steps of up to 1% of the depth."""

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return self._conv_forward(features.float(), self.weight.float(), self.bias.float())  # type: ignore[union-attr]


class Head(nn.Module):
    """(B, C, h, w) features to a (B, H, W) level of log depth."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, width, 3, padding=1)
        self.output = Float32Conv(width, 1, 1)

    def forward(self, features: Tensor, size: Size) -> Tensor:
        return self.output(self.conv(upsample(features, size)).relu_())[:, 0]
