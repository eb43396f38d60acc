"""Frames as the fixed-shape arrays that every network takes, in NumPy."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from semodepth.config import NetworkConfig
from semodepth.frame import Frame
from semodepth.geometry import Camera, Returns, nearest_per_pixel
from semodepth.geometry.upright import IMAGE_UP, quarter_turned, quarter_turns

RAY_GRID = (17, 33)  # rows, columns
NOMINAL_FOCAL_PER_WIDTH = 0.79  # for a frame with no camera: 65 degrees across, as on nuScenes
SMALLEST_BUCKET = 32


class Field(IntEnum):
    """The columns of a return's row."""

    COLUMN = 0
    ROW = 1
    METRES = 2
    VALID = 3
    HAS_ELEVATION = 4
    RCS = 5  # standardised within the frame, 0 where unknown
    DOPPLER = 6  # likewise
    OWN_SPEED = 7  # m/s of Doppler that the rig's motion does not explain; -1 where unknown
    RANGE_ACCURACY = 8  # metres; this and the next two are 0 where not stated
    BEARING_ACCURACY = 9  # degrees
    ELEVATION_ACCURACY = 10  # degrees


class Inputs(NamedTuple):
    image: np.ndarray  # (B, H, W, 3) uint8 RGB, upright, and black where it shows the rig
    returns: np.ndarray  # (B, N, 11) float32: see `Field`; at most one a pixel; padding comes last and is all zero
    rays: np.ndarray  # (B, 2, 17, 33) float32: x/z and y/z, evenly from the first to the last pixel centre
    rig: (
        np.ndarray
    )  # (B, 4) float32: the unit vector of up in the optical frame, and the camera's height in metres or 0


def make_inputs(frames: Sequence[Frame], config: NetworkConfig, slots: int | None = None) -> Inputs:
    """Turn frames upright and stack them; they must then be of one size. `turned_back` undoes the turn on an output.

    N is `slots`, or else the smallest bucket that holds every frame's returns.
    """
    frames = [upright(frame) for frame in frames]
    rows = [return_rows(frame, config, slots) for frame in frames]
    slots = slots or min(bucket(max(map(len, rows))), config.max_returns)
    returns = np.zeros((len(frames), slots, len(Field)), np.float32)
    for padded, own in zip(returns, rows, strict=True):
        padded[: len(own)] = own
    images = [_brightness(frame.image) if config.image_channels == 1 else frame.image for frame in frames]
    image = np.stack(images) if len(images) > 1 else np.require(images[0][None], requirements=["C", "W"])
    rays, rig = (np.stack([part(frame) for frame in frames]) for part in (ray_grid, rig_row))
    return Inputs(image, returns, rays, rig)


def upright(frame: Frame) -> Frame:
    """What a network sees of a frame: the rig's own body blacked out, and quarter turns that bring up to the top."""
    image = frame.image if frame.mask is None else frame.image * ~frame.mask[..., None]
    if frame.up is None or not (turns := quarter_turns(frame.up)):
        return replace(frame, image=image)
    camera, points, up = camera_of(frame), frame.returns.points, frame.up
    for _ in range(turns):
        camera, points, up = quarter_turned(camera, points, up)
    returns = frame.returns.moved_to(points).in_view(camera.width, camera.height)
    return Frame(np.rot90(image, turns), returns, camera, frame.name, up=up, camera_height_m=frame.camera_height_m)


def turned_back(output: np.ndarray, frame: Frame) -> np.ndarray:
    """An (H, W) output for the upright frame, aligned with the frame's own image."""
    return np.ascontiguousarray(np.rot90(output, -quarter_turns(frame.up)))


def rig_row(frame: Frame) -> np.ndarray:
    return np.array([*(IMAGE_UP if frame.up is None else frame.up), frame.camera_height_m or 0], np.float32)


def bucket(count: int) -> int:
    """The smallest of 32, 48, 64, 96, 128, 192, ... that holds `count`: few shapes, and little padding."""
    power = max(SMALLEST_BUCKET, 1 << max(count - 1, 0).bit_length())
    return power * 3 // 4 if SMALLEST_BUCKET < power * 3 // 4 >= count else power


def return_rows(frame: Frame, config: NetworkConfig, slots: int | None = None) -> np.ndarray:
    """A frame's returns as (n, 11) rows with no padding, whatever order they came in."""
    height, width = frame.image.shape[:2]
    returns = frame.returns if config.radar else Returns.from_projected()
    returns = returns[nearest_per_pixel(returns.points, width, height)]
    returns = returns[choose_covering(returns.points, min(config.max_returns, slots or config.max_returns))]
    columns = [np.ones(len(returns)), returns.has_elevation, _standardised(returns.rcs), _standardised(returns.doppler)]
    columns += [np.nan_to_num(returns.own_speed.clip(max=100), nan=-1), np.nan_to_num(returns.accuracy.clip(1e-4, 90))]
    return np.column_stack([returns.points, *columns]).astype(np.float32)


def choose_covering(points: np.ndarray, most: int) -> np.ndarray:
    """Sorted indices of at most `most` of (N, 3) points on distinct pixels, spread over the image.

    Cells are halved until they outnumber `most`. Each keeps its nearest point, and the last halving is thinned evenly.
    """
    if len(points) <= most:
        return np.arange(len(points))
    by_depth = np.argsort(points[:, 2], kind="stable")
    columns, rows = np.rint(points[by_depth, :2]).astype(np.int64).T
    chosen = np.empty(0, np.int64)
    for shift in range(int(max(columns.max(), rows.max())).bit_length(), -1, -1):
        across, down = columns >> shift, rows >> shift
        nearest = np.full((down.max() + 1, across.max() + 1), len(points))
        np.minimum.at(nearest, (down, across), np.arange(len(points)))
        finer = by_depth[nearest[nearest < len(points)]]
        if len(finer) > most:
            break
        chosen = finer
    new = finer[~np.isin(finer, chosen)]
    spare = most - len(chosen)
    return np.sort(np.concatenate([chosen, new[((np.arange(spare) + 0.5) * len(new) / max(spare, 1)).astype(int)]]))


def camera_of(frame: Frame) -> Camera:
    """The frame's camera, or the nominal one."""
    height, width = frame.image.shape[:2]
    focal = NOMINAL_FOCAL_PER_WIDTH * width
    return frame.camera or Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)


def ray_grid(frame: Frame) -> np.ndarray:
    """(2, 17, 33) float32 directions of the frame's pixels."""
    height, width = frame.image.shape[:2]
    pixels = np.meshgrid(np.linspace(0, width - 1, RAY_GRID[1]), np.linspace(0, height - 1, RAY_GRID[0]))
    return camera_of(frame).rays(np.stack(pixels, -1).reshape(-1, 2)).T.reshape(2, *RAY_GRID).astype(np.float32)


def _standardised(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    if not known.any():
        return np.zeros(len(values))
    values = values.astype(np.float64)
    return np.where(known, (values - values[known].mean()) / max(values[known].std(), 1e-3), 0)


def _brightness(image: np.ndarray) -> np.ndarray:
    """The same brightness in all three channels, so that encoders pretrained on colour apply unchanged."""
    import cv2

    return cv2.cvtColor(cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
