"""What two ghosts for each true return cost the bundled weights, with and without their screen, over many draws.

python benchmarks/ghosts.py DATA [--split val] [--scenes A,B] [--cameras A,B] [--draws 5]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from semodepth.datasets import Selection, open_dataset
from semodepth.evaluation import ModelSource, score
from semodepth.inference import from_network
from semodepth.simulation.radar import Corruption
from semodepth.study.memory import remembering
from semodepth.training.validation import metrics_of
from semodepth.weights import load_network


class Redrawn(ModelSource):
    """Ghosts follow from a frame's name, so another name gives another draw."""

    def __init__(self, model, draw):
        super().__init__(model, corruption=Corruption(ghosts=2))
        self.draw = draw

    def __call__(self, frame):
        return super().__call__(replace(frame, name=f"{frame.name} {self.draw}"))


def mae_mm(dataset, source):
    return metrics_of(score(dataset, source))["mae_mm"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split")
    for name in "--scenes", "--cameras":
        parser.add_argument(name, type=lambda text: tuple(text.split(",")), default=())
    parser.add_argument("--draws", type=int, default=5)
    given = parser.parse_args()
    dataset = open_dataset(given.data, Selection(given.split, scenes=given.scenes, cameras=given.cameras))

    network = remembering(load_network(), {})
    for screen in network.decoder.screen, None:
        network.decoder.screen = screen
        model = from_network(network)
        clean = mae_mm(dataset, ModelSource(model))
        costs = np.array([mae_mm(dataset, Redrawn(model, draw)) / clean - 1 for draw in range(given.draws)])
        print(
            f"{len(dataset)} frames, screen {'on' if screen else 'off'}: {clean:.0f} mm; "
            f"ghosts cost {costs.mean():+.1%} ({costs.min():+.1%} to {costs.max():+.1%})"
        )
