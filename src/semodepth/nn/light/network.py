"""The light network from image to metres."""

import math

from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.config import LightConfig
from semodepth.config.network import HALF_CONFIDENCE_M
from semodepth.nn.blocks.cells import Size
from semodepth.nn.encoders import Normalise
from semodepth.nn.light.decoder import GUIDE_PER_PATCH, LightDecoder
from semodepth.nn.light.encoder import PatchEncoder
from semodepth.nn.light.low_rank import updates_of
from semodepth.nn.light.rays import levelled
from semodepth.nn.light.upsampling import steepened
from semodepth.nn.network import DepthOutput, Network

SKY_LOGIT = 2.0  # beyond it a pixel is sky: a wrong sky hides an obstacle, so it takes more than an even chance


class LightNetwork(Network):
    """Sky comes out at exactly `max_depth`, with confidence 0."""

    config: LightConfig
    frozen_parts = ("encoder",)

    def __init__(self, config: LightConfig, pretrained: bool) -> None:
        super().__init__()
        self.config = config
        self.normalise = Resample()
        self.encoder = PatchEncoder(config, pretrained)
        self.decoder = LightDecoder(config, self.encoder.width, self.encoder.patch)
        self.enlarge = Enlarge()

    def forward(self, image: Tensor, returns: Tensor, rays: Tensor, rig: Tensor) -> DepthOutput:
        size = (image.shape[1], image.shape[2])
        grid = patch_grid(size, self.config.tokens)
        pixels = self.normalise.resampled(image, (grid[0] * self.encoder.patch, grid[1] * self.encoder.patch))
        rays = self.level(rays, rig)
        patches = self.encoder(pixels, rays, self.decoder.project)
        guide, sharp = guide_image(pixels, grid), self.config.geometry
        decoded = self.decoder(patches, guide, returns, rays, rig, size, pixels=pixels if sharp else None)

        low, high = self.config.min_depth, self.config.max_depth
        log_depth = decoded.estimates[-1].clamp(max=math.log(high))
        depth = (steepened(log_depth) if sharp else log_depth).exp().clamp(low, high * 0.999)
        error_m = depth * F.interpolate(decoded.log_error, depth.shape[2:], mode="bilinear").exp()
        confidence = HALF_CONFIDENCE_M / (HALF_CONFIDENCE_M + error_m)
        if decoded.aligned is not None:
            confidence = confidence * (-decoded.aligned.blind_logit).sigmoid()[..., None, None]
        return self.enlarge(depth, confidence, decoded.sky_logit, size, high)

    def stored_state(self) -> dict[str, Tensor]:
        return super().stored_state() | updates_of(self)

    def level(self, rays: Tensor, rig: Tensor) -> Tensor:
        """The rays that the encoder and the decoder take."""
        return levelled(rays, rig[:, :3]) if self.config.geometry else rays


def patch_grid(size: Size, tokens: int) -> Size:
    """Even numbers of rows and columns, about `tokens` in all, in the image's proportions."""
    rows = min(max(2, 2 * round(math.sqrt(tokens * size[0] / size[1]) / 2)), tokens // 2)
    return rows, min(max(2, 2 * round(rows * size[1] / size[0] / 2)), 2 * round(0.56 * tokens / rows))


class Resample(Normalise):
    def resampled(self, image: Tensor, size: Size) -> Tensor:
        """Normalised, and resized bilinearly. Large images would alias, so a pixel averages several samples."""
        return self.averaged(image, size, samples=max(1, round(image.shape[2] / size[1] - 0.25)))

    def averaged(self, image: Tensor, size: Size, samples: int) -> Tensor:
        dense = F.interpolate(self(image), (size[0] * samples, size[1] * samples), mode="bilinear")
        return F.avg_pool2d(dense, samples)


class Enlarge(nn.Module):
    """Float32 (B, 1, h, w) maps to the (B, H, W) output, in which sky is at `max_depth`."""

    def forward(
        self, depth: Tensor, confidence: Tensor, sky_logit: Tensor, size: Size, max_depth: float
    ) -> DepthOutput:
        maps = depth, confidence, sky_logit
        depth, confidence, sky_logit = (F.interpolate(small, size, mode="bilinear")[:, 0] for small in maps)
        sky = sky_logit > SKY_LOGIT
        return DepthOutput(depth.masked_fill_(sky, max_depth), confidence.masked_fill_(sky, 0))


def guide_image(pixels: Tensor, grid: Size) -> Tensor:
    """The encoder's input at the decoder's output resolution."""
    return F.interpolate(pixels, (grid[0] * GUIDE_PER_PATCH, grid[1] * GUIDE_PER_PATCH), mode="bilinear")
