"""Finding a recording's files. This needs no extra."""

from pathlib import Path

from semodepth.io.files import natural_order

_SUFFIXES = (".bag", ".bag.active", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


def bag_files(path: Path) -> list[Path]:
    """The file itself, or a folder's parts in order. metadata.yaml is not needed: a crash leaves none."""
    found = path.iterdir() if path.is_dir() else [path]
    parts = [part for part in found if part.name.lower().endswith(_SUFFIXES) and not part.name.startswith("._")]
    return sorted(parts, key=lambda part: natural_order(part.name))
