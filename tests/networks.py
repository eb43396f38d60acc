"""Small networks and frames for tests."""

import msgspec
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from semodepth.config import preset
from semodepth.inputs import make_inputs
from semodepth.nn import build_network


def shaken(module, amount=0.1):
    """Move every parameter and statistic off its start, so that every path, radar's too, changes the output."""
    generator = torch.Generator().manual_seed(0)
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            scale = amount if tensor.ndim < 2 else 3 * amount / tensor[0].numel() ** 0.5
            tensor += scale * torch.randn(tensor.shape, generator=generator)
    return module


def tiny(**changes):
    torch.manual_seed(0)
    return shaken(build_network(msgspec.structs.replace(preset("tiny"), **changes), pretrained=False)).eval()


def tensors(frames, network, slots=None):
    return [torch.from_numpy(array) for array in make_inputs(frames, network.config, slots)]


class Watch(TorchDispatchMode):
    """Records the tensors that each operator reads and writes."""

    def __init__(self):
        super().__init__()
        self.read, self.written = [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        for record, values in ((self.read, (args, kwargs)), (self.written, result)):
            record += [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]
        return result
