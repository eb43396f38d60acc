import numpy as np
import pytest
import torch

from semodepth import InputError
from semodepth.inputs import Field
from semodepth.training import train
from semodepth.training.batches import Item
from semodepth.training.data import open_training
from semodepth.training.paper.augmentation import augmented
from semodepth.training.paper.setup import WholeFrames
from semodepth.training.start import first_network
from semodepth.weights import load_network


def test_frames_take_the_stated_size_and_their_returns_stay_in_place(recipe):
    own, resized = (open_training(each)[0].sample(0, dense=True) for each in (recipe(), recipe(image_size=[48, 48])))
    assert resized.frame.image.shape == (48, 48, 3) and resized.dense.shape == (48, 48)
    before, after = (each.frame.camera.unproject(each.frame.returns.points) for each in (own, resized))
    assert len(before) and np.allclose(before, after, atol=1e-3)
    with pytest.raises(InputError, match="keep one of them"):
        recipe(image_size=[48, 48], image_scale=0.5)


@pytest.mark.parametrize("seed", range(6))
def test_augmentation_moves_the_image_the_returns_and_the_targets_together(recipe, seed):
    rng = np.random.default_rng(seed)
    example = WholeFrames(recipe(), open_training(recipe()))(Item(0, seed, 0), rng)
    returns = example["returns"][example["returns"][:, Field.VALID] > 0]
    columns, rows = returns[:, :2].round().astype(int).T
    marks, image = np.zeros_like(example["dense"]), np.zeros_like(example["image"])
    marks[rows, columns], image[rows, columns] = returns[:, Field.METRES], 100

    moved = augmented(example | {"image": image, "sweep": marks, "dense": marks}, rng)
    columns, rows = moved["returns"][:, :2].round().astype(int).T
    assert len(rows) == np.count_nonzero(moved["sweep"]) > 0 and moved["image"][rows, columns].all()
    assert np.array_equal(moved["dense"][rows, columns], moved["returns"][:, Field.METRES])
    assert not np.array_equal(moved["dense"], marks)


def test_frozen_parts_keep_their_weights(recipe, tmp_path):
    settings = recipe(frozen=["encoder", "levels.0"], steps=2, validation=[], augment=True)
    first, last = first_network(settings, False), load_network(train(settings, tmp_path / "run"))
    changed = [name for name, value in first.named_parameters() if not torch.equal(value, last.get_parameter(name))]
    assert changed and not any(name.startswith(settings.frozen) for name in changed)
    for frozen, message in ((["encodr"], "It has: encoder, graph"), ([""], "nothing to train")):
        with pytest.raises(InputError, match=message):
            first_network(recipe(frozen=frozen), False)
