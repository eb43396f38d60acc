"""The field's depth metrics, under named protocols."""

from dataclasses import dataclass

import numpy as np

from semodepth.errors import InputError

CAPS_M = (50, 70, 80)
METRICS = {  # name: heading, format
    "mae_mm": ("MAE (mm)", ".0f"),
    "rmse_mm": ("RMSE (mm)", ".0f"),
    "imae": ("iMAE (1/km)", ".2f"),
    "irmse": ("iRMSE (1/km)", ".2f"),
    "abs_rel": ("AbsRel", ".4f"),
    "delta1": ("delta1", ".4f"),
}


@dataclass(frozen=True)
class Protocol:
    """Which pixels are scored, and what is done to predictions first."""

    name: str
    description: str
    includes_cap: bool
    clips_from_m: float | None  # set, predictions are clipped to this..cap

    def select(self, predicted: np.ndarray, truth: np.ndarray, cap: float) -> tuple[np.ndarray, np.ndarray]:
        """Of (M,) metres: the predictions as scored, and the mask of those that count."""
        scored = (truth > 0) & ((truth <= cap) if self.includes_cap else (truth < cap))
        return predicted if self.clips_from_m is None else np.clip(predicted, self.clips_from_m, cap), scored


PROTOCOLS = (
    Protocol("default", "0 < truth < cap; predictions not clipped", includes_cap=False, clips_from_m=None),
    Protocol("semodepth", "0 < truth <= cap; predictions clipped to 0.5 m..cap", includes_cap=True, clips_from_m=0.5),
)


def protocol_named(name: str) -> Protocol:
    for protocol in PROTOCOLS:
        if protocol.name == name:
            return protocol
    raise InputError(f"There is no protocol {name!r}. Choose from: {', '.join(p.name for p in PROTOCOLS)}.")


def depth_metrics(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Each of `METRICS` over (M,) positive metres."""
    error, inverse_error = np.abs(predicted - truth), np.abs(1000 / predicted - 1000 / truth)
    values = (
        1000 * error.mean(),
        1000 * np.sqrt(np.square(error).mean()),
        inverse_error.mean(),
        np.sqrt(np.square(inverse_error).mean()),
        (error / truth).mean(),
        (np.maximum(predicted / truth, truth / predicted) < 1.25).mean(),
    )
    return dict(zip(METRICS, map(float, values), strict=True))
