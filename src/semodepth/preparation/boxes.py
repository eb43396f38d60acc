"""Annotated objects at any time: which points lie on movers, and which lie behind an object."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numba import njit

from semodepth.geometry import Camera, invert, rigid
from semodepth.preparation.canvas import EMPTY, STEPS_PER_METRE
from semodepth.preparation.sweep import Sweep, span

MOVING_M_PER_S = 0.5
MOVING_SPAN_M = 0.5  # a slower object still smears if it gets this far
MARGIN_M = 0.1  # for the labels' own error
SPILL_M = 0.2  # more, for the points of mirrors and limbs, which would leave a trail
SWEEP_S = 0.05  # a point is measured up to this long from its sweep's time stamp
OUTLIVES_S = 0.55  # an object is followed for one key frame before its first label and after its last
SOLID_SHARE = 0.85  # of a box's width, length and height, taken to be opaque
OUT_OF_REACH_M = np.float32(1e6)

_CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))


class Boxes(NamedTuple):
    box_from_world: np.ndarray  # (N, 4, 4)
    half_size: np.ndarray  # (N, 3) metres along x, y, z; with a margin for movers, and only the solid part of others
    moves: np.ndarray  # (N,) bool


def boxes_at(labels: np.ndarray, label_times: np.ndarray, times: np.ndarray) -> list[Boxes]:
    """The objects at each of `times`, between a scene's `labels` (see `Index.boxes`). Times are in seconds.

    An object that ever moves counts as a mover throughout, since where it waited it would leave a ghost.
    """
    order = np.lexsort((label_times, labels["instance"]))
    labels, label_times = labels[order], label_times[order]
    centres = labels["translation"]
    _, firsts, track = np.unique(labels["instance"], return_index=True, return_inverse=True)
    lasts = np.append(firsts[1:], len(labels))[: len(firsts)] - 1
    following = np.minimum(np.arange(len(labels)) + 1, lasts[track])
    gaps = np.maximum(label_times[following] - label_times, 1e-3)
    speeds = np.linalg.norm((centres[following] - centres)[:, :2], axis=1) / gaps
    strays = np.linalg.norm((centres - centres[firsts[track]])[:, :2], axis=1) > MOVING_SPAN_M
    moves = (np.bincount(track, (speeds > MOVING_M_PER_S) | strays) > 0) | (firsts == lasts)

    since = times[:, None] - label_times[firsts]
    when, which = np.nonzero((since > -OUTLIVES_S) & (times[:, None] < label_times[lasts] + OUTLIVES_S))
    apart = np.ptp(np.concatenate([times, label_times])) + 1  # lays the tracks end to end, for one search
    before = np.searchsorted(track * apart + label_times, which * apart + times[when], "right") - 1
    before = np.clip(before, firsts[which], np.maximum(lasts - 1, firsts)[which])
    after, share = following[before], ((times[when] - label_times[before]) / gaps[before])[:, None]
    start, end = labels["rotation"][before], labels["rotation"][after]
    end = np.where((start * end).sum(1, keepdims=True) < 0, -end, end)
    centre = centres[before] + share * (centres[after] - centres[before])
    poses = rigid(centre, start + share.clip(0, 1) * (end - start)) if len(when) else np.empty((0, 4, 4))

    half = labels["size"][before][:, [1, 0, 2]] / 2
    half = np.where(
        moves[which, None], half + MARGIN_M + SWEEP_S * speeds[before, None] * (1, 0, 0), half * SOLID_SHARE
    )
    cuts = np.searchsorted(when, np.arange(1, len(times)))
    return list(map(Boxes, np.split(invert(poses), cuts), np.split(half, cuts), np.split(moves[which], cuts)))


def remove_movers(sweep: Sweep, world_from_sensor: np.ndarray, boxes: Boxes) -> None:
    """Take the points in boxes that move out of a sweep, by putting them out of any camera's reach."""
    box_from_sensor = boxes.box_from_world[boxes.moves] @ world_from_sensor
    _remove_in_unit_boxes(
        *sweep, (box_from_sensor[:, :3] / (boxes.half_size[boxes.moves, :, None] + SPILL_M)).astype(np.float32)
    )


def erase_behind(canvas: np.ndarray, camera: Camera, camera_from_world: np.ndarray, boxes: Boxes) -> None:
    """Empty the pixels whose point lies in or behind a mover, or behind another object.

    LiDAR often misses glass and dark paint, so that nothing nearer would be there to hide those points.
    """
    camera_from_unit = camera_from_world @ invert(boxes.box_from_world)
    camera_from_unit[:, :, :3] *= boxes.half_size[:, None]
    corners = _CORNERS @ camera_from_unit[:, :3, :3].transpose(0, 2, 1) + camera_from_unit[:, None, :3, 3]
    ahead = corners[..., 2].max(1) > 0
    corners = corners[ahead]
    corners[..., 2] = np.maximum(corners[..., 2], 1e-3)
    pixels = camera.project(corners.reshape(-1, 3)).reshape(-1, 8, 2)
    bounds = np.stack([pixels.min(1), pixels.max(1) + 1], 1).clip(0, (camera.width, camera.height)).astype(np.int64)
    ray_from_pixel = invert(np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]))
    for unit_from_camera, moves, bound in zip(invert(camera_from_unit[ahead]), boxes.moves[ahead], bounds, strict=True):
        directions, origin = unit_from_camera[:3, :3] @ ray_from_pixel, unit_from_camera[:3, 3]
        if np.abs(origin).max() > 1:  # a box round the camera is the vehicle's own
            _erase_behind_unit_box(canvas, bound, directions.astype(np.float32), origin.astype(np.float32), moves)


@njit(cache=True, fastmath=True)
def _remove_in_unit_boxes(blocks: np.ndarray, bounds: np.ndarray, unit_from_sensor: np.ndarray) -> None:
    for block in range(len(blocks)):
        x, y, z = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for box in unit_from_sensor:
            (rear, front), (right, left) = span(box[0], bounds[block]), span(box[1], bounds[block])
            if max(rear, right) > 1 or min(front, left) < -1:
                continue
            (a, b, c, d), (e, f, g, h), (i, j, k, m) = box[0], box[1], box[2]
            for n in range(len(x)):
                along, across = abs(a * x[n] + b * y[n] + c * z[n] + d), abs(e * x[n] + f * y[n] + g * z[n] + h)
                inside = max(along, across, abs(i * x[n] + j * y[n] + k * z[n] + m)) <= np.float32(1)
                x[n] = OUT_OF_REACH_M if inside else x[n]


@njit(cache=True, fastmath={"arcp", "contract", "nnan", "nsz"}, error_model="numpy")
def _erase_behind_unit_box(
    canvas: np.ndarray, bound: np.ndarray, directions: np.ndarray, origin: np.ndarray, from_entry: bool
) -> None:
    """The slab test of each pixel's ray, `directions` @ (column, row, 1), against the cube from -1 to 1."""
    (left, top), (right, bottom) = bound[0], bound[1]
    (a, b, c), (d, e, f), (g, h, i) = directions[0], directions[1], directions[2]
    x, y, z = origin
    for row in range(top, bottom):
        line, v = canvas[row, left:right], np.float32(row)
        for n in range(len(line)):
            u = np.float32(np.int32(left + n))
            in_x, out_x = _slab(x, a * u + b * v + c)
            in_y, out_y = _slab(y, d * u + e * v + f)
            in_z, out_z = _slab(z, g * u + h * v + i)
            enters, leaves = max(in_x, in_y, in_z), min(out_x, out_y, out_z)
            beyond = np.float32(line[n]) > (enters if from_entry else leaves) * np.float32(STEPS_PER_METRE)
            line[n] = EMPTY if (enters > 0) & (enters < leaves) & beyond else line[n]


@njit(inline="always", error_model="numpy")
def _slab(start: np.float32, step: np.float32) -> tuple[np.float32, np.float32]:
    per_step = np.float32(1) / np.copysign(max(abs(step), np.float32(1e-9)), step)
    return -start * per_step - abs(per_step), -start * per_step + abs(per_step)
