"""Telling radars and LiDARs by the names of their topics, frames and folders."""

import re

_KINDS = {
    "radar": re.compile(
        r"radar|mmwave|umrr|smartmicro|oculii|ainstein|provizio|navtech|zadar|hugin|uhnder"
        r"|(?<![a-z])(ars_?\d|srr|mrr|lrr|esr(?![a-z])|arbe|[ai]wr_?\d)",
        re.IGNORECASE,
    ),
    "lidar": re.compile(
        r"lidar|velo(?!ci)|ouster|livox|hesai|pandar|luminar|robosense|innoviz|os\d?_(cloud|sensor)"
        r"|(?<![a-z])(aeva|vlp|laser)",
        re.IGNORECASE,
    ),
}


def sensor_kind(name: str) -> str | None:
    """Either "radar" or "lidar", if the name says so. In /lidar_radar_rig/lidar/points the last mention decides."""
    mentions = [(match.start(), kind) for kind, pattern in _KINDS.items() for match in pattern.finditer(name)]
    return max(mentions)[1] if mentions else None
