import json

import torch

from semodepth.config import preset
from semodepth.nn import Network, build_network
from semodepth.simulation import write_rig
from semodepth.study.plan import ARMS, FAULTS
from semodepth.study.run import remembering
from semodepth.training import make_recipe


def test_every_arm_is_another_network():
    configs = [make_recipe("tiny", network=changes).network for changes in ARMS.values()]
    assert len(set(configs)) == len(ARMS) and configs[0] == preset("tiny")
    assert (
        len({frozenset(build_network(config, False).state_dict()) for config in configs}) == 7
    )  # three add no weights


def test_the_study_reports_each_seed_and_continues(cli, tmp_path):
    write_rig(tmp_path / "rig", range(4), val=2, width=96, height=64)
    small = "[network.light]\ntokens = 64\nencoder_blocks = [0]\nwidth = 16\nscan_width = 16\n"
    (tmp_path / "study.toml").write_text(f"steps = 2\nbatch = 2\n{small}[[data]]\npath = '{tmp_path / 'rig'}'\n")
    study = ["study", tmp_path / "study.toml", "-o", tmp_path / "out", "--seeds", 2, "--arms"]
    assert cli(*study, "both").code == 0
    assert "already finished" in cli(*study, "both,image-only").err

    errors = [json.loads(path.read_text())["rig"] for path in sorted(tmp_path.glob("out/both/*/errors.json"))]
    assert list(errors[0]) == list(FAULTS) and errors[0] != errors[1]
    assert errors[0]["as recorded"] != errors[0]["all dropped"]
    report = (tmp_path / "out" / "study.md").read_text()
    assert f"| both | {(errors[0]['as recorded'] + errors[1]['as recorded']) / 2:.0f} ± " in report
    assert "| image-only |" in report and (tmp_path / "out" / "robustness.png").exists()
    assert "no arm 'other'" in cli(*study, "other").err


def test_frozen_features_are_remembered_on_the_cpu_and_never_copied_from_another_device():
    class Frozen(Network):
        frozen_parts = ("encoder",)

    network, features = Frozen(), {}
    network.encoder = torch.nn.Tanh()
    encoder = remembering(network, features).encoder
    assert encoder(torch.ones(2, device="meta")).is_meta and not features  # it has no values to copy
    assert encoder(torch.ones(2)) is encoder(torch.ones(2)) is not encoder(torch.zeros(2))
