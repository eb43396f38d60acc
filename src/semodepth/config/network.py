"""The settings that every network has."""

from typing import Annotated, Literal, Self

import msgspec

from semodepth.config.radar import RadarOptions
from semodepth.errors import InputError

Modulation = Literal["none", "horizon", "readout", "both"]
Count = Annotated[int, msgspec.Meta(ge=1, le=2048)]
Metres = Annotated[float, msgspec.Meta(gt=0, le=1e5)]
HALF_CONFIDENCE_M = 2.0  # the expected error at which a network's confidence is one half


class NetworkConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    """With a subclass's own fields, all that is needed to rebuild a network and its input.

    Stored weights rely on the defaults, here and in the subclasses, so they never change.
    """

    encoder: str  # a timm model

    # Input
    radar: bool = True  # False drops every return: the image-only arm
    radar_options: RadarOptions = RadarOptions()  # which radars and sweeps a data set supplies
    max_returns: Annotated[int, msgspec.Meta(ge=1, le=65536)] = 512  # beyond it, a choice that covers the image
    image_channels: Literal[1, 3] = 3  # with 1, as for a thermal camera, the network sees only brightness

    # Output
    min_depth: Metres = 0.5
    max_depth: Metres = 120.0

    # How radar enters
    modulation: Modulation = "both"  # what radar steers in a scan: its step size (horizon), its readout, or both
    blend: bool = False  # also add gated radar features to the tokens before each scan
    scan_tiers: bool = True  # False leaves FiLM alone at every level
    resize_quirk: bool = False  # the authors' bilinear resize of the sparse map, which loses most returns
    window_quirk: bool = False  # the authors' gather of windows without a transpose

    def __post_init__(self) -> None:
        if self.min_depth >= self.max_depth:
            raise ValueError(f"max_depth ({self.max_depth} m) must exceed min_depth ({self.min_depth} m)")

    def faster(self) -> Self:
        """The settings for `--fast`, which the same weights fit."""
        raise InputError(f"The {self.kind} network has no fast setting. Leave out --fast, or use the default weights.")

    @property
    def kind(self) -> str:
        """The subclass's tag, which is also the name of the network's folders."""
        return str(self.__struct_config__.tag)
