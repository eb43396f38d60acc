"""Layouts of whole scenes, drawn at random."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import pi
from typing import Literal

import numpy as np

from semodepth.simulation import objects
from semodepth.simulation.objects import pick, spaced
from semodepth.simulation.world import Body, Material, Road, World

Scene = Literal["town", "car_park", "country", "motorway"]
SCENE_SHARES: dict[Scene, float] = {"town": 0.42, "car_park": 0.1, "country": 0.18, "motorway": 0.3}
_WOOD_SHARES: dict[Scene, float] = {"town": 0.2, "car_park": 0.6, "country": 0.4, "motorway": 0.2}


def build_world(
    scene: Scene,
    rng: np.random.Generator,
    *,
    drive: float = 0,
    slope: float | None = None,
    backward: bool = False,
    wooded: bool = False,
) -> World:
    """A scene furnished for a drive of so many metres from x = 0. `slope` is the rise for each metre on the way."""
    layout, bend, climb = _LAYOUTS[scene]
    x = np.concatenate([[-5000], np.arange(-120, 420 + drive, 12.0), [5000]])

    def wave(most: float, length: float) -> np.ndarray:
        """Offsets of a line that leaves x = 0 level, and whose gradient swings by up to `most`."""
        phase, near = rng.uniform(0, 2 * pi), np.clip(x, x[1], x[-2])
        swing = (np.cos(phase) - np.cos(near / length + phase)) * length - near * np.sin(phase)
        return most * rng.uniform(-1, 1) * rng.random() * swing

    road = Road(x, wave(bend, rng.uniform(25, 60) / bend), wave(climb, rng.uniform(40, 120)))
    if slope is not None:
        road = replace(road, z=slope * np.clip(x, 0, x[-2]))
    world = World(road, rng, -15 - min(drive, 50), 220 + drive, backward, wooded)
    layout(world)
    _horizon(world)
    if wooded and rng.random() < _WOOD_SHARES[scene]:
        _wood(world)
    return world


def _town(world: World) -> None:
    draw, road = world.rng.uniform, world.road
    lanes, lane, parking = pick(world, (1, 1, 2)), draw(2.9, 3.6), pick(world, (0.3, 2.2, 2.2))
    edge = lanes * lane + parking
    road.carriageways, road.paved = [(-edge, edge)], draw() < 0.55
    road.junctions = list(spaced(world, 60, 200, draw(5, 160)))
    if draw() < 0.8:
        road.lines = [(index * lane, 0.35 if index else pick(world, (0.35, 1))) for index in range(1 - lanes, lanes)]
        road.lines += [(side * lanes * lane, 1) for side in (-1, 1) if draw() < 0.5]
    _traffic(world, [lane * (index + 0.5) for index in range(lanes)], (5, 11), draw(20, 120), 0.07)

    def clear(places: Iterable[float], margin: float = 7) -> list[float]:
        return [at for at in places if all(abs(at - j) > margin for j in road.junctions)]

    tallest, lamp, paving = pick(world, (7, 9, 14, 22, 45)), pick(world, objects.LAMPS), draw(0.5, 1.1)
    for side in (-1, 1):
        walk, setback = draw(1.5, 5), pick(world, (0, 0, 3, 7, 14, 35))
        for along in clear(spaced(world, 6, 6, world.start)):
            world.place(along, side * (edge + walk / 2))
            world.add(Material.PAVING, (0, 0, -0.2), (6.9, walk, 0.33), objects.scaled(objects.CONCRETE, paving))
        along = world.start
        while along < world.end:
            size = (draw(8, 30), draw(9, 16), draw(3.5, tallest))
            if clear([along + size[0] / 2], size[0] / 2 + 6) and draw() < 0.85:
                across = edge + walk + setback + draw(0, 2.5) + size[1] / 2
                objects.building(world, along + size[0] / 2, side * across, size)
            along += size[0] + pick(world, (0, 0, 3, 9))
        if parking > 1:
            for along in clear(spaced(world, 5.8, draw(7, 40))):
                objects.vehicle(world, along, side * (edge - 1.1), (side > 0) * pi + draw(-0.04, 0.04), 0, 0)
        if draw() < 0.65:
            for along in clear(spaced(world, 7, draw(10, 45))):
                objects.tree(world, along, side * (edge + draw(0.8, walk + setback * 0.7)), _tree_height(world, 5, 13))
        if setback:
            kind, start = pick(world, ("wall", "railing", "railing", "hedge")), draw(world.start, 30)
            end = min([at - 6 for at in road.junctions if at > start] + [start + 90])
            objects.boundary(world, side * (edge + walk + 0.6), kind, start, end)
            for along in clear(spaced(world, 3, 30)):
                objects.bush(world, along, side * (edge + walk + draw(1.5, setback)), draw(0.6, 2.2))
        for along in clear(spaced(world, 25, 45)):
            objects.street_lamp(world, along, side * (edge + 0.5), -side * draw(1, 1.5), 7.5, lamp)
        for along in clear(spaced(world, 15, 70)):
            objects.sign(world, along, side * (edge + 0.5), draw(0.5, 0.85))
        for along in clear(spaced(world, 3, 35)):
            objects.clutter(world, along, side * (edge + draw(0.3, walk)))
        for along in spaced(world, 1, draw(12, 70)):
            objects.person(world, along, side * (edge + draw(0.5, walk)))
        for along in road.junctions:
            objects.traffic_light(world, along - side * 6.5, side * (edge + 0.6), -side * draw(2, edge))
            objects.vehicle(world, along + side * 2, side * (edge + draw(2, 12)), -side * pi / 2, 0)
            objects.person(world, along - 6.5, side * draw(0.5, 1) * edge)


def _car_park(world: World) -> None:
    draw, road = world.rng.uniform, world.road
    aisle, full, lamp = draw(5.5, 7.5), draw(0.15, 0.85), pick(world, objects.LAMPS)
    road.carriageways, road.bay_rows = [(-26, 26)], [side * (aisle + gap) for side in (-1, 1) for gap in (0, 5.2, 16)]
    world.ego = Body(0, draw(-1.5, 1.5), 0, 3, "vehicle.ego", (4.5, 1.8, 1.5))
    far = world.end - draw(110, 190)
    for across in road.bay_rows:
        for bay in range(-4, int(far / 2.6)):
            if draw() < full:
                objects.vehicle(world, (bay + 0.5) * 2.6, across, pick(world, (-pi, pi)) / 2 + draw(-0.06, 0.06), 0, 0)
    objects.building(world, far + 20, draw(-15, 15), (25, draw(25, 80), draw(5, 22)), draw(-0.3, 0.3))
    for side in (-1, 1):
        for along in spaced(world, 20, 35):
            objects.street_lamp(world, along, side * (aisle + 2.6), -side * 0.8, 6.5, lamp)
        for along in spaced(world, 5, 25):
            across = side * pick(world, (aisle + 2.6, draw(27, 34), draw(27, 34)))
            objects.tree(world, along, across, _tree_height(world, 5, 13))
        for along in spaced(world, 30, 70):
            objects.building(world, along, side * draw(42, 60), (draw(15, 40), 20, draw(5, 25)))
        for along in spaced(world, 5, 60):
            objects.person(world, along, side * draw(2.2, aisle - 2.6))


def _country(world: World) -> None:
    draw, road = world.rng.uniform, world.road
    lane = draw(2.6, 3.6)
    road.carriageways = [(-lane - 0.4, lane + 0.4)]
    road.lines = [(0, pick(world, (0.35, 1))), (-lane, 1), (lane, 1)][: pick(world, (0, 1, 3, 3, 3))]
    _traffic(world, [lane / 2], (12, 20), draw(60, 260), 0.12)
    for side in (-1, 1):
        kind = pick(world, ("guardrail", "markers", "markers", "railing", "hedge"))
        objects.boundary(world, side * (lane + draw(1.5, 3)), kind, world.start, world.end)
        _roadside(world, side, lane + 2)
        for along in spaced(world, 40, 250):
            objects.building(world, along, side * draw(18, 70), (draw(8, 20), draw(7, 12), draw(3, 7)), draw(0, pi))
        for along in spaced(world, 30, 200):
            objects.sign(world, along, side * (lane + 2), pick(world, (0.7, 0.8, 2)))
            objects.clutter(world, along + draw(5, 30), side * (lane + draw(1, 4)))


def _motorway(world: World) -> None:
    draw, road = world.rng.uniform, world.road
    lanes, lane, median = pick(world, (2, 2, 3, 3, 4)), draw(3.4, 3.8), draw(0.9, 3)
    edge = median + lanes * lane + draw(0.8, 3)
    world.end += 80
    road.carriageways = [(-edge, 0.6 - median), (median - 0.6, edge)]
    for side in (-1, 1):
        road.lines += [(side * (median + i * lane), 0.33 if 0 < i < lanes else 1) for i in range(lanes + 1)]
    _traffic(world, [median + lane * (index + 0.5) for index in range(lanes)], (20, 33), draw(30, 220), 0.2)
    divider = pick(world, ("guardrail", "barrier"))
    lamp, lit, height = pick(world, objects.LAMPS), draw() < 0.45, draw(9, 13)
    for side in (-1, 1):
        objects.boundary(world, side * (median - 0.8), divider, world.start, world.end)
        kind = pick(world, ("guardrail", "guardrail", "barrier", "wall", "markers"))
        objects.boundary(world, side * (edge + 0.5), kind, world.start, world.end)
        _roadside(world, side, edge + 3)
        for along in spaced(world, 42, 44) if lit else ():
            objects.street_lamp(world, along, side * (edge + 1), -side * 2.5, height, lamp)
        for along in spaced(world, 50, 260):
            objects.sign(world, along, side * (edge + 3), pick(world, (0.9, 2.5, 4)))
        for along in spaced(world, 20, 90) if draw() < 0.3 else ():
            objects.building(world, along, side * (edge + draw(25, 80)), (draw(20, 50), 20, draw(6, 35)))
    for along in spaced(world, 150, 400, draw(15, 400)):
        objects.gantry(world, along, *sorted((0, float(np.sign(world.ego.across)) * (edge + 1))))
    for along in spaced(world, 200, 500, draw(15, 700)):
        objects.bridge(world, along, (-edge - 2, 0, edge + 2))


def _traffic(world: World, lanes: list[float], speeds: tuple[float, float], gap: float, heavy: float) -> None:
    """Fill both directions, and put the ego vehicle in a lane. A lane has one speed, so that nothing collides."""
    draw, keep, ours = world.rng.uniform, pick(world, (-1, -1, 1)), pick(world, lanes)
    for offset in lanes:
        for way in (1, -1):
            across, speed, start = way * keep * offset, way * draw(*speeds), None
            if (way < 0) == world.backward and offset == ours:
                world.ego = Body(0, across + draw(-0.4, 0.4), 0, speed, "vehicle.ego", (4.5, 1.8, 1.5))
                start = 9 + gap * draw() ** 2
            for along in spaced(world, 14, gap, start):
                objects.vehicle(world, along, across + draw(-0.3, 0.3), (way < 0) * pi, speed, heavy)


def _roadside(world: World, side: int, edge: float) -> None:
    """Open fields, scattered trees, a bank or a wood."""
    draw, gap = world.rng.uniform, pick(world, (5, 9, 25, 90))
    for along in spaced(world, 2, gap):
        objects.tree(world, along, side * (edge + 2.5 + gap * 2 * draw() ** 2), _tree_height(world, 6, 17))
    for along in spaced(world, 2, gap * 1.5):
        objects.bush(world, along, side * (edge + draw(2.5, 9)), draw(0.7, 3))
    for along in spaced(world, 25, 60) if draw() < 0.35 else ():
        objects.mound(world, along, side * (edge + 14), (draw(50, 90), 24, draw(2, 7)))


def _tree_height(world: World, low: float, high: float) -> float:
    """Metres. In a wooded scene, any tree may be full-grown."""
    share = world.rng.random()
    return float(5 * 5**share if world.wooded else low + (high - low) * share)


def _wood(world: World) -> None:
    """A belt of full-grown trees in the middle distance, behind whatever lines the road."""
    draw, edge = world.rng.uniform, world.road.carriageways[-1][1] * (not world.road.bay_rows)
    distance, slant, height = draw(40, 100), draw(-0.35, 0.35), draw(14, 28)
    for bearing in np.arange(-1.2, 1.2, 4 / distance):
        away = distance * np.exp(slant * bearing + draw(0, 0.3))
        along, across = away * np.cos(bearing), away * np.sin(bearing)
        if not edge or abs(across) > edge + 7:
            objects.tree(world, along, across, height * draw(0.7, 1.15))
            if draw() < 0.4:
                objects.bush(world, along + 12, across * 1.4, draw(3, 6))


def _horizon(world: World) -> None:
    """Woods, hills, blocks and their lights, far off."""
    draw, hilly, urban = world.rng.uniform, world.rng.random() < 0.5, world.rng.random() ** 2
    for _ in range(45):
        bearing, distance = draw(-1.9, 1.9) * draw(0.3, 1), draw(world.end + 10, world.end + 250)
        along, across = distance * np.cos(bearing), distance * np.sin(bearing)
        if draw() < urban:
            objects.building(world, along, across, (draw(15, 50), draw(15, 50), draw(8, 20 + 50 * urban)), bearing)
            world.add(Material.LAMP, (-30, 0, draw(3, 12)), (0.5, 0.5, 0.5), objects.scaled(objects.LAMPS[0], 60))
        else:
            for offset in (-22, 0, 22):
                objects.bush(world, along + draw(-9, 9), across + offset, draw(8, 16))
        if hilly and draw() < 0.2:
            objects.mound(world, along * 4, across * 4, (draw(400, 900), draw(600, 1400), draw(25, 130)))


# Each layout, with how far its heading and its gradient may swing.
_LAYOUTS: dict[Scene, tuple[Callable[[World], None], float, float]] = {
    "town": (_town, 0.3, 0.05),
    "car_park": (_car_park, 0.05, 0.02),
    "country": (_country, 0.45, 0.08),
    "motorway": (_motorway, 0.22, 0.04),
}
