"""The settings and presets for training the light network."""

from typing import Annotated, Any, ClassVar, Literal

import msgspec

from semodepth.config.light import DEFAULT_LIGHT, LightConfig
from semodepth.training.recipe import Amount, Positive, Recipe, Section, Share, TrainingEntry


class LightEntry(TrainingEntry, frozen=True, kw_only=True):
    """Each of a frame's `views` is another crop."""

    simulated_radar: Share = 0.0  # how often radar simulated from the targets replaces the recorded


class Augmentation(Section, frozen=True, kw_only=True):
    """Shares are of examples."""

    night: Share = 0.12
    no_radar: Share = 0.1
    ghosts: Share = 0.45
    feature_dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.2  # share of the encoder's channels
    world_scale: Amount = 0.18  # deviation of the log scale that only radar can tell
    local_scale: Amount = 0.11  # the same, for each kind of surface and part of the image
    pitch: Amount = 0.05  # deviation of the horizon in a quarter of examples, radians


class LightRecipe(Recipe, frozen=True, kw_only=True):
    # A longer or faster fine-tune would forget other rigs.
    fine_tuning: ClassVar[dict[str, Any]] = {"steps": 500, "learning_rate": 5e-4}
    free_on_resume: ClassVar[tuple[str, ...]] = (*Recipe.free_on_resume, "view_cache")
    path_settings: ClassVar[tuple[str, ...]] = (*Recipe.path_settings, "view_cache")

    network: LightConfig
    data: tuple[LightEntry, ...] = ()
    augmentation: Augmentation = Augmentation()
    view_cache: str | None = None  # a folder that runs on the same data share and leave in place

    steps: Positive | None = 3000
    batch: Positive = 8
    learning_rate: Amount = 1.5e-3
    schedule: Literal["paper", "cosine"] = "cosine"
    weight_decay: Amount = 0.1
    clip_gradient: Amount | None = 1.0
    average: Share = 0.1


RECIPES: dict[str, Recipe] = {"default": LightRecipe(network=DEFAULT_LIGHT)}
