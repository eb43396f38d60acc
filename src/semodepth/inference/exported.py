"""A model that `semodepth export` wrote, run without PyTorch."""

import os
from pathlib import Path

import numpy as np

from semodepth.config import decode_config
from semodepth.errors import InputError
from semodepth.inference.runtimes import open_runtime
from semodepth.inputs import Field, Inputs
from semodepth.io.files import about

CONFIG_KEY = "semodepth_config"  # in the file's metadata; the text of config.json, with its format version


class ExportedRunner:
    """Feeds a file only the inputs, and the leading columns of the returns, that it declares."""

    batch = 1

    def __init__(self, path: Path, device: str | None, precision: str) -> None:
        self._path = path
        with about(path):
            if not path.is_file():
                raise InputError("no such file. Check the path, or write it with `semodepth export`.")
            runtime = open_runtime(path, device, precision)
            if CONFIG_KEY not in runtime.metadata or not {"image", "returns"} <= runtime.shapes.keys():
                raise InputError("this ONNX model is not one of semodepth's. Write one with `semodepth export`.")
            if runtime.shapes.keys() - Inputs._fields or runtime.shapes["returns"][2] > len(Field):
                raise InputError("this model takes inputs that this version does not make. Upgrade semodepth.")
        self.config = decode_config(runtime.metadata[CONFIG_KEY], f"The metadata of {path}")
        self.device, self.precision, self.scan_backend = runtime.device, runtime.precision, runtime.name
        self.size: tuple[int, int] = runtime.shapes["image"][1:3]
        self.slots: int | None = runtime.shapes["returns"][1]
        self._runtime, self._process = runtime, os.getpid()

    def __call__(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray | None]:
        if os.getpid() != self._process:
            raise InputError(
                f"{self._path} was loaded before this process was forked, and its runtime's threads stayed behind. "
                'Start workers with multiprocessing.get_context("spawn"), and load it in each.'
            )
        height, width = inputs.image.shape[1:3]
        if (height, width) != self.size:
            raise InputError(
                f"{self._path} was exported with --size {self.size[0]}x{self.size[1]}, and this image, upright, is "
                f"{height}x{width}. Export it again with --size {height}x{width}."
            )
        shapes = self._runtime.shapes
        inputs = inputs._replace(returns=np.ascontiguousarray(inputs.returns[..., : shapes["returns"][2]]))
        depth, *confidence = self._runtime({name: getattr(inputs, name) for name in shapes})
        return depth, confidence[0] if confidence else None
