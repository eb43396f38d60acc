"""The choice of device and precision."""

import torch

from semodepth.errors import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(device: str | torch.device | None) -> torch.device:
    """The named device, checked; by default, an NVIDIA GPU if there is one."""
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        return torch.zeros(1, device=chosen).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0].partition(". ")[0]
        raise InputError(f"The device {str(device)!r} cannot be used: {cause}. Try --device cpu.") from error


def has_tf32(device: torch.device) -> bool:
    """Whether a GPU is Ampere or later, which brought both TF32 and bf16."""
    return torch.cuda.get_device_capability(device) >= (8, 0)


def choose_precision(precision: str, device: torch.device) -> str:
    """Resolve "auto": bf16 only where the hardware computes in it, since emulation is slower than fp32."""
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if has_tf32(device) else "fp32"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"
