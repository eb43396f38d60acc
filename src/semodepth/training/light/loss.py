"""The light network's loss, on points drawn from the targets."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from semodepth.nn.light import LightNetwork
from semodepth.nn.light.anchors import Choice
from semodepth.nn.light.decoder import Decoded
from semodepth.nn.light.network import guide_image
from semodepth.nn.light.scale import STEP, candidates
from semodepth.training.batches import Batch
from semodepth.training.light.examples import NOT_KNOWN, POINTS
from semodepth.training.light.settings import LightRecipe
from semodepth.training.light.sky import SKY, UNKNOWN
from semodepth.training.objective import Objective

METRES_PER_LOG = 25.0  # an error of this many metres costs as much as one of a factor e
LINEAR_TO_M = 75.0
# Where the image cannot tell near from far, as in the dark, the nearer answer is the safer one.
FAR_FROM_M, FAR_WEIGHT = 80.0, 0.25
ESTIMATES = {"image_only": 0.7, "coarse": 0.15, "middle": 0.25, "fine": 0.25, "anchored": 0.2, "final": 1.0}
WEIGHTS = ESTIMATES | {"sharp": 0.06, "error": 0.05, "solid": 1.0, "sky": 0.3}
GEOMETRY_WEIGHTS = {"ground": 0.1, "choice": 0.04, "scale": 0.03, "elevation": 0.04, "blind": 0.05}
CHOICE_EVERY = 4  # target points


class LightLoss(Objective):
    """Absolute error in log depth and in metres for each estimate, the likelihood of the final error, and sky.

    With `geometry`, each of its parts also answers for its own result.
    """

    network: LightNetwork

    def __init__(self, network: LightNetwork, recipe: LightRecipe) -> None:
        super().__init__(network, WEIGHTS | (GEOMETRY_WEIGHTS if recipe.network.geometry else {}))
        self.weights["error"] *= recipe.learn_confidence
        self.low, self.high = recipe.network.min_depth, recipe.network.max_depth

    def counts(self, batch: Batch) -> Tensor:
        masks = _masks(batch)
        return torch.stack([masks[name].sum() for name in self.weights]).float()

    def forward(self, batch: Batch) -> Tensor:
        decoded, places = self._decode(batch), batch["targets"][:, None, :, :2]
        metres, log_scale = batch["targets"][..., 2].clamp(self.low, self.high), batch["log_scale"][:, None]

        def at_targets(values: Tensor) -> Tensor:
            return F.grid_sample(values, places, padding_mode="border", align_corners=False)[:, 0, 0]

        # Errors are in the recorded world's metres, of which the image alone knows.
        first, *later = (at_targets(estimate) for estimate in decoded.estimates)
        estimates = torch.stack([first, *(estimate - log_scale for estimate in later)])
        log_errors = (estimates - metres.log()).abs()
        errors = log_errors + (_in_metres(estimates) - _in_metres(metres.log())).abs() / METRES_PER_LOG
        terms = dict(zip(ESTIMATES, errors * torch.where(metres > FAR_FROM_M, FAR_WEIGHT, 1), strict=True))
        terms["sharp"] = (log_errors[-1] / 0.08).log1p()  # concave, so that either side of an edge beats their mean
        expected = at_targets(decoded.log_error)
        share = (1 - metres * (-estimates[-1].detach()).exp()).abs().clamp(max=5)
        terms["error"] = expected + (share + 0.005) * (-expected).exp() + 4  # Laplace; 4 keeps it positive
        terms["solid"] = F.softplus(at_targets(decoded.sky_logit))
        terms["sky"] = _cross_entropy(decoded.sky_logit[:, 0], batch["sky"] == SKY)

        masks = _masks(batch)
        if (aligned := decoded.aligned) is not None and decoded.choice is not None:
            true = metres.log() + log_scale
            terms["ground"] = _cross_entropy(at_targets(aligned.ground_logit), batch["targets"][..., 3] > 0)
            size = aligned.estimate.shape[2:]
            terms["choice"] = _choice_surprise(decoded.choice, size, places[:, 0], true - aligned.scale.log_scale)
            best = (true - at_targets(aligned.estimate.detach()))[:, : 2 * POINTS].median(1, keepdim=True).values
            near = (-((candidates(best.device) - best) / STEP).square()).softmax(-1)
            terms["scale"] = F.cross_entropy(aligned.scale.logits, near, reduction="none")
            bias, trust, _ = batch["elevation"].unbind(1)
            elevation = aligned.elevation
            faulty = bias != 0
            terms["elevation"] = (
                _cross_entropy(elevation.faulty_logit[:, 0], faulty)
                + 60 * faulty * (elevation.bias_if_faulty[:, 0] - bias).abs()
                + 3 * (elevation.trust[:, 0] - trust).square()
            )
            terms["blind"] = _cross_entropy(aligned.blind_logit[:, 0], batch["blind"] > 0)
        return torch.stack([(terms[name] * masks[name]).sum() for name in self.weights])

    def _decode(self, batch: Batch) -> Decoded:
        network, device = self.network, batch["image"].device.type
        guide, rays = network.normalise(batch["image"]), network.level(batch["rays"], batch["rig"])
        if (patches := batch.get("patches")) is None:
            patches = network.encoder(guide, rays)
            guide = guide_image(guide, (patches.shape[1], patches.shape[2]))
        patches = patches.to(torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32)
        size = patches.shape[1] * network.encoder.patch, patches.shape[2] * network.encoder.patch
        direction, kept = batch["channel_noise"].to(patches.dtype).unbind(1)
        by_surface = _by_surface(patches.detach(), direction) * batch["disturbance_by_surface"].view(-1, 1, 1, 1)
        disturbance = batch["disturbance"] + by_surface
        projected = network.decoder.project(patches * kept[:, None, None])
        return network.decoder(projected, guide, batch["returns"], rays, batch["rig"], size, disturbance)


def _masks(batch: Batch) -> dict[str, Tensor]:
    """Which values each term counts. Only the fine maps answer for the points at edges and on objects."""
    known = batch["targets"][..., 2] > 0
    group = torch.arange(known.shape[1], device=known.device) // POINTS
    plain, told = known & (group < 2), batch["elevation"][:, 2] > 0
    sharp = known & (group == 2)
    return {
        **dict.fromkeys(("coarse", "middle", "error"), plain),
        **dict.fromkeys(("fine", "anchored", "final", "solid"), known),
        "image_only": plain & (batch["blind"][:, None] == 0),
        "sharp": sharp,
        "sky": batch["sky"] != UNKNOWN,
        "ground": known & (group == 1) & (batch["targets"][..., 3] != NOT_KNOWN),
        "choice": (known & (group != 2))[:, ::CHOICE_EVERY] & told[:, None],
        "scale": known[:, 0] & (told | (batch["rig"][:, 3] > 0)),
        "elevation": known[:, 0] & told,
        "blind": torch.ones_like(told),
    }


def _choice_surprise(choice: Choice, size: torch.Size, places: Tensor, true: Tensor) -> Tensor:
    """The negative log likelihood of (B, T) true log depths, if each cell keeps its estimate or takes a return's."""
    places, true = places[:, ::CHOICE_EVERY] / 2 + 0.5, true[:, ::CHOICE_EVERY]
    rows, columns = (
        (places[..., axis] * count).long().clamp(0, count - 1) for axis, count in zip((1, 0), size, strict=True)
    )
    cells = rows * size[1] + columns
    own, belongs = choice.own.gather(1, cells), choice.belongs_logit.gather(1, cells).sigmoid()
    offered = torch.addcmul(choice.offset[:, None], choice.follow[:, None], own[..., None])
    shares = choice.shares.take_along_dim(cells[..., None], 1)
    taken = (shares[..., :-1] * _cauchy(offered[..., :-1] - true[..., None], 0.035)).sum(-1)
    kept = (1 - belongs + belongs * shares[..., -1]) * _cauchy(own - true, 0.05)
    return 2.5 - (belongs * taken + kept + 1e-4).log()


def _in_metres(log_depth: Tensor) -> Tensor:
    """Far points would otherwise outweigh all others, so beyond a limit the metres grow only with the logarithm."""
    limit = math.log(LINEAR_TO_M)
    return log_depth.clamp(max=limit).exp() + LINEAR_TO_M / 2 * (log_depth - limit).relu()


def _cauchy(error: Tensor, width: float) -> Tensor:
    return (width / math.pi) / (error.square() + width**2)


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none")


def _by_surface(patches: Tensor, direction: Tensor) -> Tensor:
    """A (B, 1, 2h, 2w) map of unit variance that follows the kinds of surface, along a random (B, C) direction."""
    along = (patches.flatten(1, 2) @ direction[..., None]).float().view(len(patches), 1, *patches.shape[1:3])
    along = F.avg_pool2d(along, 3, 1, 1, count_include_pad=False)
    return F.interpolate(F.layer_norm(along, along.shape[2:]), scale_factor=2, mode="bilinear")
