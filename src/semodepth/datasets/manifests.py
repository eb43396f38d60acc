"""nuScenes as Singh et al.'s scripts derive it, which many papers share: lists of paths, aligned by line."""

from pathlib import Path

from semodepth.datasets.base import Dataset, Sample, Selection
from semodepth.datasets.lists import points_of, read_depth_of, read_list
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry import Returns
from semodepth.io.clouds import read_projected
from semodepth.io.images import read_image

_WHOLE_SPLITS = {
    "train": "training/nuscenes/nuscenes_train_{}.txt",
    "val": "validation/nuscenes/nuscenes_val_{}.txt",
    "test": "testing/nuscenes/nuscenes_test_{}.txt",
}
_SPLITS = {
    **_WHOLE_SPLITS,
    "val_papers": _WHOLE_SPLITS["val"],  # the scripts skip each scene's last key frame
    "val_subset": "validation/nuscenes/nuscenes_val_{}-subset.txt",
}
_KINDS = {  # each list's names, SemoDepth's first
    "image": ("image",),
    "radar": ("radar",),
    "truth": ("D_gt", "lidar"),
    "dense": ("D_acc_160clean", "ground_truth"),
}


class Manifests(Dataset):
    def __init__(self, path: Path, selection: Selection) -> None:
        selection.refuse(path, "scenes", "cameras", "calib", "topics")
        splits = (
            [selection.split] if selection.split else [name for name in _WHOLE_SPLITS if self.has_split(path, name)]
        )
        if selection.split and not self.has_split(path, selection.split):
            known = ", ".join(name for name in _SPLITS if self.has_split(path, name))
            raise InputError(f"{path} has no lists for the split {selection.split!r}. Choose from {known}, all.")
        self._root = path.absolute()
        self._paths: dict[str, list[str]] = {kind: [] for kind in _KINDS}  # "" where a split has no such list
        for split in splits:
            for kind, lines in _read_lists(path, _SPLITS[split]).items():
                self._paths[kind] += lines

    @staticmethod
    def recognises(path: Path) -> bool:
        return any(Manifests.has_split(path, name) for name in _WHOLE_SPLITS)

    @staticmethod
    def has_split(path: Path, name: str) -> bool:
        return name in _SPLITS and (path / _SPLITS[name].format("image")).is_file()

    def __len__(self) -> int:
        return len(self._paths["image"])

    def name(self, index: int) -> str:
        return Path(self._paths["image"][index]).stem

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        paths = {kind: self._root / lines[index] for kind, lines in self._paths.items() if lines[index]}
        image = read_image(paths["image"])
        returns = Returns.from_projected(read_projected(paths["radar"]), has_elevation=False)
        return Sample(
            Frame(image, returns.in_view(image.shape[1], image.shape[0]), None, self.name(index)),
            points_of(read_depth_of(image, paths["truth"])) if truth and "truth" in paths else None,
            read_depth_of(image, paths["dense"]) if dense and "dense" in paths else None,
        )


def _read_lists(root: Path, pattern: str) -> dict[str, list[str]]:
    images = read_list(image_list := root / pattern.format("image"))
    if not images:
        raise InputError(f"{image_list} is empty. It should give one image's path a line.")
    stems = [line.rpartition("/")[2].rpartition(".")[0] for line in images]
    every_stem, lists = set(stems), {}
    for kind, names in _KINDS.items():
        listings = [root / pattern.format(name) for name in names]
        listing = next(filter(Path.is_file, listings), listings[-1])
        if kind in ("truth", "dense") and not listing.is_file():
            lists[kind] = [""] * len(images)
            continue
        lists[kind] = lines = read_list(listing)
        if len(lines) != len(images):
            raise InputError(
                f"{listing} has {len(lines):,} lines and {image_list.name} has {len(images):,}. "
                "Each needs one path for every frame."
            )
        # Files are named after their image, so one named after another image shows a list that is out of step.
        for line, stem in zip(lines, stems, strict=True):
            if stem not in line and Path(line).stem in every_stem:
                raise InputError(f"{listing} has {line} where {image_list.name} has {stem}. Put both in one order.")
    return lists
