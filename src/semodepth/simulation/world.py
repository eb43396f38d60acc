"""What a simulated scene is made of: a road, and bodies along it, each a few convex parts.

The world frame is x forward, y left, z up. Bodies are placed in road coordinates: `along` is x, and `across` is the
distance left of the road's centre line.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

Triple = tuple[float, float, float]

# Roundings: a part is cut by the quadric `rounding . p**2 <= 1`, where p is -1..1 inside its box.
SQUARE = (0.0, 0.0, 0.0)
BALL = (1.0, 1.0, 1.0)
POST = (1.0, 1.0, 0.0)
WHEEL = (1.0, 0.0, 1.0)
DISC = (0.0, 1.0, 1.0)


class Material(IntEnum):
    MATTE = 0
    PAINT = 1
    CABIN = 2
    TYRE = 3
    FACADE = 4
    PLANT = 5
    PAVING = 6
    SIGN = 7
    LAMP = 8
    PERSON = 9
    GROUND = 10


class Body(NamedTuple):
    along: float
    across: float
    yaw: float  # radians left of the road's direction
    speed: float  # m/s along the road
    category: str  # nuScenes' name for a road user, "" for scenery
    size: Triple  # a road user's length, width and height


class Light(NamedTuple):
    """A source that lights the scene after dark: a headlamp shining along its body's x, or a lamp shining down."""

    body: int
    position: Triple
    colour: Triple
    beam: bool


@dataclass
class Road:
    """The centre line and the ground's height, linear between knots, and what is painted on the ground."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    carriageways: list[tuple[float, float]] = field(default_factory=list)  # right and left edges, across
    lines: list[tuple[float, float]] = field(default_factory=list)  # across, and the share of its length painted
    junctions: list[float] = field(default_factory=list)  # along
    bay_rows: list[float] = field(default_factory=list)  # across, the middles of rows of parking bays
    paved: bool = False  # beside the road: paving, else grass

    def world_from_body(self, along: np.ndarray, across: np.ndarray, yaw: np.ndarray, tips: np.ndarray) -> np.ndarray:
        """(N, 4, 4) poses. Where `tips`, a body pitches with the slope; else it is sheared and stays upright."""
        heading = yaw + np.arctan(np.interp(along, self.x, np.gradient(self.y, self.x)))
        slope = np.arctan(np.interp(along, self.x, np.gradient(self.z, self.x)))
        turn, climb = np.tile(np.eye(4), (2, len(along), 1, 1))
        turn[:, 0, 0] = turn[:, 1, 1] = np.cos(heading)
        turn[:, 1, 0], turn[:, 0, 1] = np.sin(heading), -np.sin(heading)
        climb[:, 0, 0] = climb[:, 2, 2] = np.cos(slope)
        climb[:, 2, 0], climb[:, 0, 2] = np.sin(slope), -np.sin(slope) * tips
        climb[:, :3, 3] = np.column_stack(
            [along, across + np.interp(along, self.x, self.y), np.interp(along, self.x, self.z)]
        )
        return climb @ turn


PART = np.dtype(
    [
        ("body", "i4"),
        ("material", "i4"),
        ("centre", "f4", 3),
        ("size", "f4", 3),
        ("colour", "f4", 3),  # linear albedo, or a lamp's radiance
        ("rounding", "f4", 3),
        ("taper", "f4", 2),  # the share of its length and width lost at the top
        ("lean", "f4"),  # metres forward for each metre up
        ("leaf", "f4"),  # above 0, it is foliage with leaves of this size
        ("bars", "f4"),  # above 0, it is a railing with bars this far apart
    ]
)


@dataclass
class World:
    """A scene, and the means to build one: `place` a body, then `add` its parts."""

    road: Road
    rng: np.random.Generator
    start: float  # along: the stretch that is furnished
    end: float
    backward: bool = False  # the ego vehicle drives towards -x, so that a camera that faces +x is a rear one
    wooded: bool = False  # trees grow to 25 m, and a wood may stand behind the scene
    ego: Body = Body(0, 0, 0, 0, "", (0, 0, 0))  # noqa: RUF009  (immutable)
    bodies: list[Body] = field(default_factory=list)
    parts: list[tuple] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)

    def place(
        self, along: float, across: float, yaw: float = 0, speed: float = 0, category: str = "", size: Triple = SQUARE
    ) -> None:
        self.bodies.append(Body(along, across, yaw, speed, category, size))

    def add(
        self,
        material: Material,
        base: Triple,
        size: Triple,
        colour: Triple,
        rounding: Triple = SQUARE,
        *,
        taper: tuple[float, float] = (0, 0),
        lean: float = 0,
        leaf: float = 0,
        bars: float = 0,
    ) -> None:
        """Add a part to the body last placed. `base` is the middle of its underside, in the body's frame."""
        centre = (base[0], base[1], base[2] + size[2] / 2)
        self.parts.append((len(self.bodies) - 1, material, centre, size, colour, rounding, taper, lean, leaf, bars))

    def shine(self, position: Triple, colour: Triple, *, beam: bool = False) -> None:
        self.lights.append(Light(len(self.bodies) - 1, position, colour, beam))

    def poses(self, bodies: list[Body], seconds: float) -> np.ndarray:
        """(N, 4, 4) world_from_body at a time."""
        along, across, yaw, speed = np.array([body[:4] for body in bodies], float).T
        tips = np.array([bool(body.category) for body in bodies])
        return self.road.world_from_body(along + speed * seconds, across, yaw, tips)
