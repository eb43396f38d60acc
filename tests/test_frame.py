import cv2
import numpy as np
import pytest
from rigs import CALIBRATION, CAMERA, picture, scan, write_folder

from semodepth import Frame, InputError
from semodepth.geometry import invert
from semodepth.io.images import write_image

RADAR = CALIBRATION.extrinsic("radar")


@pytest.fixture
def files(tmp_path):
    write_folder(tmp_path, frames=1)
    return tmp_path / "image/0.png", tmp_path / "radar/0.pcd", tmp_path / "calib.yaml"


def test_files_and_arrays_give_one_frame(files):
    frame = Frame.from_files(*map(str, files))
    assert (len(frame.returns), frame.camera, frame.name) == (40, CAMERA, "0")
    for other in (
        Frame.from_arrays(picture(0), scan(0).xyz, files[2]),
        Frame.from_arrays(picture(0) / 255, scan(0).xyz.tolist(), camera=CAMERA.matrix, camera_from_radar=RADAR),
        Frame.from_arrays(picture(0), frame.returns.points, projected=True),
    ):
        np.testing.assert_array_equal(other.image, frame.image)
        np.testing.assert_allclose(other.returns.points, frame.returns.points, atol=1e-4)


def test_radar_follows_a_uniform_rescale_and_any_other_size_is_refused(files):
    whole = Frame.from_files(*files).returns.points
    write_image(files[0], cv2.resize(picture(0), (48, 32)))
    np.testing.assert_allclose(
        Frame.from_files(*files).returns.points, whole * (0.5, 0.5, 1) - (0.25, 0.25, 0), atol=1e-4
    )
    write_image(files[0], picture(0)[:48])
    with pytest.raises(InputError, match=r"96 x 64.*96 x 48"):
        Frame.from_files(*files)


def test_nothing_is_guessed(files):
    with pytest.raises(InputError, match=r"--calib.*--projected"):
        Frame.from_files(*files[:2])
    with pytest.raises(InputError, match="look like x, y, z"):
        Frame.from_files(*files[:2], projected=True)
    with pytest.raises(InputError, match="no camera_from_radar"):
        Frame.from_arrays(picture(0), scan(0).xyz, camera=CAMERA)
    with pytest.raises(InputError, match="inverted"):
        Frame.from_arrays(picture(0), scan(0).xyz, camera=CAMERA, camera_from_radar=invert(RADAR))


def test_returns_behind_the_camera_are_dropped_but_not_silently(caplog):
    frame = Frame.from_arrays(picture(0), -scan(0).xyz, CALIBRATION)
    assert len(frame.returns) == 0
    assert "none of the 40 radar returns is in view" in caplog.text


def test_a_planar_radar_has_no_elevation():
    assert Frame.from_arrays(picture(0), scan(0).xyz, CALIBRATION).returns.has_elevation.all()
    assert not Frame.from_arrays(picture(0), scan(0).xyz * (1, 1, 0), CALIBRATION).returns.has_elevation.any()


def test_a_frame_owns_what_it_was_given():
    points = np.rec.fromarrays([*scan(0).xyz.T, scan(0).rcs, scan(0).doppler], names="x,y,z,rcs,doppler")
    image, mask, pose = picture(0), np.zeros((64, 96), bool), np.eye(4)
    frame = Frame.from_arrays(image, points, CALIBRATION, time_ns=np.int64(5), world_from_camera=pose, mask=mask)
    image[:], points[:], mask[:], pose[:] = 0, 0, True, 0
    np.testing.assert_array_equal(frame.image, picture(0))
    np.testing.assert_array_equal(frame.scans["radar"].cloud.doppler, scan(0).doppler)
    assert (frame.time_ns, frame.mask.any(), frame.world_from_camera.trace()) == (5, False, 4)


def test_time_pose_and_mask_are_checked(files):
    assert Frame.from_files(*files, time_ns=7, mask=np.eye(32, 48)).mask.sum() == 4 * 32
    with pytest.raises(InputError, match="nanoseconds"):
        Frame.from_files(*files, time_ns=0.1)
    with pytest.raises(InputError, match="transposed"):
        Frame.from_files(*files, world_from_camera=RADAR.T)


def test_a_bare_camera_matrix_of_another_size_is_refused():
    with pytest.raises(InputError, match=r"95 x 63.*48 x 32.*Camera.from_matrix"):
        Frame.from_arrays(picture(0)[::2, ::2], scan(0).xyz, camera=CAMERA.matrix, camera_from_radar=RADAR)
    half = Frame.from_arrays(picture(0)[::2, ::2], scan(0).xyz, camera=CAMERA, camera_from_radar=RADAR)
    assert half.camera == CAMERA.resized(48, 32)


def test_a_data_frame_is_read_by_its_columns_names():
    class DataFrame:
        columns = ("azimuth_deg", "range")

        def to_records(self, index):
            return np.rec.fromarrays([[0.0], [20.0]], names=self.columns)

    assert Frame.from_arrays(picture(0), DataFrame(), CALIBRATION).scans["radar"].cloud.xyz.tolist() == [[20, 0, 0]]


def test_the_columns_that_were_used_are_logged(files, caplog):
    files[1].with_suffix(".csv").write_text("x,y,z,power,track\n20,0,0,3,1\n")
    with caplog.at_level("INFO", "semodepth"):
        Frame.from_files(files[0], files[1].with_suffix(".csv"), files[2])
    assert "position from x, y, z; strength from power; no Doppler; not used: track" in caplog.text
