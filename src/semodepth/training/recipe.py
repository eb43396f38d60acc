"""Everything that decides a run's result, as one typed value. Each network's folder adds its own settings."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from semodepth.config import NetworkConfig

Positive = Annotated[int, msgspec.Meta(ge=1)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Side = Annotated[int, msgspec.Meta(ge=32, le=8192)]
LARGEST_FILE_BYTES = 1 << 20


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Stored runs hold every field, so a default may change without changing them."""


class DataEntry(Section, frozen=True, kw_only=True):
    """A `[[validation]]` table: some frames of one data set."""

    path: str
    split: str | None = None  # left out: see `data.open_entry`
    scenes: tuple[str, ...] = ()
    cameras: tuple[str, ...] = ()
    calib: str | None = None
    topics: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """For reports: it leaves out the folders above the data."""
        return " ".join([Path(self.path).name, *filter(None, [self.split]), *self.scenes, *self.cameras])


class TrainingEntry(DataEntry, frozen=True, kw_only=True):
    """A `[[data]]` table."""

    views: Positive = 1  # how often each frame comes in an epoch


class Recipe(Section, frozen=True, kw_only=True):
    """The settings of the training loop. The defaults are the paper's."""

    fine_tuning: ClassVar[dict[str, Any]] = {}  # settings that `init` brings with it
    adapting: ClassVar[dict[str, Any]] = {}  # and those that `adapt` adds
    free_on_resume: ClassVar[tuple[str, ...]] = ("checkpoint_minutes", "micro_batch", "card")
    path_settings: ClassVar[tuple[str, ...]] = ("mamba",)

    network: NetworkConfig
    data: tuple[TrainingEntry, ...] = ()
    validation: tuple[DataEntry, ...] | None = None  # left out: the val split of each entry, less its training frames
    init: str | None = None  # weights to start from
    mamba: str | None = None  # a .safetensors file of Mamba-1 weights for the RMS blocks
    frozen: tuple[str, ...] = ()  # parts of the network, such as "encoder", whose weights stay as they start

    epochs: Positive = 50
    steps: Positive | None = None  # set, it replaces `epochs`
    batch: Positive = 12  # examples a step, over all processes
    micro_batch: Positive | None = None  # the most that go through the network at once; gradients accumulate
    image_scale: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0  # train and validate on smaller images
    image_size: tuple[Side, Side] | None = None  # or on images of one height and width, whatever their own
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    precision: Literal["auto", "fp32", "bf16"] = "auto"

    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: Amount = 1e-4
    schedule: Literal["paper", "cosine"] = "paper"
    weight_decay: Amount = 0.0
    clip_gradient: Amount | None = None
    average: Share = 0.0  # the saved weights are a moving average over about this share of the run
    keep_start: Share = 0.0  # and lie this share of the way back to those that the run started from

    validate_every: Positive | None = None  # steps; left out: each epoch, but at most 50 times a run
    checkpoint_minutes: Amount = 5.0
    card: str = ""  # Markdown for the model card: the data's credit and licence, and limits

    def __post_init__(self) -> None:
        if self.image_size and self.image_scale != 1:
            raise ValueError("`image_scale` and `image_size` both set the size of the images, so keep one of them")

    def parts_to_freeze(self) -> tuple[str, ...]:
        return self.frozen

    def wants_pretrained_encoder(self) -> bool:
        """Whether a run with no `init` starts its encoder from the hub's weights."""
        return True

    def check_init(self, earlier: NetworkConfig) -> None:
        """Raise `InputError` if weights with this config are a wrong start, though their tensors may fit."""
