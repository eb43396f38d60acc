"""What each surface looks like before it is lit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from semodepth.simulation.noise import band, fractal, hashed, stripes
from semodepth.simulation.raycast import GROUND, Hits, Snapshot
from semodepth.simulation.world import Material, Road


class Look(NamedTuple):
    """Arrays over surface points, or one value for all."""

    albedo: np.ndarray  # (3, N)
    gloss: np.ndarray | float = 0.0  # how much it mirrors the sky
    retro: np.ndarray | float = 0.0  # how much it throws headlamps back
    heat: np.ndarray | float = 0.0  # above the air, where a person is 1
    glow: np.ndarray | float = 0.0  # (3, N) radiance after dark


@dataclass(frozen=True)
class Patch:
    """The visible points of one material."""

    point: np.ndarray  # (3, N) in the world
    local: np.ndarray  # (3, N) in -1..1 across the part
    half: np.ndarray  # (3, N) half the part's size
    colour: np.ndarray  # (3, N)
    part: np.ndarray  # (N,)
    pixel: np.ndarray  # (N,) metres that a pixel spans, square on
    slant: np.ndarray  # (N,) the same along the surface, away from the eye

    def noise(self, size: float, octaves: int) -> np.ndarray:
        return fractal(self.point, np.sqrt(self.pixel * self.slant), size, octaves)

    def face(self) -> tuple[np.ndarray, np.ndarray]:
        """Metres across and up an upright face."""
        x, y, z = self.local
        return np.where(np.abs(x) > np.abs(y), y * self.half[1], x * self.half[0]), (z + 1) * self.half[2]

    def style(self, which: int) -> np.ndarray:
        """A number in 0..1 that is fixed for each part."""
        return hashed(self.part, self.part >> 5, which)


def surface_looks(
    snapshot: Snapshot,
    hits: Hits,
    points: np.ndarray,
    pixel: np.ndarray,
    slant: np.ndarray,
    wet: bool,
    rng: np.random.Generator,
) -> Look:
    """The look of each of N hits, none of them sky."""
    parts, count = snapshot.parts, len(pixel)
    material = np.where(hits.part == GROUND, Material.GROUND, parts["material"][hits.part])
    halves, colours = parts["size"].T / 2, parts["colour"].T.copy()
    whole = np.zeros((9, count), np.float32)
    for kind in Material:
        at = np.flatnonzero(material == kind)
        part = hits.part[at]
        vectors = points.take(at, 1), hits.local.take(at, 1), halves.take(part, 1), colours.take(part, 1)
        patch = Patch(*vectors, part, pixel[at], slant[at])
        look = _ground(patch, snapshot.world.road, wet, rng) if kind == Material.GROUND else _LOOKS[kind](patch)
        rows = *look.albedo, look.gloss, look.retro, look.heat, *np.broadcast_to(look.glow, (3, len(at)))
        for row, values in zip(whole, rows, strict=True):
            row[at] = values
    return Look(np.maximum(whole[:3], 0), whole[3], whole[4], whole[5], whole[6:])


def rgb(*colour: float) -> np.ndarray:
    """A colour that broadcasts over (3, N)."""
    return np.array(colour, np.float32)[:, None]


def mix(a: np.ndarray | float, b: np.ndarray | float, share_of_b: np.ndarray | np.float32) -> np.ndarray:
    return np.asarray(a + (b - a) * share_of_b)


def _matte(p: Patch) -> Look:
    return Look(p.colour * (1 + 0.3 * p.noise(1.3, 4)), heat=0.2 * p.style(0))


def _paint(p: Patch) -> Look:
    x, _, z = p.local
    seams = 1 - 0.5 * stripes(x * 2.1 + 0.2, 0.015, p.slant) - 0.4 * band(z + 0.15, 0.04, p.pixel * 3)
    return Look(p.colour * seams * np.clip(1.35 + 0.8 * z, 0, 1), gloss=0.7, heat=0.3 - 0.25 * z)


def _cabin(p: Patch) -> Look:
    x, y, z = np.abs(p.local[0]), np.abs(p.local[1]), p.local[2]
    x, y = x / (0.8 - 0.2 * z), y / (0.9 - 0.1 * z)  # undo a typical taper
    glass = (np.abs(z + 0.02) < 0.74) & (np.abs(x - y) > 0.13) & (x > 0.04)
    return Look(np.where(glass, 0.012 * (1.5 + p.noise(0.4, 1)), p.colour), gloss=0.7 + 0.6 * glass, heat=0.1)


def _tyre(p: Patch) -> Look:
    x, _, z = p.local
    hub = (x * x + z * z < 0.4) * (0.6 + 0.4 * np.sign(np.sin(5 * np.arctan2(z, x))))
    return Look(p.colour + 0.4 * hub * p.style(0), heat=0.8)


def _facade(p: Patch) -> Look:
    u, v = p.face()
    bay, storey = 1.8 + 2.4 * p.style(0), 3.2
    u, v = u / bay, (v - 1.9) / storey
    wide = np.where(v < 0.7, 0.35 + 0.55 * p.style(1), 0.3 + 0.6 * p.style(2) ** 2)
    tall = 0.4 + 0.35 * p.style(3) ** 2
    du, dv, each = p.slant / bay, p.pixel / storey, hashed(u + p.part, v, p.part)
    present = (v > 0) & (p.local[2] < 0.97) & (each > 0.06)
    frame = stripes(u + 0.03, wide + 0.06, du) * stripes(v + 0.04, tall + 0.07, dv) * present
    glass = stripes(u, wide, du) * stripes(v, tall, dv) * present * (1 - stripes(u - wide / 2, 0.025, du))
    courses = stripes(v * (2 + np.floor(14 * p.style(4))), 0.1, dv * 12)
    wall = p.colour * (1 + 0.2 * p.noise(3, 5) - 0.3 * courses) * np.where(v < -0.1, 0.6, 1).astype(np.float32)
    blind = (v - np.floor(v) > tall * each * 1.8) * np.float32(0.16)
    albedo = mix(mix(wall, 0.7 * p.style(5), frame), 0.015 + blind + 0.04 * each, glass)
    lit = glass * (each > 0.72) * (each - 0.65) * (3 + 2 * p.noise(0.6, 1))
    return Look(albedo, glass * 1.4, heat=0.15 + 0.3 * glass, glow=lit * mix(rgb(1, 0.7, 0.35), 0.9, p.style(6)))


def _plant(p: Patch) -> Look:
    patches = p.noise(25, 3)
    return Look(p.colour * (1 + 0.75 * p.noise(0.7, 3) + rgb(0.6, 0.3, 0.1) * patches), heat=0.05 * patches)


def _paving(p: Patch) -> Look:
    x, y, z = p.local * p.half / 0.6
    joints = stripes(x + 0.3, 0.05, p.slant / 0.6) + stripes(y + z + 0.3, 0.05, p.pixel / 0.6)
    return Look(p.colour * (1 + 0.25 * p.noise(1.5, 4) - 0.35 * joints), heat=0.25)


def _sign(p: Patch) -> Look:
    u, v = p.face()
    line = np.minimum(p.half[2] * 0.55, 0.6)
    u, v, blur = u / line, v / line, p.pixel / line
    inside = np.maximum(np.minimum(np.abs(p.local[0]), np.abs(p.local[1])), np.abs(p.local[2]))
    words = (hashed(u / 2, v, p.part) > 0.3) * (hashed(u * 6, v * 5, p.part) > 0.25) * (inside < 0.75)
    ink = stripes(v, 0.55, blur) * stripes(u * 2, 0.7, blur * 2) * words + (np.abs(inside - 0.92) < 0.025)
    small = p.half[0] < 0.1  # boards are reflective; lorries' sides and shop fronts are not
    return Look(mix(p.colour, (p.colour[1] < 0.3) * np.float32(0.75) + 0.02, ink), retro=small * 5.0)


def _lamp(p: Patch) -> Look:
    peak = p.colour.max(0)
    return Look(0.5 * p.colour / peak, gloss=0.6, retro=1.0, heat=0.8 * (peak > 1), glow=p.colour * (peak > 1))


def _person(p: Patch) -> Look:
    creases = p.noise(0.2, 2)
    return Look(p.colour * (1 + 0.4 * creases), heat=0.9 + 0.2 * creases)


def _ground(p: Patch, road: Road, wet: bool, rng: np.random.Generator) -> Look:
    draw, along = rng.uniform, p.point[0]
    across = p.point[1] - np.interp(along, road.x, road.y).astype(np.float32)
    wide, fine = p.noise(draw(4, 9), 4), p.noise(0.16, 3)
    blur = p.pixel + p.slant * np.abs(across) / (np.abs(along) + 5) * 0.5

    asphalt, paint, junction = np.zeros((3, len(along)), np.float32)
    for right, left in road.carriageways:
        asphalt += band(across + 0.08 * fine - (left + right) / 2, (left - right) / 2, blur)
    period, width = draw(6, 13), draw(0.055, 0.1)
    for offset, share in road.lines:
        near = np.flatnonzero(np.abs(across - offset) < width + blur)
        dashes = stripes(along[near] / period, share, p.slant[near] / period)
        paint[near] += band(across[near] - offset, width, blur[near]) * dashes
    for offset in road.bay_rows:
        near = np.flatnonzero(np.abs(across - offset) < 2.4)
        paint[near] += stripes(along[near] / 2.6, 0.045, p.slant[near] / 2.6)
    for offset in road.junctions:
        junction += band(along - offset, 4.5, p.slant)
        zebra = stripes(across, 0.5, blur) * asphalt * (draw() < 0.6)
        paint = mix(paint * (np.abs(along - offset) > 5), zebra, band(along - offset + 6.5, 1.5, p.slant))
    asphalt = np.minimum(asphalt + junction, 1)
    paint *= np.clip(draw(0.6, 1.2) + 0.4 * fine + 0.3 * wide, 0, 1)

    streaks = fractal(np.array([along / 30, across, along * 0]), blur, 1.1, 3)  # tyre tracks and drips
    repairs = (hashed(along / draw(5, 25), across / 3.3, 0) - 0.5) ** 3 * draw(0, 3)
    cracks = np.clip(1 - np.abs(wide - 0.2) * 70, 0, 1) * draw(0, 0.45)
    wear = 1 + draw(0.06, 0.25) * wide + draw(0.1, 0.3) * fine + draw(0.08, 0.3) * streaks + repairs - cracks
    tarmac = rgb(draw(0.97, 1.08), 1, draw(0.92, 1.08)) * draw(0.06, 0.2) * wear
    marking = mix(rgb(0.72, 0.72, 0.7), rgb(0.7, 0.48, 0.06), (np.abs(across) < 1.5) * np.float32(draw() < 0.25))
    if road.paved:
        verge = rgb(0.26, 0.25, 0.23) * (1 + 0.3 * wide + 0.2 * fine)
    else:
        dry = np.clip(draw(-0.2, 0.7) + 0.6 * wide + 0.7 * hashed(along / 90, across / 45 + 0.5, 1) - 0.35, 0, 1)
        verge = mix(rgb(0.07, 0.125, 0.03), rgb(0.22, 0.19, 0.09), dry) * (1 + 0.7 * fine)
    albedo = mix(verge, mix(tarmac, marking, paint), asphalt)
    puddles = asphalt * np.clip(0.7 + 0.6 * wide + 0.3 * streaks, 0, 1) * wet
    return Look(albedo * (1 - 0.5 * puddles), puddles, paint * 1.5, asphalt * (0.35 + 0.06 * wide - 0.1 * paint))


_LOOKS: dict[Material, Callable[[Patch], Look]] = {
    Material.MATTE: _matte,
    Material.PAINT: _paint,
    Material.CABIN: _cabin,
    Material.TYRE: _tyre,
    Material.FACADE: _facade,
    Material.PLANT: _plant,
    Material.PAVING: _paving,
    Material.SIGN: _sign,
    Material.LAMP: _lamp,
    Material.PERSON: _person,
}
