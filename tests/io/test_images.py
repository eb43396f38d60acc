import cv2
import numpy as np
import pytest
from PIL import Image
from rigs import picture

from semodepth.errors import InputError
from semodepth.io.depth import read_depth, write_depth
from semodepth.io.images import read_image, write_image

RGB = picture(0)
BGR, GREY = RGB[..., ::-1], RGB[..., :1].repeat(3, axis=2)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (BGR, RGB),
        (np.dstack([BGR, RGB[..., 0]]), RGB),
        (RGB[..., 0], GREY),
        (BGR.astype(np.uint16) * 257, RGB),
        (RGB[..., 0].astype(np.uint16) * 16, GREY),
    ],
    ids=["rgb", "rgba", "grey", "16 bits", "12 bits in 16"],
)
def test_any_png_becomes_rgb(tmp_path, stored, expected):
    cv2.imwrite(str(tmp_path / "a.png"), stored)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), expected)


def test_exif_rotation_is_not_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=exif)
    assert read_image(tmp_path / "a.jpg").shape == RGB.shape


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_cut_off_image_is_refused(tmp_path, name):
    write_image(path := tmp_path / name, RGB)
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputError, match=f"{name}.*cut off"):
        read_image(path)


def test_a_depth_png_never_wraps(tmp_path):
    write_depth(tmp_path / "a.png", np.array([[1.5, 70, 256, 300, np.inf, np.nan, -1]]))
    assert read_depth(tmp_path / "a.png").tolist() == [[1.5, 70, *[65535 / 256] * 3, 0, 0]]


def test_an_eight_bit_png_is_not_depth(tmp_path):
    write_image(tmp_path / "a.png", RGB[..., 0])
    with pytest.raises(InputError, match="16-bit"):
        read_depth(tmp_path / "a.png")
