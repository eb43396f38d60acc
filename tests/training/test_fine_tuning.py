import json

import numpy as np
import pytest
import torch
from networks import tiny

from semodepth import InputError
from semodepth.datasets import Selection, open_dataset
from semodepth.training import make_recipe, train
from semodepth.training.comparison import RowMedian
from semodepth.training.light.settings import LightRecipe
from semodepth.training.start import first_network
from semodepth.weights import load_network, save_weights


def started(folder, earlier, **network):
    save_weights(folder, earlier, "")
    return first_network(make_recipe(init=str(folder), network=network), resumed=False).state_dict()


def test_parts_that_the_weights_lack_keep_their_seeded_start(tmp_path):
    earlier, seeded = tiny(scan_tiers=False), first_network(make_recipe("tiny"), resumed=False).state_dict()
    state = started(tmp_path, earlier, scan_tiers=True)
    assert state.keys() > earlier.state_dict().keys()
    torch.testing.assert_close(state, seeded | earlier.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        ({"head_width": 4}, "wrong shape: head"),
        ({"graph_layers": 2}, "missing: graph.layers.1"),
        ({"encoder": "resnet18"}, "paper network on resnet18"),
    ],
)
def test_weights_that_do_not_fit_are_named(tmp_path, network, cause):
    with pytest.raises(InputError, match=cause):
        started(tmp_path, tiny(), **network)


def test_the_saved_weights_can_lie_part_of_the_way_back_to_the_start(recipe, tmp_path):
    recipes = [recipe(steps=2, validation=[], keep_start=share) for share in (0, 0.25)]
    whole, part = (load_network(train(each, tmp_path / str(each.keep_start))).state_dict() for each in recipes)
    start = first_network(recipes[0], resumed=False).state_dict()
    for name in ("head.conv.weight", "levels.0.film.first.conv.norm.running_var"):
        assert not torch.equal(whole[name], start[name])
        torch.testing.assert_close(part[name], 0.75 * whole[name] + 0.25 * start[name])


@pytest.mark.parametrize("adapting", [False, True])
def test_adapting_does_not_learn_confidence_from_its_own_targets(recipe, tmp_path, adapting):
    settings = recipe(True, steps=1, validation=[], **LightRecipe.adapting if adapting else {})
    doubt = load_network(train(settings, tmp_path / "run")).decoder.geometry.doubt  # it starts at zero
    assert doubt.weight.any() != adapting


def test_a_fine_tune_ends_with_the_scores_that_eval_gives(cli, rig, tmp_path):
    save_weights(tmp_path / "start", tiny(), "")
    finished = cli(
        "train", rig, "--init", tmp_path / "start", "--steps", 2, "--precision", "fp32", "-o", tmp_path / "run"
    )
    header, _, row = (line for line in finished.err.splitlines() if line.startswith("|"))
    cells = dict(zip(*([cell.strip() for cell in line.split("|")] for line in (header, row)), strict=True))
    after = ["--weights", tmp_path / "run" / "weights"]
    options = {"before": ["--weights", tmp_path / "start"], "after": after, "after, no radar": [*after, "--no-radar"]}
    for column, given in options.items():
        scores = json.loads(cli("eval", rig, *given, "--precision", "fp32", "--json").out)["metrics"]["80"]
        assert cells[column].startswith(f"{scores['mae_mm']:.0f} ")
    assert cells["row median"] and row in (tmp_path / "run" / "weights" / "README.md").read_text()


def test_with_no_validation_data_the_table_says_that_its_frames_were_trained_on(cli, rig, tmp_path):
    save_weights(tmp_path / "start", tiny(), "")
    finished = cli("train", rig, "--split", "all", "--init", tmp_path / "start", "--steps", 1, "-o", tmp_path / "run")
    assert "| rig all, trained on" in finished.err and not (tmp_path / "run" / "best").exists()


def test_the_baseline_is_each_rows_median(rig):
    dataset = open_dataset(rig, Selection("train"))
    truth = np.concatenate([sample.truth for sample in dataset.samples(truth=True)])
    depth = RowMedian([dataset])(dataset.sample(0).frame)
    for row in (40, 45, 50):
        assert depth[row, 0] == pytest.approx(np.median(truth[(truth[:, 1] == row) & (truth[:, 2] < 80), 2]), rel=0.05)
