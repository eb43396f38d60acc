"""Changes to an example that keep a network from learning a few thousand frames by heart."""

import cv2
import numpy as np

from semodepth.geometry.points import is_in_view
from semodepth.inputs import Field
from semodepth.training.batches import Example

LARGEST_SHIFT = (0.1, 0.04)  # shares of the width and of the height
BRIGHTNESS, TINT = 0.25, 0.06  # deviations of the log gain of all channels, and of each


def augmented(example: Example, rng: np.random.Generator) -> Example:
    """Mirrored or not, shifted by whole pixels, and tinted. The strips that come into view have no targets."""
    size = width, height = example["image"].shape[1::-1]
    across, down = (rng.uniform(-1, 1, 2) * LARGEST_SHIFT * size).round()
    mirrored = rng.random() < 0.5
    moved = np.array([[-1, 0, width - 1 + across] if mirrored else [1, 0, across], [0, 1, down]])

    def warped(name: str, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
        return cv2.warpAffine(example[name], moved, size, flags=cv2.INTER_NEAREST, borderMode=border)

    gains = rng.lognormal(rng.normal(0, BRIGHTNESS), TINT, 3)
    image = cv2.transform(warped("image", cv2.BORDER_REPLICATE), np.diag(gains))
    returns = example["returns"][example["returns"][:, Field.VALID] > 0]
    returns[:, :2] = returns[:, :2] @ moved[:, :2].T + moved[:, 2]
    returns = returns[is_in_view(returns, width, height)]
    return example | {"image": image, "returns": returns, "sweep": warped("sweep"), "dense": warped("dense")}
