"""What every arm would otherwise work out again: small frames, and a frozen encoder's features."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from semodepth.datasets.base import Dataset, Sample
from semodepth.nn import Network
from semodepth.training.data import Subset

REMEMBERED_PIXELS = 200_000_000  # of one data set, at about 10 bytes each
REMEMBERED_IMAGES = 400  # about 5 MB each


class RememberedFrames(Subset):
    """Reads each frame once if all of them fit in memory."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset, range(len(dataset)))
        self.known: dict[tuple[int, bool, bool], Sample] = {}

    def sample(self, index: int, *, truth: bool = False, dense: bool = False) -> Sample:
        if (request := (index, truth, dense)) in self.known:
            return self.known[request]
        # Only scores of objects read the whole sweep, which may be larger than all the rest.
        sample = replace(super().sample(index, truth=truth, dense=dense), sweep=None)
        if len(self) * sample.frame.image[..., 0].size <= REMEMBERED_PIXELS:
            self.known[request] = sample
        return sample


def remembering(network: Network, features: dict[bytes, Tensor]) -> Network:
    """Let the network's frozen parts, which are the same in every arm, see each validation image once."""
    for name in network.frozen_parts:
        network.set_submodule(name, _Remembering(network.get_submodule(name), name, features))
    return network


class _Remembering(nn.Module):
    def __init__(self, part: nn.Module, name: str, features: dict[bytes, Tensor]) -> None:
        super().__init__()
        self.part, self.name = part, name.encode()
        self.features = lambda: features  # a copy of the network shares a function, where it would copy a dict

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
            return getattr(super().__getattr__("part"), name)

    def forward(self, image: Tensor, rays: Tensor, project: Callable[[Tensor], Tensor]) -> Tensor:
        """As `PatchEncoder`'s. Each arm has its own projection, so what is kept comes before it."""
        if not image.is_cpu:  # the key would need a copy to the host, which a CUDA graph cannot hold
            return self.part(image, rays, project)
        content = b"".join(tensor.float().numpy().tobytes() for tensor in (image, rays))
        known, key = self.features(), self.name + hashlib.sha256(content).digest()
        features = known[key] if key in known else self.part(image, rays)
        if len(known) < REMEMBERED_IMAGES:
            known[key] = features
        return project(features)
