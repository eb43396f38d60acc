import pytest
import torch

from semodepth.config import preset
from semodepth.nn import build_network
from semodepth.weights import save_weights


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """The tiny network, with its radar paths stirred so that radar changes the depth."""
    torch.manual_seed(0)
    network = build_network(preset("tiny"), pretrained=False)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    save_weights(folder := tmp_path_factory.mktemp("weights"), network, "For tests.")
    return folder


@pytest.fixture
def predict(cli, weights):
    return lambda *arguments: cli("predict", *arguments, "--weights", weights, "--precision", "fp32")
