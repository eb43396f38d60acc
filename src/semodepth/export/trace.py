"""A network as an ONNX graph."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import optimizer
from torch import Tensor, nn

from semodepth.config import NetworkConfig, encode_config
from semodepth.export import portable, scan
from semodepth.export.values import OPSET
from semodepth.inference.exported import CONFIG_KEY
from semodepth.inference.runtimes import RUN_AS_IS_KEY
from semodepth.inputs import Inputs
from semodepth.nn.network import DepthOutput

aten = torch.ops.aten
_TRANSLATIONS = {
    torch.ops.semodepth.scan.default: scan.scan,
    torch.ops.semodepth.conv.default: scan.conv,
    aten._upsample_bicubic2d_aa.vec: portable.antialiased_bicubic,
    aten.select_scatter.default: portable.select_scatter,
}
OPTIONS: dict[str, Any] = {"opset_version": OPSET, "custom_translation_table": _TRANSLATIONS, "verbose": False}


class _Maps(nn.Module):
    """The network, with only the outputs that it has."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(output for output in self.network(*inputs) if output is not None)


def write_onnx(network: nn.Module, config: NetworkConfig, example: Inputs, path: Path) -> int:
    """Write one file, for inputs of the example's shapes. Returns its number of nodes."""
    with torch.no_grad(), quietly():
        program = torch.export.export(_Maps(network).eval(), tuple(map(torch.from_numpy, example)))
        _float_bounds(program)
        converted = torch.onnx.export(
            program,
            input_names=Inputs._fields,
            output_names=DepthOutput._fields[: len(program.graph_signature.user_outputs)],
            optimize=False,
            **OPTIONS,
        )
    assert converted is not None
    model = converted.model
    _simplify(model)
    nodes = list(model.graph.all_nodes())
    for node in nodes:
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    model.graph.metadata_props.clear()
    for value in (value for node in model.graph for value in node.outputs if not value.is_graph_output()):
        value.type = value.shape = None  # runtimes work these out again, and start sooner with none to compare
    model.metadata_props[CONFIG_KEY] = encode_config(config).decode()
    kernels = sum(weight.numel() for weight in network.parameters() if weight.ndim == 4)
    if kernels < 0.25 * sum(weight.numel() for weight in network.parameters()):
        model.metadata_props[RUN_AS_IS_KEY] = "1"
    converted.save(path, external_data=False)
    return len(nodes)


def _simplify(model: ir.Model) -> None:
    """The exporter's own optimiser without its pattern rewrites, which are slow, and which the runtimes repeat."""
    optimizer.inline(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(model)
    for tidy in (
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.LiftSubgraphInitializersToMainGraphPass(),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.RemoveUnusedOpsetsPass(),
        passes.NameFixPass(),
    ):
        tidy(model)


def _float_bounds(program: torch.export.ExportedProgram) -> None:
    """The exporter fails on a clamp between a float and an integer."""
    for node in program.graph.find_nodes(op="call_function", target=aten.clamp.default):
        if node.meta["val"].is_floating_point():
            node.args = tuple(float(bound) if isinstance(bound, int) else bound for bound in node.args)
    program.graph_module.recompile()


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The exporter's notes are about its own workings. The check of the result speaks for the file."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
