"""A model that `semodepth export` wrote, run without PyTorch."""

from pathlib import Path

import numpy as np

from semodepth.config import decode_config
from semodepth.errors import InputError
from semodepth.inference.runtimes import open_runtime
from semodepth.inputs import Inputs
from semodepth.io.files import about

CONFIG_KEY = "semodepth_config"  # in the file's metadata; the text of config.json, with its format version


class ExportedRunner:
    def __init__(self, path: Path, device: str | None, precision: str) -> None:
        with about(path):
            if not path.is_file():
                raise InputError("no such file. Check the path, or write it with `semodepth export`.")
            self._path, self._runtime = path, open_runtime(path, device, precision)
            if CONFIG_KEY not in self._runtime.metadata or tuple(self._runtime.shapes) != Inputs._fields:
                raise InputError("this ONNX model is not one of semodepth's. Write one with `semodepth export`.")
        self.config = decode_config(self._runtime.metadata[CONFIG_KEY], f"The metadata of {path}")
        self.device, self.precision, self.scan_backend = (
            self._runtime.device,
            self._runtime.precision,
            self._runtime.name,
        )
        self.size: tuple[int, int] = self._runtime.shapes["image"][1:3]
        self.slots: int | None = self._runtime.shapes["returns"][1]

    def __call__(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray | None]:
        height, width = inputs.image.shape[1:3]
        if (height, width) != self.size:
            raise InputError(
                f"{self._path} was exported with --size {self.size[0]}x{self.size[1]}, and this image is "
                f"{height}x{width}. Export it again with --size {height}x{width}."
            )
        depth, *confidence = self._runtime(inputs._asdict())
        return depth, confidence[0] if confidence else None
