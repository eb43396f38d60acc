"""The radar graph encoder: each return learns from the others."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from semodepth.nn.blocks.layers import mlp


class RadarGraph(nn.Module):
    """Attention over edges, from every return to every other, or to its nearest `neighbours` (itself included).

    All pairs cost N x N, so sets beyond a few hundred returns want `neighbours`.
    """

    def __init__(self, inputs: int = 3, width: int = 64, layers: int = 3, neighbours: int | None = None) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.embed_nodes = nn.Linear(inputs, width)
        self.embed_edges = nn.Linear(2 * width, width)
        self.layers = nn.ModuleList(_GraphLayer(width) for _ in range(layers))
        self.output = nn.Linear(width, width)

    def forward(self, nodes: Tensor, valid: Tensor, positions: Tensor | None = None) -> Tensor:
        """(B, N, inputs) and a (B, N) mask to (B, N, width). Neighbours are nearest in `positions`, or in `nodes`."""
        targets, linked = None, valid[:, None, :]
        if self.neighbours is not None and self.neighbours < nodes.shape[1]:
            targets = _nearest(nodes if positions is None else positions, valid, self.neighbours)
            linked = _at(valid[..., None], targets)[..., 0]
        nodes = self.embed_nodes(nodes).relu()
        edges = _pair_linear(nodes, targets, self.embed_edges.weight, self.embed_edges.bias).relu_()
        for layer in self.layers:
            nodes, edges = layer(nodes, edges, targets, linked)
        return self.output(nodes).relu()


class _GraphLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.edge_in = nn.Linear(3 * width, width)
        self.edge_out = nn.Linear(width, width)
        self.edge_norm = nn.LayerNorm(width)
        self.score = nn.Linear(width, 1)
        self.node_update = mlp(2 * width, width, width)
        self.node_norm = nn.LayerNorm(width)

    def forward(self, nodes: Tensor, edges: Tensor, targets: Tensor | None, linked: Tensor) -> tuple[Tensor, Tensor]:
        from_nodes, from_edge = self.edge_in.weight.split(2 * nodes.shape[-1], 1)
        hidden = _pair_linear(nodes, targets, from_nodes, self.edge_in.bias).add_(F.linear(edges, from_edge))
        edges = self.edge_norm(edges + self.edge_out(hidden.relu_()))
        attention = self.score(edges)[..., 0].masked_fill(~linked, -1e4).softmax(-1)
        messages = (attention[:, :, None] @ edges)[:, :, 0]
        return self.node_norm(nodes + self.node_update(torch.cat([nodes, messages], -1))), edges


def _pair_linear(nodes: Tensor, targets: Tensor | None, weight: Tensor, bias: Tensor) -> Tensor:
    """A linear layer on [x_i, x_j - x_i] for every edge, at the cost of two on the nodes."""
    own, difference = weight.chunk(2, 1)
    return F.linear(nodes, own - difference, bias)[:, :, None] + _at(F.linear(nodes, difference), targets)


def _at(nodes: Tensor, targets: Tensor | None) -> Tensor:
    """(B, N, C) values at the far end of each edge: (B, N, neighbours, C), or (B, 1, N, C) for all pairs."""
    if targets is None:
        return nodes[:, None]
    return nodes.flatten(0, 1).index_select(0, targets.flatten()).unflatten(0, targets.shape)


@torch.no_grad()
def _nearest(positions: Tensor, valid: Tensor, count: int) -> Tensor:
    """(B, N, count) indices, into the batch's B x N nodes, of each node's nearest valid ones."""
    batch, nodes = valid.shape
    distance = torch.where(valid, 0.0, 1e30)[:, None, :].repeat(1, nodes, 1)
    for axis in positions.float().unbind(-1):
        offset = axis[:, :, None] - axis[:, None, :]
        distance.addcmul_(offset, offset)
    first = torch.arange(batch, device=valid.device)[:, None, None] * nodes
    return distance.topk(count, largest=False, sorted=False).indices + first
