import pytest
import torch

from semodepth.nn import RadarGraph


@pytest.mark.parametrize("neighbours", [None, 3, 8])
def test_padding_changes_nothing(neighbours):
    torch.manual_seed(0)
    graph, nodes = RadarGraph(3, 8, 2, neighbours), torch.randn(2, 12, 3)
    valid = torch.arange(12) < torch.tensor([[0], [6]])
    padded = graph(nodes, valid)
    assert padded.isfinite().all()
    torch.testing.assert_close(padded[1:, :6], graph(nodes[1:, :6], valid[1:, :6]))


def test_with_neighbours_far_returns_do_not_meet():
    torch.manual_seed(0)
    graph, near = RadarGraph(3, 8, 2, neighbours=4), torch.rand(1, 4, 3)
    both = graph(torch.cat([near + 50, near], 1), torch.ones(1, 8, dtype=torch.bool))
    torch.testing.assert_close(both[:, 4:], graph(near, torch.ones(1, 4, dtype=torch.bool)))
