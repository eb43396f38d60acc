"""nuScenes' JSON tables, joined into a few flat arrays whose links are row numbers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from operator import attrgetter
from pathlib import Path

import msgspec
import numpy as np

from semodepth.errors import InputError

SENSOR_TABLES = ("scene", "sample", "sensor", "calibrated_sensor", "ego_pose", "sample_data")
BOX_TABLES = ("scene", "sample", "sample_annotation")

_POSE = [("translation", "f8", 3), ("rotation", "f8", 4)]  # metres; quaternion w, x, y, z
_SAMPLE = np.dtype([("scene", "i4"), ("time", "i8")])  # times are microseconds
_CALIBRATION = np.dtype([("sensor", "i4"), *_POSE, ("intrinsic", "f8", (3, 3))])  # ego_from_sensor
_RECORD = np.dtype(  # one sensor reading, with world_from_ego at its time
    [
        *[("sample", "i4"), ("calibration", "i4"), ("time", "i8"), ("is_key", "?"), ("width", "i4"), ("height", "i4")],
        *[("name_start", "i8"), ("name_length", "i4"), *_POSE],
    ]
)
_BOX = np.dtype([("sample", "i4"), ("instance", "i4"), ("size", "f8", 3), *_POSE])  # width, length, height; world

_BLOCK_BYTES = 1 << 20  # rows of one block stay in the processor's cache
_BETWEEN_ROWS = re.compile(rb'\}\s*,\s*(?=\{\s*")')

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


class Scene(msgspec.Struct):
    token: str
    name: str
    description: str = ""


class _Sample(msgspec.Struct, gc=False):
    token: str
    timestamp: int
    scene_token: str


class _Sensor(msgspec.Struct):
    token: str
    channel: str
    modality: str


class _Pose(msgspec.Struct, gc=False):
    token: str
    translation: Vector
    rotation: Quaternion


class _Calibration(_Pose):
    sensor_token: str
    camera_intrinsic: list[Vector] = []


class _Box(_Pose, gc=False):
    sample_token: str
    instance_token: str
    size: Vector


class _Record(msgspec.Struct, gc=False):
    sample_token: str
    ego_pose_token: str
    calibrated_sensor_token: str
    timestamp: int
    is_key_frame: bool
    filename: str
    width: int = 0
    height: int = 0


def read_scenes(folder: Path) -> list[Scene]:
    return _rows(folder, "scene", Scene)


def join_sensors(folder: Path) -> dict[str, np.ndarray]:
    """The arrays of `Index`: records sorted by scene, sensor and time."""
    sample_rows, samples = _samples(folder)
    sensors = _rows(folder, "sensor", _Sensor)
    mounts = _rows(folder, "calibrated_sensor", _Calibration)
    sensor_rows, mount_rows = _row_numbers(sensors), _row_numbers(mounts)
    calibrations = _posed(folder / "calibrated_sensor.json", mounts, _CALIBRATION)
    calibrations["sensor"] = _follow(folder, mounts, "sensor", sensor_rows)
    for row, mount in enumerate(mounts):
        if len(mount.camera_intrinsic) == 3:
            calibrations["intrinsic"][row] = mount.camera_intrinsic

    records, filenames = _records(folder, sample_rows, mount_rows)
    sensor = calibrations["sensor"][records["calibration"]]
    stream = samples["scene"][records["sample"]].astype(np.int64) * len(sensors) + sensor
    order = np.lexsort((records["time"], stream))
    records, sensor = records.take(order), sensor[order]
    keys = np.flatnonzero(records["is_key"])
    key_records = np.full((len(samples), len(sensors)), -1, np.int32)
    key_records[records["sample"][keys], sensor[keys]] = keys
    return {
        "channels": np.array([sensor.channel for sensor in sensors], str),
        "modalities": np.array([sensor.modality for sensor in sensors], str),
        "samples": samples,
        "calibrations": calibrations,
        "records": records,
        "filenames": filenames,
        "key_records": key_records,
        "stream_starts": np.searchsorted(stream[order], np.arange(len(read_scenes(folder)) * len(sensors) + 1)),
    }


def join_boxes(folder: Path) -> dict[str, np.ndarray]:
    """The annotated boxes, sorted by sample, and where each scene's begin."""
    sample_rows, samples = _samples(folder)
    instances: dict[str, int] = {}
    parts = []
    for rows in _blocks(folder, "sample_annotation", _Box):
        part = _posed(folder / "sample_annotation.json", rows, _BOX)
        part["sample"] = _follow(folder, rows, "sample", sample_rows)
        part["instance"] = [instances.setdefault(row.instance_token, len(instances)) for row in rows]
        part["size"] = _vectors(rows, "size", 3)
        parts.append(part)
    boxes = np.concatenate(parts)
    boxes = boxes.take(np.argsort(boxes["sample"], kind="stable"))
    scenes = np.arange(len(read_scenes(folder)) + 1)
    return {"boxes": boxes, "starts": np.searchsorted(samples["scene"][boxes["sample"]], scenes)}


def _samples(folder: Path) -> tuple[dict[str, int], np.ndarray]:
    """The key frames in order of scene and time, and each token's row."""
    rows = _rows(folder, "sample", _Sample)
    samples = np.zeros(len(rows), _SAMPLE)
    samples["scene"] = _follow(folder, rows, "scene", _row_numbers(read_scenes(folder)))
    samples["time"] = [row.timestamp for row in rows]
    order = np.lexsort((samples["time"], samples["scene"]))
    return _row_numbers([rows[row] for row in order]), samples[order]


def _records(folder: Path, sample_rows: dict[str, int], mount_rows: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """sample_data with each row's ego pose, and the UTF-8 file names end to end."""
    pose_rows: dict[str, int] = {}
    parts, count = [], 0
    for poses in _blocks(folder, "ego_pose", _Pose):
        pose_rows.update(_row_numbers(poses, count))
        parts.append(_posed(folder / "ego_pose.json", poses, np.dtype(_POSE)))
        count += len(poses)
    ego = np.concatenate(parts)

    parts, filenames = [], bytearray()
    for rows in _blocks(folder, "sample_data", _Record):
        part = np.zeros(len(rows), _RECORD)
        part["sample"] = _follow(folder, rows, "sample", sample_rows)
        part["calibration"] = _follow(folder, rows, "calibrated_sensor", mount_rows)
        part[["translation", "rotation"]] = ego.take(_follow(folder, rows, "ego_pose", pose_rows))
        for field, key in {"time": "timestamp", "is_key": "is_key_frame", "width": "width", "height": "height"}.items():
            part[field] = np.fromiter(map(attrgetter(key), rows), part.dtype[field], len(rows))
        names = [row.filename.encode() for row in rows]
        part["name_length"] = lengths = np.fromiter(map(len, names), np.int64, len(rows))
        part["name_start"] = len(filenames) + lengths.cumsum() - lengths
        filenames += b"".join(names)
        parts.append(part)
    if not filenames:
        raise InputError(f"{folder / 'sample_data.json'} lists no files. Unpack it again.")
    return np.concatenate(parts), np.frombuffer(filenames, np.uint8)


def _posed(path: Path, rows: list, dtype: np.dtype) -> np.ndarray:
    table = np.zeros(len(rows), dtype)
    table["translation"], table["rotation"] = _vectors(rows, "translation", 3), _vectors(rows, "rotation", 4)
    if (wrong := np.abs(np.linalg.norm(table["rotation"], axis=1) - 1) > 0.1).any():
        raise InputError(f"{path}: the rotation of {rows[wrong.argmax()].token} is not a unit quaternion. Correct it.")
    return table


def _vectors(rows: list, key: str, size: int) -> np.ndarray:
    return np.fromiter(chain.from_iterable(map(attrgetter(key), rows)), np.float64, len(rows) * size).reshape(-1, size)


def _row_numbers(rows: list, start: int = 0) -> dict[str, int]:
    return dict(zip(map(attrgetter("token"), rows), range(start, start + len(rows)), strict=True))


def _follow(folder: Path, rows: list, table: str, row_numbers: dict[str, int]) -> np.ndarray:
    """The rows of `table` that `rows` link to."""
    try:
        return np.fromiter(map(row_numbers.__getitem__, map(attrgetter(f"{table}_token"), rows)), np.int32, len(rows))
    except KeyError as token:
        raise InputError(
            f"{folder / table}.json has no row {token}, which another table links to. "
            "Unpack all the tables again from one archive."
        ) from None


def _rows[Row](folder: Path, table: str, row: type[Row]) -> list[Row]:
    with _reading(path := folder / f"{table}.json"):
        return msgspec.json.decode(path.read_bytes(), type=list[row])  # type: ignore[valid-type]


def _blocks[Row](folder: Path, table: str, row: type[Row]) -> Iterator[list[Row]]:
    """A table of flat rows, a block at a time, so that a gigabyte of JSON is never in memory at once."""
    decode = msgspec.json.Decoder(list[row]).decode  # type: ignore[valid-type]
    with _reading(path := folder / f"{table}.json"), path.open("rb") as file:
        text = b""
        while block := file.read(_BLOCK_BYTES):
            text += block
            if cut := _BETWEEN_ROWS.search(text, max(0, len(text) - 4096)):
                yield decode(text[: cut.start()] + b"}]")
                text = b"[" + text[cut.end() :]
        yield decode(text)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Unpack the data set's metadata archive there.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a whole nuScenes table ({error}). Unpack it again.") from None
