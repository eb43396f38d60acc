import json
from pathlib import Path

import numpy as np
import pytest
import torch
from nuscenes_layout import write_download

from semodepth import InputError
from semodepth.config import preset
from semodepth.nn import Network, build_network
from semodepth.simulation import write_rig
from semodepth.study import make_plan
from semodepth.study.memory import remembering
from semodepth.study.plan import ARMS
from semodepth.study.plots import read_scalars
from semodepth.training import make_recipe
from semodepth.training.folder import RunFolder
from semodepth.weights import load_network


def test_every_arm_is_another_network():
    configs = [make_recipe("tiny", network=changes).network for changes in ARMS.values()]
    assert len(set(configs)) == len(ARMS) and configs[0] == preset("tiny")
    assert len({frozenset(build_network(config, False).state_dict()) for config in configs}) == 7  # four add none


@pytest.mark.parametrize("name", ["small", "nuscenes"])
def test_the_recipes_start_from_images_alone(name):
    config = Path(__file__).parents[2] / "recipes" / "studies" / f"{name}.toml"
    arms, start = make_plan(config, steps=7)
    assert arms.network.radar and arms.steps == 7 and arms.network.kind == "paper"
    assert not start.network.radar and not start.frozen and start.steps != 7 and start.data == arms.data
    assert make_plan(config, init="default").start is None


@pytest.mark.parametrize("text", ["start = 3", "[start]\nstep = 3", "[start.network]\nradar = true"])
def test_a_wrong_start_table_names_the_file(tmp_path, text):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=r"study\.toml"):
        make_plan(tmp_path / "study.toml")


def test_the_study_starts_every_arm_from_one_model_and_continues(cli, tmp_path):
    write_rig(tmp_path / "a|<b>", range(4), val=2, width=96, height=64)
    settings = "preset = 'tiny'\nsteps = 2\nbatch = 2\nvalidate_every = 2\nfrozen = ['encoder']\n"
    start = "[start]\nsteps = 3\nfrozen = []\n"
    (tmp_path / "study.toml").write_text(f"{settings}{start}[[data]]\npath = '{tmp_path / 'a|<b>'}'\n")
    out = tmp_path / "out"
    study = ["study", tmp_path / "study.toml", "-o", out, "--seeds", 2, "--arms"]
    assert cli(*study, "both").code == 0
    assert "already finished" in cli(*study, "both,image-only,film-everywhere").err

    encoders = [load_network(run / "weights").encoder for run in (out / "start", *out.glob("*/seed-*"))]
    assert len(encoders) == 7 and all(torch.equal(e.conv1[0].weight, encoders[0].conv1[0].weight) for e in encoders)
    assert list(read_scalars(RunFolder(out / "start").tensorboard)["validation a|<b>/mae_mm"]) == [2, 3]
    errors = [json.loads(path.read_text())["errors"]["a|<b>"] for path in out.glob("both/*/measurements.json")]
    assert np.shape(errors) == (2, 2) and errors[0] != errors[1]
    report = (out / "study.md").read_text()
    assert f"| both | {np.mean(errors):,.0f} |" in report and r"a\|\<b\>" in report and "nan" not in report
    assert report.count("| both against film-everywhere |") == 4 and "| both against image-only |" in report
    assert (out / "curves.png").exists() and (out / "influence.png").exists()

    assert "no arm 'other'" in cli(*study, "other").err
    (out / "both" / "seed-1" / "measurements.json").write_text("{")
    assert "measurements.json is damaged" in cli(*study, "both").err


def test_the_study_runs_on_the_light_network_too(cli, tmp_path):
    write_rig(tmp_path / "rig", range(4), val=2, width=96, height=64)
    small = "[network]\ntokens = 64\nencoder_blocks = [0]\nwidth = 16\nscan_width = 16\n"
    (tmp_path / "study.toml").write_text(f"steps = 1\nbatch = 2\n{small}[[data]]\npath = '{tmp_path / 'rig'}'\n")
    assert cli("study", tmp_path / "study.toml", "-o", tmp_path / "out", "--seeds", 1, "--arms", "both").code == 0
    probes = json.loads((tmp_path / "out/both/seed-0/measurements.json").read_text())["probes"]["rig"]
    assert probes["error"] != probes["range 10% long: error"]


def test_the_study_needs_no_prepared_targets_for_its_validation_frames(cli, tmp_path):
    write_download(tmp_path / "nuscenes", {"scene-0061": "Day", "scene-0103": "Day"})
    assert cli("prepare", tmp_path / "nuscenes", "-o", tmp_path / "prepared", "--split", "train").code == 0
    settings = "preset = 'tiny'\nsteps = 1\nbatch = 2\n"
    (tmp_path / "study.toml").write_text(f"{settings}[[data]]\npath = '{tmp_path / 'prepared'}'\n")
    assert cli("study", tmp_path / "study.toml", "-o", tmp_path / "out", "--seeds", 1, "--arms", "both").code == 0
    assert "| both |" in (tmp_path / "out" / "study.md").read_text()


def test_frozen_features_are_remembered_on_the_cpu_and_never_copied_from_another_device():
    class Frozen(Network):
        frozen_parts = ("encoder",)

    class Encoder(torch.nn.Module):
        def forward(self, image, rays, project=lambda x: x):
            return project(image + rays)

    network, features = Frozen(), {}
    network.encoder = Encoder()
    encoder = remembering(network, features).encoder

    def encoded(image, project=lambda x: x):
        return encoder(image, image, project)

    assert encoded(torch.ones(2, device="meta")).is_meta and not features  # it has no values to copy
    assert encoded(torch.ones(2), torch.neg).tolist() == [-2, -2]
    assert encoded(torch.ones(2)).tolist() == [2, 2]  # another arm's projection
    assert encoded(torch.ones(2)) is encoded(torch.ones(2)) is not encoded(torch.zeros(2))
