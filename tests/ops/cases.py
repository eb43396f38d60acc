"""Random problems, and the comparison of an operator with the float64 reference. Shared by every backend's tests."""

import torch

from semodepth import ops
from semodepth.ops import reference

OPERATORS = ("selective_scan", "gated_scan", "causal_conv_silu")
TOLERANCE = {torch.float64: 1e-12, torch.float32: 2e-5, torch.bfloat16: 8e-3, torch.float16: 1e-3}


def problem(name, height, width, *, batch=2, directions=4, channels=40, states=5, taps=4, dtype=torch.float32, seed=0):
    """Tensors and further arguments. Activations are strided views, as the RMS layer passes them."""
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.promote_types(dtype, torch.float32))

    u, gate = normal(batch, height * width, directions, 2 * channels).to(dtype).split(channels, -1)
    B, C = normal(directions, batch, height * width, 2 * states).to(dtype).permute(1, 2, 0, 3).split(states, -1)
    step, A = (2 * normal(*u.shape)).to(dtype), -(2 * normal(directions, channels, states)).exp()
    D, bias = normal(2, directions, channels)
    if name == "causal_conv_silu":
        return [u, normal(directions, channels, taps), bias], [width]
    if name == "gated_scan":
        return [u, step, A, B, C, D, gate, bias - 3], [width]
    return [u[:, :, 0], step[:, :, 0].exp() / 50, A[0], B[:, :, 0], C[:, :, 0]], []


def check(name, tensors, extra, device="cpu"):
    """The output and every gradient, each relative to its largest value."""
    ours = [tensor.detach().to(device).requires_grad_() for tensor in tensors]
    exact = [tensor.detach().double().requires_grad_() for tensor in tensors]
    y, expected = getattr(ops, name)(*ours, *extra), getattr(reference, name)(*exact, *extra)
    assert y.dtype == tensors[0].dtype
    grad = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y.dtype)
    found = [y, *torch.autograd.grad(y, ours, grad.to(device))]
    wanted = [expected, *torch.autograd.grad(expected, exact, grad.double())]
    for number, (a, b) in enumerate(zip(found, wanted, strict=True)):
        limit = TOLERANCE[a.dtype] * b.abs().max().item() + 1e-7 * (a.dtype != torch.float64)
        torch.testing.assert_close(a.cpu().double(), b, rtol=0, atol=limit, msg=lambda m, n=number: f"{name} {n}: {m}")
