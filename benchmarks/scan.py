"""The CPU scan against mambapy, in one run: python benchmarks/scan.py"""

from functools import partial

import torch
from mambapy.mamba import MambaBlock
from timing import median_ms

from semodepth.ops import gated_scan, selective_scan

# maps, height, width, channels, states. Each map is read in four directions.
SHAPES = {"1/16": (1, 57, 100, 512, 16), "1/32": (1, 29, 50, 512, 16), "windows": (280, 8, 8, 256, 16)}


def gated_inputs(maps, height, width, channels, states, dtype, device="cpu"):
    """The tensors of `gated_scan`, with Mamba's initial A and typical step sizes."""
    torch.manual_seed(0)
    u, step, gate, B, C = (
        torch.randn(maps, height * width, 4, last, dtype=dtype, device=device).requires_grad_()
        for last in (channels, channels, channels, states, states)
    )
    A = -torch.arange(1.0, states + 1, device=device).repeat(4, channels, 1)
    D, bias = (torch.full((4, channels), value, device=device) for value in (1.0, -4.0))
    return u, step, A.requires_grad_(), B, C, D.requires_grad_(), gate, bias.requires_grad_()


def forward_and_backward_ms(function, tensors, runs):
    with torch.no_grad():
        forward = median_ms(lambda: function(*tensors), runs)
    y = function(*tensors)
    return forward, median_ms(partial(torch.autograd.grad, y, tensors, y.detach(), retain_graph=True), runs)


@torch.no_grad()
def against_mambapy():
    u, step, A, B, C, D, _, _ = gated_inputs(*SHAPES["1/16"], torch.float32)
    u, step, B, C = (tensor[0].transpose(0, 1).contiguous() for tensor in (u, step, B, C))
    tensors, results = (u, torch.nn.functional.softplus(step - 4), A[0], B, C), []
    ours = median_ms(lambda: selective_scan(*tensors), 9)
    theirs = median_ms(lambda: results.append(MambaBlock.selective_scan(None, *tensors, 0 * D[0])), 2)
    error = (selective_scan(*tensors) - results[0]).abs().max() / results[0].abs().max()
    print(f"4 x 5700 x 512 x 16: {ours:.1f} ms, mambapy {theirs:.0f} ms: {theirs / ours:.0f} times ({error:.0e} apart)")


def main():
    print(f"{torch.get_num_threads()} threads")
    against_mambapy()
    for name, shape in SHAPES.items():
        for dtype in (torch.float32, torch.bfloat16):
            tensors = gated_inputs(*shape, dtype)
            forward, backward = forward_and_backward_ms(partial(gated_scan, width=shape[2]), tensors, 3)
            rate = tensors[0].numel() * shape[4] / forward / 1e6
            print(
                f"gated {name}, {dtype}: forward {forward:.1f} ms ({rate:.1f} G updates/s), backward {backward:.1f} ms"
            )


if __name__ == "__main__":
    main()
