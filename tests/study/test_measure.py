from types import SimpleNamespace

import numpy as np
import pytest

from semodepth.config import preset
from semodepth.datasets import open_dataset
from semodepth.simulation import write_rig
from semodepth.study.measure import MAP_SIZE, MOVED_BY, measure
from semodepth.study.plan import FAULTS


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "rig"
    write_rig(folder, range(3), width=128, height=64, sparse="planar")
    return [("streets", open_dataset(folder))]


def model_that_reaches(pixels):
    """Each return adds a hundredth of its log range to the log depth within so many pixels."""

    def predict(frame):
        rows, columns = np.indices(frame.image.shape[:2])
        near = np.hypot(columns[..., None] - frame.returns.points[:, 0], rows[..., None] - frame.returns.points[:, 1])
        depth = 10 * np.exp((near < pixels) @ np.log(frame.returns.points[:, 2], dtype=float) / 100)
        return SimpleNamespace(depth=depth, confidence=None)

    return SimpleNamespace(predict=predict, config=preset("paper"), device="cpu", precision="fp32")


def test_a_local_model_changes_nothing_far_from_a_wrong_return(streets):
    found = measure(model_that_reaches(6), streets)
    probes, influence = found.probes["streets"], np.array(found.influence)
    assert sum(probes["one return: change"]) > 0 and all(sum(probes[f"{fault}: change"]) > 0 for fault in FAULTS)
    for probe in ("one return", "range 10% long", "2 clusters of ghosts"):
        assert max(probes[f"{probe}: far change"]) < 1e-9
    column, row = np.array(MAP_SIZE) // 2
    assert influence[row, column] == pytest.approx(np.log(MOVED_BY) / 100, rel=1e-3)
    assert influence[row, column + 2] > 0 == influence[row, column + 5]  # a cell is two pixels


def test_a_global_model_changes_all_of_the_image(streets):
    found = measure(model_that_reaches(1000), streets)
    probes = found.probes["streets"]
    assert probes["one return: change"] == pytest.approx([np.log(MOVED_BY) / 100] * 3, rel=1e-3)
    assert sum(probes["one return: far change"]) > 0.7 * sum(probes["one return: change"])
