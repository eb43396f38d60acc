import cv2
import numpy as np
import pytest
from PIL import Image
from rigs import picture

from semodepth.errors import InputError
from semodepth.io.depth import read_depth, write_depth
from semodepth.io.images import as_rgb, read_image, read_mask, write_image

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


def test_a_narrow_range_or_a_hot_pixel_keeps_the_pictures_contrast():
    grey = RGB[..., 0].astype(np.uint16)
    np.testing.assert_array_equal(as_rgb(29000 + 2 * grey), GREY)
    ten_bits = grey * 4
    ten_bits[0, 0] = 65535
    np.testing.assert_array_equal(as_rgb(ten_bits)[1:], GREY[1:])


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"big_tiff": True}])
@pytest.mark.parametrize("orientation", [2, 3, 6])
def test_a_tiffs_orientation_is_not_applied_either(tmp_path, orientation, options):
    Image.fromarray(RGB).save(tmp_path / "a.tif", tiffinfo={274: orientation}, **options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), RGB)


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr", "HSV", "LA", "1"])
def test_a_pil_image_of_any_mode_gives_its_colours(mode):
    image = Image.fromarray(RGB).convert(mode)
    np.testing.assert_array_equal(as_rgb(image), image.convert("RGB"))


def test_a_very_long_image_is_refused(tmp_path):
    Image.new("L", (2_000_000, 2)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="65,535 a side"):
        read_image(tmp_path / "a.png")


def test_a_mask_may_be_painted_on_a_transparent_layer(tmp_path):
    layer = np.full((4, 4, 4), (255, 255, 255, 0), np.uint8)
    layer[3, :, 3] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), layer)
    assert read_mask(tmp_path / "mask.png").sum(axis=1).tolist() == [0, 0, 0, 4]
    cv2.imwrite(str(tmp_path / "mask.png"), layer * np.uint8([0, 0, 0, 1]))
    with pytest.raises(InputError, match="Paint the rig white"):
        read_mask(tmp_path / "mask.png")
