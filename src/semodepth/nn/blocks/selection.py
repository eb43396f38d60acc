"""Radar-Modulated Selection (RMS): a Mamba-1 block whose step size and readout radar steers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.config import Modulation
from semodepth.nn.blocks.cells import RadarCells
from semodepth.nn.blocks.layers import zeroed
from semodepth.ops import causal_conv_silu, gated_scan
from semodepth.ops.layout import DIRECTIONS

Projection = Callable[[Tensor], Tensor]


def _product(weight: Tensor) -> Projection:
    """Multiplication by an (outputs, inputs) weight, or of (G, rows, inputs) by a (G, outputs, inputs) one."""
    return partial(torch.matmul, other=weight.transpose(-1, -2))  # the older ONNX exporter lacks mT


class RadarModulatedMamba(nn.Module):
    """Mamba-1, with radar added to the step size (horizon) and to C (readout). A and B never see radar.

    A new block equals plain Mamba whatever the radar. Mamba's parameters keep their usual names; see `load_mamba`.

    >>> block = RadarModulatedMamba(width=64, radar_width=8)
    >>> block(torch.randn(2, 100, 64), torch.randn(2, 100, 8)).shape
    torch.Size([2, 100, 64])
    """

    def __init__(
        self,
        width: int,
        radar_width: int | None = None,
        states: int = 16,
        expansion: int = 2,
        modulation: Modulation = "both",
    ) -> None:
        super().__init__()
        if modulation not in ("none", "horizon", "readout", "both"):
            raise ValueError(f"modulation must be none, horizon, readout or both, not {modulation!r}")
        inner, rank, radar_width = expansion * width, math.ceil(width / 16), radar_width or width
        self.in_proj = nn.Linear(width, 2 * inner, bias=False)
        self.conv1d = nn.Conv1d(inner, inner, 4, groups=inner)
        self.x_proj = nn.Linear(inner, rank + 2 * states, bias=False)
        self.dt_proj = nn.Linear(rank, inner)
        self.A_log = nn.Parameter(torch.empty(inner, states))
        self.D = nn.Parameter(torch.ones(inner))
        self.out_proj = nn.Linear(inner, width, bias=False)
        horizon, readout = modulation in ("horizon", "both"), modulation in ("readout", "both")
        self.horizon = zeroed(nn.Linear(radar_width, inner, bias=False)) if horizon else None
        self.horizon_gate = zeroed(nn.Linear(radar_width, 1)) if horizon else None
        self.readout = zeroed(nn.Linear(radar_width, states, bias=False)) if readout else None
        self._initialise()

    @torch.no_grad()
    def _initialise(self) -> None:
        self.A_log.copy_(torch.arange(1, self.A_log.shape[1] + 1).log())
        step = self.dt_proj.bias.uniform_(math.log(0.001), math.log(0.1)).exp_()
        step.expm1_().log_()  # the inverse of softplus
        if self.horizon_gate is not None:
            self.horizon_gate.bias.fill_(-2)

    def forward(self, tokens: Tensor, radar: Tensor | None = None) -> Tensor:
        """(B, L, width) tokens and (B, L, radar_width) radar to (B, L, width). With no radar it is plain Mamba."""
        if radar is not None and radar.shape[:2] != tokens.shape[:2]:
            raise ValueError(f"radar {tuple(radar.shape)} needs one row for each of the tokens {tuple(tokens.shape)}")
        cells = None if radar is None else RadarCells(radar, (1, tokens.shape[1]))
        return self.out_proj(select(Stacked.of([self]), tokens, cells, tokens.shape[1]))


class Stacked(NamedTuple):
    """The weights of G blocks side by side, to share each matrix product and one scan. I is the inner width."""

    to_x: Projection  # width to G x I: the first half of in_proj
    to_gate: Projection  # its second half
    conv: Tensor  # (G, I, 4)
    conv_bias: Tensor  # (G, I)
    x_proj: Projection  # for each block, I to rank + 2 states
    dt_proj: Projection  # for each block, rank to I
    dt_bias: Tensor  # (G, I)
    A: Tensor  # (G, I, states)
    D: Tensor  # (G, I)
    dt_and_horizon: Projection | None  # for each block, rank + radar_width to I
    horizon_gate: Tensor | None  # (G, radar_width)
    horizon_gate_bias: Tensor | None  # (G,)
    readout: Tensor | None  # (G x states, radar_width)

    @classmethod
    def of(cls, blocks: Sequence[RadarModulatedMamba], project: Callable[[Tensor], Projection] = _product) -> "Stacked":
        def each(name: str, join: Callable[[list[Tensor]], Tensor] = torch.stack) -> Tensor:
            return join([block.get_parameter(name) for block in blocks])

        horizon, readout = blocks[0].horizon is not None, blocks[0].readout is not None
        (to_x, to_gate), dt_proj = each("in_proj.weight").chunk(2, 1), each("dt_proj.weight")
        return cls(
            to_x=project(to_x.flatten(0, 1)),
            to_gate=project(to_gate.flatten(0, 1)),
            conv=each("conv1d.weight")[:, :, 0],
            conv_bias=each("conv1d.bias"),
            x_proj=project(each("x_proj.weight")),
            dt_proj=project(dt_proj),
            dt_bias=each("dt_proj.bias"),
            A=-each("A_log").float().exp(),
            D=each("D"),
            dt_and_horizon=project(torch.cat([dt_proj, each("horizon.weight")], 2)) if horizon else None,
            horizon_gate=each("horizon_gate.weight", torch.cat) if horizon else None,
            horizon_gate_bias=each("horizon_gate.bias", torch.cat) if horizon else None,
            readout=each("readout.weight", torch.cat) if readout else None,
        )


def select(weights: Stacked, tokens: Tensor, radar: RadarCells | None, map_width: int) -> Tensor:
    """RMS up to its output projection: (B, L, width) row-major tokens to (B, L, G x I), one direction a block."""
    groups, _, states = weights.A.shape
    batch, length, _ = tokens.shape

    def by_token(by_group: Tensor) -> Tensor:
        return by_group.reshape(groups, batch, length, -1).permute(1, 2, 0, 3)

    x = causal_conv_silu(weights.to_x(tokens).unflatten(2, (groups, -1)), weights.conv, weights.conv_bias, map_width)
    selection = weights.x_proj(x.flatten(0, 1).transpose(0, 1))
    low_rank, write, read = selection.split([selection.shape[2] - 2 * states, states, states], 2)
    step, step_bias = _step(weights, low_rank, radar)
    read = by_token(read)
    if radar is not None and weights.readout is not None:
        read = read + replace(radar, table=F.linear(radar.table, weights.readout)).dense().view(read.shape)
    gate = weights.to_gate(tokens).view(x.shape)
    scanned = gated_scan(x, by_token(step), weights.A, by_token(write), read, weights.D, gate, step_bias, map_width)
    return scanned.flatten(2)


def _step(weights: Stacked, low_rank: Tensor, radar: RadarCells | None) -> tuple[Tensor, Tensor]:
    """The step size before its softplus, as G x B x L x I values and a (G, I) bias."""
    if radar is None or weights.dt_and_horizon is None or weights.horizon_gate is None:
        return weights.dt_proj(low_rank), weights.dt_bias
    rows = radar.table.flatten(0, 1)
    gate = F.linear(rows, weights.horizon_gate, weights.horizon_gate_bias).sigmoid()
    gated = gate.T[:, :, None] * rows.to(gate.dtype)
    if radar.cells is None:
        return weights.dt_and_horizon(torch.cat([low_rank, gated], 2)), weights.dt_bias
    # The background's share is the same for every token, so it joins the bias.
    horizon = weights.dt_and_horizon(F.pad(gated, (low_rank.shape[2], 0)))
    cells = radar.stacked(horizon.view(-1, radar.table.shape[1], horizon.shape[2]))
    step = weights.dt_proj(low_rank).view(len(cells.table), -1, horizon.shape[2])
    return cells.add_differences_(step), weights.dt_bias + horizon[:, 0]


class FourDirectionLayer(nn.Module):
    """Four RMS blocks read a map by rows and by columns, each way; their merged results add to the tokens.

    With `blend`, the scans read t + sigmoid(G [t, r]) * P r in place of the normalised tokens t. P starts at zero.
    """

    def __init__(
        self,
        width: int,
        radar_width: int | None = None,
        states: int = 16,
        expansion: int = 2,
        modulation: Modulation = "both",
        blend: bool = False,
    ) -> None:
        super().__init__()
        radar_width = radar_width or width
        self.norm = nn.LayerNorm(width)
        self.reads_radar = blend or modulation != "none"
        self.radar_norm = nn.LayerNorm(radar_width) if self.reads_radar else None
        self.blend = _Blend(width, radar_width) if blend else None
        self.blocks = nn.ModuleList(
            RadarModulatedMamba(width, radar_width, states, expansion, modulation) for _ in DIRECTIONS
        )
        self.merge = nn.Linear(len(DIRECTIONS) * width, width)
        self.fused_scans: Callable[[Tensor, RadarCells], Tensor] | None = None  # `scans` with constant weights

    def directions(self) -> tuple[list[RadarModulatedMamba], list[Tensor]]:
        """The blocks, and for each its output projection followed by its part of the merge, as one matrix."""
        blocks = [block for block in self.blocks if isinstance(block, RadarModulatedMamba)]
        merges = self.merge.weight.chunk(len(blocks), 1)
        return blocks, [merge @ block.out_proj.weight for merge, block in zip(merges, blocks, strict=True)]

    def scans(self, tokens: Tensor, radar: RadarCells) -> Tensor:
        blocks, merges = self.directions()
        return F.linear(select(Stacked.of(blocks), tokens, radar, radar.size[1]), torch.cat(merges, 1), self.merge.bias)

    def forward(self, tokens: Tensor, radar: RadarCells) -> Tensor:
        """(B, H x W, width) row-major tokens of a map of `radar.size`, to the same."""
        normalised = self.norm(tokens)
        if self.radar_norm is not None:
            radar = radar.map(self.radar_norm)
        if self.blend is not None:
            normalised = self.blend(normalised, radar.dense())
        return tokens + (self.fused_scans or self.scans)(normalised, radar)


class _Blend(nn.Module):
    def __init__(self, width: int, radar_width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width + radar_width, width)
        self.project = zeroed(nn.Linear(radar_width, width, bias=False))

    def forward(self, tokens: Tensor, radar: Tensor) -> Tensor:
        return tokens + self.gate(torch.cat([tokens, radar], -1)).sigmoid() * self.project(radar)
