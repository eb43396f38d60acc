"""The scan tiers of the Multi-View Scan Pyramid. Both add to their (B, channels, H, W) input."""

from typing import Any

import torch
from torch import Tensor, nn

from semodepth.nn.blocks.cells import RadarCells, Size, to_map, to_tokens
from semodepth.nn.blocks.layers import ConvNorm, Norm, zeroed
from semodepth.nn.blocks.pooling import Centres
from semodepth.nn.blocks.quirks import untransposed
from semodepth.nn.blocks.selection import FourDirectionLayer

WINDOW = 8  # cells
WINDOW_SIGMA = 3.2  # cells


class WholeImageTier(nn.Module):
    """Tier 3: scans over the whole map. `options` go to each `FourDirectionLayer`."""

    def __init__(
        self,
        channels: int,
        radar_width: int,
        width: int = 256,
        layers: int = 2,
        norm: Norm = nn.BatchNorm2d,
        **options: Any,
    ) -> None:
        super().__init__()
        self.embed_image = nn.Linear(channels, width)
        self.embed_radar = nn.Sequential(nn.Linear(radar_width, width), nn.ReLU())
        self.layers = nn.ModuleList(FourDirectionLayer(width, **options) for _ in range(layers))
        if not self.layers[0].reads_radar:
            self.embed_radar = nn.Sequential()
        self.output = ConvNorm(width, channels, 1, norm, bias=True)

    def forward(self, features: Tensor, radar: RadarCells) -> Tensor:
        tokens, radar = self.embed_image(to_tokens(features)).relu_(), radar.map(self.embed_radar)
        for layer in self.layers:
            tokens = layer(tokens, radar)
        return features + self.output(to_map(tokens, radar.size)).relu_()


class WindowTier(nn.Module):
    """Tier 2: a scan in an 8x8 window around each centre. A frame with no centres passes unchanged.

    With a `stride`, the centres in each stride x stride block share one window, which bounds the cost on dense radar.
    `options` go to the `FourDirectionLayer`.
    """

    def __init__(
        self, channels: int, radar_width: int, width: int = 128, stride: int = 1, quirk: bool = False, **options: Any
    ) -> None:
        super().__init__()
        self.stride, self.quirk = stride, quirk
        self.embed_image = nn.Linear(channels, width)
        self.embed_radar = nn.Sequential(nn.Linear(radar_width, width), nn.ReLU())
        self.layer = FourDirectionLayer(width, **options)
        if not self.layer.reads_radar:
            self.embed_radar = nn.Sequential()
        self.output = zeroed(nn.Linear(width, channels))

    def forward(self, features: Tensor, radar: RadarCells, centres: Centres) -> Tensor:
        own = to_tokens(features)
        window = (min(WINDOW, radar.size[0]), min(WINDOW, radar.size[1]))
        cells, used = self._windows(centres, radar.size, window)

        def gather(tokens: Tensor) -> Tensor:
            tokens = untransposed(tokens) if self.quirk else tokens
            return tokens.flatten(0, 1).index_select(0, cells.flatten()).unflatten(0, cells.shape)

        radar_windows = RadarCells(gather(radar.map(self.embed_radar).dense()), window)
        scanned = self.layer(gather(self.embed_image(own).relu_()), radar_windows)
        blend = _weighted_mean(scanned, cells, used[:, None] * _gaussian(window, used.device), own.shape[:2].numel())
        change = self.output(blend.to(own.dtype).unflatten(0, own.shape[:2]))
        return to_map(change.mul_(centres.mask.any(1)[:, None, None].to(change.dtype)).add_(own), radar.size)

    def _windows(self, centres: Centres, size: Size, window: Size) -> tuple[Tensor, Tensor]:
        """Each window's (windows, cells) positions among the batch's cells, and whether it is more than padding."""
        height, width = size
        mask = nn.functional.max_pool2d(centres.mask.unflatten(1, (1, *size)).float(), self.stride, ceil_mode=True)
        used, block = mask.flatten(1).topk(min(centres.most, mask[0].numel()))
        top = block // mask.shape[3] * self.stride + self.stride // 2 - WINDOW // 2
        left = block % mask.shape[3] * self.stride + self.stride // 2 - WINDOW // 2
        frame, down, across = (torch.arange(count, device=mask.device) for count in (len(mask), *window))
        top = top.clamp(0, max(height - WINDOW - 1, 0)) + frame[:, None] * height
        corner = top * width + left.clamp(0, max(width - WINDOW - 1, 0))
        cells, used = corner.flatten()[:, None] + (down[:, None] * width + across).flatten(), used.flatten()
        if type(used) is Tensor and used.is_cpu and not torch.compiler.is_compiling():
            # Reading values costs nothing here, so padding goes. One window stays, so all weights get a gradient.
            keep = used > 0
            keep[0] = True
            cells, used = cells[keep], used[keep]
        return cells, used


def _gaussian(window: Size, device: torch.device) -> Tensor:
    down, across = ((torch.arange(count, device=device) - WINDOW // 2) ** 2 for count in window)
    return torch.exp((down[:, None] + across).flatten() / (-2 * WINDOW_SIGMA**2))


def _weighted_mean(windows: Tensor, cells: Tensor, weights: Tensor, area: int) -> Tensor:
    """Blend (windows, cells, C) back onto (area, C) in float32; zero where no window lies."""
    cells, weights = cells.flatten(), weights.flatten()
    share = weights / weights.new_zeros(area).scatter_add_(0, cells, weights)[cells].clamp(min=1e-6)
    values = windows.flatten(0, 1) * share[:, None]
    return values.new_zeros(area, values.shape[1]).scatter_add_(0, cells[:, None].expand_as(values), values)
