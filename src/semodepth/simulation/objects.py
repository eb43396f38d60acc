"""The things that stand in a scene. Each function places one, at road coordinates, with random size and colours."""

from collections.abc import Iterator, Sequence
from math import pi

from semodepth.simulation.world import BALL, DISC, POST, SQUARE, WHEEL, Triple, World
from semodepth.simulation.world import Material as M

BLACK, WHITE, STEEL, CONCRETE = (0.015, 0.015, 0.017), (0.75, 0.75, 0.73), (0.3, 0.31, 0.33), (0.36, 0.35, 0.32)
RED, BLUE, GREEN, YELLOW = (0.45, 0.02, 0.02), (0.02, 0.1, 0.42), (0.01, 0.2, 0.09), (0.75, 0.5, 0.03)
BARK, NAVY, ORANGE = (0.08, 0.06, 0.045), (0.015, 0.03, 0.08), (0.8, 0.18, 0.03)
PAINTS = (BLACK, BLACK, WHITE, WHITE, STEEL, STEEL, (0.5, 0.5, 0.52), (0.07, 0.07, 0.08), RED, BLUE, NAVY, CONCRETE)
WALLS = (CONCRETE, (0.62, 0.6, 0.55), (0.28, 0.12, 0.08), (0.55, 0.44, 0.3), (0.2, 0.21, 0.23), (0.4, 0.25, 0.17))
LEAVES = ((0.06, 0.11, 0.03), (0.1, 0.15, 0.035), (0.04, 0.08, 0.035), (0.09, 0.12, 0.05), (0.14, 0.13, 0.045))
LAMPS = ((1.0, 0.5, 0.14), (1.0, 0.82, 0.55), (0.85, 0.95, 1.0))  # sodium, halogen, LED
_BODYWORK = (0.62, 0.5, 0.22)


def pick[T](world: World, choices: Sequence[T]) -> T:
    return choices[int(world.rng.integers(len(choices)))]


def scaled(colour: Triple, gain: float) -> Triple:
    return colour[0] * gain, colour[1] * gain, colour[2] * gain


def spaced(world: World, least: float, most: float, start: float | None = None) -> Iterator[float]:
    """Places along the road, with random gaps."""
    along = (world.start + world.rng.uniform(0, most)) if start is None else start
    while along < world.end:
        yield along
        along += world.rng.uniform(least, most)


def _shade(world: World, palette: Sequence[Triple]) -> Triple:
    return scaled(pick(world, palette), world.rng.uniform(0.7, 1.2))


def vehicle(world: World, along: float, across: float, yaw: float, speed: float, heavy: float = 0.05) -> None:
    """A car, a van or, with chance `heavy`, a lorry or bus. One that moves has its lamps on."""
    draw, kind = world.rng.uniform, world.rng.random()
    if kind < heavy:
        size, category, shape = (draw(7, 13), 2.5, draw(3.1, 4)), "vehicle.truck", _lorry
    elif kind < heavy + 0.13:
        size, category, shape = (draw(4.8, 6), draw(1.9, 2.05), draw(1.95, 2.6)), "vehicle.car", _van
    else:
        size, category, shape = (draw(3.8, 4.9), draw(1.7, 1.9), draw(1.38, 1.72)), "vehicle.car", _car
    world.place(along, across, yaw, speed, category, size)
    length, width, _ = size
    lamp_height = shape(world, *size)
    tyre = 1.0 if kind < heavy else draw(0.62, 0.72)
    world.add(M.MATTE, (0, 0, 0.18), (length * 0.94, width * 0.82, 0.35), BLACK)
    headlamp, lit = scaled(pick(world, LAMPS[1:]), draw(40, 120) if speed else 0.6), draw(5, 16) if speed else 0.3
    lamp = (0.2, draw(0.22, 0.42), draw(0.1, 0.2))
    for end in (-1, 1):
        world.add(M.MATTE, (end * (length / 2 - 0.055), 0, 0.3), (0.12, width * 0.62, draw(0.1, 0.36)), BLACK)
        world.add(M.SIGN, (end * length / 2, 0, lamp_height - 0.2), (0.02, 0.5, 0.11), WHITE)
        colour = headlamp if end > 0 else scaled((1, 0.035, 0.02), lit)
        for side in (-1, 1):
            world.add(M.TYRE, (end * length * 0.3, side * (width / 2 - 0.11), 0), (tyre, 0.24, tyre), BLACK, WHEEL)
            world.add(
                M.LAMP, (end * (length / 2 - 0.095), side * (width * 0.45 - lamp[1] / 2), lamp_height), lamp, colour
            )
    if speed:
        world.shine((length / 2 + 0.1, 0, 0.7), scaled(headlamp, 1.5), beam=True)


def _car(world: World, length: float, width: float, height: float) -> float:
    draw, paint, waist = world.rng.uniform, _shade(world, PAINTS), height * 0.62
    world.add(M.PAINT, (0, 0, 0.24), (length, width, waist - 0.24), paint, _BODYWORK, taper=(0.02, 0.04))
    back, lean = pick(world, ((0.38, -0.1), (0.47, -0.5), (0.47, -0.6)))  # saloon, hatchbacks
    cabin, taper = (length * (back + 0.26), width * 0.93, height - waist + 0.04), (draw(0.4, 0.48), draw(0.18, 0.27))
    base = (length * (0.26 - back) / 2 + lean * cabin[2] / 2, 0, waist - 0.04)
    world.add(M.CABIN, base, cabin, paint, (0.45, 0.5, 0.5), taper=taper, lean=lean)
    world.add(M.PAINT, (length * 0.16, 0, waist), (0.1, width + 0.24, 0.11), paint)  # mirrors
    return waist - draw(0.2, 0.27)


def _van(world: World, length: float, width: float, height: float) -> float:
    paint = _shade(world, (WHITE, WHITE, *PAINTS[1:10:2]))
    world.add(M.PAINT, (0, 0, 0.28), (length, width, 0.95), paint, (0.55, 0.5, 0.1))
    world.add(M.CABIN, (-0.45, 0, 1.2), (length - 1.2, width * 0.97, 0.7), paint, taper=(0.14, 0.08), lean=-0.42)
    world.add(M.PAINT, (-0.7, 0, 1.87), (length - 1.8, width * 0.9, height - 1.87), paint, taper=(0.08, 0.12))
    return 0.85


def _lorry(world: World, length: float, width: float, height: float) -> float:
    paint = _shade(world, (WHITE, WHITE, RED, BLUE, YELLOW, STEEL))
    cab = length - 0.1 if world.rng.random() < 0.2 else 2.1  # a bus is all cab
    world.add(M.PAINT, ((length - cab) / 2 - 0.05, 0, 0.4), (cab, width * 0.98, 1.3), paint)
    world.add(M.CABIN, ((length - cab) / 2 - 0.05, 0, 1.7), (cab, width * 0.98, 1.3), paint, taper=(0.04, 0.05))
    if cab < 3:
        load = (length - 2.4, width, height - 1.05)
        world.add(pick(world, (M.MATTE, M.SIGN)), (-1.15, 0, 1.05), load, _shade(world, (WHITE, STEEL, paint)))
        world.add(M.MATTE, (-1.1, 0, 0.55), (length - 2.4, width * 0.9, 0.5), scaled(STEEL, 0.15))
    return 0.8


def person(world: World, along: float, across: float) -> None:
    draw, height = world.rng.uniform, world.rng.uniform(1.5, 1.9)
    yaw = pick(world, (0, pi, draw(0, 2 * pi)))
    speed = {0: 1.3, pi: -1.3}.get(yaw, 0)
    world.place(along, across, yaw, speed, "human.pedestrian.adult", (0.8, 0.65, height))
    top, skin = _shade(world, (*PAINTS, YELLOW, GREEN)), scaled((0.5, 0.3, 0.21), draw(0.25, 1.1))
    trousers, stride, hip = _shade(world, (BLACK, NAVY, NAVY, CONCRETE)), draw(0, 0.33), height * 0.5
    world.add(M.PERSON, (0, 0, hip - 0.08), (0.27, 0.42, height * 0.41), top, (0.9, 0.85, 0.4))
    world.add(M.PERSON, (0.02, 0, height - 0.26), (0.19, 0.16, 0.25), skin, BALL)
    world.add(M.PERSON, (-0.01, 0, height - 0.17), (0.21, 0.18, 0.17), _shade(world, (BLACK, BARK)), BALL)
    for side in (-1, 1):
        lean = side * stride
        world.add(M.PERSON, (-lean * hip / 2, side * 0.09, 0), (0.16, 0.16, hip), trousers, POST, lean=lean)
        world.add(M.PERSON, (lean * 0.3, side * 0.24, hip - 0.06), (0.1, 0.1, height * 0.37), top, POST, lean=-lean)


def tree(world: World, along: float, across: float, height: float) -> None:
    draw, colour = world.rng.uniform, _shade(world, LEAVES)
    world.place(along, across, draw(0, 2 * pi))
    trunk, leaf = height * draw(0.025, 0.045), draw(0.1, 0.16) + (abs(along) + abs(across)) * 0.002
    world.add(M.MATTE, (0, 0, -0.2), (trunk, trunk, height * 0.65), BARK, POST, lean=draw(0, 0.08))
    if world.rng.random() < 0.15:
        size = (height * 0.7, height * 0.7, height)
        world.add(M.PLANT, (0, 0, height * 0.15), size, scaled(colour, 0.6), POST, taper=(0.95, 0.95), leaf=leaf)
        return
    for _ in range(4 if along < 70 else 2):
        x, y, span, up = draw(-0.2, 0.2) * height, draw(-0.2, 0.2) * height, draw(0.5, 0.85) * height, draw(0.2, 0.45)
        world.add(M.PLANT, (x, y, height * up), (span, span, height * draw(0.5, 0.75)), colour, BALL, leaf=leaf)
        world.add(M.MATTE, (x / 2, 0, height * 0.3), (trunk / 2, trunk / 2, height * 0.3), BARK, lean=x / height / 0.3)


def bush(world: World, along: float, across: float, height: float) -> None:
    world.place(along, across)
    size = (height * world.rng.uniform(2, 4), height * world.rng.uniform(1.5, 2.2), height * 2)
    leaf = 0.05 + height * 0.02 + abs(along) * 0.0015
    world.add(M.PLANT, (0, 0, -height * 0.6), size, _shade(world, LEAVES), BALL, leaf=leaf)


def mound(world: World, along: float, across: float, size: Triple) -> None:
    """A bank or a hill, `size` above the ground."""
    world.place(along, across)
    length, width, height = size
    world.add(M.PLANT, (0, 0, -height * 3), (length * 1.5, width * 1.5, height * 4), _shade(world, LEAVES), BALL)


def building(world: World, along: float, across: float, size: Triple, yaw: float = 0) -> None:
    draw, (length, width, height), wall = world.rng.uniform, size, _shade(world, WALLS)
    world.place(along, across, yaw)
    world.add(M.FACADE, (0, 0, -1), (length, width, height + 1), wall)
    if height < 11 and world.rng.random() < 0.6:
        roof, taper = (length + 0.8, width + 0.8, draw(1.8, 4)), pick(world, ((0, 0.99), (0.5, 0.99), (0.99, 0)))
        world.add(M.PAVING, (0, 0, height), roof, _shade(world, ((0.2, 0.07, 0.04), (0.07, 0.07, 0.08))), taper=taper)
        world.add(M.MATTE, (length / 4, 0, height), (0.6, 0.6, roof[2] + 0.8), wall)
    else:
        world.add(M.MATTE, (0, 0, height), (length + 0.5, width + 0.5, 0.4), _shade(world, WALLS))
        world.add(M.MATTE, (draw(-2, 2), 0, height), (length / 3, width / 2, draw(1, 3)), STEEL)
    if world.rng.random() < 0.3:  # balconies or ledges
        ledge = (length * draw(0.3, 1.02), width + draw(0.4, 2.4), draw(0.2, 1))
        for floor in range(1, min(int(height / 3.2), 7)):
            world.add(M.MATTE, (0, 0, floor * 3.2 - 0.3), ledge, scaled(wall, 1.2))
    elif world.rng.random() < 0.5:
        board = (length * draw(0.3, 0.8), width + 0.5, draw(0.5, 1))
        world.add(M.SIGN, (0, 0, 2.9), board, _shade(world, (RED, BLUE, GREEN, WHITE, BLACK)))


def street_lamp(world: World, along: float, across: float, reach: float, height: float, colour: Triple) -> None:
    world.place(along, across)
    world.add(M.MATTE, (0, 0, 0), (0.18, 0.18, height), STEEL, taper=(0.45, 0.45))
    world.add(M.MATTE, (0, reach / 2, height), (0.1, abs(reach) + 0.1, 0.1), STEEL)
    world.add(M.LAMP, (0, reach, height - 0.14), (0.32, 0.65, 0.2), scaled(colour, 60), BALL)
    world.shine((0, reach, height - 0.3), scaled(colour, height**2 * 0.9))


def sign(world: World, along: float, across: float, width: float) -> None:
    draw = world.rng.uniform
    world.place(along, across, draw(-0.2, 0.2))
    clearance, height = draw(1.4, 2.4), width * (draw(0.5, 0.9) if width > 1 else 1)
    for y in (-width / 3, width / 3) if width > 1 else (0,):
        world.add(M.MATTE, (0.08, y, 0), (0.08, 0.08, clearance + height), STEEL, POST)
    outline, taper = pick(world, ((SQUARE, 0), (DISC, 0), (SQUARE, 0.95))) if width < 1 else (SQUARE, 0)
    colour = pick(world, (BLUE, GREEN, WHITE, YELLOW, RED)[: 4 if width > 1 else 5])
    world.add(M.SIGN, (0, 0, clearance), (0.04, width, height), colour, outline, taper=(0, taper))


def traffic_light(world: World, along: float, across: float, reach: float) -> None:
    world.place(along, across)
    world.add(M.MATTE, (0, 0, 0), (0.18, 0.18, 5.8), STEEL, POST)
    world.add(M.MATTE, (0, reach / 2, 5.6), (0.1, abs(reach), 0.1), STEEL)
    colour, rise = pick(world, (((30, 1, 0.5), 0.7), ((1, 22, 12), 0.1)))
    for y, z in ((reach, 4.9), (0, 2.3)):
        world.add(M.MATTE, (-0.2, y, z), (0.25, 0.35, 1), BLACK)
        world.add(M.LAMP, (-0.35, y, z + rise), (0.05, 0.2, 0.2), colour, DISC)


def clutter(world: World, along: float, across: float) -> None:
    """A bin, a cabinet, a bollard, a cone or a bare pole."""
    world.place(along, across)
    size, colour, rounding, taper = pick(
        world,
        (
            ((0.55, 0.55, 1.05), scaled(GREEN, 0.3), POST, 0),
            ((1.2, 0.5, 1.4), STEEL, SQUARE, 0),
            ((0.14, 0.14, 1.0), BLACK, POST, 0),
            ((0.36, 0.36, 0.75), ORANGE, SQUARE, 0.85),
            ((0.25, 0.25, 8.5), BARK, POST, 0),
        ),
    )
    world.add(M.MATTE, (0, 0, 0), size, colour, rounding, taper=(taper, taper))


def gantry(world: World, along: float, right: float, left: float) -> None:
    width = left - right
    world.place(along, (left + right) / 2)
    for y in (-width / 2, width / 2):
        world.add(M.MATTE, (0, y, 0), (0.45, 0.45, 7.2), STEEL)
    world.add(M.MATTE, (0, 0, 6), (0.3, width, 1.2), STEEL, bars=0.8)
    colour, count = pick(world, (BLUE, GREEN, GREEN, BLACK)), int(world.rng.integers(1, 4))
    for index in range(count):
        size = (0.06, min(width / (count + 1), 6), world.rng.uniform(2, 3.6))
        world.add(M.SIGN, (-0.25, width * 0.8 * ((index + 0.5) / count - 0.5), 5.4), size, colour)


def bridge(world: World, along: float, piers: Sequence[float]) -> None:
    world.place(along, 0)
    breadth, clearance = world.rng.uniform(4, 16), world.rng.uniform(5, 6.5)
    world.add(M.MATTE, (0, 0, clearance), (breadth, 160, 1.3), CONCRETE)
    world.add(M.MATTE, (-breadth / 2, 0, clearance + 1.3), (0.05, 160, 1.1), STEEL, bars=0.4)
    for across in piers:
        world.add(M.MATTE, (0, across, 0), (breadth * 0.7, 0.9, clearance), CONCRETE)


def boundary(world: World, across: float, kind: str, start: float, end: float) -> None:
    """Something that runs beside the road: a "guardrail", "barrier", "wall", "railing", "hedge" or "markers"."""
    height, colour = world.rng.uniform(1, 3.5 if kind == "wall" else 2), _shade(world, WALLS)
    for step in range(int((end - start) / 6)):
        along = start + 6 * step + 3
        world.place(along, across)
        if kind == "guardrail":
            for z in (0.44, 0.6):
                world.add(M.MATTE, (0, 0, z), (6.6, 0.14, 0.17), scaled(STEEL, 1.4), DISC)
            for x in (-2, 0, 2) if along < 70 else ():
                world.add(M.MATTE, (x, 0, 0), (0.08, 0.08, 0.7), STEEL)
        elif kind == "barrier":
            world.add(M.MATTE, (0, 0, 0), (6.6, 0.6, 0.7 + height / 5), CONCRETE, taper=(0, 0.65))
        elif kind == "wall":
            world.add(M.PAVING, (0, 0, 0), (6.6, 0.2, height), colour)
            world.add(M.MATTE, (0, 0, 0), (0.3, 0.34, height + 0.1), scaled(colour, 0.6))
        elif kind == "railing":
            world.add(M.MATTE, (0, 0, 0), (6.4, 0.03, height), scaled(colour, 0.3), bars=0.2)
        elif kind == "hedge":
            world.add(M.PLANT, (0, 0, -height), (14, 2.2, height * 2.5), LEAVES[0], BALL, leaf=0.08)
        if kind in ("guardrail", "barrier", "markers") and step % 4 == 0:
            world.add(
                M.SIGN, (0, 0, 0 if kind == "markers" else 0.8), (0.1, 0.1, 1 if kind == "markers" else 0.3), WHITE
            )
