"""Image encoders from timm, built without random weights that would be thrown away."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from semodepth.errors import InputError

log = logging.getLogger(__name__)


def create_encoder(name: str, pretrained: bool, **options: Any) -> nn.Module:
    """`timm.create_model`, with pretrained weights read from the hub's cache where they are already in it."""
    if not timm.is_model(name):
        raise InputError(f"timm has no model {name!r}. Set the encoder to a name from timm.list_models().")
    if not pretrained:
        return timm.create_model(name, **options)
    source = {"file": str(_pretrained_file(name))}
    with uninitialised():
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **options)


def _pretrained_file(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    if not repository:
        raise InputError(
            f"timm has no pretrained weights for {name!r} on the Hugging Face hub. Choose another encoder."
        )
    if isinstance(cached := try_to_load_from_cache(repository, "model.safetensors"), str):
        return Path(cached)
    log.info("Downloading the image encoder %s, once.", repository)
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's errors, and its HTTP client's, share no base class
        raise InputError(
            f"The image encoder {repository} is not in the Hugging Face cache and could not be downloaded "
            f"({type(error).__name__}). Go online once, or copy the cache from a machine that ran "
            f"`hf download {repository} model.safetensors`."
        ) from error


@contextmanager
def uninitialised() -> Iterator[None]:
    """Build modules whose weights are about to be loaded: random fills are skipped, in this thread only."""
    with _SkipRandomFills():
        yield


class _SkipRandomFills(TorchFunctionMode):
    FILLS = frozenset({"uniform_", "normal_", "kaiming_uniform_", "kaiming_normal_", "trunc_normal_", "erfinv_"})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in self.FILLS:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))


class Normalise(nn.Module):
    """(B, H, W, 3) uint8 to a channels-last (B, 3, H, W) with ImageNet's mean and deviation."""

    scale: Tensor
    offset: Tensor

    def __init__(self) -> None:
        super().__init__()
        mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
        self.register_buffer("scale", 1 / (255 * deviation), persistent=False)
        self.register_buffer("offset", -mean / deviation, persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        width = image.shape[2]  # whole rows vectorise; an innermost axis of 3 does not
        rows = image.flatten(2).float().mul_(self.scale.repeat(width)).add_(self.offset.repeat(width))
        return rows.view(image.shape).permute(0, 3, 1, 2)
