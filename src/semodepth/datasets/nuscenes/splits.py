"""The official splits of nuScenes and TruckScenes."""

import re
import tomllib
from functools import cache
from pathlib import Path

PAPERS_VAL = "val_papers"  # val without the last key frame of each scene: the 5,869 frames that papers score


def splits_of(scene: str) -> set[str]:
    """The splits that hold a scene of this name."""
    short = re.sub(r"^scene-(\d{4}$)|^scene-([0-9a-f]{6})[0-9a-f]{26}", r"\1\2", scene)
    found = {split for split, scenes in official_splits().items() if short != scene and short in scenes}
    return found | {PAPERS_VAL} if "val" in found else found


@cache
def official_splits() -> dict[str, set[str]]:
    """Each split's shortened scene names. The two data sets' names cannot clash."""
    splits: dict[str, set[str]] = {}
    for lists in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).values():
        for split, names in lists.items():
            splits.setdefault(split, set()).update(names.split())
    return splits
