"""One fused point cloud of a drive."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from semodepth.errors import InputError
from semodepth.frame import Frame
from semodepth.inference import Prediction
from semodepth.inference.stream import StreamPrediction
from semodepth.inference.stream.mapping import FusedMap
from semodepth.io.atomic import write_files
from semodepth.io.ply import encode_ply
from semodepth.pipeline.sinks import Add, Contents

log = logging.getLogger(__name__)


@contextmanager
def open_sink(path: Path, contents: Contents) -> Iterator[Add]:
    fused, count, recorded = FusedMap(), 0, True

    def add(frame: Frame, prediction: Prediction) -> None:
        nonlocal count, recorded
        assert isinstance(prediction, StreamPrediction)
        posed = frame.world_from_camera is not None
        if not posed and contents.several_cameras:
            raise InputError(f"{path}: several cameras need recorded poses to share a map. Choose one with --cameras.")
        if count and (posed != recorded or (prediction.starts_path and not posed)):
            raise InputError(
                f"{path}: frame {frame.name} has no place in the map, as the way from the frame before it is unknown. "
                f"Record a pose for every frame, or map the part before it with --frames {count}."
            )
        count, recorded = count + 1, posed
        fused.add(prediction)

    yield add
    xyz, rgb = fused.cloud()
    if not len(xyz) or fused.origin is None:
        raise InputError(f"{path}: no point was confident and seen alike by two frames, so there is no map to write.")
    where = "the first frame's rig frame: x ahead, y left, z up"
    if recorded:
        where = "the world frame of the recorded poses, less {:.0f} {:.0f} {:.0f}".format(*fused.origin)
    write_files({path: encode_ply(xyz, rgb, f"metres in {where}")})
    log.info(f"The map has {len(xyz):,} points, in {where}.")
