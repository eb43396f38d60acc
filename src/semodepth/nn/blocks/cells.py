"""Radar features on a level's grid, kept as a short list of cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

Size = tuple[int, int]  # height, width


@dataclass(frozen=True)
class RadarCells:
    """A (B, H x W, C) map that is one constant vector, the background, away from K listed cells.

    Pointwise layers run on the 1 + K rows of `table` alone. Where the list would be no shorter than the map, `cells`
    is None and `table` is the map.
    """

    table: Tensor  # (B, 1 + K, C), the background first; or (B, H x W, C)
    size: Size
    cells: Tensor | None = None  # (B, K) row-major cell of each later row
    listed: Tensor | None = None  # (B, K) bool; False on padding. No cell is listed twice

    @classmethod
    def from_map(cls, features: Tensor) -> Self:
        """From a dense (B, C, H, W) map."""
        return cls(to_tokens(features), (features.shape[2], features.shape[3]))

    @classmethod
    def summed(cls, features: Tensor, cells: Tensor, valid: Tensor, size: Size) -> Self:
        """Add up (B, K, C) features in their (B, K) row-major cells, where valid, on a zero background."""
        batch, count, channels = features.shape
        area = size[0] * size[1]
        features, cells = features * valid[..., None], cells * valid
        if count >= area:
            empty = features.new_zeros(batch, area, channels)
            return cls(empty.scatter_add(1, cells[..., None].expand_as(features), features), size)
        # The last entry in each cell stands for all of them.
        rows = torch.arange(1, count + 1, device=cells.device).expand_as(cells)
        row = cells.new_zeros(batch, area).scatter_reduce(1, cells, rows * valid, "amax").gather(1, cells)
        table = features.new_zeros(batch, 1 + count, channels)
        return cls(table.scatter_add(1, row[..., None].expand_as(features), features), size, cells, row == rows)

    def map(self, pointwise: Callable[[Tensor], Tensor]) -> Self:
        """Apply a function of the last axis to every cell."""
        return replace(self, table=pointwise(self.table))

    def stacked(self, table: Tensor) -> Self:
        """G maps on these cells as one batch, from their (G x B, 1 + K, C) table."""
        assert self.cells is not None and self.listed is not None
        copies = len(table) // len(self.table)
        return type(self)(table, self.size, self.cells.repeat(copies, 1), self.listed.repeat(copies, 1))

    def reordered(self, order: Tensor) -> Self:
        """The map whose cell i is this one's cell order[i]."""
        if self.cells is None:
            return replace(self, table=self.table.index_select(1, order))
        return replace(self, cells=inverse(order)[self.cells])

    def dense(self) -> Tensor:
        """The whole (B, H x W, C) map."""
        if self.cells is None:
            return self.table
        return self.add_differences_(self.table[:, :1].repeat(1, self.size[0] * self.size[1], 1))

    def modulate(self, tokens: Tensor) -> Tensor:
        """(1 + g) tokens + b for (B, H x W, C) tokens, where this map holds g and then b."""
        gain, shift = self.table.to(tokens.dtype).chunk(2, -1)
        if self.cells is None:
            return torch.addcmul(shift, tokens, 1 + gain)
        own = tokens.flatten(0, 1).index_select(0, self.flat_cells()).unflatten(0, self.cells.shape)
        change = torch.addcmul(self._differences(shift), own, self._differences(gain))
        return self._add_(torch.addcmul(shift[:, :1], tokens, 1 + gain[:, :1]), change)

    def add_differences_(self, tokens: Tensor) -> Tensor:
        """Add this map less its background to contiguous (B, H x W, C) tokens, in place."""
        return self._add_(tokens, self._differences(self.table))

    def rows(self) -> Tensor:
        """(B, H x W) the row of `table` that each cell holds."""
        batch, count, _ = self.table.shape
        rows = torch.arange(count, device=self.table.device).repeat(batch, 1)
        if self.cells is None or self.listed is None:
            return rows
        return rows.new_zeros(batch, self.size[0] * self.size[1]).scatter_add_(1, self.cells, rows[:, 1:] * self.listed)

    def flat_cells(self) -> Tensor:
        """(B x K,) positions of the listed cells among the B x H x W cells of the batch."""
        assert self.cells is not None
        frames = torch.arange(len(self.cells), device=self.cells.device)
        return (self.cells + frames[:, None] * (self.size[0] * self.size[1])).flatten()

    def _differences(self, table: Tensor) -> Tensor:
        assert self.listed is not None
        return (table[:, 1:] - table[:, :1]) * self.listed[..., None]

    def _add_(self, tokens: Tensor, rows: Tensor) -> Tensor:
        assert self.cells is not None
        return tokens.scatter_add_(1, self.cells[..., None].expand_as(rows), rows.to(tokens.dtype))


def inverse(order: Tensor) -> Tensor:
    """The permutation that undoes another."""
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))


def to_tokens(features: Tensor) -> Tensor:
    """(B, C, H, W) to (B, H x W, C); free on channels-last maps."""
    return features.permute(0, 2, 3, 1).flatten(1, 2).contiguous()


def to_map(tokens: Tensor, size: Size) -> Tensor:
    """(B, H x W, C) to a channels-last (B, C, H, W)."""
    return tokens.unflatten(1, size).permute(0, 3, 1, 2)
