"""Views on disk, with the frozen encoder's features, which cost several times what the decoder's training does."""

import hashlib
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

import cv2
import msgspec
import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from semodepth.datasets.base import DamagedFrame, Dataset
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry import Camera, Returns
from semodepth.inputs import make_inputs
from semodepth.io.atomic import atomic_path
from semodepth.nn.light import LightNetwork
from semodepth.nn.light.decoder import GUIDE_PER_PATCH
from semodepth.training.batches import Item
from semodepth.training.light.settings import LightRecipe
from semodepth.training.light.views import TrainingView, cut_view, view_grid

LAYOUT = 1  # part of each file's name: change it with what a view holds, and old files are simply not found


class ViewCache:
    def __init__(self, folder: Path, recipe: LightRecipe, datasets: Sequence[Dataset]) -> None:
        self.folder, self.recipe, self.datasets = folder, recipe, datasets

    def path(self, item: Item) -> Path:
        network = self.recipe.network
        source = (
            str(Path(self.recipe.data[item.source].path).resolve()),
            self.datasets[item.source].name(item.frame),
            item.view,
        )
        encoding = (
            network.encoder,
            network.encoder_blocks,
            view_grid(1, network.tokens),
            network.image_channels,
            network.radar_options,
        )
        key = msgspec.json.encode([LAYOUT, source, encoding, self.recipe.augmentation.night])
        return self.folder / f"{hashlib.sha256(key).hexdigest()[:32]}.safetensors"

    def missing(self, items: Sequence[Item], encoder_width: int) -> list[Item]:
        """The views still to make, if the disk can hold them."""
        missing = [item for item in items if not self.path(item).exists()]
        self.folder.mkdir(parents=True, exist_ok=True)
        needed = len(missing) * self.recipe.network.tokens * (1.5 * encoder_width + 800)
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise InputError(
                f"{self.folder}: {len(missing):,} views need about {needed / 1e9:.0f} GB, and {free / 1e9:.0f} GB are "
                "free. Set view_cache to a larger disk, or train on fewer frames or steps."
            )
        return missing

    @torch.inference_mode()
    def write(self, item: Item, network: LightNetwork, device: torch.device) -> None:
        sample = self.datasets[item.source].sample(item.frame, truth=True, dense=True)
        rng = np.random.default_rng([zlib.crc32(sample.frame.name.encode()), item.view])
        view = cut_view(sample, self.recipe.network.tokens, network.encoder.patch, rng, self.recipe.augmentation.night)
        image = make_inputs([view.frame], self.recipe.network).image[0]
        patches = network.encoder(network.normalise(torch.from_numpy(image[None]).to(device)))[0]
        size = patches.shape[1] * GUIDE_PER_PATCH, patches.shape[0] * GUIDE_PER_PATCH
        arrays = {
            "patches": patches.half().cpu().numpy(),
            "guide": cv2.resize(image, size, interpolation=cv2.INTER_LINEAR),
            "sky": cv2.resize(view.sky, size, interpolation=cv2.INTER_NEAREST_EXACT),
            "truth": view.truth,
            "dense": view.dense,
            "camera": np.frombuffer(msgspec.json.encode(view.frame.camera, enc_hook=float), np.uint8),
            **asdict(view.frame.returns),
        }
        with atomic_path(self.path(item)) as temporary:
            save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, temporary)

    def read(self, item: Item) -> tuple[TrainingView, np.ndarray, np.ndarray]:
        """A view with a blank image and its sky labels at the guide's size; the guide image; the patch features."""
        if not (path := self.path(item)).exists():
            raise DamagedFrame(f"{self.datasets[item.source].name(item.frame)} was damaged, or {path} was removed.")
        arrays = load_file(path)
        camera = msgspec.json.decode(arrays["camera"].tobytes(), type=Camera)
        returns = Returns(*(arrays[field.name] for field in fields(Returns)))
        frame = Frame(np.zeros((camera.height, camera.width, 3), np.uint8), returns, camera)
        return TrainingView(frame, arrays["truth"], arrays["dense"], arrays["sky"]), arrays["guide"], arrays["patches"]
