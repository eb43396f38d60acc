"""Fills the wheel from the repository's source folder, which lies outside this one."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE = Path(__file__).resolve().parents[2] / "src"


class SharedSource(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for path in (SOURCE / "semodepth").rglob("*"):
            name = path.relative_to(SOURCE)
            if path.is_file() and not {"__pycache__", "bundled"} & set(name.parts):  # the weights need PyTorch
                build_data["force_include"][str(path)] = name.as_posix()
