"""The same layers for CPUs, on the oneDNN calls that torch.compile emits.

PyTorch's float32 matrix product is MKL's, which on AMD CPUs with AVX-512 reaches a third of oneDNN's speed. With only
AVX2 it is the faster one, by an eighth.
"""

from collections.abc import Sequence
from functools import lru_cache, partial

import torch
from torch import Tensor
from torch.nn import functional as F

from semodepth.inference.fused import cpu_kernels, layers
from semodepth.nn.blocks.cells import RadarCells, Size, inverse
from semodepth.nn.blocks.selection import FourDirectionLayer, Stacked, select
from semodepth.nn.light.network import SKY_LOGIT, Enlarge, Resample
from semodepth.nn.light.upsampling import REACH, LikenessUpsampling
from semodepth.nn.network import DepthOutput
from semodepth.ops.cpu.launch import run
from semodepth.ops.cpu.simd import LANES
from semodepth.ops.layout import visiting_order

onednn = torch.ops.mkldnn
_PREFER_MKL = torch.backends.mkl.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX2"


class Linear(layers.Linear):
    def forward(self, tokens: Tensor) -> Tensor:
        grouped = self.weight.ndim == 3 and len(self.weight) > 1
        if grouped or (_PREFER_MKL and self.weight.dtype == torch.float32):
            return super().forward(tokens)
        if not self.weight.is_mkldnn:
            self.weight = onednn._reorder_linear_weight(self.weight.flatten(0, -2), tokens.shape[:-1].numel())
        return onednn._linear_pointwise(tokens.to(self.weight.dtype), self.weight, self.bias, "none", [], "")


class Conv(layers.Conv):
    def forward(self, features: Tensor, onto: Tensor | None = None) -> Tensor:
        return self.padded(features, self.padding, onto)

    def padded(self, features: Tensor, padding: Sequence[int | str], onto: Tensor | None = None) -> Tensor:
        features = features.to(self.weight.dtype).contiguous(memory_format=torch.channels_last)
        # The weight is not packed beforehand: a packing made for one size of map is up to 20 times as slow on others.
        arguments = self.weight, self.bias, padding, self.stride, self.dilation, self.groups
        activation = "relu" if self.relu else "none"
        if onto is None:
            return onednn._convolution_pointwise(features, *arguments, activation, [], "")
        return onednn._convolution_pointwise_.binary(onto, features, *arguments, "add", 1.0, activation, [], None)


Scans = partial(layers.Scans, linear=Linear)


class ScansInTurn:
    """A wide layer's directions one after another, on reordered tokens, in a quarter of the memory."""

    def __init__(self, layer: FourDirectionLayer, dtype: torch.dtype) -> None:
        blocks, merges = layer.directions()
        self.weights = [Stacked.of([block], partial(Linear, dtype=dtype)) for block in blocks]
        self.merges, self.bias = [Linear(merge, dtype) for merge in merges], layer.merge.bias

    def __call__(self, tokens: Tensor, radar: RadarCells) -> Tensor:
        orders = torch.from_numpy(visiting_order(tokens.shape[1], radar.size[1], len(self.weights)))
        total = self.bias.repeat(*tokens.shape[:2], 1)
        for weights, merge, order in zip(self.weights, self.merges, orders, strict=True):
            merged = merge(select(weights, tokens.index_select(1, order), radar.reordered(order), 1))
            total += merged.index_select(1, inverse(order))
        return total.to(tokens.dtype)


class Upsampling(LikenessUpsampling):
    """With each cell's weights kept in registers, where PyTorch writes them all out."""

    def mix(self, cells: Tensor, looks: Tensor, apart: Tensor) -> Tensor:
        threads, channels = torch.get_num_threads(), cells.shape[3] - looks.shape[1] - 1
        cells, apart = F.pad(cells, (0, 0, *[REACH] * 4), mode="replicate"), F.pad(apart, (0, -apart.shape[1] % LANES))
        out = torch.empty(len(looks), channels, *looks.shape[2:])
        room = torch.zeros(threads, cells.shape[3] - 1, apart.shape[1])
        given = cells.contiguous(), looks.contiguous(), apart
        run(cpu_kernels.mix_cells, threads, *given, room, out)
        return out


class DirectResample(Resample):
    """Straight from the bytes, with no float32 copy of the whole image."""

    def averaged(self, image: Tensor, size: Size, samples: int) -> Tensor:
        taps = []
        for source, count in zip(image.shape[1:3], size, strict=True):
            index, weights = bilinear_sources(source, count * samples)
            taps += [index[1:-1].reshape(count, -1), weights[1:-1].reshape(count, -1) / samples]
        rows, threads = image.contiguous().flatten(2), torch.get_num_threads()
        lines, out = torch.empty(threads, rows.shape[2]), torch.empty(len(image), *size, 3)
        run(cpu_kernels.resample, threads, rows, *taps, self.scale, self.offset, lines, out)
        return out.permute(0, 3, 1, 2)


class DirectEnlarge(Enlarge):
    """In one pass over the output."""

    def forward(
        self, depth: Tensor, confidence: Tensor, sky_logit: Tensor, size: Size, max_depth: float
    ) -> DepthOutput:
        maps, threads = torch.cat([depth, confidence, sky_logit], 1).contiguous(), torch.get_num_threads()
        taps = [each[1:-1] for pair in zip(maps.shape[2:], size, strict=True) for each in bilinear_sources(*pair)]
        lines, outputs = torch.empty(threads, 2, 3, size[1]), [torch.empty(len(maps), *size) for _ in range(2)]
        run(cpu_kernels.enlarge, threads, maps, *taps, SKY_LOGIT, float(max_depth), lines, *outputs)
        return DepthOutput(*outputs)


@lru_cache(maxsize=32)
def bilinear_sources(coarse: int, fine: int) -> tuple[Tensor, Tensor]:
    """(fine + 2, 2) sources and weights along one axis, with a position of weight 0 at each end: the zero padding."""
    position = ((torch.arange(-1, fine + 1) + 0.5) * (coarse / fine) - 0.5).clamp(0, coarse - 1)
    below = position.floor()
    weights = torch.stack([1 - (position - below), position - below], 1)
    weights[[0, -1]] = 0
    return torch.stack([below, (below + 1).clamp(max=coarse - 1)], 1).long(), weights
