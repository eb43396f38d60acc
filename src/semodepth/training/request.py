"""From what a user asks for to a recipe: a preset, then a file, then single options, each over the last."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from semodepth.io.files import about
from semodepth.training.recipe import Recipe, changed, named_recipe, read_settings, recipe_for
from semodepth.training.start import weights_named
from semodepth.weights.folder import locate, read_config

FINE_TUNING = {"steps": 500, "learning_rate": 5e-4}  # for the light network, which would otherwise forget other rigs


def make_recipe(preset: str | None = None, config: str | Path | None = None, **options: Any) -> Recipe:
    """`options` are fields of `Recipe`, or None. With `init` and no preset, the network is that of the weights."""
    options = {name: value for name, value in options.items() if value is not None}
    settings = {} if config is None else read_settings(Path(config))
    preset, init = preset or settings.pop("preset", None), options.get("init", settings.get("init"))
    settings.pop("preset", None)
    if preset is None and isinstance(init, str):
        recipe = recipe_for(read_config(locate(weights_named(init))))
    else:
        recipe = named_recipe(str(preset or "default"))
    if init is not None and recipe.network.light is not None:
        recipe = changed(recipe, FINE_TUNING)
    with about(config):
        recipe = changed(recipe, settings)
    return _anchored(changed(recipe, options))


def _anchored(recipe: Recipe) -> Recipe:
    """With absolute paths, so that the run resumes from any working directory."""

    def absolute(path: Any) -> Any:
        return path and str(Path(path).expanduser().absolute())

    data, validation = (
        sources
        and tuple(replace(source, path=absolute(source.path), calib=absolute(source.calib)) for source in sources)
        for sources in (recipe.data, recipe.validation)
    )
    init = absolute(recipe.init) if recipe.init and Path(recipe.init).exists() else recipe.init
    paths = {"init": init, "mamba": absolute(recipe.mamba), "view_cache": absolute(recipe.view_cache)}
    return replace(recipe, data=data, validation=validation, **paths)
