"""Everything that decides a run's result, as one typed value."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from semodepth.config import PRESETS, NetworkConfig
from semodepth.errors import InputError
from semodepth.io.files import about, read_text

Positive = Annotated[int, msgspec.Meta(ge=1)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
LARGEST_FILE_BYTES = 1 << 20


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Stored runs hold every field, so a default may change without changing them."""


class Source(Section, frozen=True, kw_only=True):
    path: str
    split: str | None = None  # left out: see `sources.open_training`
    scenes: tuple[str, ...] = ()
    cameras: tuple[str, ...] = ()
    calib: str | None = None
    topics: tuple[str, ...] = ()
    views: Positive = 1  # how often each frame comes in an epoch; for the light network, each time another crop
    simulated_radar: Share = 0.0  # light network: how often radar simulated from the targets replaces the recorded

    @property
    def name(self) -> str:
        """For reports: it leaves out the folders above the data."""
        return " ".join([Path(self.path).name, *filter(None, [self.split]), *self.scenes, *self.cameras])


class LossWeights(Section, frozen=True, kw_only=True):
    """The paper's four terms."""

    log_depth: Amount = 1.0
    metres: Amount = 1.0
    dense_huber: Amount = 1.0
    dense_gradient: Amount = 0.5


class Augmentation(Section, frozen=True, kw_only=True):
    """For the light network. Shares are of examples."""

    night: Share = 0.12
    no_radar: Share = 0.1
    ghosts: Share = 0.45
    feature_dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.2  # share of the encoder's channels
    world_scale: Amount = 0.18  # deviation of the log scale that only radar can tell
    local_scale: Amount = 0.11  # the same, for each kind of surface and part of the image
    pitch: Amount = 0.05  # deviation of the horizon in a quarter of examples, radians


class Recipe(Section, frozen=True, kw_only=True):
    """The defaults are the paper's recipe for nuScenes."""

    network: NetworkConfig
    data: tuple[Source, ...] = ()
    validation: tuple[Source, ...] | None = None  # left out: the val split of each source, less its training frames
    init: str | None = None  # weights to start from
    mamba: str | None = None  # a .safetensors file of Mamba-1 weights for the RMS blocks
    pretrained_encoder: bool = True

    epochs: Positive = 50
    steps: Positive | None = None  # set, it replaces `epochs`
    batch: Positive = 12  # examples a step, over all processes
    micro_batch: Positive | None = None  # the most that go through the network at once; gradients accumulate
    image_scale: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0  # full network: train and validate on smaller images
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    precision: Literal["auto", "fp32", "bf16"] = "auto"

    learning_rate: Amount = 1e-4
    schedule: Literal["paper", "cosine"] = "paper"
    weight_decay: Amount = 0.0
    clip_gradient: Amount | None = None
    average: Share = 0.0  # the weights given out are a moving average over about this share of the run
    freeze_batch_norm: bool = False
    loss: LossWeights = LossWeights()
    augmentation: Augmentation = Augmentation()

    validate_every: Positive | None = None  # steps; left out: each epoch, but at most 50 times a run
    checkpoint_minutes: Amount = 5.0
    view_cache: str | None = None  # light network: a folder that runs on the same data share and leave in place
    card: str = ""  # Markdown for the model card: the data's credit and licence, and limits


def recipe_for(network: NetworkConfig) -> Recipe:
    """The usual way to train a network."""
    if network.light is None:
        return Recipe(network=network, pretrained_encoder=network.encoder != PRESETS["tiny"].encoder)
    return Recipe(
        network=network,
        steps=3000,
        batch=8,
        learning_rate=1.5e-3,
        schedule="cosine",
        weight_decay=0.1,
        clip_gradient=1.0,
        average=0.1,
    )


RECIPES = {name: recipe_for(network) for name, network in PRESETS.items()}
RECIPES["paper-nuscenes"] = replace(RECIPES["paper"], precision="bf16")
RECIPES["paper-zju"] = replace(RECIPES["paper-nuscenes"], network=replace(PRESETS["paper"], max_depth=80.0), epochs=100)
for _data in ("nuscenes", "zju"):
    _paper = RECIPES[f"paper-{_data}"]
    _quirks = replace(_paper.network, resize_quirk=True, window_quirk=True)
    RECIPES[f"published-{_data}"] = replace(_paper, network=_quirks)


def named_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"There is no preset {name!r}. Choose from: {', '.join(RECIPES)}.")
    return RECIPES[name]


def read_settings(path: Path) -> dict[str, Any]:
    """The tables of a TOML file."""
    with about(path):
        try:
            return tomllib.loads(read_text(path, LARGEST_FILE_BYTES))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"It is not valid TOML: {error}.") from error


def changed(recipe: Recipe, settings: dict[str, Any]) -> Recipe:
    """The recipe with some fields replaced. Tables merge, and lists replace."""
    if "epochs" in settings:
        settings = {"steps": None} | settings
    try:
        return msgspec.convert(_merged(msgspec.to_builtins(recipe), settings), Recipe)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}. docs/training.md lists the settings.") from error


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = base | changes
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value)
    return merged
