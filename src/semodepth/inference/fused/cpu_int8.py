"""A vision transformer's blocks with their linear layers in 8-bit integers, on oneDNN's integer matrix product.

It needs no calibration data. Each token has its own scale, as has each output channel. A few channels of a transformer
are far larger than the rest and would use up the range, so tokens and weights alike are first rotated, in groups of
channels, by a Hadamard matrix. That spreads those channels out and changes no product.
"""

from typing import Any

import torch
from timm.layers import Mlp
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from semodepth.inference.fused import cpu_kernels as kernels
from semodepth.nn.light.encoder import attend
from semodepth.ops.cpu.launch import run
from semodepth.ops.cpu.simd import LANES

# Without VNNI, the CPU sums pairs of products in 16 bits, which saturate. At this limit hardly any pair does.
_LARGEST_WEIGHT = 80


def is_plain_block(block: nn.Module) -> bool:
    """Whether it is the kind of timm block that `Int8Block` stands in for."""
    if type(block) is not Block or type(block.mlp) is not Mlp or not isinstance(block.norm1, nn.LayerNorm):
        return False
    widths = block.mlp.fc1.weight.shape
    return "GELU" in type(block.mlp.act).__name__ and all(width % LANES == 0 for width in widths)


class Int8Block:
    """Updates contiguous float32 (B, L, C) tokens in place. Attention itself stays in float32."""

    def __init__(self, block: Any) -> None:
        self.heads = block.attn.num_heads
        self.qkv = Int8Linear(block.attn.qkv, norm=block.norm1)
        self.project = Int8Linear(block.attn.proj, gain=getattr(block.ls1, "gamma", None))
        self.expand = Int8Linear(block.mlp.fc1, norm=block.norm2)
        self.contract = Int8Linear(block.mlp.fc2, gain=getattr(block.ls2, "gamma", None))

    def __call__(self, tokens: Tensor) -> Tensor:
        rows = tokens.view(-1, tokens.shape[2])
        mixed = attend(self.qkv(rows).unflatten(0, tokens.shape[:2]), self.heads)
        self.project(mixed.reshape(rows.shape), onto=rows)
        self.contract(self.expand(rows, gelu=True), onto=rows)
        return tokens


class Int8Linear:
    """A linear layer, with the layer norm before it or the gain for each channel after it folded in."""

    def __init__(self, linear: nn.Linear, norm: nn.LayerNorm | None = None, gain: Tensor | None = None) -> None:
        weight = linear.weight.detach()
        bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()
        self.norm_epsilon = 0.0 if norm is None else norm.eps
        if norm is not None:
            weight, bias = weight * norm.weight, bias + weight @ norm.bias
        # A channel with large weights hands half of that size to the tokens, as in SmoothQuant.
        self.balance = weight.square().mean(0).add(1e-12).pow(0.25)
        rotated, scales = _quantised(weight, 1 / self.balance, _LARGEST_WEIGHT)
        self.packed = torch.ops.onednn.qlinear_prepack((rotated ^ 128).view(torch.int8), None)
        gain = torch.ones_like(bias) if gain is None else gain.detach()
        self.scales, self.bias = scales * gain / LANES, bias * gain  # the rotation, done twice, multiplies by LANES
        self._as_is = torch.ones(1), torch.zeros(1, dtype=torch.long)

    def __call__(self, rows: Tensor, gelu: bool = False, onto: Tensor | None = None) -> Tensor:
        """(N, inputs) to (N, outputs), which are added to `onto` in place if that is given."""
        rounded, scales = _quantised(rows, self.balance, 127, self.norm_epsilon)
        sums = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self.packed, *self._as_is, None, 1.0, 0, torch.float32, "none", [], ""
        )
        out = sums if onto is None else onto
        run(kernels.rescale, torch.get_num_threads(), sums, scales, self.scales, self.bias, gelu, onto is not None, out)
        return out


def _quantised(rows: Tensor, balance: Tensor, limit: int, norm_epsilon: float = 0.0) -> tuple[Tensor, Tensor]:
    """(N, C) rotated rows as uint8 around 128, and the (N,) size of one step."""
    rounded, scales, threads = (
        torch.empty(rows.shape, dtype=torch.uint8),
        torch.empty(len(rows)),
        torch.get_num_threads(),
    )
    lines = torch.empty(threads, rows.shape[1] + LANES)
    run(kernels.quantise, threads, rows, balance, float(limit), norm_epsilon, lines, rounded, scales)
    return rounded, scales
