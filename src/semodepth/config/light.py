"""The light network: a frozen vision transformer under a small RMS and MVSP decoder."""

import msgspec


class LightConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Stored weights rely on these defaults, so they never change."""

    encoder: str = "vit_small_patch14_dinov2.lvd142m"  # a timm vision transformer; frozen, and not stored
    encoder_blocks: tuple[int, ...] = (4, 8, 11)  # whose outputs the decoder reads
    tokens: int = 1400  # every image is resampled to about this many patches
    width: int = 128  # channels on the patch grid
    fine_width: int = 48  # on a grid twice as fine
    scan_width: int = 48
    states: int = 8
    screen_ghosts: bool = False  # outside training, weigh down returns that look like even clutter


DEFAULT_LIGHT = LightConfig(tokens=1250, screen_ghosts=True)
