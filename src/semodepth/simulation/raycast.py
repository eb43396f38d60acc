"""Ray casting against a world at one instant. Vectors are (3, N), so that NumPy works along long rows.

Rays come in bundles that share an origin or a direction. Either way two numbers name a ray, so parts are binned on a
2-D grid of those numbers, and each ray tests only the parts in its cell.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numba import njit

from semodepth.simulation.noise import LATTICE, value_noise
from semodepth.simulation.world import PART, World

FAR = 4000.0  # metres; a ray that meets nothing nearer sees sky
GROUND, SKY = -1, -2  # in place of a part's index
_COLUMNS, _ROWS = 512, 128
_CORNERS = np.array(list(product((-1, 1), (-1, 1), (-1, 1), (1,))), float).T


class Hits(NamedTuple):
    part: np.ndarray  # (N,) index, GROUND or SKY
    distance: np.ndarray  # (N,) metres along the ray, FAR for sky
    normal: np.ndarray  # (3, N)
    local: np.ndarray  # (3, N) in -1..1 across the part


class Snapshot:
    """A world, frozen at a time."""

    def __init__(self, world: World, seconds: float = 0) -> None:
        self.world, self.seconds = world, seconds
        self.parts = parts = np.array(world.parts, PART)
        self.world_from_body = world.poses(world.bodies, seconds)
        body_from_part = np.tile(np.eye(4), (len(parts), 1, 1))
        body_from_part[:, range(3), range(3)] = parts["size"] / 2
        body_from_part[:, 0, 2] = parts["lean"] * parts["size"][:, 2] / 2
        body_from_part[:, :3, 3] = parts["centre"]
        world_from_part = self.world_from_body[parts["body"]] @ body_from_part
        self.centres = world_from_part[:, :3, 3].T
        self._corners = (world_from_part @ _CORNERS)[:, :3].transpose(1, 2, 0).copy()  # (3, 8, parts)
        part_from_world = np.linalg.inv(world_from_part)[:, :3].reshape(-1, 12)
        self._shapes = np.column_stack([part_from_world, *(parts[k] for k in ("rounding", "taper", "leaf", "bars"))])

    def cast(self, origin: np.ndarray, directions: np.ndarray) -> Hits:
        """The first surface along each of (3, N) unit directions from one point."""
        x, y, z = self._corners - origin[:, None, None]
        middle = np.arctan2(y.mean(0), x.mean(0))
        ahead, aside = x * np.cos(middle) + y * np.sin(middle), y * np.cos(middle) - x * np.sin(middle)
        azimuth = np.arctan2(aside, ahead)
        around = np.ptp(azimuth, axis=0) >= np.pi
        nearest, farthest = np.maximum(ahead.min(0), 0), np.hypot(x, y).max(0)
        elevation = np.sin(np.arctan2([z.min(0), z.max(0)], [[nearest], [farthest]])).reshape(4, -1)
        per_radian, per_sine = _COLUMNS / (2 * np.pi), _ROWS / 2.001
        columns = np.where(around, [[-np.pi], [np.pi]], middle + np.sort(azimuth, 0)[[0, -1]]) * per_radian
        rows = np.array([elevation.min(0), elevation.max(0)]) * per_sine
        keys = np.arctan2(directions[1], directions[0]) * per_radian, directions[2] * per_sine
        return self._trace(origin[:, None], directions, keys, columns, rows, nearest, first=True)

    def blocked(self, points: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Whether any part lies in one upward direction from each of (3, N) points."""
        aside = np.array([direction[1], -direction[0], 0]) / np.hypot(*direction[:2])
        basis = np.array([aside, np.cross(direction, aside)]) * [[2], [1.5]]  # cells to the metre
        u, v = np.tensordot(basis, self._corners, 1)
        columns, rows = np.array([u.min(0), u.max(0)]), np.array([v.min(0), v.max(0)])
        keys = basis.astype(np.float32) @ points
        return self._trace(points, direction[:, None], keys, columns, rows, np.zeros(u.shape[1]), first=False).part >= 0

    def _trace(
        self,
        origins: np.ndarray,
        directions: np.ndarray,
        keys: np.ndarray | tuple[np.ndarray, np.ndarray],
        columns: np.ndarray,
        rows: np.ndarray,
        nearest: np.ndarray,
        first: bool,
    ) -> Hits:
        column, row = (np.floor(key).astype(np.int32) for key in keys)
        cells = (column & (_COLUMNS - 1)) * _ROWS + (row & (_ROWS - 1))
        order = np.argsort(nearest, kind="stable")
        spans = np.floor(np.concatenate([columns, rows])).astype(np.int64).T.copy()
        ends, members = np.zeros(_COLUMNS * _ROWS + 1, np.int64), np.empty(0, np.int64)
        _bin(spans, order, ends, members)
        starts = np.concatenate([[0], np.cumsum(ends)])
        members = np.empty(starts[-1], np.int64)
        _bin(spans, order, starts.copy(), members)

        origins, directions = (np.ascontiguousarray(rays, np.float32) for rays in (origins, directions))
        part, found = np.full(len(cells), SKY, np.int32), np.zeros((7, len(cells)), np.float32)
        found[0], found[3] = FAR, 1
        if first:
            _meet_ground(origins[:, 0].copy(), directions, self.world.road.x, self.world.road.z, part, found)
        _meet_parts(origins, directions, cells, starts, members, nearest, self._shapes, LATTICE, first, part, found)
        return Hits(part, found[0], found[1:4], found[4:])


@njit(cache=True, nogil=True)
def _bin(spans: np.ndarray, order: np.ndarray, cursor: np.ndarray, members: np.ndarray) -> None:
    """Advance the cursor of each cell that each part spans, listing the part there if `members` has room."""
    for part in order:
        for column in range(spans[part, 0], min(spans[part, 1] + 1, spans[part, 0] + _COLUMNS)):
            for row in range(spans[part, 2], min(spans[part, 3] + 1, spans[part, 2] + _ROWS)):
                cell = (column & (_COLUMNS - 1)) * _ROWS + (row & (_ROWS - 1))
                if len(members):
                    members[cursor[cell]] = part
                cursor[cell] += 1


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def _meet_ground(
    origin: np.ndarray, directions: np.ndarray, xs: np.ndarray, zs: np.ndarray, part: np.ndarray, found: np.ndarray
) -> None:
    """Walk each ray over the ground's flat pieces until it dips under one."""
    home = 0
    while xs[home + 1] < origin[0]:
        home += 1
    for n in range(len(part)):
        dx, dz, k = directions[0, n], directions[2, n], home
        while dz < 0.25 and 0 <= k < len(xs) - 1:  # no road is steeper
            slope = (zs[k + 1] - zs[k]) / (xs[k + 1] - xs[k])
            t = (origin[2] - zs[k] - slope * (origin[0] - xs[k])) / (slope * dx - dz + 1e-12)
            if 0 < t < FAR and xs[k] - 1e-3 <= origin[0] + t * dx <= xs[k + 1] + 1e-3:
                part[n], found[0, n], found[1, n] = GROUND, t, -slope
                break
            k += 1 if dx > 0 else -1


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def _meet_parts(
    origins: np.ndarray,
    directions: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    nearest: np.ndarray,
    shapes: np.ndarray,
    lattice: np.ndarray,
    first: bool,
    part: np.ndarray,
    found: np.ndarray,
) -> None:
    """Bring `part` and `found` (distance, normal, local point) to the first part met, or to any if not `first`."""
    for n in range(len(cells)):
        o, d = min(n, origins.shape[1] - 1), min(n, directions.shape[1] - 1)
        px, py, pz = origins[0, o], origins[1, o], origins[2, o]
        qx, qy, qz = directions[0, d], directions[1, d], directions[2, d]
        for slot in range(starts[cells[n]], starts[cells[n] + 1]):
            j = members[slot]
            if nearest[j] > found[0, n]:
                break
            m = shapes[j]
            ox, dx = m[0] * px + m[1] * py + m[2] * pz + m[3], m[0] * qx + m[1] * qy + m[2] * qz
            oy, dy = m[4] * px + m[5] * py + m[6] * pz + m[7], m[4] * qx + m[5] * qy + m[6] * qz
            oz, dz = m[8] * px + m[9] * py + m[10] * pz + m[11], m[8] * qx + m[9] * qy + m[10] * qz
            wx, wy, wz, tx, ty, leaf, bars = m[12], m[13], m[14], m[15] / 2, m[16] / 2, m[17], m[18]

            # Clip the ray to the three pairs of faces, then to the quadric.
            enter, leave, nx, ny, nz = 0.0, float(found[0, n]), 0.0, 0.0, 1.0
            for face in range(6):
                sign = 1.0 - 2 * (face & 1)
                a, b, c = (0.0, 0.0, sign) if face < 2 else (sign, 0.0, tx) if face < 4 else (0.0, sign, ty)
                room = 1 - (0.0 if face < 2 else c) - (a * ox + b * oy + c * oz)
                rate = a * dx + b * dy + c * dz
                if rate >= 0:
                    leave = min(leave, room / (rate + 1e-12))
                elif room < enter * rate:
                    enter, nx, ny, nz = room / rate, a, b, c
                if enter >= leave:
                    break
            if enter < leave and wx + wy + wz > 0:
                a = wx * dx * dx + wy * dy * dy + wz * dz * dz + 1e-12
                b = wx * ox * dx + wy * oy * dy + wz * oz * dz
                reach = np.sqrt(max(b * b - a * (wx * ox * ox + wy * oy * oy + wz * oz * oz - 1), 0.0))
                leave, t = min(leave, (reach - b) / a), -(reach + b) / a
                if t > enter:
                    enter, nx, ny, nz = t, wx * (ox + t * dx), wy * (oy + t * dy), wz * (oz + t * dz)

            # Foliage is a volume of leaves, in clumps that thin out towards its rim.
            while leaf > 0 and enter < leave:
                z = oz + enter * dz
                x, y = (ox + enter * dx) / (1 - tx * (z + 1)), (oy + enter * dy) / (1 - ty * (z + 1))
                u, v, w = (px + enter * qx) / leaf, (py + enter * qy) / leaf, (pz + enter * qz) / leaf
                grain = lattice[int(u + 65536) & 31, int(v + 65536) & 31, int(w + 65536) & 31]
                clump = value_noise(lattice, u * 0.17, v * 0.17, w * 0.23)
                gap = max(x * x + y * y + wz * z * z, 0.35, -7 * z - 5.8) - 0.3 - 0.75 * clump - 0.3 * grain
                if gap < 0:
                    nx, ny, nz = x, y, z + 0.4 + 0.5 * grain
                    break
                enter += leaf * (0.8 + 2 * gap)
            if enter >= leave:
                continue
            x, y, z = ox + enter * dx, oy + enter * dy, oz + enter * dz
            if bars > 0 and abs(abs(z) - 0.75) > 0.08 and (px + enter * qx + py + enter * qy) / bars % 1 > 0.3:
                continue

            a, b = m[0] * nx + m[4] * ny + m[8] * nz, m[1] * nx + m[5] * ny + m[9] * nz
            c = m[2] * nx + m[6] * ny + m[10] * nz
            length = np.sqrt(a * a + b * b + c * c) + 1e-12
            part[n], found[0, n], found[4, n], found[5, n], found[6, n] = j, enter, x, y, z
            found[1, n], found[2, n], found[3, n] = a / length, b / length, c / length
            if not first:
                break
