"""Image encoders from timm, built without random weights that would be thrown away."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from semodepth.errors import InputError
from semodepth.nn.hub import fetch

log = logging.getLogger(__name__)


def check_encoder(name: str) -> None:
    if not timm.is_model(name) or ("." in name and name not in timm.list_pretrained(name)):
        raise InputError(f"timm has no model {name!r}. Set the encoder to a name from timm.list_models().")


def create_encoder(name: str, pretrained: bool, **options: Any) -> Any:
    """`timm.create_model`, with pretrained weights read from the hub's cache where they are already in it."""
    check_encoder(name)
    if not pretrained:
        return timm.create_model(name, **options)
    path = _pretrained_file(name)
    try:
        with safe_open(path, "pt"):
            source = {"file": str(path)}
    except SafetensorError as error:
        raise InputError(
            f"{path.resolve()}, the cached copy of the image encoder {name}, is damaged or cut short ({error}). "
            "Delete it, and it will be downloaded again."
        ) from error
    with Uninitialised():
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **options)


def _pretrained_file(name: str) -> Path:
    from huggingface_hub import try_to_load_from_cache

    repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    if not repository:
        raise InputError(
            f"timm has no pretrained weights for {name!r} on the Hugging Face hub. Choose another encoder."
        )
    if isinstance(cached := try_to_load_from_cache(repository, "model.safetensors"), str):
        return Path(cached)
    log.info("Downloading the image encoder %s, once.", repository)
    return fetch(repository, "model.safetensors")


class Uninitialised(TorchFunctionMode):
    """A context for building modules whose weights are about to be loaded: slow random fills write zeros instead."""

    FILLS = frozenset({"uniform_", "normal_", "kaiming_uniform_", "kaiming_normal_", "erfinv_"})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") not in self.FILLS:
            return func(*args, **(kwargs or {}))
        tensor = args[0] if args else kwargs["tensor"]
        tensor.detach().zero_()
        return tensor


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
