"""The settings and presets for training the paper's network."""

from msgspec.structs import replace

from semodepth.config import PRESETS, NetworkConfig, PaperConfig
from semodepth.errors import InputError
from semodepth.training.recipe import Amount, Recipe, Section


class LossWeights(Section, frozen=True, kw_only=True):
    """The paper's four terms."""

    log_depth: Amount = 1.0
    metres: Amount = 1.0
    dense_huber: Amount = 1.0
    dense_gradient: Amount = 0.5


class PaperRecipe(Recipe, frozen=True, kw_only=True):
    network: PaperConfig
    pretrained_encoder: bool = True
    freeze_batch_norm: bool = False
    augment: bool = False  # mirror, shift and tint each example, which the paper does not
    loss: LossWeights = LossWeights()

    def wants_pretrained_encoder(self) -> bool:
        return self.pretrained_encoder

    def check_init(self, earlier: NetworkConfig) -> None:
        """The head's output is a place within the depth range, so another range gives other metres."""
        old, new = (f"{config.min_depth}..{config.max_depth} m" for config in (earlier, self.network))
        if (earlier.min_depth, earlier.max_depth) != (self.network.min_depth, self.network.max_depth):
            raise InputError(f"it covers {old}, and this run {new}. Give the run the same min_depth and max_depth.")


def _presets() -> dict[str, Recipe]:
    presets: dict[str, Recipe] = {}
    for name in ("published", "paper"):
        network = PRESETS[name]
        assert isinstance(network, PaperConfig)
        presets[name] = PaperRecipe(network=network)
        presets[f"{name}-nuscenes"] = PaperRecipe(network=network, precision="bf16")
        presets[f"{name}-zju"] = PaperRecipe(network=replace(network, max_depth=80.0), precision="bf16", epochs=100)
    return presets | {"tiny": replace(presets["paper"], network=PRESETS["tiny"], pretrained_encoder=False)}


RECIPES = _presets()
