"""The camera that a calibration file or a CameraInfo describes, rectified or not."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from semodepth.errors import InputError
from semodepth.geometry import Camera
from semodepth.geometry.lenses import Lens
from semodepth.geometry.mistakes import rigid_mistake
from semodepth.io.documents import Document, plain_key
from semodepth.io.headers import words_of

KITTI_PROJECTION = ("P2", "P_rect_02")
_MATRIX = ("camera_matrix", "K", "intrinsic_matrix", "mtx", "camera_mat", "camera_intrinsic", "intrinsic")
_DISTORTION = ("distortion_coefficients", "distortion_coeffs", "dist_coeffs", "dist_coeff", "distortion", "dist", "D")
_MODEL = ("distortion_model", "dist_model")
_PROJECTION = ("projection_matrix", "P", *KITTI_PROJECTION)
_ROTATION = ("rectification_matrix", "R0_rect", "R_rect", "R_rect_00")
_SIZE = ("resolution", "image_size", "img_size", "S_rect_02")
KEYS = [*_MATRIX, *_DISTORTION, *_MODEL, *_PROJECTION, *_ROTATION, *_SIZE, "intrinsics", "camera_model", "R", "roi"]
KEYS += ["image_width", "image_height", "width", "height", "fisheye_model", "binning_x", "binning_y"]

_ABOUT_DISTORTION = re.compile(r"(un)?dist(?!ance).*|coef.*|radial|tangential|[kd]\d?|p[12]")
_LENSES: dict[str, Lens] = {
    **dict.fromkeys(("plumbbob", "radtan", "radialtangential", "none"), "plumb_bob"),
    **dict.fromkeys(("rationalpolynomial", "rational"), "rational_polynomial"),
    **dict.fromkeys(("equidistant", "equi", "fisheye", "kannalabrandt"), "equidistant"),
}
_COEFFICIENTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}
_MOST_SKEW = 0.002  # of the focal length: under a pixel at the edge of an ordinary image


class Intrinsics(NamedTuple):
    """An image's camera, and how the image's frame lies to the frames that extrinsics may end in."""

    camera: Camera
    is_rectified: bool
    rectified_from_raw: np.ndarray  # 4x4 of R, the turn that rectifying gives this camera
    baseline: np.ndarray  # (3,) metres from P: added to a point in a stereo pair's first rectified frame

    @property
    def image_from_own(self) -> np.ndarray:
        """4x4 from this camera's own optical frame."""
        return self.rectified_from_raw if self.is_rectified else np.eye(4)

    def image_from_first(self, first: "Intrinsics") -> np.ndarray:
        """4x4 from the optical frame of the stereo pair's first camera."""
        rectified_from_first = first.rectified_from_raw.copy()
        rectified_from_first[:3, 3] = self.baseline
        return rectified_from_first if self.is_rectified else self.rectified_from_raw.T @ rectified_from_first


def has_intrinsics(document: Document) -> bool:
    return has_projection(document) or document.find(*_MATRIX, "intrinsics") is not None


def has_projection(document: Document) -> bool:
    return document.find(*_PROJECTION) is not None


def intrinsics_of(document: Document, rectified: bool | None = None, *, seems_rectified: bool = False) -> Intrinsics:
    """`rectified` is what the user stated of the image. Where that is None, `seems_rectified` decides."""
    if document.find("P2") and document.find("P1") and document.find("R2", "Q"):
        raise InputError(
            "this is OpenCV's calibration of a stereo pair. Keep one camera's, as camera_matrix and "
            "distortion_coefficients, or as projection_matrix and rectification_matrix for its rectified images."
        )
    size = document.numbers(*_SIZE, counts=(2,))
    width, height = (_whole(document, f"image_{side}", side) for side in ("width", "height"))
    if size is not None:
        width, height = int(size[0]), int(size[1])
    matrix = _camera_matrix(document)
    projection = document.numbers(
        *(_PROJECTION if matrix is None else _PROJECTION[:2]), counts=(12,)
    )  # p2 may be a lens's
    projection = projection.reshape(3, 4) if projection is not None and projection.any() else None
    if matrix is None and (projection is None or rectified is False or (rectified is None and _distorts(document))):
        raise InputError(
            f"there is no camera_matrix (ROS, OpenCV), cam0 (Kalibr) or P2 (KITTI) among the keys "
            f"{', '.join(document.entries)[:200]}. Add the camera's intrinsics."
        )
    if projection is None and (rectified or (rectified is None and seems_rectified)) and _distorts(document):
        raise InputError(
            f"the images {'are' if rectified else 'seem to be'} rectified, but there is distortion and no "
            "projection_matrix. Add that, or remove the distortion if undistorting kept the camera matrix, "
            "or add `rectified: false`."
        )
    if projection is not None and (matrix is None or (seems_rectified if rectified is None else rectified)):
        camera, is_rectified = camera_of(projection[:, :3], width, height), True
    else:
        camera, is_rectified = camera_of(matrix, width, height, *_lens(document)), False
    baseline = np.zeros(3) if projection is None else np.linalg.pinv(projection[:, :3]) @ projection[:, 3]
    turn = _rectification(document) if is_rectified or baseline.any() else np.eye(4)
    return Intrinsics(_windowed(camera, document), is_rectified, turn, baseline)


def camera_of(
    matrix: ArrayLike | None, width: int, height: int, lens: Lens = "pinhole", distortion: tuple[float, ...] = ()
) -> Camera:
    """From a 3x3 camera matrix, which must have next to no skew."""
    values = np.asarray(matrix, np.float64).ravel()
    camera = Camera.from_matrix(values, width, height, lens, distortion)
    if abs(values[1]) > _MOST_SKEW * abs(camera.fy):
        raise InputError(f"the camera matrix has a skew of {values[1]:g}, which is not supported. Calibrate with none.")
    return camera


def ros_distortion(camera: Camera) -> tuple[str, np.ndarray]:
    """ROS's name for the lens, and the full list of its coefficients."""
    model = "plumb_bob" if camera.lens == "pinhole" else camera.lens
    return model, np.append(camera.distortion, np.zeros(8))[: _COEFFICIENTS[model]]


def _whole(document: Document, *names: str) -> int:
    number = document.numbers(*names, counts=(1,))
    if number is not None and (number[0] < 0 or number[0] % 1):
        raise InputError(f"{document.find(*names)} must be a whole number of pixels, not {number[0]:g}.")
    return 0 if number is None else int(number[0])


def _camera_matrix(document: Document) -> ArrayLike | None:
    if (model := document.text("camera_model")) not in ("", "pinhole"):
        raise InputError(f"the {model!r} camera model is not supported. Calibrate as pinhole-radtan or pinhole-equi.")
    if document.find(*_MATRIX) or (intrinsics := document.numbers("intrinsics", counts=(4, 9))) is None:
        return document.numbers(*_MATRIX, counts=(9,))
    fx, fy, cx, cy = intrinsics[:4]
    return intrinsics if len(intrinsics) == 9 else [fx, 0, cx, 0, fy, cy, 0, 0, 1]


def _rectification(document: Document) -> np.ndarray:
    names = (*_ROTATION, "R") if document.find("P") else _ROTATION  # beside P, as in a CameraInfo
    turn, values = np.eye(4), document.numbers(*names, counts=(9,))
    if values is not None and values.any():
        turn[:3, :3] = values.reshape(3, 3)
    if mistake := rigid_mistake(document.find(*names) or "", turn):
        raise InputError(mistake)
    return turn


def _distorts(document: Document) -> bool:
    values = document.numbers(*_DISTORTION)
    return values is not None and bool(values.any())


def _lens(document: Document) -> tuple[Lens, tuple[float, ...]]:
    known = set(map(plain_key, KEYS)) - {"p2"}
    for key in document.entries:
        is_strange = plain_key(key) not in known and any(map(_ABOUT_DISTORTION.fullmatch, words_of(key)))
        if is_strange and document.holds_a_number(key):
            raise InputError(
                f"{key} looks like lens distortion, but is not a key that is read. Give all the coefficients as "
                "distortion_coefficients: [k1, k2, p1, p2, k3], and remove it."
            )
    values = document.numbers(*_DISTORTION)
    coefficients = () if values is None else tuple(values.tolist())
    stated = document.text(*_MODEL) or {"1": "fisheye", "0": "radtan"}.get(document.text("fisheye_model"))
    if stated and plain_key(stated) not in _LENSES:
        raise InputError(f"the {stated!r} distortion model is not supported. Use {', '.join(_COEFFICIENTS)}.")
    lens = _LENSES[plain_key(stated)] if stated else "rational_polynomial" if len(coefficients) > 5 else "plumb_bob"
    if lens != "equidistant" and not any(coefficients):
        return "pinhole", ()
    if not stated and len(coefficients) == 4:
        raise InputError(
            "four distortion coefficients fit two lens models. "
            "Add `distortion_model: plumb_bob`, or `distortion_model: equidistant` for a fisheye."
        )
    count = _COEFFICIENTS[lens]
    if len(coefficients) not in (0, 4, 5, 8, 12, 14) or any(coefficients[count:]):
        raise InputError(
            f"a {lens} lens has {count} distortion coefficients, but there are {len(coefficients)}. "
            "Look for the wrong distortion_model or a decimal comma."
        )
    return lens, coefficients[:count]


def _windowed(camera: Camera, document: Document) -> Camera:
    """Apply ROS's region of interest and binning."""
    roi = [_whole(document.section("roi"), key) for key in ("x_offset", "y_offset", "width", "height")]
    if all(roi[2:]):
        camera = camera.cropped(*roi)
    across, down = (max(1, _whole(document, key)) for key in ("binning_x", "binning_y"))
    if across * down == 1 or camera.width < across or camera.height < down:
        return camera
    width, height = camera.width // across, camera.height // down
    return replace(camera, width=width * across, height=height * down).resized(width, height)
