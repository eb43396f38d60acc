import pytest

from semodepth import InputError
from semodepth.config import PRESETS, decode_config, encode_config, preset

# As the first release wrote it. Every later one must read it.
VERSION_1 = """{"format_version": 1, "network": {
  "radar": true, "radar_options": {"sensors": [], "filter": "none", "sweeps": 1}, "max_returns": 512,
  "image_channels": 3, "min_depth": 0.5, "max_depth": 120.0, "clamp_in_training": true, "modulation": "both",
  "blend": false, "scan_tiers": true, "resize_quirk": true, "window_quirk": true, "encoder": "resnet34.tv_in1k",
  "radar_width": 64, "graph_layers": 3, "scan_width": 256, "scan_layers": 2, "window_width": 128, "states": 16,
  "decoder_widths": [256, 256, 128, 64, 64], "head_width": 32, "light": null}}"""


@pytest.mark.parametrize("name", PRESETS)
def test_presets_survive_storage(name):
    assert decode_config(encode_config(preset(name)), "config.json") == preset(name)


def test_version_1_still_opens():
    assert decode_config(VERSION_1, "config.json") == preset("published")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 1', '"format_version": 99, "more": 1', "version 99.*Upgrade"),
        ('"blend"', '"blends"', "unknown field `blends`"),
        ("120.0", "0.2", "must exceed min_depth"),
        ('"states": 16', '"states": 1000000000', "network.states"),
        ("}}", "", "truncated"),
    ],
)
def test_a_bad_config_names_the_file_and_the_cause(old, new, cause):
    with pytest.raises(InputError, match=f"config.json .*{cause}"):
        decode_config(VERSION_1.replace(old, new), "config.json")


def test_an_unknown_preset_lists_the_known_ones():
    with pytest.raises(InputError, match="published, paper"):
        preset("large")
