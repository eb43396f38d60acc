"""The light of the hour, the air and the sky."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from semodepth.simulation.materials import mix, rgb
from semodepth.simulation.noise import fractal

Light = Literal["day", "dusk", "night", "fog"]
LIGHT_SHARES: dict[Light, float] = {"day": 0.42, "dusk": 0.08, "night": 0.4, "fog": 0.1}


@dataclass(frozen=True)
class Weather:
    """Colours are (3, 1) linear radiances."""

    sun_direction: np.ndarray  # (3,) towards the sun
    sun: np.ndarray
    zenith: np.ndarray
    horizon: np.ndarray
    cloud: np.ndarray
    cover: float  # 0 clear .. 1 overcast
    visibility: float  # metres over which contrast falls by e
    lamps: float  # how bright lamps are beside the daylight
    wet: bool
    brightness: float  # the mean level that the camera's exposure aims for

    @property
    def ambient(self) -> np.ndarray:
        return mix(0.4 * self.zenith + 0.45 * self.horizon, 0.8 * self.cloud, np.float32(0.25 + 0.75 * self.cover))

    def clear_sky(self, directions: np.ndarray) -> np.ndarray:
        towards_sun = self.sun_direction.astype(np.float32) @ directions
        halo = 0.25 * np.exp(6 * (towards_sun - 1)) + 3 * np.exp(250 * (towards_sun - 1))
        return mix(self.zenith, self.horizon, np.exp(-5 * np.abs(directions[2]))) + self.sun * halo

    def sky(self, directions: np.ndarray, pixel_angle: float, rng: np.random.Generator) -> np.ndarray:
        """The sky with its clouds, in (3, N) directions."""
        rise = np.abs(directions[2]) + 0.1
        layer = directions / rise * rgb(1, rng.uniform(0.5, 1), 0) + rgb(*rng.uniform(0, 32, 3))
        density = fractal(layer, pixel_angle / rise**2, rng.uniform(0.6, 1.8), 5) + 1.8 * (self.cover - 0.5)
        opacity = np.clip(density * rng.uniform(1.2, 4), 0, 1) * np.clip(rise * 14 - 1.4, 0, 1)
        cloud = self.cloud * (1.15 - rng.uniform(0.15, 0.45) * np.clip(density, 0, 1.5))
        return mix(self.clear_sky(directions), cloud, opacity * min(self.visibility / 600, 1))


def draw_weather(light: Light, rng: np.random.Generator) -> Weather:
    draw = rng.uniform
    cover = float(np.clip(draw(-0.1, 1.3), 0, 1)) if light != "fog" else 1.0
    azimuth, height = draw(0, 2 * np.pi), draw(0.04, 0.2) if light == "dusk" else draw(0.3, 1.2)
    direction = np.array([np.cos(azimuth) * np.cos(height), np.sin(azimuth) * np.cos(height), np.sin(height)])
    sun = rgb(1, 0.93, 0.8) * draw(1.8, 3.2) * (cover < 0.8)
    zenith, horizon, cloud = rgb(0.13, 0.3, 0.75) * draw(0.8, 1.3), rgb(0.75, 0.85, 1), rgb(1.2, 1.22, 1.27)
    visibility, lamps, brightness = draw(600, 3000), 0.0, draw(0.18, 0.48)
    if light == "dusk":
        sun, zenith, horizon = sun * rgb(0.5, 0.28, 0.12), zenith * 0.45, rgb(0.85, draw(0.5, 0.7), draw(0.3, 0.7))
        cloud, lamps, brightness = rgb(0.45, 0.38, 0.44), 0.12, draw(0.08, 0.2)
    elif light == "night":
        glow = mix(rgb(0.5, 0.7, 1.3), rgb(1.3, 0.9, 0.6), np.float32(draw())) * 10 ** draw(-3.3, -1.5)
        sun, zenith, horizon, cloud = sun * 0, glow * 0.5, glow * 1.5, glow * 1.3
        lamps, brightness = 1.0, 10 ** draw(-2.5, -0.8)
    elif light == "fog":
        zenith, horizon, visibility, lamps = cloud, cloud, draw(25, 180), 0.05
    if cover >= 0.8:
        horizon = cloud
    wet = draw() < (0.3 if cover >= 0.8 or light == "night" else 0.03)
    return Weather(direction, sun, zenith, horizon, cloud, cover, visibility, lamps, wet, brightness)
