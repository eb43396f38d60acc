"""The frozen vision transformer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.config.light import LightConfig
from semodepth.nn.blocks.cells import to_map
from semodepth.nn.encoders import create_encoder
from semodepth.nn.light.low_rank import add_updates
from semodepth.nn.light.rays import cell_rays

_USUAL_ASPECT = 1.85  # a wider image has had sky and near road cut off, so more of it is kept in detail


class PatchEncoder(nn.Module):
    """Patch features of several blocks of a timm vision transformer."""

    def __init__(self, config: LightConfig, pretrained: bool) -> None:
        super().__init__()
        self.vit: Any = create_encoder(config.encoder, pretrained).requires_grad_(False)
        if config.encoder_rank:
            add_updates(self.vit.blocks[: max(config.encoder_blocks) + 1], config.encoder_rank)
        self.blocks, self.detailed_share = config.encoder_blocks, config.detailed_share
        self.patch: int = self.vit.patch_embed.patch_size[0]
        self.width: int = self.vit.embed_dim * len(self.blocks)
        self.fused_blocks: list[Callable[[Tensor], Tensor]] = []  # inference may put these in the place of timm's

    def forward(self, image: Tensor, rays: Tensor, project: Callable[[Tensor], Tensor] = lambda x: x) -> Tensor:
        """A normalised (B, 3, h * patch, w * patch) image and its levelled rays to (B, h, w, width).

        Far things lie near the horizon, so only there is every patch a token. Elsewhere, in the sky and on the near
        road, each 2x2 block of patches is one token at half the resolution. The result goes through `project`, which
        must be linear, since it is applied to the tokens before they are spread over the patches.
        """
        vit, batch, rows, columns = self.vit, len(image), image.shape[2] // self.patch, image.shape[3] // self.patch
        pixels, positions = image.permute(0, 2, 3, 1), self.positions(rows, columns)
        first = (vit.cls_token + positions[:, :1]).expand(batch, -1, -1)
        share = min(1, self.detailed_share * max(1, columns / rows / _USUAL_ASPECT))
        count = max(1, round(share * rows * columns / 4))
        if count == rows * columns // 4 or self.detailed_share == 1:
            return project(self._encode(first, self._embed(pixels) + positions[:, 1:])).unflatten(1, (rows, columns))

        order = _nearest_the_horizon(cell_rays(rays, (rows // 2, columns // 2)))
        near, far = order[:, :count], order[:, count:]
        blocks = _to_blocks(pixels, 2 * self.patch).unflatten(2, (2 * self.patch, -1))
        strip, rest = (_rows(blocks, chosen).flatten(1, 2) for chosen in (near, far))  # blocks, one under another
        rest = F.avg_pool2d(rest.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
        places = _to_blocks(positions[:, 1:].unflatten(1, (rows, columns)))[0]
        detailed, halved = self._embed(strip) + places[near].flatten(1, 2), self._embed(rest) + places.mean(1)[far]
        features = project(self._encode(first, torch.cat([detailed, halved], 1)))
        detailed = features[:, : 4 * count].unflatten(1, (count, 4))
        place = torch.zeros_like(order).scatter(
            1, order, torch.arange(order.shape[1], device=order.device).expand_as(order)
        )
        blocks = _rows(torch.cat([detailed.mean(2), features[:, 4 * count :]], 1), place)
        smooth = F.interpolate(to_map(blocks, (rows // 2, columns // 2)), (rows, columns), mode="bilinear")
        smooth, own = _to_blocks(smooth.permute(0, 2, 3, 1)), _rows(detailed, place.clamp(max=count - 1))
        merged = torch.where((place < count)[..., None, None], own, smooth.to(own.dtype))
        return merged.view(batch, rows // 2, columns // 2, 2, 2, -1).transpose(2, 3).reshape(batch, rows, columns, -1)

    def positions(self, rows: int, columns: int) -> Tensor:
        """(1, 1 + rows x columns, C) embeddings, the class token's first."""
        return resample_abs_pos_embed(self.vit.pos_embed, [rows, columns], num_prefix_tokens=1)

    def _embed(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) to (B, L, C) for its patches, row by row. A convolution is slower."""
        conv, patches = self.vit.patch_embed.proj, _to_blocks(pixels, self.patch).flatten(2)
        return F.linear(patches, conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias)

    def _encode(self, first: Tensor, tokens: Tensor) -> Tensor:
        """The class token and (B, L, C) others to (B, L, width)."""
        tokens, taps = torch.cat([first, tokens], 1), []
        blocks = self.fused_blocks or [partial(run_block, block) for block in self.vit.blocks]
        for index, block in enumerate(blocks[: max(self.blocks) + 1]):
            tokens = block(tokens)
            if index in self.blocks:
                taps.append(self.vit.norm(tokens[:, 1:]))
        return torch.cat(taps, -1)


def _nearest_the_horizon(rays: Tensor) -> Tensor:
    """(B, h x w) cells of (B, 2, h, w) levelled rays, in order. Whole numbers make every runtime agree on ties."""
    down = rays[:, 1].flatten(1)
    index = torch.arange(down.shape[1], device=down.device)
    column = index % rays.shape[3]
    distance = (100 * torch.maximum(2 * down, -down)).round().long()
    rank = (distance * rays.shape[3] + (2 * column - rays.shape[3] + 1).abs()) * len(index) + index
    return rank.topk(len(index), largest=False).indices


def _to_blocks(cells: Tensor, side: int = 2) -> Tensor:
    """(B, h, w, C) to (B, h/side x w/side, side x side, C)."""
    batch, rows, columns, channels = cells.shape
    blocks = cells.reshape(batch, rows // side, side, columns // side, side, channels).transpose(2, 3)
    return blocks.reshape(batch, -1, side * side, channels)


def _rows(values: Tensor, index: Tensor) -> Tensor:
    """Each frame's (B, K) chosen rows of (B, L, ...) values."""
    flat = index + torch.arange(len(index), device=index.device)[:, None] * values.shape[1]
    return values.flatten(0, 1).index_select(0, flat.flatten()).unflatten(0, index.shape)


def run_block(block: Any, tokens: Tensor) -> Tensor:
    """A timm block on (B, L, C) tokens."""
    attention = block.attn
    tokens = tokens + block.ls1(attention.proj(attend(attention.qkv(block.norm1(tokens)), attention.num_heads)))
    return tokens + block.ls2(block.mlp(block.norm2(tokens)))


def attend(projected: Tensor, head_count: int) -> Tensor:
    """(B, L, 3C) queries, keys and values to (B, L, C)."""
    query, key, value = projected.unflatten(2, (3, head_count, -1)).permute(2, 0, 3, 1, 4)
    if query.is_cpu and query.dtype == torch.bfloat16:
        # Three times as fast as PyTorch's fused kernel, as one head's scores stay in cache. Centring the keys
        # changes no softmax, and keeps the scores small enough for bf16.
        heads = (query * query.shape[3] ** -0.5, key - key.mean(2, keepdim=True), value)
        by_head = [(q @ k.T).softmax(-1) @ v for q, k, v in zip(*(each.flatten(0, 1) for each in heads), strict=True)]
        mixed = torch.stack(by_head).view(query.shape)
    else:
        mixed = F.scaled_dot_product_attention(query, key, value)
    return mixed.transpose(1, 2).flatten(2)
