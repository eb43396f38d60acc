"""Which of a data set's radar returns a model is given."""

from typing import Annotated, Literal

import msgspec


class RadarOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Stored with the weights, so that a model is scored on the radar that it was trained on.

    The defaults are the papers'. Layouts with one radar and no state fields have nothing to choose.
    """

    sensors: tuple[str, ...] = ()  # channel names, or "all"; empty is RADAR_FRONT for CAM_FRONT, else all
    filter: Literal["none", "devkit"] = "none"  # "devkit" keeps what nuScenes' devkit keeps by default
    sweeps: Annotated[int, msgspec.Meta(ge=1, le=50)] = 1  # the frame's own sweep and those before it
