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

    # The image
    night: Share = 0.12
    obstacles: Share = 0.1  # a plain board in front of the scene
    bonnet: Share = 0.12
    camera_faults: Share = 0.3  # glare, a wet lens or heavy noise
    camera_failure: Share = 0.025

    # The radar and the rig
    no_radar: Share = 0.1
    exact_points: Share = 0.07  # LiDAR points, stated as exact, in the radar's place
    ghosts: Share = 0.25
    narrow_beam: Share = 0.12  # of recorded radar; simulated radars have their own beams
    elevation_faults: Share = 0.25
    stated_height: Share = 0.25  # the camera's height is given
    other_worlds: Share = 0.2  # the world is 0.33 to 2.7 times as large as it looks
    pitch: Amount = 0.04  # deviation of the direction of up in one example of seven, radians

    # The first estimate, which is better on training frames than on a new rig
    feature_dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.2  # share of the encoder's channels
    world_scale: Amount = 0.12  # deviation of its log scale
    local_scale: Amount = 0.11  # the same, for each kind of surface and part of the image
    missed_objects: Share = 0.5  # moving objects are put far off

    def of_images(self) -> tuple[float, ...]:
        """The settings that shape a stored view."""
        return self.night, self.obstacles, self.bonnet, self.camera_faults, self.camera_failure


class LightRecipe(Recipe, frozen=True, kw_only=True):
    # A longer or faster fine-tune would forget other rigs.
    fine_tuning: ClassVar[dict[str, Any]] = {"steps": 500, "learning_rate": 5e-4}
    # A rig's own recording already has its light, its bonnet and its camera. Targets that come from the model
    # itself would teach it that it makes no errors.
    adapting: ClassVar[dict[str, Any]] = {
        "augmentation": {"night": 0, "bonnet": 0, "camera_faults": 0, "camera_failure": 0, "other_worlds": 0.1},
        "learn_confidence": False,
    }
    free_on_resume: ClassVar[tuple[str, ...]] = (*Recipe.free_on_resume, "view_cache")
    path_settings: ClassVar[tuple[str, ...]] = (*Recipe.path_settings, "view_cache")

    network: LightConfig
    data: tuple[LightEntry, ...] = ()
    augmentation: Augmentation = Augmentation()
    learn_confidence: bool = True
    train_encoder: bool = False  # also train its low-rank updates, so no features can be stored
    view_cache: str | None = None  # a folder that runs on the same data share and leave in place

    steps: Positive | None = 3000
    batch: Positive = 8
    learning_rate: Amount = 1.5e-3
    schedule: Literal["paper", "cosine"] = "cosine"
    weight_decay: Amount = 0.1
    clip_gradient: Amount | None = 1.0
    average: Share = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.train_encoder and not self.network.encoder_rank:
            raise ValueError("`train_encoder` trains the encoder's low-rank updates, so set `encoder_rank` too")
        if self.train_encoder and "encoder" in self.frozen:
            raise ValueError("`frozen` names the encoder, so leave it or `train_encoder` out")
        if self.train_encoder and self.view_cache:
            raise ValueError("`view_cache` holds the features of a fixed encoder, so leave it or `train_encoder` out")

    def parts_to_freeze(self) -> tuple[str, ...]:
        return self.frozen if self.train_encoder else (*self.frozen, "encoder")


RECIPES: dict[str, Recipe] = {"default": LightRecipe(network=DEFAULT_LIGHT)}
