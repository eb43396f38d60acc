"""The importer for checkpoints of the authors' code (HouV001/SemoDepth)."""

import re
from pathlib import Path

import msgspec

from semodepth.config import preset
from semodepth.errors import InputError
from semodepth.nn import build_network
from semodepth.nn.encoders import Uninitialised
from semodepth.ops.layout import DIRECTIONS
from semodepth.weights.folder import check_free, save_weights
from semodepth.weights.tensors import mismatches, read_tensors

# From the name of one of our tensors to the authors', applied in order.
_RENAMES = [
    (r"^encoder\.conv1", "enc_conv1.0"),
    (r"^encoder\.bn1", "enc_conv1.1"),
    (r"^encoder\.", "enc_"),
    (r"^graph\.embed_nodes", "graph.input_proj.0"),
    (r"^graph\.embed_edges", "graph.edge_init.0"),
    (r"^graph\.output", "graph.output_proj.0"),
    (r"^graph\.layers\.(\d)\.node_norm", r"graph.norms.\1"),
    (r"\.edge_in\.", ".edge_update.0."),
    (r"\.edge_out\.", ".edge_update.2."),
    (r"\.score\.", ".attn_score."),
    (r"^graph\.", "radar_gse.gse."),
    (r"^levels\.(\d)\.embed_radar", r"radar_proj.\1"),
    *((rf"^levels\.{level}\.film", f"dec{4 - level}") for level in range(5)),
    *((rf"\.{name}\.conv\.conv", f".conv{number}") for number, name in enumerate(["first", "second"], 1)),
    *((rf"\.{name}\.conv\.norm", f".bn{number}") for number, name in enumerate(["first", "second"], 1)),
    *((rf"\.{name}\.film", f".mod{number}") for number, name in enumerate(["first", "second"], 1)),
    (r"\.scan\.embed_image", ".scan.img_proj.0"),
    (r"\.scan\.embed_radar", ".scan.rad_proj"),
    (r"\.scan\.output\.conv", ".scan.out_proj.0"),
    (r"\.scan\.output\.norm", ".scan.out_proj.1"),
    (r"\.scan\.output", ".scan.out_proj"),
    (r"\.scan\.layers", ".scan.mamba_layers"),
    (r"\.scan\.layer\.", ".scan.mamba_layers.0."),
    *((rf"^levels\.{i}\.scan", name) for i, name in enumerate(["mamba_fuse4", "mamba_fuse3", "radar_mamba2"])),
    (r"\.radar_norm", ".norm_rad"),
    *((rf"\.blocks\.{index}", f".mamba_{direction}.mamba") for index, direction in enumerate(DIRECTIONS)),
    (r"\.mamba\.horizon_gate", ".radar_gate"),
    (r"\.mamba\.horizon", ".radar_dt_proj"),
    (r"\.mamba\.readout", ".radar_c_proj"),
    (r"^head\.conv", "head.0"),
    (r"^head\.output", "head.2"),
]

_CARD = """\
# SemoDepth, converted from the authors' checkpoint

The `published` network of Hou and Ohtsuki, "Selection, Not Fusion" (arXiv 2605.11840), with both quirks of their code.
`semodepth convert` made it from `{name}`, for depths of {low:g} to {high:g} m.

The checkpoint's own terms, and those of the data it was trained on, apply. The network takes no intrinsics, so its
depth is metric only for the camera and image size that it was trained on.
"""


def convert_checkpoint(checkpoint: Path, max_depth: float, folder: Path) -> None:
    """Write the authors' checkpoint, which does not record its `max_depth`, as a weights folder."""
    config = preset("published")
    if not config.min_depth < max_depth <= 1e5:
        raise InputError(f"--max-depth {max_depth:g} is not a depth in metres. Give 120 for nuScenes or 80 for ZJU.")
    check_free(folder)
    found = {name.removeprefix("module."): tensor for name, tensor in read_tensors(checkpoint).items()}
    with Uninitialised():
        network = build_network(msgspec.structs.replace(config, max_depth=max_depth), pretrained=False)
    targets = {_authors_name(name): tensor for name, tensor in network.state_dict().items()}
    for name in found.keys() & targets.keys():
        if found[name].shape == (*targets[name].shape, 1, 1):  # their 1x1 convolution is our linear layer
            found[name] = found[name][..., 0, 0]
    if problems := mismatches(found, targets):
        raise InputError(f"{checkpoint} is not the authors' released network ({problems}). Give their model-best.pth.")
    for name, target in targets.items():
        target.copy_(found[name])
    save_weights(folder, network, _CARD.format(name=checkpoint.name, low=config.min_depth, high=max_depth))


def _authors_name(name: str) -> str:
    for ours, theirs in _RENAMES:
        name = re.sub(ours, theirs, name)
    return name
