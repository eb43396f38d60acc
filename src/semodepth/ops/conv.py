"""Mamba's short causal convolution and its SiLU as one differentiable operator."""

from typing import Any

import torch
from torch import Tensor

from semodepth.ops import reference, traceable
from semodepth.ops.backends import kernels_for, operator
from semodepth.ops.layout import check_map, check_shapes, dense_rows


def causal_conv_silu(x: Tensor, weight: Tensor, bias: Tensor, width: int = 1) -> Tensor:
    """silu(depthwise causal convolution of x) along each direction, laid out as in `gated_scan`.

    weight is (directions, channels, taps), the last tap on the current token; bias is (directions, channels).
    """
    if traceable.exporting_to_onnx():
        return reference.causal_conv_silu(x, weight, bias, width)
    return conv(x, weight, bias, width)


@operator
def conv(x: Tensor, weight: Tensor, bias: Tensor, width: int) -> Tensor:
    _check(x, weight, bias, width)
    return kernels_for(x).conv_forward(dense_rows(x), weight, bias, width)[0] if x.numel() else x.new_empty(x.shape)


@torch.library.register_fake(conv)
def _output(x: Tensor, weight: Tensor, bias: Tensor, width: int) -> Tensor:
    _check(x, weight, bias, width)
    return x.new_empty(x.shape)


def _check(x: Tensor, weight: Tensor, bias: Tensor, width: int) -> None:
    check_map(x, width)
    check_shapes(x, weight=(weight, (*x.shape[2:], max(weight.shape[-1], 1))), bias=(bias, x.shape[2:]))


@operator
def conv_backward(grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor, width: int) -> list[Tensor]:
    given = (x, weight, bias)
    if not x.numel():
        return [tensor.new_zeros(tensor.shape) for tensor in given]
    grads = kernels_for(x).conv_backward(dense_rows(grad), dense_rows(x), weight, bias, width)
    return [found.to(tensor.dtype).contiguous() for tensor, found in zip(given, grads, strict=True)]


@torch.library.register_fake(conv_backward)
def _gradients(grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor, width: int) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in (x, weight, bias)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.width = inputs
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return *conv_backward(grad, *ctx.saved_tensors, ctx.width), None


torch.library.register_autograd(conv, _backward, setup_context=_save)
