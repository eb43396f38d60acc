import math

import numpy as np
import pytest
import torch

from semodepth.training.kinds import RECIPES
from semodepth.training.paper.loss import PaperLoss
from semodepth.training.state import learning_rate


def level(metres):
    return 2 * math.log(metres / 0.5) / math.log(120 / 0.5) - 1


def test_the_four_terms_on_a_worked_example():
    loss = PaperLoss(torch.nn.Identity(), RECIPES["paper"])
    depth = torch.tensor([[[10.0, 20.0], [30.0, 40.0]]])
    batch = {
        "sweep": torch.tensor([[[12.0, 0.0], [120.0, 0.5]]]),  # only the first is strictly inside the range
        "dense": torch.tensor([[[12.0, 30.0], [30.0, np.nan]]]),
    }
    means = loss.sums(depth, batch) / loss.counts(batch)
    expected = [
        level(12) - level(10),
        2 / 120,
        (0.5 * 2**2 + 5 * (10 - 2.5) + 0) / 3 / 120,
        abs((level(20) - level(10)) - (level(30) - level(12))),
        abs((level(30) - level(10)) - (level(30) - level(12))),
    ]
    assert means.tolist() == pytest.approx(expected, rel=1e-5)
    assert list(loss.weights.values()) == [1, 1, 1, 0.5, 0.5]


def test_the_papers_schedule():
    rates = [learning_rate(RECIPES["paper-zju"], 0, 1, epoch) for epoch in (0, 9, 10, 49, 50, 99)]
    assert rates == pytest.approx([1e-4, 1e-4, 9e-5, 6e-5, 5e-5, 5e-5])
