"""Running inside someone else's program, whatever it has told PyTorch, and leaving its settings as they were."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from semodepth.errors import InputError

_overriding = RLock()
_overridden: list[Any] = []


@contextmanager
def standard_tensors() -> Iterator[None]:
    """On this thread, new tensors are float32 and on the CPU, in place of the program's own defaults."""
    if torch.get_default_dtype() not in (torch.float32, torch.float64):
        raise InputError(
            f"PyTorch's default dtype is {torch.get_default_dtype()}, which would round pixel positions. "
            "Call torch.set_default_dtype(torch.float32) first, and choose half precision with `precision`."
        )
    with ExitStack() as stack:
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if torch.get_default_dtype() == torch.float64:
            stack.enter_context(_NoFloat64())
        yield


@contextmanager
def full_float32(device: torch.device) -> Iterator[None]:
    """Float32 products keep all of their bits, where PyTorch might round them to TF32 or bf16.

    cuDNN rounds by default, and is told otherwise call by call. The rest rounds only if the program asked for that, and
    has only a global switch, which is then set for the duration.
    """
    backends: Any = torch.backends
    switches = [backends.cuda.matmul] if device.type == "cuda" else [backends.mkldnn.matmul, backends.mkldnn.conv]
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(ExactConvolutions())
        for switch in switches:
            if switch.fp32_precision not in ("none", "ieee") or _overridden:
                stack.enter_context(_ieee(switch))
        yield


@contextmanager
def _ieee(switch: Any) -> Iterator[None]:
    with _overriding:
        _overridden.append(switch)
        before, switch.fp32_precision = switch.fp32_precision, "ieee"
        try:
            yield
        finally:
            switch.fp32_precision = "none"  # it may have been following a more general switch
            if switch.fp32_precision != before:
                switch.fp32_precision = before
            _overridden.pop()


class ExactConvolutions(TorchFunctionMode):
    """Passes allow_tf32=False to each float32 convolution on this thread. cuDNN's own switch cannot be unset."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and len(args) == 7 and args[1].dtype == torch.float32 and not isinstance(args[4], str):
            features, weight, bias, *geometry, groups = args
            stride, padding, dilation = ((each, each) if isinstance(each, int) else each for each in geometry)
            cudnn = torch.backends.cudnn
            flags = cudnn.benchmark, cudnn.deterministic, cudnn.enabled, False
            return torch._convolution(features, weight, bias, stride, padding, dilation, False, (0, 0), groups, *flags)
        return func(*args, **(kwargs or {}))


class _NoFloat64(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        return result.float() if isinstance(result, Tensor) and result.dtype == torch.float64 else result
