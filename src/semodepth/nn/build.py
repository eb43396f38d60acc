"""The network that a config describes."""

from torch import nn

from semodepth.config import NetworkConfig


def build_network(config: NetworkConfig, pretrained: bool) -> nn.Module:
    """A new network, with the config in its `config`. `pretrained` starts the image encoder from the hub's weights.

    Every network maps the arrays of `semodepth.inputs.Inputs` to a `DepthOutput`.
    """
    if config.light is not None:
        from semodepth.nn.light import LightNetwork

        return LightNetwork(config, pretrained)
    from semodepth.nn.full import FullNetwork

    return FullNetwork(config, pretrained)
