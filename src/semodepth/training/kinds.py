"""The one table of how each kind of network is trained."""

from collections.abc import Callable
from typing import Any, NamedTuple

from semodepth.training.batches import Examples
from semodepth.training.light import settings as light
from semodepth.training.light.setup import set_up as set_up_light
from semodepth.training.objective import Objective, Run
from semodepth.training.paper import settings as paper
from semodepth.training.paper.setup import set_up as set_up_paper
from semodepth.training.recipe import Recipe


class Kind(NamedTuple):
    recipe: type[Recipe]  # its defaults are the usual way to train the network
    set_up: Callable[[Any, Any, Run], tuple[Objective, Examples]]  # from that recipe and its network


KINDS = {"light": Kind(light.LightRecipe, set_up_light), "paper": Kind(paper.PaperRecipe, set_up_paper)}
RECIPES = light.RECIPES | paper.RECIPES
