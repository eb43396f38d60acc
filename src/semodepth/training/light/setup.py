"""The examples and the loss that the training loop gets for the light network."""

from semodepth.nn.light import LightNetwork
from semodepth.training.batches import Examples
from semodepth.training.light.cache import FreshViews, ViewCache
from semodepth.training.light.examples import LightExamples
from semodepth.training.light.loss import LightLoss
from semodepth.training.light.settings import LightRecipe
from semodepth.training.objective import Objective, Run


def set_up(recipe: LightRecipe, network: LightNetwork, run: Run) -> tuple[Objective, Examples]:
    """Views are stored only where the run reads each at least twice, or where other runs will share them."""
    reused = recipe.view_cache is not None or run.order.steps * recipe.batch >= 2 * run.order.epoch_size
    views = ViewCache if reused and not recipe.train_encoder else FreshViews
    return LightLoss(network, recipe), LightExamples(views(recipe, network, run))
