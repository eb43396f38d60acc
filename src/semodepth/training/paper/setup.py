"""The examples and the loss that the training loop gets for the paper's network."""

from collections.abc import Sequence

import numpy as np

from semodepth.datasets.base import Dataset
from semodepth.geometry import rasterise
from semodepth.geometry.upright import quarter_turns
from semodepth.inputs import make_inputs
from semodepth.nn import Network
from semodepth.training.batches import Example, Examples, Item
from semodepth.training.objective import Objective, Run
from semodepth.training.paper.augmentation import augmented
from semodepth.training.paper.loss import PaperLoss
from semodepth.training.paper.settings import PaperRecipe


def set_up(recipe: PaperRecipe, network: Network, run: Run) -> tuple[Objective, Examples]:
    return PaperLoss(network, recipe), WholeFrames(recipe, run.datasets)


class WholeFrames:
    """Examples with a map of one sweep and a dense one. Where a frame has only one, it stands in for the other."""

    def __init__(self, recipe: PaperRecipe, datasets: Sequence[Dataset]) -> None:
        self.config, self.augment, self.datasets = recipe.network, recipe.augment, datasets

    def __call__(self, item: Item, rng: np.random.Generator) -> Example:
        sample = self.datasets[item.source].sample(item.frame, truth=True, dense=True)
        frame = sample.frame
        height, width = frame.image.shape[:2]
        sweep = sample.dense
        if sample.truth is not None or sweep is None:
            sweep = rasterise(np.empty((0, 3)) if sample.truth is None else sample.truth, width, height)
        inputs = {name: array[0] for name, array in make_inputs([frame], self.config)._asdict().items()}
        targets = {"sweep": sweep, "dense": sweep if sample.dense is None else sample.dense}
        example = inputs | {name: np.rot90(target, quarter_turns(frame.up)) for name, target in targets.items()}
        return augmented(example, rng) if self.augment else example
