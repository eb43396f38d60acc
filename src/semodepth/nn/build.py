"""The network that a config describes."""

from semodepth.config import NetworkConfig
from semodepth.nn.network import Network


def network_class(config: NetworkConfig) -> type[Network]:
    # Imported here, so that using the blocks alone does not load timm.
    from semodepth.nn.light import LightNetwork
    from semodepth.nn.paper import PaperNetwork

    classes: dict[str, type[Network]] = {"paper": PaperNetwork, "light": LightNetwork}
    return classes[config.kind]


def build_network(config: NetworkConfig, pretrained: bool) -> Network:
    """A new float32 network. `pretrained` starts the image encoder from the hub's weights."""
    return network_class(config)(config, pretrained).float()
