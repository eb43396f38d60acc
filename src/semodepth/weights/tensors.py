"""Named tensors: written with a checksum, read without running code, and matched strictly."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from semodepth.errors import InputError


def encode_tensors(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> bytes:
    """The content of a `.safetensors` file."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return save(plain, {**metadata, "crc32": _checksum(plain)})


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"


def read_metadata(path: Path) -> dict[str, str]:
    """The text fields of a `.safetensors` file that `read_tensors` has accepted."""
    with safe_open(path, "pt") as file:
        return file.metadata() or {}


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A `.safetensors` file, or a PyTorch state dict that is bare or under `model_state_dict`."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    if path.suffix == ".safetensors":
        try:
            tensors = load_file(path)
        except SafetensorError as error:
            raise InputError(f"{path} is damaged or cut short ({error}). Copy or download it again.") from error
        if (stored := read_metadata(path).get("crc32")) and stored != _checksum(tensors):  # version 1 has none
            raise InputError(f"{path} is damaged: its tensors do not match their checksum. Copy or download it again.")
        return tensors
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # an unpickler fails in many ways
        raise InputError(
            f"{path} is damaged, is not a PyTorch checkpoint, or holds pickled objects, which are never run. "
            "Download it again, or save the state dict alone with torch.save."
        ) from error
    if isinstance(state, dict):
        state = state.get("model_state_dict", state)
    if not isinstance(state, dict) or not all(isinstance(k, str) and isinstance(v, Tensor) for k, v in state.items()):
        raise InputError(f"{path} holds no state dict. Give one that is bare or under 'model_state_dict'.")
    return state


def mismatches(found: Mapping[str, Tensor], needed: Mapping[str, Tensor]) -> str:
    """What keeps `found` from standing for `needed`, in words; empty if nothing does."""
    shared = [name for name in needed if name in found]
    problems = {
        "missing": [name for name in needed if name not in found],
        "unexpected": [name for name in found if name not in needed],
        "wrong shape": [
            f"{name} is {tuple(found[name].shape)}, not {tuple(needed[name].shape)}"
            for name in shared
            if found[name].shape != needed[name].shape
        ],
        "not finite": [name for name in shared if not found[name].sum(dtype=torch.float32).isfinite()],
    }
    return "; ".join(
        f"{kind}: {', '.join(names[:3])}" + (f" and {len(names) - 3} more" if len(names) > 3 else "")
        for kind, names in problems.items()
        if names
    )
