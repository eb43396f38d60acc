"""The light network: a frozen vision transformer under a small RMS and MVSP decoder."""

from typing import Annotated, Self

import msgspec

from semodepth.config.network import Count, NetworkConfig

FAST_SHARE = 0.45  # of the patches


class LightConfig(NetworkConfig, frozen=True, kw_only=True, tag="light"):
    encoder: str = "vit_small_patch14_dinov2.lvd142m"  # a timm vision transformer; frozen, and not stored
    encoder_blocks: tuple[int, ...] = (4, 8, 11)  # whose outputs the decoder reads
    encoder_rank: Annotated[int, msgspec.Meta(ge=0, le=256)] = 0  # of stored updates to its linear layers; 0 has none
    tokens: Annotated[int, msgspec.Meta(ge=4, le=16384)] = 1400  # every image is resampled to about this many patches
    width: Count = 128  # channels on the patch grid
    fine_width: Count = 48  # on a grid twice as fine
    scan_width: Count = 48
    states: Count = 8
    screen_ghosts: bool = False  # outside training, weigh down returns that look like even clutter
    detailed_share: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0  # of the image; elsewhere four patches become one
    geometry: bool = False  # level the rays, and add the ground, the scale search, the elevation check and anchors

    def faster(self) -> Self:
        """The same weights on fewer patches."""
        return msgspec.structs.replace(self, tokens=max(4, round(self.tokens * FAST_SHARE)))


DEFAULT_LIGHT = LightConfig(max_returns=8192, tokens=1250, screen_ghosts=True, detailed_share=0.4, geometry=True)
