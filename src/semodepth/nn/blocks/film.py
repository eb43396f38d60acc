"""Tier 1 of the pyramid: convolutions that radar scales and shifts."""

from torch import Tensor, nn

from semodepth.nn.blocks.cells import RadarCells, to_map, to_tokens
from semodepth.nn.blocks.layers import ConvNorm, Norm, joined, mlp, zeroed


class FilmConv(nn.Module):
    """relu((1 + g) norm(conv3x3 f) + b), where g and b come from the cell's radar features and start at zero."""

    def __init__(
        self, inputs: int, outputs: int, radar_width: int, norm: Norm = nn.BatchNorm2d, coarser: int = 0
    ) -> None:
        super().__init__()
        self.coarser = coarser  # how many of the inputs come from a coarser map
        self.conv = ConvNorm(inputs, outputs, 3, norm)
        self.film = mlp(radar_width, outputs, 2 * outputs)
        zeroed(self.film[-1])

    def forward(self, features: Tensor, radar: RadarCells, coarser: Tensor | None = None) -> Tensor:
        """A `coarser` map is upsampled and put before the features' channels."""
        features = joined(coarser, features)
        return to_map(radar.map(self.film).modulate(to_tokens(self.conv(features))).relu_(), radar.size)


class FilmBlock(nn.Module):
    """Two FiLM convolutions: (B, inputs, H, W) to (B, outputs, H, W)."""

    def __init__(
        self, inputs: int, outputs: int, radar_width: int, norm: Norm = nn.BatchNorm2d, coarser: int = 0
    ) -> None:
        super().__init__()
        self.first = FilmConv(inputs, outputs, radar_width, norm, coarser)
        self.second = FilmConv(outputs, outputs, radar_width, norm)

    def forward(self, features: Tensor, radar: RadarCells, coarser: Tensor | None = None) -> Tensor:
        return self.second(self.first(features, radar, coarser), radar)
