"""Files that releases wrote, from simulated data. Every release must open them: never write them anew."""

import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import semodepth
from semodepth.datasets import open_dataset

STORED = Path(__file__).parent / "version_2"


def test_the_paper_networks_weights_give_the_depth_that_they_gave():
    saved = np.load(STORED.parent / "version_1" / "frame.npz")
    frame = semodepth.Frame.from_arrays(saved["image"], saved["returns"], projected=True)
    depth = semodepth.load(STORED / "paper", "cpu", "fp32").predict(frame).depth
    np.testing.assert_allclose(depth, np.load(STORED / "paper.npy"), rtol=1e-3)


def test_the_light_networks_weights_give_the_depth_and_confidence_that_they_gave():
    """The geometry has constants beside its tensors, and stored weights rely on both."""
    prediction = semodepth.load(STORED / "light", "cpu", "fp32").predict(open_dataset(STORED / "rig").sample(1).frame)
    np.testing.assert_allclose([prediction.depth, prediction.confidence], np.load(STORED / "light.npy"), rtol=2e-3)


def test_a_stopped_run_recognises_its_data_and_resumes(cli, tmp_path, monkeypatch):
    for name in ("rig", "run"):
        shutil.copytree(STORED / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert "resumes after step 3 of 4" in cli("train", "-o", "run", "--resume", "--device", "cpu").err

    before, after = (load_file(folder / "run" / "checkpoint.safetensors") for folder in (STORED, tmp_path))
    assert before.keys() == after.keys()
    assert (before["step/head.conv.weight"], after["step/head.conv.weight"]) == (3, 4)
    assert 0 < np.abs(after["network/head.conv.weight"] - before["network/head.conv.weight"]).max() < 1e-3
