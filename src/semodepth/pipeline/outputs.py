"""Which files a run writes, and where."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from semodepth import viz
from semodepth.errors import InputError, require_extra
from semodepth.frame import Frame
from semodepth.geometry.surface import surface_points
from semodepth.inference import Prediction
from semodepth.io.arrays import write_npy
from semodepth.io.bags.files import bag_files
from semodepth.io.depth import write_depth
from semodepth.io.files import refuse_to_overwrite, refuse_to_write_among_inputs
from semodepth.io.images import write_image
from semodepth.io.ply import write_ply
from semodepth.pipeline.streams import EXTRAS, STREAMS

FORMATS = ("npy", "png", "ply", *STREAMS)


@dataclass(frozen=True)
class Outputs:
    folder: Path
    formats: tuple[str, ...]
    named: Path | None  # the file that the user named, whose stem the others take; else each frame gives its own
    preview: bool = True
    confidence: bool = False

    @classmethod
    def for_image(
        cls, out: Path, formats: Sequence[str], inputs: Iterable[Path | None], *, preview: bool, confidence: bool
    ) -> Self:
        if out.is_dir() or _format_of(out) not in FORMATS:
            raise InputError(f"-o {out}: name a file that ends in one of .{', .'.join(FORMATS)}.")
        outputs = cls(out.parent, _checked([_format_of(out), *formats]), out, preview, confidence)
        refuse_to_overwrite([*outputs.frame_files("").values(), *outputs.stream_files().values()], inputs)
        return outputs

    @classmethod
    def for_data(cls, out: Path, formats: Sequence[str], data: Path, *, preview: bool, confidence: bool) -> Self:
        if _format_of(out) in STREAMS and not out.is_dir():
            if set(formats) - STREAMS.keys():
                raise InputError(f"-o {out} is one file, but --format {','.join(formats)} needs a folder.")
            outputs = cls(out.parent, _checked([_format_of(out), *formats]), out, preview, confidence)
        elif out.is_file() or (_format_of(out) in FORMATS and not out.is_dir()):
            raise InputError(f"-o {out}: {data} gives a file for each frame. Name a folder, and choose with --format.")
        else:
            outputs = cls(out, _checked(formats or ["npy"]), None, preview, confidence)
        parts = bag_files(data)
        refuse_to_overwrite(outputs.stream_files().values(), parts)
        refuse_to_write_among_inputs(outputs.folder, data)
        if parts and "mcap" in outputs.formats and outputs.folder.resolve() == data.resolve():
            raise InputError(f"-o {out}: an MCAP file in {data} would become part of that bag. Choose another folder.")
        return outputs

    def frame_files(self, name: str) -> dict[str, Path]:
        """The files of one frame, by kind."""
        endings = {kind: kind for kind in self.formats if kind not in STREAMS}
        if endings and self.preview:
            endings["preview"] = "preview.jpg"
        if endings and self.confidence:
            endings["confidence"] = "confidence.npy"
        return {kind: self._path(name, ending) for kind, ending in endings.items()}

    def stream_files(self) -> dict[str, Path]:
        """The files of the whole run, by format."""
        return {kind: self._path("depth", kind) for kind in self.formats if kind in STREAMS}

    def write_frame(self, frame: Frame, prediction: Prediction) -> None:
        files = self.frame_files(frame.name)
        if "confidence" in files and prediction.confidence is not None:
            write_npy(files["confidence"], prediction.confidence)
        if "ply" in files and frame.camera is not None:
            points, kept = surface_points(prediction.depth, frame.camera, prediction.sky)
            write_ply(files["ply"], points, frame.image.reshape(-1, 3).compress(kept.ravel(), axis=0))
        for kind in files.keys() & {"npy", "png"}:
            write_depth(files[kind], prediction.depth)
        if "preview" in files:
            write_image(files["preview"], viz.preview(frame, prediction.depth))

    def check_frame(self, frame: Frame) -> None:
        if "ply" in self.formats and frame.camera is None:
            raise InputError(f"{frame.name}: a point cloud needs the camera's intrinsics. Pass --calib FILE.")

    def _path(self, stem: str, ending: str) -> Path:
        if self.named is None:
            return self.folder / f"{stem}.{ending}"
        return self.named if ending == _format_of(self.named) else self.named.with_suffix(f".{ending}")


def _format_of(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def _checked(formats: Sequence[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.lower().removeprefix(".") for name in formats))
    for name in names:
        if name not in FORMATS:
            raise InputError(f"There is no format {name!r}. Choose from: {', '.join(FORMATS)}.")
        if name in EXTRAS:
            require_extra(*EXTRAS[name])
    return names
