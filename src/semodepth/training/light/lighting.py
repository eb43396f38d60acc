"""Other light on a recorded image: another exposure and colour, haze, or night."""

import cv2
import numpy as np

from semodepth.training.light.sky import is_dark


def relight(image: np.ndarray, sky: np.ndarray, rng: np.random.Generator, night_share: float) -> np.ndarray:
    """An (H, W, 3) uint8 image, with the (H, W) mask of its sky, as float32 in 0..1 under random light."""
    colour: np.ndarray = image.astype(np.float32) / 255
    grey = colour.mean(2, keepdims=True)
    colour = (grey + (colour - grey) * (0.0 if rng.random() < 0.04 else rng.uniform(0.5, 1.4))).clip(0, 1)
    colour *= np.exp(rng.normal(0, 0.04, 3)).astype(np.float32)
    if rng.random() < night_share and not is_dark(image):
        colour = _night(colour, sky, rng)
    else:
        colour = colour ** float(np.exp(rng.normal(0, 0.25))) * float(np.exp(rng.normal(0.05, 0.2)))
        colour += float(rng.choice([0, 0, 1]) * rng.uniform(0, 0.3)) * (0.9 - colour)  # veiling glare or haze
    if rng.random() < 0.2:
        colour = cv2.GaussianBlur(colour, (0, 0), rng.uniform(0.4, 1.1))
    return colour.clip(0, 1)


def _night(colour: np.ndarray, sky: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = sky.shape
    down, across = np.linspace(0, 1, height)[:, None], np.linspace(-1, 1, width)
    headlamps = np.exp(-(((down - 0.95) / rng.uniform(0.2, 0.4)) ** 2) - (across / rng.uniform(0.4, 1.0)) ** 2)
    street_lamps = cv2.resize(rng.random((3, 6)) ** 3, (width, height), interpolation=cv2.INTER_CUBIC).clip(0)
    light = rng.uniform(0.1, 0.45) + rng.uniform(0.3, 1.1) * headlamps + rng.uniform(0, 0.8) * street_lamps
    tint = 1 + rng.uniform(-0.1, 0.35) * np.array([1, 0, -1])
    dark_sky = cv2.GaussianBlur(cv2.dilate(sky.astype(np.float32), np.ones((3, 3))), (0, 0), 1.0)[..., None]
    lit = colour * light[..., None] * tint * (1 - dark_sky) + rng.uniform(0, 0.08) * dark_sky
    return (lit + rng.normal(0, rng.uniform(0.003, 0.02), lit.shape)).astype(np.float32)
