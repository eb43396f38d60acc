import runpy
from fractions import Fraction

import numpy as np
import pytest
import torch

from semodepth.weights import convert_checkpoint, load_network


@pytest.fixture(scope="module")
def state(shared):
    return runpy.run_path(str(shared / "parity" / "make_checkpoint.py"))["seeded_state"](0)


@pytest.fixture(scope="module")
def converted(state, tmp_path_factory):
    folder = tmp_path_factory.mktemp("authors")
    torch.save(state, folder / "bare.pth")
    convert_checkpoint(folder / "bare.pth", 120, folder / "weights")
    return folder / "weights"


@pytest.mark.parametrize("case", ["no_radar", "sparse", "crowded"])
def test_parity_with_the_authors_network(cli, shared, converted, tmp_path, case):
    image, radar, depth = (shared / "parity" / "cases" / (case + end) for end in (".png", ".radar.npy", ".depth.npy"))
    options = "--projected", "--weights", converted, "--precision", "fp32", "--no-preview"
    assert cli("predict", image, "--radar", radar, *options, "-o", tmp_path / "depth.npy").code == 0
    assert np.abs(np.log(np.load(tmp_path / "depth.npy") / np.load(depth))).max() < 1e-3


def test_a_training_checkpoint_converts_too(cli, state, tmp_path):
    wrapped = {"model_state_dict": {f"module.{name}": tensor for name, tensor in state.items()}, "epoch": 3}
    torch.save(wrapped, tmp_path / "best.pth")
    assert cli("convert", tmp_path / "best.pth", "--max-depth", 80, "-o", tmp_path / "zju").code == 0
    network = load_network(tmp_path / "zju")
    assert network.config.max_depth == 80
    assert torch.equal(network.head.conv.weight, state["head.0.weight"])


@pytest.mark.parametrize(
    ("content", "max_depth", "cause"),
    [
        (
            {"head.0.weight": torch.ones(3), "other": torch.ones(1)},
            120,
            "unexpected: other; wrong shape: head.0.weight",
        ),
        ({"object": Fraction(1, 2)}, 120, "never run"),
        ([1, 2], 120, "no state dict"),
        ({}, "nan", "--max-depth"),
    ],
)
def test_a_wrong_checkpoint_is_refused_and_nothing_is_written(cli, tmp_path, content, max_depth, cause):
    torch.save(content, tmp_path / "a.pth")
    finished = cli("convert", tmp_path / "a.pth", "--max-depth", max_depth, "-o", tmp_path / "weights")
    assert finished.code == 1 and cause in finished.err
    assert not (tmp_path / "weights").exists()
