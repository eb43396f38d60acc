"""Camera images."""

import struct
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from semodepth.errors import InputError
from semodepth.io.atomic import atomic_path
from semodepth.io.files import MB, about, read_bytes

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
MAX_PIXELS = 64_000_000
MAX_SIDE = 65_535
MAX_BYTES = 512 * MB
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
_ORIENTATION = 274  # the tag
_MOST_SAMPLED = 100_000


def read_image(path: Path | str) -> np.ndarray:
    """(H, W, 3) uint8 RGB, as the sensor stored it: calibrations know nothing of EXIF rotation."""
    with about(path):
        return decode_image(read_bytes(Path(path), MAX_BYTES))


def decode_image(encoded: bytes) -> np.ndarray:
    """The bytes of an image file to (H, W, 3) uint8 RGB."""
    return as_rgb(decode(encoded, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION))


def decode(encoded: bytes, flags: int) -> np.ndarray:
    """Decode with OpenCV, once the header has shown a size within the limit."""
    try:
        size = Image.open(BytesIO(encoded), formats=_FORMATS).size
    except Image.DecompressionBombError:
        raise InputError(f"the image is over the limit of {MAX_PIXELS:,} pixels. Scale it down.") from None
    except (OSError, ValueError):
        raise InputError(f"this is not a readable image. The formats are {', '.join(_FORMATS)}.") from None
    if size[0] * size[1] > MAX_PIXELS or max(size) > MAX_SIDE:
        raise InputError(
            f"{size[0]} x {size[1]} is over the limit of {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} a side. Scale it down."
        )
    pixels = cv2.imdecode(np.frombuffer(_without_tiff_orientation(encoded), np.uint8), flags)
    if pixels is None:
        raise InputError("the image is cut off or damaged. Copy or record it again.")
    return pixels


def as_rgb(image: ArrayLike) -> np.ndarray:
    """A PIL image, or grey, RGB or RGBA pixels of 8 or 16 bits or floats from 0 to 1, to (H, W, 3) uint8 RGB."""
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.atleast_3d(np.asarray(image))
    if np.ndim(image) not in (2, 3) or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise InputError(f"an image must have shape (H, W), (H, W, 3) or (H, W, 4), not {np.shape(image)}.")
    pixels = pixels[..., :3]
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2:
        pixels = _eight_bit_levels(pixels)[pixels]
    elif pixels.dtype.kind == "f" and 0 <= pixels.min() <= pixels.max() <= 1:
        pixels = np.rint(pixels * 255).astype(np.uint8)
    elif pixels.dtype != np.uint8:
        raise InputError(f"the image holds {pixels.dtype}. Convert it to uint8, uint16, or floats from 0 to 1.")
    return np.ascontiguousarray(pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2))


def _eight_bit_levels(pixels: np.ndarray) -> np.ndarray:
    """The uint8 for each 16-bit value. Cameras store 10, 12 or 14 bits in 16, and thermal ones use a sliver of those.

    An image that fills half of its bit depth keeps its tones. Any other is stretched. Hot and dead pixels do not count.
    """
    step = 1 + int((pixels.size / _MOST_SAMPLED) ** 0.5)
    values = np.sort(pixels[::step, ::step], axis=None)
    spared = min(max(pixels.shape[2], len(values) // 1000), len(values) // 8)
    darkest, brightest = int(values[spared]), int(values[-1 - spared])
    bits, levels = max(8, (brightest.bit_length() + 1) // 2 * 2), np.arange(2**16)
    if 0 < brightest - darkest < 2**bits / 2:
        return np.rint((levels - darkest) * (255 / (brightest - darkest))).clip(0, 255).astype(np.uint8)
    return (levels >> (bits - 8)).clip(0, 255).astype(np.uint8)


def _without_tiff_orientation(encoded: bytes) -> bytes:
    """OpenCV obeys a TIFF's orientation tag whatever its flags say, so the tag is set to upright."""
    if order := {b"II": "<", b"MM": ">"}.get(encoded[:2]):
        entry = struct.Struct(order + ("HHQH" if b"+" in encoded[2:4] else "HHIH"))  # BigTIFF's counts are longer
        for turned in range(2, 9):
            encoded = encoded.replace(entry.pack(_ORIENTATION, 3, 1, turned), entry.pack(_ORIENTATION, 3, 1, 1))
    return encoded


def read_mask(path: Path | str) -> np.ndarray:
    """(H, W) bool: where the image is neither black nor transparent."""
    with about(path):
        pixels = np.atleast_3d(decode(read_bytes(Path(path), MAX_BYTES), cv2.IMREAD_UNCHANGED))
        mask = np.asarray(pixels[..., :3].any(axis=2) & pixels[..., 3:].all(axis=2))
        if mask.all() or (pixels[..., 3:].size and np.ptp(pixels[..., 3]) and not mask.any()):
            raise InputError("this marks everything or nothing. Paint the rig white, and leave the rest black.")
        return mask


def mask_for(image: np.ndarray, mask: ArrayLike) -> np.ndarray:
    """A new (H, W) bool array of the image's size, from a mask of that size or a uniform rescale of it."""
    marked = np.asarray(mask) != 0
    if marked.ndim != 2 or not marked.size:
        raise InputError(f"a mask must have shape (H, W), not {marked.shape}.")
    (height, width), (rows, columns) = image.shape[:2], marked.shape
    if abs(width * rows - height * columns) > max(width, height, rows, columns):  # over a pixel
        raise InputError(f"the mask is {columns} x {rows}, but the image is {width} x {height}. Save both at one size.")
    return cv2.resize(marked.astype(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def encode_image(pixels: np.ndarray, suffix: str) -> bytes:
    """(H, W, 3) RGB or (H, W) grey pixels to the bytes of a file with this suffix."""
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels)[1].tobytes()


def write_image(path: Path | str, pixels: np.ndarray) -> None:
    """Write (H, W, 3) RGB or (H, W) grey pixels in the format of the path's suffix."""
    with atomic_path(Path(path)) as temporary:
        temporary.write_bytes(encode_image(pixels, temporary.suffix))
