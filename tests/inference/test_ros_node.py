import re
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
from rigs import CALIBRATION, picture, scan

import semodepth
from semodepth.inference.stream import Stream
from semodepth.io.calibration import write_calibration


def test_the_guides_node_publishes_depth_and_a_cloud(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/video.md").read_text(encoding="utf-8")
    code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1]
    depth, published, frames = np.full((64, 96), 10, np.float32), {}, []
    depth[:20] = 120

    class Node:
        def __init__(self, name):
            pass

        def create_publisher(self, kind, topic, depth):
            return SimpleNamespace(publish=published.setdefault(topic, []).append)

    ros = MagicMock(Node=Node, read_points=lambda radar: radar, create_cloud_xyz32=lambda header, xyz: xyz)
    ros.CvBridge().imgmsg_to_cv2 = lambda image, encoding: image.pixels
    ros.CvBridge().cv2_to_imgmsg = lambda pixels, encoding: SimpleNamespace(pixels=pixels)
    for name in {*re.findall(r"^(?:from|import) ([\w.]+)", code, re.MULTILINE)} - {"numpy", "semodepth"}:
        monkeypatch.setitem(sys.modules, name, ros)
    stream = Stream(lambda frame: frames.append(frame) or semodepth.Prediction(depth, None, 120))
    monkeypatch.setattr(semodepth, "load", lambda: SimpleNamespace(stream=lambda: stream))
    monkeypatch.chdir(tmp_path)
    write_calibration("calib.yaml", CALIBRATION)
    exec(code, {})

    on_pair = ros.ApproximateTimeSynchronizer().registerCallback.call_args.args[0]
    for nanosec in (0, 10**8):
        header = SimpleNamespace(stamp=SimpleNamespace(sec=5, nanosec=nanosec))
        on_pair(SimpleNamespace(header=header, pixels=picture(0)), scan(0).xyz)
    image, cloud = published["/camera/depth"][-1], published["/camera/points"][-1]
    assert frames[-1].time_ns == 5_100_000_000 and len(frames[-1].returns) and image.header is header
    assert image.pixels.dtype == np.float32 and np.isposinf(image.pixels[:20]).all()
    np.testing.assert_allclose(cloud[:, 2], 10, rtol=1e-3)
