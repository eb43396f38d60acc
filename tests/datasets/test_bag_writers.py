"""Bags from other writers than `rosbags`: ROS 1's own `rosbag`, and the MCAP project's `mcap-ros2-support`."""

import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from mcap.exceptions import McapError
from mcap.reader import NonSeekingReader
from mcap.writer import CompressionType
from mcap_ros2.writer import Writer
from rigs import BagWriter, Messages, picture

from semodepth.datasets import open_dataset

SYSTEM_PYTHON = "/usr/bin/python3"


@pytest.fixture(scope="module")
def ros1_bags(tmp_path_factory):
    probe = [SYSTEM_PYTHON, "-E", "-c", "import rosbag, roslz4, nav_msgs, sensor_msgs, tf2_msgs"]
    if not Path(SYSTEM_PYTHON).exists() or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs Debian's python3-rosbag, -roslz4, -nav-msgs, -sensor-msgs and -tf2-msgs")
    folder = tmp_path_factory.mktemp("ros1")
    subprocess.run([SYSTEM_PYTHON, "-E", Path(__file__).with_name("ros1_recorder.py"), folder], check=True)
    return folder


@pytest.mark.parametrize("name", ["none.bag", "bz2.bag", "lz4.bag", "compressed", "killed.bag.active"])
def test_bags_that_ros1_wrote(ros1_bags, name):
    bag = open_dataset(ros1_bags / name)
    assert (len(bag), ["cut off" in problem for problem in bag.problems()]) == (20, [True] * ("killed" in name))
    for index, frame in enumerate(sample.frame for sample in bag.samples()):
        assert (frame.image.max(), frame.time_ns, frame.world_from_camera[0, 3]) == (
            index,
            10**12 + index * 10**8,
            index,
        )
        np.testing.assert_allclose(frame.returns.points, [(35, 24, 10), (45, 22.75, 20)], atol=1e-4)
        assert frame.returns.doppler.tolist() == [-3, -3]


class FoxgloveWriter(BagWriter):
    """The usual rig's messages, serialised and stored by `mcap-ros2-support`."""

    def __init__(self, writer):
        Messages.__init__(self)
        self.writer, self.schemas = writer, {}

    def write(self, topic, message, logged_ns=1):
        if (kind := message.__msgtype__) not in self.schemas:
            self.schemas[kind] = self.writer.register_msgdef(kind, self.store.generate_msgdef(kind, ros_version=2)[0])
        self.writer.write_message(topic, self.schemas[kind], plain(message), logged_ns)


def plain(value):
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.dtype == np.uint8 else value.tolist()
    if isinstance(value, list):
        return list(map(plain, value))
    return {key: plain(part) for key, part in vars(value).items()} if hasattr(value, "__msgtype__") else value


def foxglove_bag(path, frames, **options):
    with path.open("wb") as file, Writer(file, **options) as writer:
        bag = FoxgloveWriter(writer)
        bag.static_frames()
        for index in range(frames):
            bag.moment(index)
    return path


@pytest.mark.parametrize("compression", list(CompressionType))
def test_files_that_mcap_ros2_support_wrote(tmp_path, compression):
    bag = open_dataset(foxglove_bag(tmp_path / "a.mcap", 3, compression=compression, chunk_size=30_000))
    sample = bag.sample(2, truth=True)
    np.testing.assert_array_equal(sample.frame.image, picture(2))
    assert (len(bag), len(sample.frame.returns), len(sample.truth) > 100, bag.problems()) == (3, 40, True, [])


def test_a_cut_off_chunk_gives_frames_that_the_librarys_reader_loses(tmp_path):
    path = foxglove_bag(tmp_path / "a.mcap", 30)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    theirs = []
    with path.open("rb") as file, suppress(McapError):
        theirs.extend(NonSeekingReader(file).iter_messages("/camera/image_raw", log_time_order=False))
    assert len(open_dataset(path)) > len(theirs) + 10
