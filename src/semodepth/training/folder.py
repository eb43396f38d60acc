"""A run's folder."""

from pathlib import Path

import msgspec

from semodepth.errors import InputError
from semodepth.io.atomic import atomic_path
from semodepth.io.files import about, read_text
from semodepth.training.recipe import LARGEST_FILE_BYTES, Recipe
from semodepth.training.state import FORMAT_VERSION


class _Version(msgspec.Struct):
    format_version: int


class _Stored(_Version):
    recipe: Recipe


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
            free = ("checkpoint_minutes", "view_cache", "micro_batch", "card")
            if different := [name for name in stored if stored[name] != given[name] and name not in free]:
                raise InputError(
                    f"{self.recipe} has other settings for {', '.join(different)}. Resume with `train -o {self.path} "
                    f"--resume` alone, or start a new run with --init {self.weights}."
                )
        elif self.path.exists() and any(not entry.name.startswith(".") for entry in self.path.iterdir()):
            raise InputError(f"{self.path} is not empty. Add --resume to continue its run, or choose another folder.")

    def write_recipe(self, recipe: Recipe) -> None:
        with atomic_path(self.recipe) as temporary:
            temporary.write_bytes(msgspec.json.format(msgspec.json.encode(_Stored(FORMAT_VERSION, recipe))) + b"\n")

    def read_recipe(self) -> Recipe:
        if not self.recipe.is_file():
            raise InputError(f"{self.path} holds no run to resume. Check the path, or leave out --resume to start one.")
        with about(self.recipe):
            text = read_text(self.recipe, LARGEST_FILE_BYTES)
            try:
                if msgspec.json.decode(text, type=_Version).format_version != FORMAT_VERSION:
                    raise InputError("A newer semodepth wrote it. Upgrade to resume this run.")
                return msgspec.json.decode(text, type=_Stored).recipe
            except msgspec.DecodeError as error:
                raise InputError(f"It is damaged ({error}). Restore it, or start a new run with --init.") from error
