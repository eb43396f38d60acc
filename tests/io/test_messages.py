from dataclasses import astuple

import cv2
import numpy as np
import pytest
from rigs import CAMERA, Messages, picture, scan

from semodepth.errors import InputError
from semodepth.io.bags.messages import document_of, fields_of_message, image_of
from semodepth.io.columns import cloud_from_fields
from semodepth.io.images import encode_image
from semodepth.io.intrinsics import intrinsics_of

ROS = Messages()
RGB = picture(0)
ORANGE = np.full((8, 12, 3), (200, 120, 40), np.uint8)


@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("rgb8", RGB),
        ("bgr8", RGB[..., ::-1]),
        ("8UC3", RGB[..., ::-1]),
        ("bgra8", RGB[..., [2, 1, 0, 0]]),
        ("rgba16", RGB[..., [0, 1, 2, 0]].astype("<u2") * 256),
        ("rgb16", (RGB.astype("u2") * 256).astype(">u2")),
    ],
)
def test_colour_encodings_with_padded_rows(encoding, pixels):
    np.testing.assert_array_equal(image_of(ROS.image(0, pixels, encoding=encoding, padding=6)), RGB)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns_keep_their_colours(pattern):
    mosaic = np.tile(ORANGE[0, 0, ["rgb".index(colour) for colour in pattern]].reshape(2, 2), (4, 6))
    np.testing.assert_array_equal(image_of(ROS.image(0, mosaic, encoding=f"bayer_{pattern}8")), ORANGE)
    compressed = ROS.compressed(0, encode_image(mosaic, ".png"), kind=f"bayer_{pattern}8; png compressed")
    np.testing.assert_array_equal(image_of(compressed), ORANGE)


def test_yuv_encodings():
    y, u, _, v = cv2.cvtColor(ORANGE, cv2.COLOR_RGB2YUV_YUY2).ravel()[:4]
    luma, full = np.full((8, 12), y), cv2.cvtColor(ORANGE, cv2.COLOR_RGB2YCrCb)[0, 0]
    stored = {
        "yuv422": np.tile([[u, y], [v, y]], (8, 6, 1)),
        "yuyv": np.tile([[y, u], [y, v]], (8, 6, 1)),
        "nv21": np.vstack([luma, np.tile([v, u], (4, 6))]),
        "nv24": np.vstack([np.full((8, 12), full[0]), np.tile(full[:0:-1], (16, 6))]),
    }
    for encoding, pixels in stored.items():
        np.testing.assert_allclose(image_of(ROS.image(0, pixels, encoding=encoding, height=8)), ORANGE, atol=2)


def test_a_compressed_images_first_word_is_not_its_payload():
    message = ROS.compressed(0, encode_image(RGB, ".png"), kind="bayer_rggb8; png compressed bgr8")
    np.testing.assert_array_equal(image_of(message), RGB)


def test_an_organised_big_endian_cloud_with_padding():
    layout = np.dtype(
        {"names": ["y", "x", "rcs"], "formats": [">f8", ">f4", "i1"], "offsets": [0, 8, 13], "itemsize": 16}
    )
    rows = np.zeros((2, 3), layout)  # the third point of each row is padding
    rows["x"], rows["y"], rows["rcs"] = [[1, 2, 0], [3, 4, 0]], 5, -7
    fields = [ROS.make("sensor_msgs/PointField", *field, 1) for field in [("y", 0, 8), ("x", 8, 7), ("rcs", 13, 1)]]
    data = np.frombuffer(rows.tobytes(), np.uint8)
    message = ROS.make("sensor_msgs/PointCloud2", ROS.header(0, ""), 2, 2, fields, True, 16, 48, data, False)
    cloud = cloud_from_fields(fields_of_message(message))
    assert (cloud.xyz.tolist(), cloud.rcs.tolist()) == ([[x, 5, 0] for x in (1, 2, 3, 4)], [-7] * 4)
    message.width = 2**31
    with pytest.raises(InputError, match="promises"):
        fields_of_message(message)


def test_a_radar_scan():
    cloud = cloud_from_fields(fields_of_message(ROS.radar_scan(0, scan(0), "radar")))
    np.testing.assert_allclose(np.c_[cloud.xyz, cloud.rcs, cloud.doppler], np.c_[*astuple(scan(0))[:3]], atol=1e-4)


@pytest.mark.parametrize("ros1", [False, True])
def test_camera_info_with_a_window_and_binning(ros1):
    camera = intrinsics_of(document_of(Messages(ros1).info(0, binning=2, roi=(8, 4, 40, 80)))).camera
    assert camera == CAMERA.cropped(8, 4, 80, 40).resized(40, 20)
