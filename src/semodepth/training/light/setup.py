"""The examples and the loss that the training loop gets for the light network."""

import logging
from pathlib import Path

from semodepth.datasets.base import DamagedFrame
from semodepth.nn.light import LightNetwork
from semodepth.training.batches import Examples
from semodepth.training.light.cache import ViewCache
from semodepth.training.light.examples import CachedViews
from semodepth.training.light.loss import LightLoss
from semodepth.training.light.settings import LightRecipe
from semodepth.training.objective import Objective, Run

log = logging.getLogger(__name__)


def set_up(recipe: LightRecipe, network: LightNetwork, run: Run) -> tuple[Objective, Examples]:
    """The processes share out the views that the cache lacks, and encode them."""
    cache = ViewCache(Path(recipe.view_cache or run.cache), recipe, run.datasets)
    missing = cache.missing(run.processes.share(run.order.used()), network.encoder.width)
    for item in run.monitor.track(missing, "Encoding views", len(missing)):
        try:
            with run.autocast():
                cache.write(item, network.eval(), run.device)
        except DamagedFrame as error:
            log.warning("Skipped: %s", error)
    run.processes.wait()
    return LightLoss(network, recipe), CachedViews(cache)
