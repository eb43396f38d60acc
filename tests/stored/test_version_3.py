"""Files with low-rank updates of the encoder. Every release must open them: never write them anew."""

import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import semodepth
from semodepth.datasets import open_dataset

STORED = Path(__file__).parent / "version_3"
RIG = STORED.parent / "version_2" / "rig"


def test_the_weights_give_the_depth_and_confidence_that_they_gave():
    prediction = semodepth.load(STORED / "light", "cpu", "fp32").predict(open_dataset(RIG).sample(1).frame)
    np.testing.assert_allclose([prediction.depth, prediction.confidence], np.load(STORED / "light.npy"), rtol=2e-3)


def test_a_stopped_run_goes_on_training_the_encoder(cli, tmp_path, monkeypatch):
    for folder in (RIG, STORED / "run"):
        shutil.copytree(folder, tmp_path / folder.name)
    monkeypatch.chdir(tmp_path)
    assert "resumes after step 3 of 4" in cli("train", "-o", "run", "--resume", "--device", "cpu").err

    before, after = (load_file(folder / "run" / "checkpoint.safetensors") for folder in (STORED, tmp_path))
    assert before.keys() == after.keys()
    update = "encoder.vit.blocks.0.attn.qkv.up"
    assert (before[f"step/{update}"], after[f"step/{update}"]) == (3, 4)
    assert 0 < np.abs(after[f"network/{update}"] - before[f"network/{update}"]).max() < 1e-3
