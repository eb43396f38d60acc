import shutil
from pathlib import Path

import pytest

from semodepth import InputError
from semodepth.training import make_recipe
from semodepth.training.batches import Order
from semodepth.training.data import open_training, open_validation


def names(dataset):
    return {dataset.name(index) for index in range(len(dataset))}


def test_options_go_over_the_file_and_the_file_over_the_preset(tmp_path):
    (tmp_path / "a.toml").write_text('preset = "paper-zju"\nbatch = 3\nseed = 1\n[network]\nmodulation = "horizon"\n')
    recipe = make_recipe(config=tmp_path / "a.toml", seed=2)
    assert (recipe.batch, recipe.seed, recipe.epochs) == (3, 2, 100)
    assert (recipe.network.modulation, recipe.network.max_depth) == ("horizon", 80)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("batsh = 3", "batsh"), ("batch = 0", "batch"), ("batch: 3", "TOML"), ('[network]\nblend = "yes"', "blend")],
)
def test_a_bad_setting_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=rf"a\.toml.*{cause}"):
        make_recipe(config=tmp_path / "a.toml")


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "recipes").glob("*.toml")), ids=lambda p: p.name)
def test_the_committed_recipes_are_valid(path):
    assert make_recipe(config=path).data


def test_an_epoch_takes_every_view_once(recipe):
    order = Order(recipe(data=[{"path": "a", "views": 2}, {"path": "b"}]), [3, 4])
    first, second = ([order.item(position) for position in range(start, start + 10)] for start in (0, 10))
    assert first != second
    assert sorted(first) == sorted(second) == order.used()
    assert set(first) == {(0, f, v) for f in range(3) for v in range(2)} | {(1, f, 0) for f in range(4)}


def test_training_leaves_out_validation_frames_by_default(recipe, rig):
    training = open_training(recipe())
    ((_, validation),) = open_validation(recipe(), training)
    assert names(validation) == set((rig / "val.txt").read_text().split())
    assert len(training[0]) == 6 and not names(training[0]) & names(validation)


def test_frames_that_are_trained_on_are_never_validated_on(recipe, rig):
    everything = recipe(data=[{"path": str(rig), "split": "all"}])
    assert open_validation(everything, open_training(everything)) == []


def test_test_data_never_chooses_a_checkpoint(recipe, rig):
    with pytest.raises(InputError, match="never chosen on test"):
        open_validation(recipe(validation=[{"path": str(rig), "split": "test"}]), open_training(recipe()))


@pytest.mark.parametrize(("gone", "cause"), [(["train.txt"], "no train split"), (["lidar", "depth"], "no LiDAR")])
def test_unusable_data_is_refused_before_anything_is_written(cli, rig, tmp_path, gone, cause):
    data = shutil.copytree(rig, tmp_path / "rig", ignore=shutil.ignore_patterns(*gone))
    finished = cli("train", data, "--preset", "tiny", "-o", tmp_path / "run")
    assert finished.code == 1 and cause in finished.err and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("preset", "settings", "cause"),
    [
        ("default", {"loss": {"metres": 0}}, "light network has no setting `loss`"),
        ("default", {"freeze_batch_norm": True}, "freeze_batch_norm"),
        ("default", {"pretrained_encoder": False}, "pretrained_encoder"),
        ("default", {"network": {"head_width": 8}}, "head_width"),
        ("default", {"network": {"encoder": "no-such-net"}}, "no-such-net"),
        ("default", {"validation": [{"path": "a", "views": 2}]}, "views"),
        ("default", {"epochs": 2, "steps": 3}, "Keep one"),
        ("paper", {"augmentation": {"night": 0}}, "paper network has no setting `augmentation`"),
        ("paper", {"view_cache": "a"}, "view_cache"),
        ("paper", {"data": [{"path": "a", "simulated_radar": 1}]}, "simulated_radar"),
        ("paper", {"network": {"light": {"tokens": 64}}}, "light"),
        ("paper", {"network": {"kind": "light"}}, "kind"),
    ],
)
def test_a_setting_that_the_network_would_ignore_is_an_error(preset, settings, cause):
    with pytest.raises(InputError, match=cause):
        make_recipe(preset, **settings)


def test_the_light_networks_own_table_is_the_network_table():
    nested = make_recipe(network={"blend": True, "light": {"tokens": 64}})
    assert nested == make_recipe(network={"blend": True, "tokens": 64}) and nested.network.tokens == 64
