"""Which files a run writes, and where."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from semodepth import viz
from semodepth.errors import InputError, require_extra
from semodepth.frame import Frame
from semodepth.inference import Prediction
from semodepth.inference.cloud import point_cloud
from semodepth.io.arrays import encode_npy
from semodepth.io.atomic import remove_leftovers, write_files
from semodepth.io.depth import encode_depth
from semodepth.io.guard import refuse_to_spoil
from semodepth.io.images import encode_image
from semodepth.io.ply import encode_ply
from semodepth.pipeline.sinks import EXTRAS, SINKS

log = logging.getLogger(__name__)

FRAME_FORMATS = ("npy", "png", "ply")
FORMATS = (*FRAME_FORMATS, *SINKS)
MAP = "map"  # what a .ply is when it is named for a whole run
_COMPANIONS = {"preview": "preview.jpg", "confidence": "confidence.npy"}  # endings


@dataclass(frozen=True)
class Outputs:
    folder: Path
    formats: tuple[str, ...]
    named: Path | None  # the file that the user named, whose stem the others take; else each frame gives its own
    inputs: tuple[Path | None, ...]
    preview: bool = True
    confidence: bool = False

    @classmethod
    def for_image(
        cls, out: Path, formats: Sequence[str], inputs: Iterable[Path | None], *, preview: bool, confidence: bool
    ) -> Self:
        if out.is_dir() or _format_of(out) not in FORMATS:
            raise InputError(f"-o {out}: name a file that ends in one of .{', .'.join(FORMATS)}.")
        return cls(out.parent, _checked([_format_of(out), *formats]), out, tuple(inputs), preview, confidence)

    @classmethod
    def for_data(
        cls, out: Path, formats: Sequence[str], inputs: Iterable[Path | None], *, preview: bool, confidence: bool
    ) -> Self:
        kind = "" if out.is_dir() else _format_of(out)
        if kind in (*SINKS, "ply"):
            if set(kinds := _checked([kind, *formats])) - {*SINKS, kind}:
                raise InputError(f"-o {out} is one file, but --format {','.join(formats)} needs a folder.")
            kinds = tuple(MAP if each == "ply" else each for each in kinds)
            return cls(out.parent, kinds, out, tuple(inputs), preview, confidence)
        if out.is_file() or kind in FORMATS:
            raise InputError(f"-o {out}: data gives a file for each frame. Name a folder, and choose with --format.")
        return cls(out, _checked(formats or ["npy"]), None, tuple(inputs), preview, confidence)

    def __post_init__(self) -> None:
        if self.confidence and not {*self.formats} & {*FRAME_FORMATS, "mcap", "rrd"}:
            raise InputError(f"{self.named or 'MP4'} has no place for confidence. Leave out --confidence.")

    def sink_files(self) -> dict[str, Path]:
        """The files of the whole run, by format."""
        return {
            kind: self._path("depth", kind.replace(MAP, "ply")) for kind in self.formats if kind not in FRAME_FORMATS
        }

    def begin(self, names: Sequence[str], left_out: Iterable[str] = ()) -> None:
        """Refuse to write these frames if that would spoil an input, or leave an old result to pass for a new one.

        `left_out` names the frames that --every and --frames skip.
        """
        files = [*self.sink_files().values(), *(path for name in names for path in self._frame_files(name).values())]
        refuse_to_spoil(files, self.inputs)
        if blocked := next((path for path in files if path.is_dir()), None):
            raise InputError(f"{blocked} is a folder, where a file is to be written. Choose another name for -o.")
        if self.named is None and self.folder.is_dir():
            self._refuse_stale(names, set(left_out))
        remove_leftovers(self.folder)

    def check_frame(self, frame: Frame) -> None:
        if {"ply", MAP} & {*self.formats} and frame.camera is None:
            raise InputError(f"{frame.name}: a point cloud needs the camera's intrinsics. Pass --calib FILE.")

    def write_frame(self, frame: Frame, prediction: Prediction) -> None:
        """Replace all of a frame's files, or none."""
        files, contents = self._frame_files(frame.name), {}
        for kind, path in files.items():
            if kind == "ply":
                contents[path] = encode_ply(*point_cloud(frame, prediction.depth, prediction.sky)[:2])
            elif kind in FRAME_FORMATS:
                contents[path] = encode_depth(prediction.depth, f".{kind}")
            elif kind == "preview" and self.preview:
                contents[path] = encode_image(viz.preview(frame, prediction.depth), ".jpg")
            elif kind == "confidence" and self.confidence and prediction.confidence is not None:
                contents[path] = encode_npy(prediction.confidence)
        write_files(contents)
        for path in {*files.values()} - contents.keys():
            path.unlink(missing_ok=True)

    def forget_frame(self, name: str) -> None:
        """Remove what an earlier run wrote for a frame that now gives no result."""
        for path in self._frame_files(name).values():
            path.unlink(missing_ok=True)

    def _frame_files(self, name: str) -> dict[str, Path]:
        """By kind, the files that this run writes for a frame, or removes if it finds them from an earlier one."""
        endings = {kind: kind for kind in self.formats if kind in FRAME_FORMATS}
        return {kind: self._path(name, ending) for kind, ending in (endings and endings | _COMPANIONS).items()}

    def _refuse_stale(self, names: Sequence[str], left_out: set[str]) -> None:
        """Depth in other formats, or of other frames, may have taken hours and may not be ours: it is never removed."""
        chosen, others = set(names), 0
        for file in sorted(os.listdir(self.folder)):  # noqa: PTH208 (several times as fast)
            stem, _, kind = file.rpartition(".")
            if kind not in FORMATS or stem.endswith(".confidence"):
                continue
            stale = f"{self.folder / file} would stay beside the new results, and pass for one of them."
            if kind not in self.formats and (stem == "depth" if kind in SINKS else stem in chosen):
                both = ",".join([*self.formats, kind])
                raise InputError(f"{stale} Choose another folder or, to replace it too, --format {both}.")
            if kind in FRAME_FORMATS and stem in left_out:
                raise InputError(f"{stale} Choose another folder, or leave out --every and --frames.")
            others += kind in FRAME_FORMATS and stem not in chosen
        if others:
            log.warning(f"{self.folder} also holds {others:,} file(s) of other frames, which are not from this run.")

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
