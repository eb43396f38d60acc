"""A run's folder."""

from pathlib import Path
from typing import Any, get_args, get_type_hints

import msgspec

from semodepth.config.stored import FORMAT_VERSION, AnyConfig, network_from_version_1
from semodepth.errors import InputError
from semodepth.io.atomic import atomic_path
from semodepth.io.files import about, read_text
from semodepth.training.kinds import KINDS
from semodepth.training.recipe import LARGEST_FILE_BYTES, DataEntry, Recipe


class _Stored(msgspec.Struct):
    format_version: int
    recipe: dict[str, Any]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.recipe = path / "recipe.json"
        self.checkpoint = path / "checkpoint.safetensors"
        self.weights = path / "weights"  # the latest
        self.best = path / "best"  # of the lowest validation error
        self.tensorboard = path / "tensorboard"
        self.views = path / "views"

    def check(self, recipe: Recipe, resume: bool) -> None:
        """Refuse to write over anything, or to resume a run as another."""
        if resume:
            stored, given = (msgspec.structs.asdict(each) for each in (self.read_recipe(), recipe))
            different = [
                name for name in given if name not in recipe.free_on_resume and stored.get(name) != given[name]
            ]
            if different:
                raise InputError(
                    f"{self.recipe} has other settings for {', '.join(different)}. Resume with `train -o {self.path} "
                    f"--resume` alone, or start a new run with --init {self.weights}."
                )
        elif self.path.exists() and any(not entry.name.startswith(".") for entry in self.path.iterdir()):
            raise InputError(f"{self.path} is not empty. Add --resume to continue its run, or choose another folder.")

    def write_recipe(self, recipe: Recipe) -> None:
        with atomic_path(self.recipe) as temporary:
            temporary.write_bytes(
                msgspec.json.format(msgspec.json.encode(_Stored(FORMAT_VERSION, msgspec.to_builtins(recipe)))) + b"\n"
            )

    def read_recipe(self) -> Recipe:
        if not self.recipe.is_file():
            raise InputError(f"{self.path} holds no run to resume. Check the path, or leave out --resume to start one.")
        with about(self.recipe):
            text = read_text(self.recipe, LARGEST_FILE_BYTES)
            try:
                stored = msgspec.json.decode(text, type=_Stored)
                if stored.format_version > FORMAT_VERSION:
                    raise InputError("A newer semodepth wrote it. Upgrade to resume this run.")
                fields = _from_version_1(stored.recipe) if stored.format_version == 1 else stored.recipe
                return msgspec.convert(fields, _recipe_type(fields.get("network")))
            except msgspec.DecodeError as error:
                raise InputError(f"It is damaged ({error}). Restore it, or start a new run with --init.") from error


def _recipe_type(network: object) -> type[Recipe]:
    return KINDS[msgspec.convert(network, AnyConfig).kind].recipe


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 stored every network's settings in each recipe. Those that the run ignored are dropped."""
    network = network_from_version_1(fields.get("network"))

    def known(table: Any, kind: Any) -> Any:
        return {name: table[name] for name in kind.__struct_fields__ if name in table}

    recipe_type = _recipe_type(network)
    fields = known(fields, recipe_type) | {"network": network}
    for key, entry_type in (("data", get_args(get_type_hints(recipe_type)["data"])[0]), ("validation", DataEntry)):
        if fields.get(key):
            fields[key] = [known(table, entry_type) for table in msgspec.convert(fields[key], list[dict])]
    return fields
