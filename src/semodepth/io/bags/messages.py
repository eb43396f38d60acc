"""ROS messages as arrays."""

import re
import struct
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from semodepth.errors import InputError
from semodepth.io.columns import Fields
from semodepth.io.documents import Document
from semodepth.io.images import MAX_PIXELS, as_rgb, decode_image

IMAGES = ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
CAMERA_INFO = "sensor_msgs/CameraInfo"
RADAR_SCAN, RADAR_TRACKS = "radar_msgs/RadarScan", "radar_msgs/RadarTracks"
CLOUDS = ("sensor_msgs/PointCloud2", "sensor_msgs/PointCloud", RADAR_SCAN, RADAR_TRACKS)
ODOMETRY = "nav_msgs/Odometry"
TRANSFORMS = ("tf2_msgs/TFMessage", "tf/tfMessage")

_RETURN_FIELDS = ("range", "azimuth", "elevation", "doppler_velocity", "amplitude")
_TRACK_FIELDS = (
    "uint8[16] uuid",
    "geometry_msgs/Point position",
    *(f"geometry_msgs/Vector3 {name}" for name in ("velocity", "acceleration", "size")),
    "uint16 classification",
    *(f"float32[6] {name}_covariance" for name in ("position", "velocity", "acceleration", "size")),
)
_DEFINITIONS = {
    "radar_msgs/msg/RadarTrack": "\n".join(_TRACK_FIELDS),
    "radar_msgs/msg/RadarTracks": "std_msgs/Header header\nradar_msgs/RadarTrack[] tracks",
    "radar_msgs/msg/RadarReturn": "\n".join(f"float32 {name}" for name in _RETURN_FIELDS),
    "radar_msgs/msg/RadarScan": "std_msgs/Header header\nradar_msgs/RadarReturn[] returns",
    **dict.fromkeys(("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"), "geometry_msgs/TransformStamped[] transforms"),
}
_POINT_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))
# OpenCV names a Bayer pattern by its second row and column, and ROS by its first.
_BAYER = {"rggb": cv2.COLOR_BayerBG2RGB, "bggr": cv2.COLOR_BayerRG2RGB}
_BAYER |= {"gbrg": cv2.COLOR_BayerGR2RGB, "grbg": cv2.COLOR_BayerGB2RGB}
_YUV422 = dict.fromkeys(("uyvy", "yuv422"), cv2.COLOR_YUV2RGB_UYVY)
_YUV422 |= dict.fromkeys(("yuyv", "yuv422_yuy2"), cv2.COLOR_YUV2RGB_YUY2)
_YUV420 = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_LAYOUTS = {"mono": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, **{f"bayer_{pattern}": 1 for pattern in _BAYER}}
_OPENCV_LAYOUTS = {"1": "mono", "3": "bgr", "4": "bgra"}


class Channel(NamedTuple):
    topic: str
    kind: str  # the type without "/msg", as in sensor_msgs/Image
    ros1: bool  # else the serialisation is ROS 2's CDR


@cache
def typestore(*, ros1: bool) -> Any:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name, definition in _DEFINITIONS.items():
        store.register(get_types_from_msg(definition, name))
    return store


def deserialise(data: bytes, channel: Channel) -> Any:
    from rosbags.serde import SerdeError

    store, kind = typestore(ros1=channel.ros1), channel.kind.replace("/", "/msg/")
    try:
        return (store.deserialize_ros1 if channel.ros1 else store.deserialize_cdr)(memoryview(data), kind)
    except (SerdeError, IndexError, OverflowError):
        raise InputError(f"the message is not a whole {channel.kind}.") from None


def header_of(data: bytes, channel: Channel) -> tuple[int, str]:
    """A message's stamp in nanoseconds and its frame, without deserialising the rest."""
    order = "<" if channel.ros1 or data[1] else ">"
    seconds, nanoseconds, length = struct.unpack_from(f"{order}iII", data, 4)
    if length > min(1024, len(data) - 16) or not (channel.ros1 or data[:2] in (b"\0\0", b"\0\1")):
        raise ValueError("not a header")
    return seconds * 10**9 + nanoseconds, frame_name(data[16 : 16 + length].decode().rstrip("\0"))


def stamp_of(header: Any) -> int:
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def frame_name(frame_id: str) -> str:
    return frame_id.lstrip("/")


def image_of(message: Any) -> np.ndarray:
    """An Image or CompressedImage as (H, W, 3) uint8 RGB."""
    if hasattr(message, "format"):
        image = decode_image(message.data.tobytes())
        mosaic = re.match(r"bayer_(\w{4})\d+(?!.*compressed (bgr|rgb))", message.format)
        grey = mosaic and mosaic[1] in _BAYER and np.array_equal(image[..., 0], image[..., 2])
        return cv2.cvtColor(image[..., 0].copy(), _BAYER[mosaic[1]]) if mosaic and grey else image
    height, width, encoding = message.height, message.width, message.encoding.lower()
    if not (min(height, width) > 1 and height * width <= MAX_PIXELS):
        raise InputError(f"an image of {width} x {height} is empty or over the limit of {MAX_PIXELS:,} pixels.")
    if encoding in _YUV422 and width % 2 == 0:
        return cv2.cvtColor(_rows(message, height, 2 * width).reshape(height, width, 2), _YUV422[encoding])
    if encoding in _YUV420 and width % 2 == height % 2 == 0:
        return cv2.cvtColor(_rows(message, height * 3 // 2, width), _YUV420[encoding])
    if encoding == "nv24":
        planes = _rows(message, 3 * height, message.step)
        luma, chroma = planes[:height, :, None], planes[height:].reshape(height, -1, 2)
        return cv2.cvtColor(np.dstack([luma, chroma[..., ::-1]])[:, :width].copy(), cv2.COLOR_YCrCb2RGB)
    match = re.fullmatch(rf"({'|'.join(_LAYOUTS)})(8|16)|(8|16)uc([134])", encoding)
    if not match:
        raise InputError(f"the image encoding {message.encoding[:40]!r} is not supported. Record rgb8, or JPEG.")
    layout, size = match[1] or _OPENCV_LAYOUTS[match[4]], int(match[2] or match[3]) // 8
    values = _rows(message, height, width * _LAYOUTS[layout] * size).view(
        f"{'>' if message.is_bigendian else '<'}u{size}"
    )
    image = as_rgb(values.reshape(height, width, -1))
    if layout.startswith("bayer"):
        return cv2.cvtColor(image[..., 0].copy(), _BAYER[layout[-4:]])
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if layout.startswith("bgr") else image


def fields_of_message(message: Any) -> Fields:
    """The columns of any of `CLOUDS`."""
    if hasattr(message, "tracks"):
        vectors = [_columns([getattr(track, part) for track in message.tracks]) for part in ("position", "velocity")]
        return dict(zip(("x", "y", "z", "vx", "vy", "vz"), np.concatenate(vectors), strict=True))
    if hasattr(message, "channels"):
        extras = {channel.name or f"unnamed {n}": channel.values for n, channel in enumerate(message.channels, 4)}
        extras = {name: values for name, values in extras.items() if len(values) == len(message.points)}
        return extras | dict(zip("xyz", _columns(message.points), strict=True))
    if hasattr(message, "returns"):
        table = np.array([[getattr(point, name) for name in _RETURN_FIELDS] for point in message.returns])
        names = ("range", "azimuth_rad", "elevation_rad", *_RETURN_FIELDS[3:])
        return dict(zip(names, table.reshape(-1, len(names)).T, strict=True))
    height, width, step = message.height, message.width, message.point_step
    if height * width == 0:
        return {name: np.empty(0) for name in [field.name for field in message.fields] or "xyz"}
    order, strides = ">" if message.is_bigendian else "<", (max(message.row_step, width * step), step)
    fields = {}
    for field in message.fields:
        dtype = np.dtype(order + _POINT_TYPES.get(field.datatype, "u1"))
        if field.offset + dtype.itemsize > step or (height - 1) * strides[0] + width * step > len(message.data):
            raise InputError(f"the cloud promises {height * width:,} points, more than its data holds.")
        if field.datatype in _POINT_TYPES:
            column = np.ndarray((height, width), dtype, message.data, field.offset, strides)
            fields[field.name] = column.reshape(-1)
    return fields


def document_of(info: Any) -> Document:
    """A CameraInfo as the calibration file that it came from."""
    entries = {key.lower(): np.asarray(value).tolist() for key, value in vars(info).items()}
    return Document({**entries, "roi": vars(info.roi)})


def _columns(vectors: list[Any]) -> np.ndarray:
    return np.array([(vector.x, vector.y, vector.z) for vector in vectors], np.float64).reshape(-1, 3).T


def _rows(message: Any, count: int, used_bytes: int) -> np.ndarray:
    if message.step < max(used_bytes, message.width) or len(message.data) < count * message.step:
        raise InputError(f"the image holds too few bytes for {message.width} x {message.height} {message.encoding}.")
    return message.data[: count * message.step].reshape(count, -1)[:, :used_bytes]
