"""A camera's picture of a snapshot."""

import cv2
import numpy as np
from numba import njit

from semodepth.geometry import Camera, invert, transform
from semodepth.simulation import optics
from semodepth.simulation.materials import Look, mix, surface_looks
from semodepth.simulation.noise import fractal
from semodepth.simulation.raycast import GROUND, SKY, Hits, Snapshot
from semodepth.simulation.weather import Weather
from semodepth.simulation.world import Material

_MOST_LIGHTS = 24  # the nearest are enough


class CameraView:
    """What each pixel of a camera sees."""

    def __init__(self, snapshot: Snapshot, camera: Camera, world_from_camera: np.ndarray) -> None:
        self.snapshot, self.camera, self.world_from_camera = snapshot, camera, world_from_camera
        self.eye, self.shape = world_from_camera[:3, 3], (camera.height, camera.width)
        rays = np.ones((3, *self.shape), np.float32)
        pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1).reshape(-1, 2)
        rays[:2] = camera.rays(pixels).T.reshape(2, *self.shape)
        lengths = np.sqrt(rays[0] ** 2 + rays[1] ** 2 + 1)
        self.directions = world_from_camera[:3, :3].astype(np.float32) @ (rays / lengths).reshape(3, -1)
        self.hits = snapshot.cast(self.eye, self.directions)
        self.depth = self.hits.distance.reshape(self.shape) / lengths  # metres; infinite for sky
        self.depth[self.hits.part.reshape(self.shape) == SKY] = np.inf

    def picture(self, weather: Weather, rng: np.random.Generator, *, thermal: bool = False) -> np.ndarray:
        """(H, W, 3) uint8 RGB, or (H, W) if thermal."""
        solid, sky = np.flatnonzero(self.hits.part != SKY), np.flatnonzero(self.hits.part == SKY)
        hits, rays = Hits(*(field.take(solid, -1) for field in self.hits)), self.directions.take(solid, 1)
        points = self.eye.astype(np.float32)[:, None] + rays * hits.distance
        facing, pixel = np.abs((rays * hits.normal).sum(0)), hits.distance / self.camera.fx
        look = surface_looks(self.snapshot, hits, points, pixel, pixel / (facing + 0.01), weather.wet, rng)
        sunshine = self._sunshine(weather, hits, points)
        if thermal:
            heat = np.full(self.depth.size, -0.25, np.float32) - 0.5 * self.directions[2]
            surface = look.heat + 0.25 * sunshine + 0.12 * hits.normal[0] - 0.15 * look.albedo[1]
            heat[solid] = mix(-0.1, surface, np.exp(-hits.distance / 500))
            return optics.thermal_image(heat.reshape(self.shape), rng)

        open_sky = self._open_sky(solid, hits, points, rng)
        light = weather.sun * sunshine + weather.ambient * (0.68 + 0.32 * hits.normal[2]) * open_sky
        if weather.lamps:
            light += weather.lamps * self._lamplight(hits, points, look, rng)
        colour = look.albedo * light + look.glow * max(weather.lamps, 0.02)
        shiny = np.flatnonzero(look.gloss)
        mirrored = rays[:, shiny] + 2 * facing[shiny] * hits.normal[:, shiny]
        skyline = mirrored[2] + 0.3 * fractal(mirrored + 0.08 * points[:, shiny], pixel[shiny] * 0.1, 0.22, 2)
        fresnel = (0.06 + 0.6 * (1 - facing[shiny]) ** 5) * np.take(look.gloss, shiny)
        colour[:, shiny] += weather.clear_sky(mirrored) * fresnel * np.clip(0.25 + 4 * skyline, 0.15, 1)
        colour = mix(weather.horizon, colour, np.exp(-hits.distance / weather.visibility))

        radiance = np.empty((3, self.depth.size), np.float32)
        clouds = weather.sky(self.directions.take(sky, 1), 1 / self.camera.fx, rng)
        for channel in range(3):
            radiance[channel, solid], radiance[channel, sky] = colour[channel], clouds[channel]
        image = cv2.merge(list(radiance.reshape(3, *self.shape)))
        exposure = optics.exposure(image, weather.brightness)
        if weather.lamps:
            image += weather.lamps * self._glare(weather, rng)
        return optics.develop(image * exposure, weather.lamps, rng)

    def _sunshine(self, weather: Weather, hits: Hits, points: np.ndarray) -> np.ndarray:
        sunshine = np.maximum(weather.sun_direction.astype(np.float32) @ hits.normal, 0) * weather.sun.any()
        lit = np.flatnonzero((sunshine > 0) & (hits.distance < 200))
        lifted = (points + hits.normal * self._clearance(hits)).take(lit, 1)
        sunshine[lit[self.snapshot.blocked(lifted, weather.sun_direction)]] = 0
        return sunshine

    def _clearance(self, hits: Hits) -> np.ndarray:
        """How far off its surface a shadow ray starts: past the leaf that was hit."""
        return 0.02 + 2.5 * self.snapshot.parts["leaf"][hits.part] * (hits.part >= 0)

    def _open_sky(self, solid: np.ndarray, hits: Hits, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Soft darkening under cars, crowns and bridges, from jittered rays cast upwards and then blurred."""
        tested = np.flatnonzero((solid % 2 == solid // self.camera.width % 2) & (hits.distance < 120))
        lifted = (points + hits.normal * self._clearance(hits)).take(tested, 1)
        lifted[:2] += (hits.part[tested] == GROUND) * (rng.random((2, len(tested)), np.float32) - 0.5) * 0.9
        covered = np.zeros(self.depth.size, np.float32)
        covered[solid[tested]] = 2 * self.snapshot.blocked(lifted, np.array([0.01, 0, 1]))
        return 1 - 0.62 * np.minimum(cv2.GaussianBlur(covered.reshape(self.shape), (0, 0), 1.6).ravel()[solid], 1)

    def _lamplight(self, hits: Hits, points: np.ndarray, look: Look, rng: np.random.Generator) -> np.ndarray:
        """(3, N) light from street lamps and from headlamps, ours among them."""
        forward = self.world_from_camera[:3, 2]
        ground = np.interp(self.eye[0], self.snapshot.world.road.x, self.snapshot.world.road.z)
        ours = np.array([1, rng.uniform(0.85, 1), rng.uniform(0.6, 1.15)]) * rng.uniform(120, 500)
        if self.snapshot.world.ego.speed < 0:  # a rear camera has only the tail lamps
            ours *= (0.04, 0.006, 0.004)
        rows = [[self.eye[0] + 1, self.eye[1], ground + 0.8, *forward[:2], *ours, 1]]
        for light in self.snapshot.world.lights:
            pose = self.snapshot.world_from_body[light.body]
            rows.append([*pose[:3] @ (*light.position, 1), *pose[:2, 0] * light.beam, *light.colour, 0])
        lights = np.array(rows, np.float32)
        nearest = np.argsort(np.linalg.norm(lights[:, :3] - self.eye - 20 * forward, axis=1) * (1 - lights[:, 8]))
        total = np.zeros_like(points)
        _add_lamplight(lights[nearest[:_MOST_LIGHTS]], points, hits.normal, np.asarray(look.retro), total)
        return total

    def _glare(self, weather: Weather, rng: np.random.Generator) -> np.ndarray:
        """Halos about the lamps in sight, however small they are, and their streaks on a wet road."""
        parts, road = self.snapshot.parts, self.snapshot.world.road
        lamps = np.flatnonzero((parts["material"] == Material.LAMP) & (parts["colour"].max(1) > 1))
        offsets = self.snapshot.centres[:, lamps] - self.eye[:, None]
        distance = np.linalg.norm(offsets, axis=0)
        seen = self.snapshot.cast(self.eye, offsets / distance).part == lamps
        lamps, distance = lamps[seen], distance[seen]
        area = parts["size"][lamps, 1:].prod(1) * self.camera.fx**2 / (distance + 12) ** 2
        energy = parts["colour"][lamps] * (area * np.exp(-distance / weather.visibility))[:, None]

        def sparks(centres: np.ndarray) -> np.ndarray:
            pixels = np.rint(self.camera.project(transform(invert(self.world_from_camera), centres.T)))
            inside = ((pixels >= 0) & (pixels < self.shape[::-1])).all(1)
            image = np.zeros((*self.shape, 3), np.float32)
            np.add.at(image, tuple(pixels[inside].astype(int).T[::-1]), energy[inside])
            return image

        centres = self.snapshot.centres[:, lamps]
        glare = optics.halos(sparks(centres), rng)
        if weather.wet:
            centres[2] = 2 * np.interp(centres[0], road.x, road.z) - centres[2]
            on_road = (self.hits.part == GROUND) * rng.uniform(0.3, 1, self.depth.size).astype(np.float32)
            glare += optics.streaks(sparks(centres)) * on_road.reshape(*self.shape, 1)
        return glare


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def _add_lamplight(
    lights: np.ndarray, points: np.ndarray, normals: np.ndarray, retro: np.ndarray, total: np.ndarray
) -> None:
    """Each light is a row of position, aim on the ground (0 for a street lamp), colour and whether it is ours."""
    for k in range(len(lights)):
        x, y, z, aim_x, aim_y, red, green, blue, ours = lights[k]
        for n in range(points.shape[1]):
            dx, dy, dz = points[0, n] - x, points[1, n] - y, points[2, n] - z
            square = dx * dx + dy * dy + dz * dz + 1
            inverse = 1 / np.sqrt(square)
            facing = max(-(dx * normals[0, n] + dy * normals[1, n] + dz * normals[2, n]) * inverse, 0.0)
            if aim_x == 0 and aim_y == 0:
                power = (0.85 * facing + 0.15) * max(0.15 - dz * inverse, 0.0)
            else:  # a dipped beam: wide and flat, with a little spill
                ahead, rise = max((dx * aim_x + dy * aim_y) * inverse, 0.0), dz * inverse + 0.03
                spread = 1 + 14 * (1 - ahead) + rise * rise * (500 if rise > 0 else 25)
                power = (0.45 * facing + 0.4 + ours * retro[n]) * ahead * (1 / (spread * spread) + 0.025)
            power /= square + 12
            total[0, n] += power * red
            total[1, n] += power * green
            total[2, n] += power * blue
