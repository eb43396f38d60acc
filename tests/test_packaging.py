import tomllib
from pathlib import Path

import semodepth

ROOT = Path(__file__).parents[1]


def test_the_small_install_asks_for_the_same_versions_as_the_full_one():
    full, small = (
        tomllib.loads((ROOT / at / "pyproject.toml").read_text())["project"] for at in ("", "packaging/small")
    )
    extras = full["optional-dependencies"]
    assert set(small["dependencies"]) < {*full["dependencies"], *extras["export"]}
    assert small["optional-dependencies"]["bags"] == extras["bags"]
    assert all(small[key] == full[key] for key in ("version", "requires-python", "scripts"))
    assert full["version"] == semodepth.__version__
