"""The radar files of nuScenes and TruckScenes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from semodepth.errors import InputError
from semodepth.geometry import Cloud
from semodepth.io.clouds import read_fields
from semodepth.io.columns import cloud_from_fields
from semodepth.io.files import about


def read_radar(path: Path, *, filtered: bool, advance_s: float = 0.0) -> Cloud:
    """A sweep, each return carried on for `advance_s` seconds at its speed over the ground where the file has that."""
    if not path.is_file():
        raise InputError(f"{path} is in the tables but missing. Unpack the radar files, or ask for fewer of them.")
    fields = read_fields(path)
    if filtered and fields.keys() >= {"invalid_state", "dyn_prop", "ambig_state"}:
        kept = (fields["invalid_state"] == 0) & (fields["dyn_prop"] <= 6) & (fields["ambig_state"] == 3)
        fields = {name: column[kept] for name, column in fields.items()}
    with about(path):
        cloud = cloud_from_fields(fields)
    if advance_s and fields.keys() >= {"vx_comp", "vy_comp"}:
        velocity = np.column_stack([fields["vx_comp"], fields["vy_comp"], np.zeros(len(cloud.xyz))])
        return replace(cloud, xyz=cloud.xyz + advance_s * velocity)
    return cloud
