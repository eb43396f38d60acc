import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from rigs import CALIBRATION, mounted, write_bag, write_folder

from semodepth.geometry import invert
from semodepth.io.images import read_image

RADAR = CALIBRATION.extrinsic("radar")


def test_a_sound_rig_bag_and_image_pass_and_are_drawn(cli, tmp_path):
    rig = write_folder(tmp_path / "rig")
    one_image = rig / "image/0.png", "--radar", rig / "radar/0.pcd", "--calib", rig / "calib.yaml"
    for source in ((rig,), (write_bag(tmp_path),), one_image):
        done = cli("check", *source, "-o", tmp_path / "check.png", "--json")
        report = json.loads(done.out)
        assert (done.code, report["returns_in_view"], report["returns_scanned"], report["findings"]) == (0, 40, 40, [])
        assert all(test in " ".join(report["untested"]) for test in ("alignment", "mirroring", "elevation", "time"))
        assert read_image(report["picture"]).shape[1] == 1280


@pytest.mark.parametrize(
    ("changes", "finding"),
    [
        ({"camera_from": {**CALIBRATION.camera_from, "radar": invert(RADAR)}}, "camera_from_radar looks inverted"),
        (
            {"camera_from": {**CALIBRATION.camera_from, "lidar": mounted(z=0.3)}},
            "camera_from_lidar looks to be in body",
        ),
        ({"camera_from": {**CALIBRATION.camera_from, "radar": RADAR @ mounted(yaw=180)}}, "No radar return is in view"),
        ({"camera": replace(CALIBRATION.camera, fx=4, fy=4)}, "millimetres"),
        ({"camera": replace(CALIBRATION.camera, height=96)}, "96 x 96"),
    ],
)
def test_a_mistake_is_named_once(cli, tmp_path, changes, finding):
    write_folder(tmp_path, calibration=replace(CALIBRATION, **changes))
    done = cli("check", tmp_path, "-o", tmp_path / "check.png")
    assert (done.code, done.out.count("Problem:")) == (1, 1) and finding in done.out


def test_the_picture_never_replaces_an_input(cli, tmp_path):
    image = write_folder(tmp_path) / "image/0.png"
    before = image.read_bytes()
    assert cli("check", image, "-o", image).code == cli("check", tmp_path, "-o", image).code == 1
    assert image.read_bytes() == before


def test_a_radar_that_was_not_read_is_a_finding(cli, tmp_path):
    rig = write_folder(tmp_path / "rig")
    (rig / "radar").rename(rig / "radars")
    done = cli("check", rig, "-o", tmp_path / "check.png", "--json")
    assert done.code == 1 and "radars" in json.loads(done.out)["findings"][0]


def test_a_file_name_need_not_be_utf_8(cli, tmp_path):
    rig, name = write_folder(tmp_path / "rig"), os.fsdecode(b"caf\xe9")
    for folder in ("image", "radar", "lidar"):
        (path := next((rig / folder).glob("0.*"))).rename(path.with_stem(name))
    for source in (rig, rig / f"image/{name}.png"):
        assert cli("check", source, "-o", tmp_path / f"{name}.png").code == 0


def test_it_imports_neither_torch_nor_numba():
    code = "import sys, semodepth.rig; assert not {'torch', 'numba'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
