"""What spoils a real camera's picture. Each function takes and gives an (H, W, 3) float32 image in 0..1."""

import cv2
import numpy as np


def sun_glare(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A bright source near the top of the picture, which veils what is around it."""
    across, down = _coordinates(image)
    distance = np.hypot(across - rng.uniform(0, 1), down - rng.uniform(-0.1, 0.35))
    veil = (rng.uniform(0.6, 1.8) / (1 + (distance / rng.uniform(0.05, 0.25)) ** 2)).clip(0, 1)
    return image + veil[..., None] * (np.array([1, rng.uniform(0.9, 1), rng.uniform(0.7, 1)], np.float32) - image)


def wet_lens(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Drops that blur and displace what is behind them."""
    height, width = image.shape[:2]
    drops: np.ndarray = np.zeros((height, width), np.float32)
    for _ in range(rng.integers(3, 30)):
        radius = width * rng.uniform(0.008, 0.07) * rng.uniform(0.4, 1)
        centre = int(rng.integers(width)), int(rng.integers(height))
        cv2.ellipse(drops, centre, (round(radius), round(radius * rng.uniform(0.8, 1.6))), 0, 0, 360, 1.0, -1)
    drops = cv2.GaussianBlur(drops, (0, 0), width / 200)
    through = np.roll(cv2.blur(image, (width // 30 + 1,) * 2), height // 40, 0) * rng.uniform(0.9, 1.25)
    return image + drops[..., None] * rng.uniform(0.6, 1) * (through - image)


def low_light(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Few photons: shot and read noise, and a picture that the gain does not bring back to full brightness."""
    photons = np.float32(10 ** rng.uniform(1.5, 3))
    light = image.clip(0, 1) ** 2.2
    light += np.sqrt(light * photons + 0.25) / photons * rng.standard_normal(image.shape, np.float32)
    return (cv2.GaussianBlur(light, (0, 0), rng.uniform(0.4, 0.8)) * rng.uniform(0.08, 0.9)).clip(0, 1) ** (1 / 2.2)


def failure(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A picture that shows nothing of the scene: noise, one colour, a covered lens or stripes."""
    height, width = image.shape[:2]
    channels, grain = rng.choice([1, 3]), rng.choice([1, 1, 2, 6])
    cells = [(height // grain, width // grain)] * 3 + [
        (1, 1),
        (1, 1),
        (2, 3),
        (height // grain, 1),
        (1, width // grain),
    ]
    pattern: np.ndarray = rng.random((*cells[rng.integers(len(cells))], channels), np.float32)
    pattern = cv2.resize(np.broadcast_to(pattern, (*pattern.shape[:2], 3)).copy(), (width, height))
    level = np.float32(rng.choice([0, 0.5, 0.5, 1, rng.random()]))
    return level + (pattern - level) * np.float32(rng.choice([1, rng.random(), rng.random() ** 3]))


def bonnet(image: np.ndarray, top: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The vehicle's own body from row `top` down, mirroring the scene; and its (H, W) mask."""
    height, width = image.shape[:2]
    rows, across = np.arange(height)[:, None], np.linspace(-1, 1, width) + rng.normal(0, 0.1)
    edge = top + height * rng.uniform(0, 0.15) * across**2
    edge -= height * rng.uniform(0, 0.05) * (np.abs(across - rng.normal(0, 0.3)) < 0.05) * (rng.random() < 0.4)
    mirrored = (edge - (rows - edge) * rng.uniform(1, 3) - height * rng.uniform(0, 0.15)).clip(0, height - 1)
    reflection = cv2.GaussianBlur(image[mirrored.astype(int), np.arange(width)], (0, 0), rng.uniform(0.8, 5))
    paint = (rng.uniform(0, 1.3) + rng.normal(0, 0.1, 3)).clip(0) * image[height // 2 :].mean()
    body = (paint + rng.uniform(0.1, 0.8) * reflection) * (0.4 + 0.6 * np.tanh((rows - edge) / 8))[..., None]
    mask = rows > edge
    return np.where(mask[..., None], body, image).astype(np.float32), mask


def _coordinates(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each pixel, in image widths."""
    height, width = image.shape[:2]
    return np.arange(width, dtype=np.float32) / width, np.arange(height, dtype=np.float32)[:, None] / width
