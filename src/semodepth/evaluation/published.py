"""Other methods' published figures, and what must be said of a score on the data sets that they use."""

from semodepth.datasets import Dataset
from semodepth.datasets.manifests import Manifests
from semodepth.datasets.nuscenes import NuScenes
from semodepth.datasets.prepared import Prepared
from semodepth.datasets.zju import Zju

NUSCENES, ZJU = "nuScenes", "ZJU-4DRadarCam"

# Method, MAE / RMSE in mm to 80 m on each data set, and where the figures were taken from.
FIGURES = [
    ("SemoDepth", {NUSCENES: "1285 / 3935", ZJU: "1137 / 3053"}, "the authors' project page"),
    ("POLAR", {NUSCENES: "1408 / 3194", ZJU: "630 / 1171"}, "a third-party digest"),
    ("TacoDepth, with a monocular model", {NUSCENES: "1492 / 3325", ZJU: "1033 / 2850"}, "a digest; RbFT-Net's table"),
    ("RadarCam-Depth", {NUSCENES: "1690 / 3948", ZJU: "1184 / 3229"}, "SA-RCD's and RbFT-Net's tables"),
    ("JustDepth", {NUSCENES: "1771 / 4602", ZJU: "1335 / 3618"}, "its README"),
    ("TacoDepth, alone", {NUSCENES: "1833 / 4150", ZJU: "1201 / 2991"}, "SemoDepth's page"),
    ("Singh et al.", {NUSCENES: "2179 / 4899", ZJU: "1980 / 4309"}, "JustDepth's table"),
]

_BUNDLED_TRAINING_SCENES = ("scene-0081", "scene-0523", "scene-0935", "scene-1033")


def benchmark_of(dataset: Dataset, chosen: range) -> str | None:
    """The published benchmark that these frames belong to. nuScenes' is its front camera, which TruckScenes lacks."""
    if isinstance(dataset, Manifests | Zju):
        return ZJU if isinstance(dataset, Zju) else NUSCENES
    if isinstance(dataset, NuScenes | Prepared) and all(
        dataset.moment(index).frame_id == "CAM_FRONT" for index in chosen
    ):
        return NUSCENES
    return None


def overlap_notes(dataset: Dataset, chosen: range) -> list[str]:
    """The bundled weights saw these nuScenes scenes, some in the official val split, which flatters a score of them."""
    scenes = [scene for index in chosen if (scene := dataset.moment(index).sequence) in _BUNDLED_TRAINING_SCENES]
    names = ", ".join(sorted(set(scenes)))
    note = f"{len(scenes)} of these frames are from {names}, on which the bundled weights were trained."
    return [f"{note} For a fair score, choose others with --scenes."] if scenes else []
