"""One level of the decoder, at which radar corrects the estimate."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.nn.blocks.cells import RadarCells, Size, to_map, to_tokens
from semodepth.nn.blocks.film import FilmConv
from semodepth.nn.blocks.layers import zeroed
from semodepth.nn.blocks.pooling import window_centres
from semodepth.nn.blocks.tiers import WholeImageTier, WindowTier
from semodepth.nn.light.evidence import KINDS, RadarEvidence
from semodepth.nn.light.points import Points

RADAR_WIDTH = 32


class Level(nn.Module):
    """Radar's votes steer a scan and a FiLM convolution, whose features then decide which votes move the estimate."""

    def __init__(
        self,
        channels: int,
        step: float,
        reach: int,
        evidence: RadarEvidence | None,
        scan: WholeImageTier | WindowTier | None,
    ) -> None:
        super().__init__()
        self.step, self.reach, self.evidence, self.scan = step, reach, evidence, scan
        self.embed_votes = nn.Sequential(nn.Linear(KINDS * (2 * reach + 1), RADAR_WIDTH), nn.ReLU())
        self.film = FilmConv(channels, channels, RADAR_WIDTH, norm=nn.Identity)
        self.decide = zeroed(nn.Linear(channels, KINDS + 3))

    def forward(
        self, features: Tensor, estimate: Tensor, points: Points, returns: Tensor, image_size: Size
    ) -> tuple[Tensor, Tensor]:
        size = (features.shape[2], features.shape[3])
        unit = torch.arange(-self.reach, self.reach + 1, device=estimate.device) / self.reach
        if self.evidence is None:
            votes = estimate.new_zeros(len(estimate), size[0] * size[1], KINDS, len(unit))
        else:
            votes = self.evidence(features, estimate.detach(), points)
        radar = RadarCells(self.embed_votes(votes.flatten(2)), size)
        if isinstance(self.scan, WindowTier):
            features = self.scan(features, radar, window_centres(returns, image_size, size))
        elif self.scan is not None:
            features = self.scan(features, radar)
        features = features + self.film(features, radar)
        weights, lean, stiffness, shift = self.decide(to_tokens(features)).float().split([KINDS, 1, 1, 1], -1)
        logits = (votes * (2 * weights[..., None] + 0.3)).sum(2) + 2 * lean * unit - 3 * stiffness.exp() * unit.square()
        change = (logits.softmax(-1) * unit).sum(-1, keepdim=True) * (self.step * self.reach) + 0.3 * shift
        return features, estimate + resized(to_map(change, size), estimate)


def resized(values: Tensor, like: Tensor) -> Tensor:
    return values if values.shape[2:] == like.shape[2:] else F.interpolate(values, like.shape[2:], mode="bilinear")
