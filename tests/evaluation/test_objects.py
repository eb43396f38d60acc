import runpy

import numpy as np
import pytest

from semodepth.datasets import Sample, Selection, open_dataset
from semodepth.evaluation import Scores
from semodepth.evaluation.objects import object_points
from semodepth.frame import Frame
from semodepth.geometry import Boxes, Camera, project_lidar

CAMERA = Camera(400, 200, 400, 400, 199.5, 99.5)


def test_objects_are_counted_by_their_median_ratio():
    centres = [(-3, 0, 10), (0, 0, 20), (9, 0, 30), (-10, 0, 70), (5, 0, 40)]  # one is too far, and one has 7 points
    poses = np.tile([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]], (5, 1, 1))
    poses[:, :3, 3] = centres
    row = np.linspace(-0.9, 0.9, 8)[:, None] * (1, 0, 0)
    sweep = np.concatenate([centre + row for centre in centres])[:-1]
    frame = Frame.from_arrays(np.zeros((200, 400), np.uint8), camera=CAMERA)
    sample = Sample(frame, project_lidar(sweep, np.eye(4), CAMERA), boxes=Boxes(poses, np.full((5, 3), 2)), sweep=sweep)
    scores = Scores()
    scores.add(sample, np.full((200, 400), 21, np.float32))
    assert scores.summary()["objects"] == {"count": 3, "within_10": 1 / 3, "missed": 1 / 3}


@pytest.mark.parametrize("name", ["nuscenes", "astyx", "motorway-night"])
def test_objects_are_the_scorecards(shared, name):
    tools, data = runpy.run_path(str(shared / "tools/frames.py")), shared / "data" / name
    scenes = ("scene-0916",) * (name == "nuscenes")
    shot = next(tools["nuscenes_shots"](data, *scenes) if scenes else tools["rig_shots"](data))
    sample = open_dataset(data, Selection(scenes=scenes)).sample(0, truth=True)
    ours, theirs = (
        sorted(each, key=lambda p: p[:, 2].sum()) for each in (dict(object_points(sample)).values(), shot.objects())
    )
    assert len(ours) == len(theirs) > 0
    np.testing.assert_allclose(np.concatenate(ours), np.concatenate(theirs), atol=1e-3)
