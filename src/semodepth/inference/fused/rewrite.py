"""Which module becomes which."""

from functools import partial
from types import ModuleType

import torch
from timm.models._features import FeatureListNet
from timm.models.resnet import BasicBlock
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from semodepth.inference.fused import layers
from semodepth.nn.film import FilmConv
from semodepth.nn.full import Head
from semodepth.nn.graph import RadarGraph
from semodepth.nn.layers import ConvNorm
from semodepth.nn.selection import FourDirectionLayer

_SMALL_LAYER = 64 * 64  # weights; below it, calling oneDNN costs more than it saves


@torch.no_grad()
def fuse(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """Rewrite a network in place, for use under autocast to `dtype`. It can no longer be trained, moved or saved."""
    kit: ModuleType = layers
    if device.type == "cpu" and _onednn_computes(dtype):
        from semodepth.inference.fused import cpu_layers

        kit = cpu_layers
    return _rewrite(network.eval().requires_grad_(False).to(device), kit, dtype)


def _onednn_computes(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available() or not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _rewrite(module: nn.Module, kit: ModuleType, dtype: torch.dtype) -> nn.Module:
    again, on_onednn = partial(_rewrite, kit=kit, dtype=dtype), kit is not layers
    match module:
        case nn.Linear() if module.weight.numel() >= _SMALL_LAYER:
            return kit.Linear(module.weight, module.bias, dtype)
        case nn.Conv2d(padding_mode="zeros", padding=tuple()):
            return kit.Conv(module, dtype)
        case ConvNorm() if _folds(module.norm):
            return kit.Conv(_folded(module.conv, module.norm), dtype)
        case BasicBlock(act1=nn.ReLU(), aa=nn.Identity(), se=None) if _folds(module.bn1):
            first = kit.Conv(_folded(module.conv1, module.bn1), dtype, relu=True)
            second = kit.Conv(_folded(module.conv2, module.bn2), dtype, relu=True)
            return layers.Residual(first, second, again(module.downsample or nn.Identity()))
        case FeatureListNet(conv1=nn.Conv2d(), act1=nn.ReLU()) if _folds(module.bn1):
            module.conv1 = kit.Conv(_folded(module.conv1, module.bn1), dtype, relu=True)
            module.bn1, module.act1 = nn.Identity(), nn.Identity()
        case nn.Sequential() if len(module) == 2 and type(module[0]) is nn.Conv2d and _folds(module[1]):
            return kit.Conv(_folded(*module), dtype)
        case nn.MaxPool2d(kernel_size=3, stride=2, padding=1, ceil_mode=False) if on_onednn:
            return kit.MaxPool()
        case FilmConv() if on_onednn and _folds(module.conv.norm):
            return kit.FilmConv(_folded(module.conv.conv, module.conv.norm), again(module.film), module.coarser, dtype)
        case Head() if on_onednn:
            return kit.Head(module.conv, module.output, dtype)
        case FourDirectionLayer():
            stacked, merge = module.join(partial(kit.Linear, dtype=dtype))
            products = {name: getattr(stacked, name).to(dtype).contiguous() for name in ("x_proj", "dt_proj")}
            module.joined = stacked._replace(**products), merge
            del module.blocks, module.merge
        case RadarGraph():
            return module  # it splits its layers' weights
    for name, child in module.named_children():
        setattr(module, name, again(child))
    return module


def _folds(norm: nn.Module) -> bool:
    return type(norm) in (nn.BatchNorm2d, nn.Identity)


def _folded(conv: nn.Conv2d, norm: nn.Module) -> nn.Conv2d:
    return fuse_conv_bn_eval(conv, norm) if isinstance(norm, nn.BatchNorm2d) else conv
