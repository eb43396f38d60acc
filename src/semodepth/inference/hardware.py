"""The choice of device and precision."""

import torch

from semodepth.errors import InputError

# What each precision computes in. int8 is only for the encoder's blocks.
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.float32}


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


def choose_precision(precision: str, device: torch.device, has_int8: bool = False) -> str:
    """Resolve "auto": bf16 only where the hardware computes in it, since emulation is slower than fp32."""
    if precision == "int8" and not has_int8:
        raise InputError("int8 is for networks with a vision transformer, on x86 CPUs with AVX2. Use auto or fp32.")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if has_tf32(device) else "fp32"
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return "bf16"
    return "int8" if has_int8 else "fp32"
