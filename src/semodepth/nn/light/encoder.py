"""The frozen vision transformer."""

from typing import Any

import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.config.light import LightConfig
from semodepth.nn.encoders import create_encoder


class PatchEncoder(nn.Module):
    """Patch features of several blocks of a timm vision transformer."""

    def __init__(self, config: LightConfig, pretrained: bool) -> None:
        super().__init__()
        self.vit: Any = create_encoder(config.encoder, pretrained).requires_grad_(False)
        self.blocks = config.encoder_blocks
        self.patch: int = self.vit.patch_embed.patch_size[0]
        self.width: int = self.vit.embed_dim * len(self.blocks)

    def forward(self, image: Tensor) -> Tensor:
        """A normalised (B, 3, h * patch, w * patch) image to (B, h, w, width)."""
        vit = self.vit
        patches = vit.patch_embed.proj(image).permute(0, 2, 3, 1)
        batch, rows, columns, _ = patches.shape
        positions = resample_abs_pos_embed(vit.pos_embed, [rows, columns], num_prefix_tokens=1)
        tokens = torch.cat([vit.cls_token.expand(batch, -1, -1), patches.flatten(1, 2)], 1) + positions
        taps = []
        for index, block in enumerate(vit.blocks[: max(self.blocks) + 1]):
            tokens = tokens + block.ls1(_attend(block.attn, block.norm1(tokens)))
            tokens = tokens + block.ls2(block.mlp(block.norm2(tokens)))
            if index in self.blocks:
                taps.append(vit.norm(tokens[:, 1:]))
        return torch.cat(taps, -1).unflatten(1, (rows, columns))


def _attend(attention: Any, tokens: Tensor) -> Tensor:
    """timm's attention, on (B, L, C) tokens."""
    query, key, value = attention.qkv(tokens).unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
    if query.is_cpu and query.dtype == torch.bfloat16:
        # Three times as fast as PyTorch's fused kernel, as one head's scores stay in cache. Centring the keys
        # changes no softmax, and keeps the scores small enough for bf16.
        heads = (query * attention.scale, key - key.mean(2, keepdim=True), value)
        by_head = [(q @ k.T).softmax(-1) @ v for q, k, v in zip(*(each.flatten(0, 1) for each in heads), strict=True)]
        mixed = torch.stack(by_head).view(query.shape)
    else:
        mixed = F.scaled_dot_product_attention(query, key, value)
    return attention.proj(mixed.transpose(1, 2).flatten(2))
