"""A summary of a data set, by which a resumed run notices that its data has changed."""

import hashlib
from typing import Self

import cv2
import msgspec
import numpy as np
from numpy.typing import ArrayLike

from semodepth.datasets.base import Dataset, Sample
from semodepth.inputs import ray_grid
from semodepth.training.data import probed


class Fingerprint(msgspec.Struct, frozen=True):
    """Contents are compared within a tolerance, as another machine may decode and round a little differently."""

    frames: int
    names: str  # a hash of all of them, in order
    contents: dict[str, list[float]]  # by name, for frames spread over the data set

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        names = "\n".join(dataset.name(index) for index in range(len(dataset))).encode(errors="surrogateescape")
        contents = {ascii(sample.frame.name): _summary(sample) for sample in probed(dataset)}
        return cls(len(dataset), hashlib.sha256(names).hexdigest()[:16], contents)

    def change_from(self, earlier: "Fingerprint") -> str | None:
        """The difference in words, if there is one."""
        if self.frames != earlier.frames:
            return f"it had {earlier.frames:,} frames, and has {self.frames:,}"
        if self.names != earlier.names:
            return "its frames have other names, or another order"
        for name in sorted(self.contents.keys() & earlier.contents.keys()):  # a damaged frame is skipped in training
            if not np.allclose(self.contents[name], earlier.contents[name], rtol=1e-3, atol=1e-4):
                return f"the image, calibration, radar or targets of {name} differ"
        return None


def _summary(sample: Sample) -> list[float]:
    frame = sample.frame
    thumbnail = cv2.resize(frame.image.astype(np.float32), (3, 2), interpolation=cv2.INTER_AREA).sum(2)
    parts: list[ArrayLike] = [frame.image.shape, thumbnail]
    parts.append(ray_grid(frame)[:, [0, -1], [0, -1]])
    for points in (frame.returns.points, np.empty((0, 3)) if sample.truth is None else sample.truth):
        parts += [[len(points)], points.sum(0, np.float64)]
    parts.append([0 if sample.dense is None else np.nansum(sample.dense.clip(0, 1e3), dtype=np.float64)])
    return [float(f"{value:.6g}") for part in parts for value in np.ravel(part)]
