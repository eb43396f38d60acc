"""Files that releases wrote, from simulated data. Every release must open them: never write them anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from safetensors.numpy import load_file

import semodepth
from semodepth.datasets import open_dataset
from semodepth.nn.light.points import Points
from semodepth.nn.light.screen import GhostScreen
from semodepth.simulation import write_rig
from semodepth.simulation.nuscenes import write_nuscenes
from semodepth.training import train
from semodepth.training.folder import RunFolder

STORED = Path(__file__).parent / "version_1"


@pytest.mark.parametrize("network", ["full", "light"])
def test_weights_give_the_depth_that_they_gave(network):
    saved = np.load(STORED / "frame.npz")
    frame = semodepth.Frame.from_arrays(saved["image"], saved["returns"], projected=True)
    depth = semodepth.load(STORED / network, "cpu", "fp32").predict(frame).depth
    np.testing.assert_allclose(depth, saved[network], rtol=1e-3)


def test_the_ghost_screen_weighs_as_it_did():
    """It has no tensors of its own, so weights with `screen_ghosts` rely on its constants."""
    saved = {name: torch.from_numpy(array) for name, array in np.load(STORED / "screen.npz").items()}
    points = Points.of(saved["returns"], saved["rays"], (64, 96))
    torch.testing.assert_close(GhostScreen()(points).valid, saved["weights"], rtol=1e-3, atol=1e-3)


def test_a_stopped_run_resumes(tmp_path):
    write_rig(tmp_path / "rig", range(2), width=96, height=64)
    run = RunFolder(shutil.copytree(STORED / "run", tmp_path / "run"))
    recipe = run.read_recipe()
    recipe = replace(recipe, data=(replace(recipe.data[0], path=str(tmp_path / "rig")),))
    run.write_recipe(recipe)
    train(recipe, run.path, resume=True, device="cpu")

    before, after = load_file(STORED / "run" / run.checkpoint.name), load_file(run.checkpoint)
    assert before.keys() == after.keys()
    assert (before["step/decoder.embed.weight"], after["step/decoder.embed.weight"]) == (3, 4)
    assert 0 < max(np.abs(after[key] - before[key]).max() for key in before if key.startswith("network/")) < 1e-3


def test_prepared_targets_open(tmp_path):
    write_nuscenes(tmp_path / "source", 0, key_frames=2, width=160, height=90)
    prepared = shutil.copytree(STORED / "prepared", tmp_path / "prepared")
    record = json.loads((prepared / "prepared.json").read_text()) | {"source": str(tmp_path / "source")}
    (prepared / "prepared.json").write_text(json.dumps(record))
    dense = open_dataset(prepared).sample(0, dense=True).dense
    np.testing.assert_array_equal(dense, np.load(STORED / "frame.npz")["prepared"])
    assert (dense > 0).sum() > 1000
