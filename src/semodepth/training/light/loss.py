"""The light network's loss, on points drawn from the targets."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from semodepth.nn.light import LightNetwork
from semodepth.training.batches import Batch
from semodepth.training.light.examples import POINTS
from semodepth.training.light.settings import LightRecipe
from semodepth.training.light.sky import SKY, UNKNOWN
from semodepth.training.objective import Objective

METRES_PER_LOG = 25.0  # an error of this many metres costs as much as one of a factor e
WEIGHTS = {
    "image_only": 0.7,
    "coarse": 0.2,
    "middle": 0.3,
    "fine": 0.2,
    "final": 1.0,
    "error": 0.05,
    "solid": 1.0,
    "sky": 0.3,
}


class LightLoss(Objective):
    """Absolute error in log depth and in metres for each estimate, the likelihood of the final error, and sky."""

    network: LightNetwork

    def __init__(self, network: LightNetwork, recipe: LightRecipe) -> None:
        super().__init__(network, WEIGHTS)
        self.low, self.high = recipe.network.min_depth, recipe.network.max_depth

    def counts(self, batch: Batch) -> Tensor:
        return torch.cat([_counted(batch).sum((1, 2)), (batch["sky"] != UNKNOWN).sum()[None]]).float()

    def forward(self, batch: Batch) -> Tensor:
        device = batch["image"].device.type
        patches = batch["patches"].to(
            torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
        )
        size = patches.shape[1] * self.network.encoder.patch, patches.shape[2] * self.network.encoder.patch
        disturbance = _disturbance(patches, batch)
        patches = patches * batch["kept_channels"][:, None, None].to(patches.dtype)
        guide = self.network.normalise(batch["image"])
        decoded = self.network.decoder(patches, guide, batch["returns"], batch["rays"], size, disturbance)

        places, metres = batch["targets"][:, None, :, :2], batch["targets"][..., 2]
        metres = metres.clamp(self.low, self.high)

        def at_targets(values: Tensor) -> Tensor:
            return F.grid_sample(values, places, padding_mode="border", align_corners=False)[:, 0, 0]

        estimates = torch.stack([at_targets(estimate) for estimate in decoded.estimates])
        log_errors = (estimates - metres.log()).abs()
        errors = log_errors + (estimates.clamp(max=math.log(self.high)).exp() - metres).abs() / METRES_PER_LOG
        expected = at_targets(decoded.log_error)
        surprise = expected + (log_errors[-1].detach() + 0.01) * (-expected).exp() + 3  # Laplace; 3 keeps it positive
        solid = F.softplus(at_targets(decoded.sky_logit))
        labels = batch["sky"]
        sky = F.binary_cross_entropy_with_logits(decoded.sky_logit[:, 0], (labels == SKY).float(), reduction="none")
        depth_terms = (torch.cat([errors, surprise[None], solid[None]]) * _counted(batch)).sum((1, 2))
        return torch.cat([depth_terms, (sky * (labels != UNKNOWN)).sum()[None]])


def _counted(batch: Batch) -> Tensor:
    """(terms, B, points) masks for all terms but sky. Only fine maps answer for the last points, at edges."""
    known = batch["targets"][..., 2] > 0
    plain = known & (torch.arange(known.shape[1], device=known.device) < 2 * POINTS)
    return torch.stack([known if name in ("fine", "final") else plain for name in list(WEIGHTS)[:-1]])


def _disturbance(patches: Tensor, batch: Batch) -> Tensor:
    """(B, 1, h, w) errors in log depth like an image model's own: overall, by part of the image, and by surface."""
    smooth = F.interpolate(batch["scale_by_place"][:, None], patches.shape[1:3], mode="bilinear", align_corners=True)
    direction = batch["scale_direction"][:, :, None].to(patches.dtype)
    by_surface = (patches.flatten(1, 2) @ direction).float().view_as(smooth)
    by_surface = F.avg_pool2d(by_surface, 3, 1, 1, count_include_pad=False)
    by_surface = F.layer_norm(by_surface, by_surface.shape[2:])
    return smooth + by_surface * batch["scale_by_surface"][:, None, None, None]
