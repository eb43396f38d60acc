"""The block and its linear layers."""

from functools import partial, reduce
from typing import Any

import torch
from timm.layers import Mlp
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from semodepth.inference.fused.int8.attention import HEAD_WIDTH, attend_in_int16
from semodepth.inference.fused.int8.avx2 import Avx2Product
from semodepth.inference.fused.int8.onednn import OneDnnProduct
from semodepth.nn.light.encoder import attend
from semodepth.ops.cpu.simd import LANES, has_feature

Product = Avx2Product if has_feature("avx2") and not any(map(has_feature, ("avxvnni", "avx512f"))) else OneDnnProduct


def is_plain_block(block: nn.Module) -> bool:
    """Whether it is the kind of timm block that `Int8Block` stands in for."""
    if type(block) is not Block or type(block.mlp) is not Mlp or not isinstance(block.norm1, nn.LayerNorm):
        return False
    widths = block.mlp.fc1.weight.shape
    return "GELU" in type(block.mlp.act).__name__ and all(width % LANES == 0 for width in widths)


class Int8Block:
    """Updates contiguous float32 (B, L, C) tokens in place. Attention is in int16 if the heads have the usual width."""

    def __init__(self, block: Any) -> None:
        usual = block.attn.head_dim == HEAD_WIDTH
        self.attend = attend_in_int16 if usual else partial(attend, head_count=block.attn.num_heads)
        self.qkv = Int8Linear(block.attn.qkv, norm=block.norm1)
        self.project = Int8Linear(block.attn.proj, gain=getattr(block.ls1, "gamma", None))
        self.expand = Int8Linear(block.mlp.fc1, norm=block.norm2)
        self.contract = Int8Linear(block.mlp.fc2, gain=getattr(block.ls2, "gamma", None))

    def __call__(self, tokens: Tensor) -> Tensor:
        rows = tokens.view(-1, tokens.shape[2])
        mixed = self.attend(self.qkv(rows).unflatten(0, tokens.shape[:2]))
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
        gain = torch.ones_like(bias) if gain is None else gain.detach()
        rotation = reduce(torch.kron, [torch.tensor([[1, 1], [1, -1]]) / 2] * 5)  # the inverse of `simd.hadamard`
        weight = ((weight / self.balance).view(-1, LANES) @ rotation).view_as(weight).mul_(gain[:, None])
        self.product, self.bias = Product(weight), bias * gain

    def __call__(self, rows: Tensor, gelu: bool = False, onto: Tensor | None = None) -> Tensor:
        """(N, inputs) to (N, outputs), which go through GELU or are added to `onto` in place, if that is asked for."""
        return self.product(rows, self.norm_epsilon, self.balance, self.bias, gelu, onto)
