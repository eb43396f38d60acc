"""The finest levels on a CPU, a band of rows at a time.

A large map at stride 2 is never stored. The stem runs once for the encoder and again for the decoder, which costs less
than faulting its result into memory, and each band goes on through the last level and the head while it is in cache.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.inference.fused import cpu_kernels
from semodepth.inference.fused.cpu_layers import Conv, Linear, bilinear_sources
from semodepth.nn.blocks.cells import RadarCells, Size
from semodepth.ops.cpu.launch import run

BAND = 48  # rows at stride 2


@dataclass(frozen=True)
class Banded:
    """A (B, C, H, W) map that is computed on demand."""

    shape: tuple[int, int, int, int]
    compute: Callable[[int, int], Tensor]  # the rows from the first up to the second


def rows_of(features: Tensor | Banded, top: int, bottom: int) -> Tensor:
    """Rows of a map, with zeros for those outside it."""
    first, end = max(top, 0), min(bottom, features.shape[2])
    rows = features.compute(first, end) if isinstance(features, Banded) else features[:, :, first:end]
    return rows if (first, end) == (top, bottom) else F.pad(rows, (0, 0, first - top, bottom - end))


class BandedConv(Conv):
    def banded(self, features: Tensor | Banded) -> Banded:
        outputs, _, kernel, _ = self.weight.shape
        stride, padding = self.stride[0], kernel // 2

        def compute(top: int, bottom: int) -> Tensor:
            rows = rows_of(features, top * stride - padding, (bottom - 1) * stride + padding + 1)
            return self.padded(rows, (0, padding))

        batch, _, height, width = features.shape
        return Banded((batch, outputs, -(-height // stride), -(-width // stride)), compute)


class Stem(nn.Module):
    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        self.conv = BandedConv(conv, dtype, relu=True)

    def forward(self, image: Tensor) -> Banded:
        return self.conv.banded(image)


class MaxPool(nn.Module):
    """3x3 with stride 2, after a ReLU, so that zeros serve as padding. PyTorch's would also write the indices."""

    def forward(self, features: Banded) -> Tensor:
        height, bands = -(-features.shape[2] // 2), []
        for top in range(0, height, BAND // 2):
            rows = rows_of(features, 2 * top - 1, 2 * min(top + BAND // 2, height))
            rows = torch.maximum(rows[:, :, :-2:2], rows[:, :, 1::2]).clamp_min_(rows[:, :, 2::2])
            pooled, odd = rows[..., ::2].clone(memory_format=torch.channels_last), rows[..., 1::2]
            pooled[..., : odd.shape[3]].clamp_min_(odd)
            pooled[..., 1:].clamp_min_(odd[..., : pooled.shape[3] - 1])
            bands.append(pooled)
        return torch.cat(bands, 2)


class UpsampledConv:
    """conv3x3(upsample(f)) with a quarter of the arithmetic, and no upsampled map.

    Both steps are linear, so each of the nine taps is a matrix product on the coarse map, upsampled afterwards.
    With a (2, C) `head` of bias and readout, the result is the one channel readout . relu(result + bias).
    """

    def __init__(self, weight: Tensor, dtype: torch.dtype, head: Tensor | None = None) -> None:
        self.taps = Linear(weight.permute(2, 3, 0, 1).flatten(0, 2), dtype)
        self.head = torch.empty(0, 0) if head is None else head

    def add(self, coarse: Tensor | Banded, height: int, top: int, target: Tensor) -> None:
        """Add to a (B, rows, W, C) target the rows from `top` on, of a result that has `height` in all."""
        rows, row_weights = (
            table[top : top + target.shape[1] + 2] for table in bilinear_sources(coarse.shape[2], height)
        )
        columns = bilinear_sources(coarse.shape[3], target.shape[2])
        band = rows_of(coarse, int(rows[0, 0]), int(rows[-1, 1]) + 1).permute(0, 2, 3, 1)
        rows = rows - rows[0, 0]
        lines = torch.empty(torch.get_num_threads(), cpu_kernels.ROWS)
        for source, whole in zip(band, target, strict=True):
            for start in range(0, len(whole), cpu_kernels.ROWS):
                out, part = whole[start : start + cpu_kernels.ROWS], slice(start, start + cpu_kernels.ROWS + 2)
                first, last = int(rows[part][0, 0]), int(rows[part][-1, 1])
                taps = self.taps(source[first : last + 1]).unflatten(2, (3, 3, -1))
                geometry = rows[part] - first, row_weights[part], *columns
                run(cpu_kernels.sum_taps, len(lines), taps, *geometry, self.head, lines, out)


class FilmConv(nn.Module):
    """Its result is banded if its input is."""

    def __init__(self, conv: nn.Conv2d, film: nn.Module, coarser: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.film = film
        self.from_coarser = UpsampledConv(conv.weight[:, :coarser], dtype) if coarser else None
        conv.weight = nn.Parameter(conv.weight[:, coarser:])
        self.conv = BandedConv(conv, dtype)

    def forward(self, features: Tensor | Banded, radar: RadarCells, coarser: Tensor | None = None) -> Tensor | Banded:
        table, rows = self.film(radar.table).unflatten(2, (2, -1)), radar.rows().unflatten(1, radar.size)

        def finish(convolved: Tensor, top: int) -> Tensor:
            result = convolved.permute(0, 2, 3, 1)
            if self.from_coarser is not None and coarser is not None:
                self.from_coarser.add(coarser, radar.size[0], top, result)
            run(cpu_kernels.modulate_relu, torch.get_num_threads(), table, rows[:, top:], result)
            return convolved

        if isinstance(features, Tensor):
            return finish(self.conv(features), 0)
        convolved = self.conv.banded(features)
        return Banded(convolved.shape, lambda top, bottom: finish(convolved.compute(top, bottom), top))


class Head(nn.Module):
    def __init__(self, conv: nn.Conv2d, output: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        assert conv.bias is not None and output.bias is not None
        self.conv = UpsampledConv(conv.weight, dtype, torch.stack([conv.bias, output.weight.flatten()]))
        self.offset = output.bias.item()

    def forward(self, features: Tensor | Banded, size: Size) -> Tensor:
        level = torch.full((features.shape[0], *size, 1), self.offset)
        for top in range(0, size[0], 2 * BAND):
            self.conv.add(features, size[0], top, level[:, top : top + 2 * BAND])
        return level[..., 0]
