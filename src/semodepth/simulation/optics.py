"""From radiance to pixel values: glare, exposure, tone and noise. Images are float32 (H, W, 3)."""

import cv2
import numpy as np


def exposure(image: np.ndarray, brightness: float) -> float:
    """The gain that brings the image, lamps aside and the road counting most, to a mean brightness."""
    metered = np.minimum(image[::4, ::4], 1.5)
    return min(2 * brightness / float(metered.mean() + metered[len(metered) // 2 :].mean() + 1e-6), 12)


def halos(sparks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Points of light, spread as a lens and a windscreen spread them."""
    levels = [cv2.GaussianBlur(sparks, (0, 0), 0.9)]
    for _ in range(5):
        levels.append(cv2.pyrDown(levels[-1]))
    haze, spread = rng.uniform(0.5, 1.05), levels.pop()
    for level in reversed(levels):
        spread = level + haze * cv2.pyrUp(spread, dstsize=level.shape[1::-1])
    return spread * 10 ** rng.uniform(-0.8, 0.1)


def streaks(sparks: np.ndarray) -> np.ndarray:
    """Points of light, drawn out upright as a wet road draws them."""
    for _ in range(3):
        sparks = cv2.blur(sparks, (5, len(sparks) // 16 * 2 + 1))
    return np.maximum(sparks, 0) * 0.6


def develop(image: np.ndarray, darkness: float, rng: np.random.Generator) -> np.ndarray:
    """Exposed radiance to uint8 RGB. Noise and blur grow with `darkness`, 0..1."""
    draw, (height, width, _) = rng.uniform, image.shape
    saturation = draw(0.6, 1.05)
    balance = np.diag(rng.uniform(0.92, 1.08, 3)) @ (saturation * np.eye(3) + (1 - saturation) / 3)
    image = cv2.transform(cv2.GaussianBlur(image, (0, 0), draw(0.5, 0.7 + 0.4 * darkness)), balance)
    radius = np.linspace(-1, 1, width, dtype=np.float32) ** 2 + np.linspace(-0.6, 0.6, height, dtype="f4")[:, None] ** 2
    image *= cv2.merge([1 - draw(0, 0.3) * radius] * 3)
    image = (1 - np.exp(-draw(1, 1.4) * np.maximum(image, 1e-6))) ** draw(0.46, 0.62)
    grain = cv2.GaussianBlur(rng.random(image.shape, np.float32) - 0.5, (0, 0), draw(0.4, 0.9))
    return _to_bytes(image + grain * draw(0.01, 0.04 + 0.16 * darkness))


def thermal_image(heat: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(H, W) temperatures to uint8, white for hot, with a microbolometer's blur and column noise."""
    heat = cv2.GaussianBlur(heat, (0, 0), rng.uniform(0.7, 1.1))
    noise = rng.normal(0, 0.008, heat.shape) + rng.normal(0, 0.004, heat.shape[1])
    return _to_bytes(rng.uniform(0.3, 0.4) + rng.uniform(0.55, 0.75) * heat + noise)


def _to_bytes(image: np.ndarray) -> np.ndarray:
    return np.clip(image * 255 + 0.5, 0, 255).astype(np.uint8)
