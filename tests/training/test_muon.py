import pytest
import torch

from semodepth.training.muon import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(16, 80), (80, 16), (24, 24)])
def test_the_update_keeps_the_directions_and_evens_out_their_sizes(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.Generator().manual_seed(0)), False)
    sizes = left.T @ orthogonalised((left * torch.logspace(0, -2, min(shape)) @ right)[None])[0] @ right.T
    torch.testing.assert_close(sizes, sizes.diag().diag(), atol=1e-3, rtol=0)
    assert sizes.diag().min() > 0.6 and sizes.diag().max() < 1.3


def test_a_step_that_is_not_finite_changes_nothing():
    generator = torch.Generator().manual_seed(0)
    weight = torch.randn(16, 4, 3, 3, generator=generator).to(memory_format=torch.channels_last)
    gradient, muon, history = torch.randn(weight.shape, generator=generator), Muon([weight], 0.1, 0.1), []
    for factor in (1, torch.nan, 1):
        weight.grad, muon.found_inf = gradient * factor, torch.tensor(float(factor != 1))
        muon.step()
        history.append(torch.stack([weight, muon.state[weight]["momentum"]]))
    assert torch.equal(history[0], history[1])
    assert ((history[2][0] - history[1][0]) * gradient).sum() < 0
