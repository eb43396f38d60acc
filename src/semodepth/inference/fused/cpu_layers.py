"""The same layers for CPUs, on the oneDNN calls that torch.compile emits, and on two kernels of our own.

PyTorch's float32 matrix product is MKL's, which on AMD CPUs reaches a third of oneDNN's speed.
"""

from functools import lru_cache

import torch
from torch import Tensor, nn

from semodepth.inference.fused import cpu_kernels, layers
from semodepth.nn.cells import RadarCells, Size, to_map, to_tokens
from semodepth.ops.cpu.launch import run

onednn = torch.ops.mkldnn


class Linear(layers.Linear):
    def forward(self, tokens: Tensor) -> Tensor:
        if not self.weight.is_mkldnn:
            self.weight = onednn._reorder_linear_weight(self.weight, tokens.shape[:-1].numel())
        return onednn._linear_pointwise(tokens.to(self.weight.dtype), self.weight, self.bias, "none", [], "")


class Conv(layers.Conv):
    def forward(self, features: Tensor, onto: Tensor | None = None) -> Tensor:
        features = features.to(self.weight.dtype).contiguous(memory_format=torch.channels_last)
        geometry = self.padding, self.stride, self.dilation, self.groups
        if not self.weight.is_mkldnn:  # the best packing depends on the size; others still work
            self.weight = onednn._reorder_convolution_weight(self.weight, *geometry, features.shape)
        arguments, activation = (self.weight, self.bias, *geometry), "relu" if self.relu else "none"
        if onto is None:
            return onednn._convolution_pointwise(features, *arguments, activation, [], "")
        return onednn._convolution_pointwise_.binary(onto, features, *arguments, "add", 1.0, activation, [], None)


class UpsampledConv(nn.Module):
    """conv3x3(upsample(f)) with a quarter of the arithmetic, and no upsampled map.

    Both steps are linear, so each of the nine taps is a matrix product on the coarse map, upsampled afterwards.
    """

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.taps = Linear(weight.permute(2, 3, 0, 1).flatten(0, 2), None, dtype)

    def forward(
        self, coarse: Tensor, target: Tensor, bias: Tensor | None = None, readout: Tensor | None = None
    ) -> None:
        """Add the result to a (B, H, W, C) target; or write readout . relu(result + bias) to a (B, H, W, 1) one."""
        rows, row_weights = _bilinear(coarse.shape[2], target.shape[1])
        columns, column_weights = _bilinear(coarse.shape[3], target.shape[2])
        head = torch.empty(0, 0) if bias is None or readout is None else torch.stack([bias, readout])
        lines = torch.empty(torch.get_num_threads(), cpu_kernels.BAND)
        for frame, whole in zip(coarse.permute(0, 2, 3, 1), target, strict=True):
            for top in range(0, len(whole), cpu_kernels.BAND):  # so that the taps stay in cache
                band = slice(top, top + cpu_kernels.BAND + 2)
                first, last = int(rows[band][0, 0]), int(rows[band][-1, 1])
                taps = self.taps(frame[first : last + 1]).unflatten(2, (3, 3, -1))
                geometry = rows[band] - first, row_weights[band], columns, column_weights
                out = whole[top : top + cpu_kernels.BAND]
                run(cpu_kernels.sum_taps, len(lines), taps, *geometry, head, lines, out)


@lru_cache(maxsize=32)
def _bilinear(coarse: int, fine: int) -> tuple[Tensor, Tensor]:
    """(fine + 2, 2) sources and weights along one axis, with a position of weight 0 at each end: the zero padding."""
    position = ((torch.arange(-1, fine + 1) + 0.5) * (coarse / fine) - 0.5).clamp(0, coarse - 1)
    below = position.floor()
    weights = torch.stack([1 - (position - below), position - below], 1)
    weights[[0, -1]] = 0
    return torch.stack([below, (below + 1).clamp(max=coarse - 1)], 1).long(), weights


class FilmConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, film: nn.Module, coarser: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.film = film
        self.from_coarser = UpsampledConv(conv.weight[:, :coarser], dtype) if coarser else None
        conv.weight = nn.Parameter(conv.weight[:, coarser:])
        self.conv = Conv(conv, dtype)

    def forward(self, features: Tensor, radar: RadarCells, coarser: Tensor | None = None) -> Tensor:
        tokens = to_tokens(self.conv(features))
        if self.from_coarser is not None:
            self.from_coarser(coarser, tokens.unflatten(1, radar.size))
        table = self.film(radar.table).unflatten(2, (2, -1))
        run(cpu_kernels.modulate_relu, torch.get_num_threads(), table, radar.rows(), tokens)
        return to_map(tokens, radar.size)


class Head(nn.Module):
    def __init__(self, conv: nn.Conv2d, output: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        assert conv.bias is not None and output.bias is not None
        self.conv = UpsampledConv(conv.weight, dtype)
        self.bias, self.readout, self.offset = conv.bias, output.weight.flatten(), output.bias.item()

    def forward(self, features: Tensor, size: Size) -> Tensor:
        level = torch.full((len(features), *size, 1), self.offset)
        self.conv(features, level, self.bias, self.readout)
        return level[..., 0]


class MaxPool(nn.Module):
    """3x3 with stride 2 and padding 1, an axis at a time, without the indices that PyTorch's also writes."""

    def forward(self, features: Tensor) -> Tensor:
        for axis in (2, 3):
            even, odd = (features.movedim(axis, 0)[start::2] for start in (0, 1))
            pooled = even.clone()
            pooled[: len(odd)].clamp_min_(odd)
            pooled[1:].clamp_min_(odd[: len(even) - 1])
            features = pooled.movedim(0, axis)
        return features
