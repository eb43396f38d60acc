"""Views on disk, with the frozen encoder's features, which cost several times what the decoder's training does."""

import hashlib
import logging
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import asdict, fields
from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np
import torch
from safetensors.numpy import load_file, save

from semodepth.datasets.base import DamagedFrame, Sample
from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.geometry import Camera, Returns
from semodepth.inputs import make_inputs
from semodepth.io.atomic import write_files
from semodepth.nn.light import LightNetwork
from semodepth.nn.light.low_rank import updates_of
from semodepth.simulation.surface import Surface
from semodepth.training.batches import Item
from semodepth.training.light.obstructions import obstructed
from semodepth.training.light.settings import LightRecipe
from semodepth.training.light.views import TrainingView, cut_view
from semodepth.training.objective import Run

log = logging.getLogger(__name__)

LAYOUT = 2  # part of each file's name: change it with what a view holds, and old files are simply not found


class FreshViews:
    """Another crop each time, with no features: for runs that would read a stored view less than twice."""

    def __init__(self, recipe: LightRecipe, network: LightNetwork, run: Run) -> None:
        self.recipe, self.datasets = recipe, run.datasets
        self.patch, self.channels = network.encoder.patch, network.encoder.width

    def __call__(self, item: Item, rng: np.random.Generator) -> tuple[TrainingView, np.ndarray | None]:
        """A view, and its (h, w, C) patch features if they are known."""
        return self.cut(self.sample(item), rng), None

    def sample(self, item: Item) -> Sample:
        return self.datasets[item.source].sample(item.frame, truth=True, dense=True)

    def cut(self, sample: Sample, rng: np.random.Generator) -> TrainingView:
        return obstructed(cut_view(sample, self.recipe.network.tokens, self.patch, rng), self.recipe.augmentation, rng)


class ViewCache(FreshViews):
    """A file is named by the contents of its frame and by every setting that shapes it, so none is ever stale."""

    def __init__(self, recipe: LightRecipe, network: LightNetwork, run: Run) -> None:
        """The processes share out the views that the folder lacks, and encode them."""
        super().__init__(recipe, network, run)
        self.folder, self.paths = Path(recipe.view_cache or run.cache), dict[Item, Path]()
        updates = updates_of(network.encoder).values()
        self.updates = hashlib.sha256(b"".join(value.cpu().numpy().tobytes() for value in updates)).hexdigest()
        self.folder.mkdir(parents=True, exist_ok=True)
        items = run.order.used()
        self._check_room(len(items))
        own = set(run.processes.share(items))
        frames = [list(views) for _, views in groupby(items, lambda item: item[:2])]
        for views in run.monitor.track(frames, "Encoding views", len(frames)):
            try:
                sample = self.sample(views[0])
            except DamagedFrame as error:
                log.warning("Skipped: %s", error)
                continue
            key = self._key(sample)
            for item in views:
                self.paths[item] = self.folder / f"{key}-{item.view}.safetensors"
                if item in own and not self.paths[item].exists():
                    view = self.cut(
                        sample,
                        np.random.default_rng([zlib.crc32(sample.frame.name.encode(errors="replace")), item.view]),
                    )
                    with run.autocast():
                        self._write(self.paths[item], view, network.eval(), run.device)
        run.processes.wait()

    def __call__(self, item: Item, rng: np.random.Generator) -> tuple[TrainingView, np.ndarray | None]:
        if item not in self.paths:
            raise DamagedFrame(f"{self.datasets[item.source].name(item.frame)} is damaged.")
        arrays = load_file(self.paths[item])
        camera = msgspec.json.decode(arrays["camera"].tobytes(), type=Camera)
        returns = Returns(*(arrays[f"returns.{field.name}"] for field in fields(Returns)))
        frame = Frame(arrays["image"], returns, camera, up=arrays["up"])
        surface = Surface(*(arrays[f"surface.{name}"] for name in Surface._fields))
        view = TrainingView(frame, arrays["truth"], surface, arrays["edges"], arrays["sky"], bool(arrays["blind"][0]))
        return view, arrays["patches"]

    def _check_room(self, views: int) -> None:
        stored = sum(path.stat().st_size for path in self.folder.glob("*.safetensors"))
        needed = views * self.recipe.network.tokens * (1.3 * self.channels + 900) - stored
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise InputError(
                f"{self.folder}: {views:,} views need about {needed / 1e9:.0f} GB, and {free / 1e9:.0f} GB are "
                "free. Set view_cache to a larger disk, or train on fewer frames or steps."
            )

    def _key(self, sample: Sample) -> str:
        config, frame = self.recipe.network, sample.frame
        encoding = config.encoder, config.encoder_blocks, config.tokens, config.detailed_share, config.geometry
        looks = config.image_channels, self.recipe.augmentation.of_images()
        settings = [LAYOUT, encoding, self.updates, looks, frame.camera]
        digest = hashlib.sha256(msgspec.json.encode(settings, enc_hook=float) + frame.name.encode(errors="replace"))
        boxes: Sequence[np.ndarray] = () if sample.boxes is None else (sample.boxes.poses, sample.boxes.sizes)
        for array in (
            frame.image,
            frame.up,
            frame.mask,
            *vars(frame.returns).values(),
            sample.truth,
            sample.dense,
            *boxes,
        ):
            digest.update(b"none" if array is None else np.ascontiguousarray(array).tobytes())
        return digest.hexdigest()[:32]

    @torch.inference_mode()
    def _write(self, path: Path, view: TrainingView, network: LightNetwork, device: torch.device) -> None:
        image, _, rays, rig = (
            torch.from_numpy(array).to(device) for array in make_inputs([view.frame], network.config)
        )
        arrays = {
            "patches": network.encoder(network.normalise(image), network.level(rays, rig))[0].half().cpu().numpy(),
            "image": view.frame.image,
            "up": view.frame.up,
            "camera": np.frombuffer(msgspec.json.encode(view.frame.camera, enc_hook=float), np.uint8),
            **{name: getattr(view, name) for name in ("truth", "edges", "sky", "blind")},
            **{f"returns.{name}": values for name, values in asdict(view.frame.returns).items()},
            **{f"surface.{name}": values for name, values in view.surface._asdict().items()},
        }
        write_files({path: save({name: np.ascontiguousarray(array) for name, array in arrays.items()})})
