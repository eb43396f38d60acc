"""From what a user asks for to a recipe: a preset, then a file, then single options, each over the last."""

import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from semodepth.errors import InputError
from semodepth.io.files import about, read_text
from semodepth.nn.encoders import check_encoder
from semodepth.training.kinds import KINDS, RECIPES
from semodepth.training.recipe import LARGEST_FILE_BYTES, Recipe
from semodepth.weights.folder import is_bundled, locate, read_config


def make_recipe(preset: str | None = None, config: str | Path | None = None, **options: Any) -> Recipe:
    """`options` are fields of the recipe, or None. With `init` and no preset, the network is that of the weights."""
    return recipe_from({} if config is None else read_settings(Path(config)), config, preset=preset, **options)


def recipe_from(settings: dict[str, Any], config: str | Path | None, **options: Any) -> Recipe:
    """From the settings that were read from the file `config`, and options that include the preset."""
    options = {name: value for name, value in options.items() if value is not None}
    preset, init = options.pop("preset", settings.get("preset")), options.get("init", settings.get("init"))
    settings = {name: value for name, value in settings.items() if name != "preset"}
    if preset is None and isinstance(init, str):
        network = read_config(locate(init))
        recipe = KINDS[network.kind].recipe(network=network)
    elif (name := str(preset or "default")) in RECIPES:
        recipe = RECIPES[name]
    else:
        raise InputError(f"There is no preset {name!r}. Choose from: {', '.join(RECIPES)}.")
    if init is not None:
        recipe = changed(recipe, recipe.fine_tuning)
    with about(config):
        recipe = changed(recipe, settings)
    return _anchored(changed(recipe, options))


def changed(recipe: Recipe, settings: dict[str, Any]) -> Recipe:
    """The recipe with some fields replaced. Tables merge, and lists replace."""
    kind, network = recipe.network.kind, settings.get("network")
    if "epochs" in settings:
        if settings.get("steps") is not None:
            raise InputError("`epochs` and `steps` both set the length of the run. Keep one of them.")
        settings = {"steps": None} | settings
    if isinstance(network, dict) and isinstance(network.get(kind), dict):  # [network.light] is [network]
        settings = settings | {"network": {name: network[name] for name in network if name != kind} | network[kind]}
    try:
        recipe = msgspec.convert(_merged(msgspec.to_builtins(recipe), settings), type(recipe))
    except msgspec.ValidationError as error:
        cause = re.sub("^Object contains unknown field", f"The {kind} network has no setting", str(error))
        raise InputError(f"{cause}. docs/training.md lists each network's settings.") from error
    check_encoder(recipe.network.encoder)
    return recipe


def read_settings(path: Path) -> dict[str, Any]:
    with about(path):
        try:
            return tomllib.loads(read_text(path, LARGEST_FILE_BYTES))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"It is not valid TOML: {error}.") from error


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = base | changes
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value)
    return merged


def _anchored(recipe: Recipe) -> Recipe:
    """With absolute paths, so that the run resumes from any working directory."""

    def absolute(path: Any) -> Any:
        return path and str(Path(path).expanduser().absolute())

    data, validation = (
        entries and tuple(replace(entry, path=absolute(entry.path), calib=absolute(entry.calib)) for entry in entries)
        for entries in (recipe.data, recipe.validation)
    )
    init = (
        absolute(recipe.init)
        if recipe.init and not is_bundled(recipe.init) and Path(recipe.init).exists()
        else recipe.init
    )
    paths = {name: absolute(getattr(recipe, name)) for name in recipe.path_settings}
    return replace(recipe, data=data, validation=validation, init=init, **paths)
