import pytest
import torch
from networks import shaken

from semodepth.nn import RadarCells, WindowTier
from semodepth.nn.blocks.pooling import Centres

SIZE = (20, 28)


def run(cells, features=None, **options):
    torch.manual_seed(0)
    tier, radar = shaken(WindowTier(4, 4, 8, states=2, **options)), RadarCells.from_map(torch.randn(1, 4, *SIZE))
    mask = torch.zeros(1, *SIZE, dtype=torch.bool)
    for row, column in cells:
        mask[0, row, column] = True
    features = torch.ones(1, 4, *SIZE) if features is None else features
    return tier(features, radar, Centres(mask.flatten(1), 8)) - features, tier


def test_no_returns_leave_the_features_unchanged():
    assert not run([])[0].any()


@pytest.mark.parametrize(
    ("cells", "stride", "top", "left"),
    [([(9, 12)], 1, 5, 8), ([(0, 27)], 1, 0, 19), ([(9, 12), (15, 8), (8, 15)], 8, 8, 8)],
)
def test_a_window_lies_around_its_centre(cells, stride, top, left):
    change, tier = run(cells, stride=stride)
    expected = torch.zeros(SIZE, dtype=torch.bool)
    expected[top : top + 8, left : left + 8] = True
    assert torch.equal((change[0] - tier.output.bias[:, None, None]).abs().amax(0) > 1e-5, expected)


@pytest.mark.parametrize("quirk", [False, True])
def test_only_the_quirk_reads_features_from_outside_the_window(quirk):
    features = torch.ones(1, 4, *SIZE, requires_grad=True)
    run([(9, 12)], features, quirk=quirk)[0].square().sum().backward()
    features.grad[..., 5:13, 8:16] = 0
    assert bool(features.grad.abs().max() > 1e-6) == quirk
