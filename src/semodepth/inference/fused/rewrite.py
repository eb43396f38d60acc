"""Which module becomes which."""

from functools import lru_cache
from types import ModuleType
from typing import Any

import torch
from timm.models import FeatureListNet
from timm.models.resnet import BasicBlock
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from semodepth.inference.fused import layers
from semodepth.nn.blocks.film import FilmConv
from semodepth.nn.blocks.graph import RadarGraph
from semodepth.nn.blocks.layers import ConvNorm
from semodepth.nn.blocks.selection import FourDirectionLayer
from semodepth.nn.light.encoder import PatchEncoder
from semodepth.nn.light.network import Enlarge, Resample
from semodepth.nn.light.upsampling import LikenessUpsampling
from semodepth.nn.paper.network import Head

_SMALL_LAYER = 64 * 64  # weights; below it, calling oneDNN costs more than it saves
_WIDE_SCAN = 128  # channels


@torch.no_grad()
def fuse(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """Rewrite a network in place, for use under autocast to `dtype`. It can no longer be trained, moved or saved."""
    network.eval().requires_grad_(False).to(device)
    if device.type == "cpu" and _onednn_computes(dtype):
        return _rewrite_for_cpu(network, dtype)
    return _rewrite(network, dtype, layers)


def int8_encoders(network: nn.Module, device: torch.device) -> list[PatchEncoder]:
    """The parts of a network that `quantise` can rewrite on this device."""
    if device.type != "cpu" or not _onednn_computes(torch.float32):
        return []
    from semodepth.inference.fused.int8 import is_plain_block

    encoders = [module for module in network.modules() if isinstance(module, PatchEncoder)]
    return [encoder for encoder in encoders if all(map(is_plain_block, encoder.vit.blocks))]


@torch.no_grad()
def quantise(encoder: PatchEncoder) -> None:
    """Put an encoder's linear layers in int8, in place and before `fuse`. The result changes a little."""
    from semodepth.inference.fused.int8 import Int8Block

    encoder.fused_blocks = [Int8Block(block) for block in encoder.vit.blocks]
    del encoder.vit.blocks


def _onednn_computes(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available() or not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _rewrite(module: nn.Module, dtype: torch.dtype, kit: ModuleType) -> nn.Module:
    """What holds on any device. `kit` supplies Linear, Conv and Scans."""
    match module:
        case nn.Linear() if module.weight.numel() >= _SMALL_LAYER:
            return kit.Linear(module.weight, dtype, module.bias)
        case nn.Conv2d(padding_mode="zeros", padding=tuple()) if type(module) is nn.Conv2d:  # not timm's kinds
            return kit.Conv(module, dtype)
        case ConvNorm() if _folds(module.norm):
            return kit.Conv(_folded(module.conv, module.norm), dtype)
        case nn.Sequential() if len(module) == 2 and type(module[0]) is nn.Conv2d and _folds(module[1]):
            return kit.Conv(_folded(*module), dtype)
        case BasicBlock(act1=nn.ReLU(), aa=nn.Identity(), se=None) if _folds(module.bn1):
            first = kit.Conv(_folded(module.conv1, module.bn1), dtype, relu=True)
            second = kit.Conv(_folded(module.conv2, module.bn2), dtype, relu=True)
            return layers.Residual(first, second, _rewrite(module.downsample or nn.Identity(), dtype, kit))
        case FeatureListNet(conv1=nn.Conv2d(), act1=nn.ReLU()) if _folds(module.bn1):
            module.conv1 = kit.Conv(_take_stem(module), dtype, relu=True)
        case FourDirectionLayer():
            module.fused_scans = module.fused_scans or kit.Scans(module, dtype)
            del module.blocks, module.merge
        case RadarGraph():
            return module  # it splits its layers' weights
    for name, child in module.named_children():
        setattr(module, name, _rewrite(child, dtype, kit))
    return module


def _rewrite_for_cpu(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    from semodepth.inference.fused import cpu_bands, cpu_layers

    for name, module in list(network.named_modules()):
        match module:
            case FeatureListNet(
                conv1=nn.Conv2d(kernel_size=(7, 7), stride=(2, 2), padding=(3, 3)),
                act1=nn.ReLU(),
                maxpool=nn.MaxPool2d(kernel_size=3, stride=2, padding=1),
            ) if _folds(module.bn1):
                module.conv1, module.maxpool = cpu_bands.Stem(_take_stem(module), dtype), cpu_bands.MaxPool()
            case FilmConv() if _folds(module.conv.norm):
                conv = _folded(module.conv.conv, module.conv.norm)
                network.set_submodule(name, cpu_bands.FilmConv(conv, module.film, module.coarser, dtype))
            case Head():
                network.set_submodule(name, cpu_bands.Head(module.conv, module.output, dtype))
            case FourDirectionLayer() if module.merge.out_features >= _WIDE_SCAN:
                module.fused_scans = cpu_layers.ScansInTurn(module, dtype)
            case LikenessUpsampling():
                network.set_submodule(name, cpu_layers.Upsampling())
            case Resample():
                network.set_submodule(name, cpu_layers.DirectResample())
            case Enlarge():
                network.set_submodule(name, cpu_layers.DirectEnlarge())
            case PatchEncoder():
                module.positions = lru_cache(4)(module.positions)  # type: ignore[method-assign]
    return _rewrite(network, dtype, cpu_layers)


def _take_stem(encoder: Any) -> nn.Conv2d:
    """A ResNet's first convolution with its norm folded in. The norm and the ReLU leave the encoder."""
    stem = _folded(encoder.conv1, encoder.bn1)
    encoder.bn1, encoder.act1 = nn.Identity(), nn.Identity()
    return stem


def _folds(norm: object) -> bool:
    return type(norm) in (nn.BatchNorm2d, nn.Identity)


def _folded(conv: nn.Conv2d, norm: nn.Module) -> nn.Conv2d:
    return fuse_conv_bn_eval(conv, norm) if isinstance(norm, nn.BatchNorm2d) else conv
