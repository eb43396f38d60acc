"""Low-rank updates of the light network's encoder."""

import numpy as np
import pytest
import torch
from networks import shaken, tensors

from semodepth import InputError, load
from semodepth.datasets import open_dataset
from semodepth.nn.light.low_rank import merge_updates, updates_of
from semodepth.training import train
from semodepth.training.start import first_network
from semodepth.weights import load_network, save_weights


@pytest.fixture
def ranked(recipe):
    return lambda rank=16, **settings: recipe(True, network={"encoder_rank": rank}, validation=[], **settings)


def with_random_updates(network):
    for update in updates_of(network).values():
        update.normal_(0, 0.03, generator=torch.Generator().manual_seed(0))
    shaken(network.decoder)
    return network.eval()


@torch.no_grad()
def test_new_updates_change_nothing_and_merged_ones_change_the_same(ranked, rig):
    plain = first_network(ranked(0), resumed=False).eval()
    network = first_network(ranked(), resumed=False).eval()
    image, _, rays, _ = tensors([open_dataset(rig).sample(0).frame], plain)
    given = plain.normalise.resampled(image, (56, 84)), rays
    torch.testing.assert_close(network.encoder(*given), plain.encoder(*given))

    updated = with_random_updates(network).encoder(*given)
    assert (updated - plain.encoder(*given)).abs().mean() > 0.01
    merge_updates(network)
    assert not updates_of(network)
    torch.testing.assert_close(network.encoder(*given), updated, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_weights_hold_the_updates_but_not_the_encoder(ranked, rig, tmp_path):
    network, frame = with_random_updates(first_network(ranked(), resumed=False)), open_dataset(rig).sample(0).frame
    save_weights(tmp_path, network, "")
    stored = {name.rpartition(".")[2] for name in network.stored_state() if name.startswith("encoder.")}
    assert stored == {"up", "down"}
    expected = network(*tensors([frame], network)).depth[0]
    assert np.abs(np.log(load(tmp_path, "cpu", "fp32").predict(frame).depth / expected.numpy())).mean() < 1e-4


@pytest.mark.parametrize("train_encoder", [False, True])
def test_the_updates_are_trained_only_on_request(ranked, tmp_path, train_encoder):
    network = load_network(train(ranked(steps=2, optimiser="muon", train_encoder=train_encoder), tmp_path))
    moved = {bool(update.any()) for name, update in updates_of(network).items() if name.endswith(".up")}
    assert moved == {train_encoder}


def test_views_of_an_encoder_with_other_updates_are_not_reused(ranked, tmp_path):
    save_weights(tmp_path / "other", with_random_updates(first_network(ranked(), resumed=False)), "")
    counts = []
    for run, init in enumerate([None, None, str(tmp_path / "other")]):
        settings = ranked(steps=1, init=init, view_cache=str(tmp_path / "views"))
        train(settings, tmp_path / str(run), compare=False)
        counts.append(len(list((tmp_path / "views").iterdir())))
    assert counts == [4, 4, 8]


@pytest.mark.parametrize(
    ("rank", "settings", "cause"),
    [
        (0, {}, "set `encoder_rank`"),
        (4, {"view_cache": "views"}, "fixed encoder"),
        (4, {"frozen": ["encoder"]}, "`frozen` names the encoder"),
    ],
)
def test_settings_that_cannot_train_the_encoder_are_refused(ranked, rank, settings, cause):
    with pytest.raises(InputError, match=cause):
        ranked(rank, train_encoder=True, **settings)
