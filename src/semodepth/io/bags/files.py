"""Finding a recording's files. This needs no extra."""

import re
from pathlib import Path

from semodepth.io.files import MB, natural_order

_SUFFIXES = (".bag", ".bag.active", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


def bag_files(path: Path) -> list[Path]:
    """The file itself, or a folder's parts in order. metadata.yaml is not needed: a crash leaves none."""
    found = path.iterdir() if path.is_dir() else [path]
    parts = [part for part in found if part.name.lower().endswith(_SUFFIXES) and not part.name.startswith("._")]
    return sorted(parts, key=lambda part: natural_order(part.name))


def missing_parts(path: Path) -> list[str]:
    """The parts that a ROS 2 bag's metadata.yaml lists and its folder lacks."""
    if not (metadata := path / "metadata.yaml").is_file() or metadata.stat().st_size > 16 * MB:
        return []
    listed = re.findall(
        r"([^\s/'\"]{1,255}\.(?:db3|mcap))(?:\.zstd)?['\"]?$", metadata.read_text("utf-8", "replace"), re.M
    )
    present = {part.name.removesuffix(".zstd") for part in bag_files(path)}
    absent = [name for name in dict.fromkeys(listed) if name not in present]
    return absent if len(set(listed)) > len(present) else []  # else they were only renamed
