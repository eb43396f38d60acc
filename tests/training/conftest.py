import pytest

from semodepth.simulation import write_rig
from semodepth.training import make_recipe


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    """Six training frames and three for validation."""
    folder = tmp_path_factory.mktemp("training") / "rig"
    write_rig(folder, range(9), val=3, width=96, height=64, light="day")
    return folder


@pytest.fixture
def recipe(rig):
    """A quick recipe for the tiny network, or with `light` for a small light one."""

    def make(light=False, **settings):
        settings = {"data": [{"path": str(rig)}], "steps": 5, "batch": 4, "precision": "fp32"} | settings
        if light:
            small = {"light": {"tokens": 64, "encoder_blocks": [0], "width": 16, "scan_width": 16, "states": 4}}
            return make_recipe("default", **settings | {"network": small | settings.get("network", {})})
        return make_recipe("tiny", **settings)

    return make
