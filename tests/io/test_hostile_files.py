"""Whatever a file holds, a reader gives a result or an `InputError`, in little memory."""

import os
import struct
import subprocess
import sys
import zlib
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from pypcd4 import Encoding, PointCloud
from rigs import CALIBRATION, picture, scan, write_bag

from semodepth import Frame
from semodepth.datasets import open_dataset
from semodepth.errors import InputError
from semodepth.io.bags.files import bag_files
from semodepth.io.calibration import write_calibration
from semodepth.io.clouds import read_cloud
from semodepth.io.frame_tables import read_boxes, read_poses, read_times
from semodepth.io.images import write_image

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 100))
WORDS = [b"-1", b"0", b"1e999", b"nan", b"9" * 12, b"\xff" * 4, b"\0" * 4, b"\xff\xff\xff\x7f", b"*a", b"!!x", b"~"]
WORDS += [bytes([character]) for character in b"\n\r\t ,;:\"'[]{}#-_<>"]


def mutations(content, rounds):
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        data = bytearray(content)
        for _ in range(rng.integers(1, 4)):
            at, word = int(rng.random() ** 2 * len(data)), WORDS[rng.integers(len(WORDS))]
            span, replacement = [(len(word), word), (1, rng.bytes(1)), (0, word), (9, b""), (len(data), b"")][
                rng.choice(5, p=[0.4, 0.3, 0.1, 0.1, 0.1])
            ]
            data[at : at + span] = replacement
        yield bytes(data)


@pytest.fixture
def files(tmp_path):
    xyz = scan(0, 20).xyz
    write_image(tmp_path / "image.png", picture(0))
    write_image(tmp_path / "image.jpg", picture(0))
    write_calibration(tmp_path / "calib.yaml", CALIBRATION)
    numbers = {"P2": CALIBRATION.camera.matrix @ np.eye(3, 4), "Tr_velo_to_cam": CALIBRATION.extrinsic("radar")[:3]}
    lines = {key: " ".join(map(str, matrix.ravel().round(3))) for key, matrix in numbers.items()}
    (tmp_path / "calib.txt").write_text("".join(f"{key}: {line}\n" for key, line in lines.items()))
    (tmp_path / "calib.xml").write_text(f"<a>{''.join(f'<{k}><data>{v}</data></{k}>' for k, v in lines.items())}</a>")
    for encoding in ("ascii", "binary", "binary_compressed"):
        PointCloud.from_xyz_points(xyz.round()).save(tmp_path / f"{encoding}.pcd", Encoding(encoding))
    np.save(tmp_path / "radar.npy", xyz)
    xyz.tofile(tmp_path / "radar.bin")
    np.savetxt(tmp_path / "radar.csv", xyz[:4], "%.2f", ",", header="x,y,z", comments="")
    return tmp_path


@pytest.mark.parametrize(
    "name",
    "image.png image.jpg calib.yaml calib.txt calib.xml radar.npy radar.bin radar.csv "  # noqa: SIM905
    "ascii.pcd binary.pcd binary_compressed.pcd".split(),
)
def test_fuzzed_files(files, name):
    paths = {"image": files / "image.png", "radar": files / "radar.npy", "calib": files / "calib.yaml"}
    paths[name[:5] if name[:5] in paths else "radar"] = path = files / name
    assert len(Frame.from_files(**paths).returns) > 0
    for content in mutations(path.read_bytes(), ROUNDS):
        path.write_bytes(content)
        with suppress(InputError):
            assert np.isfinite(Frame.from_files(**paths).returns.points).all()


@pytest.mark.parametrize("kind", ["bag", "bag-lz4", "mcap", "mcap-storage", "sqlite3", "sqlite3-file"])
def test_fuzzed_bags(tmp_path, kind, monkeypatch):
    monkeypatch.setattr("rigs.picture", lambda seed: picture(seed)[:4, :6])  # so that most bytes are structure
    monkeypatch.setattr("rigs.scan", lambda seed, count=0: scan(seed, 3))
    (path,) = bag_files(write_bag(tmp_path, kind, frames=2))
    assert len(open_dataset(path).sample(1).frame.returns) == 3
    for content in mutations(path.read_bytes(), ROUNDS):
        path.write_bytes(content)
        with suppress(InputError):
            bag = open_dataset(path)
            for index in range(len(bag)):
                with suppress(InputError):
                    assert np.isfinite(bag.sample(index, truth=True).frame.returns.points).all()


CAPPED = """
import resource, sys
from pathlib import Path
from semodepth.datasets.bag import Bag
from semodepth.errors import InputError
from semodepth.io import calibration, clouds, images, pcd
from semodepth.io.bags import recording
mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 400 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
readers = {".png": images.read_image, ".yaml": calibration.read_calibration, ".bag": Bag, ".mcap": Bag}
for path in Path(sys.argv[1]).iterdir():
    try:
        readers.get(path.suffix, clouds.read_cloud)(path)
    except InputError as error:
        print(path.name in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_oversized_files_and_lying_headers_are_refused_under_a_memory_cap(tmp_path):
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 {}\nWIDTH 1\nPOINTS {}\nDATA {}\n"
    size = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    laughs = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(30))
    chunk = struct.pack("<BQQQQII4sQ", 6, 50, 0, 0, 2**40, 0, 4, b"zstd", 2**40)
    contents = {
        "points.pcd": header.format(1, 10**12, "binary").encode(),
        "ascii.pcd": header.format(1, 10**7, "ascii").encode() + b"1 2 3\n",
        "count.pcd": header.format(10**10, 1, "binary").encode(),
        "packed.pcd": header.format(1, 1, "binary_compressed").encode() + b"\xff" * 20,
        "shape.npy": b"\x93NUMPY\x01\x00\x50\x00"
        + b"{'descr':'<f4','fortran_order':False,'shape':(9999999999,3)}".ljust(80),
        "size.png": b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + size + struct.pack(">II", zlib.crc32(size), 0) + b"IDAT",
        "laughs.yaml": f"a0: &a0 [1]\n{laughs}camera_matrix: *a30".encode(),
        "deep.yaml": b"a: " + b"[" * 500_000,
        "rows.csv": b"1,1,1\n" * 2_000_000,
        "wide.csv": b"1," * 5_000_000,
        "header.bag": b"#ROSBAG V2.0\n" + b"\xff" * 50,
        "chunk.mcap": b"\x89MCAP0\r\n" + chunk,
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for suffix in ("pcd", "csv", "npy", "bin", "png", "yaml", "bag"):
        with (tmp_path / f"huge.{suffix}").open("wb") as file:
            file.truncate(2**33)
    done = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["True"] * (len(contents) + 7)), done.stderr


@pytest.mark.parametrize(
    ("read", "content"),
    [
        (partial(read_times, stems={"0", "1"}), b"frame,seconds,camera\n0,1.5,a\n1,2.25,a\n"),
        (partial(read_poses, stems={"0", "1"}), b"frame,x,y,z,qw,qx,qy,qz\n0,1,2,3,1,0,0,0\n1,1,2,4,0,1,0,0\n"),
        (read_boxes, b"x,y,z,length,width,height,qw,qx,qy,qz\n1,2,3,4,2,1.5,1,0,0,0\n"),
        (read_cloud, b"range (m),azimuth_deg,elevation,v_r\n10,20,3,1\n30,-9,0,2\n"),
    ],
    ids=["times", "poses", "boxes", "polar"],
)
def test_fuzzed_tables(tmp_path, read, content):
    (path := tmp_path / "a.csv").write_bytes(content)
    assert read(path)
    for mutated in mutations(content, ROUNDS):
        path.write_bytes(mutated)
        with suppress(InputError):
            read(path)
