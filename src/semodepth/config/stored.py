"""The config as weights and exported models store it."""

from typing import Any

import msgspec

from semodepth.config.light import LightConfig
from semodepth.config.network import NetworkConfig
from semodepth.config.paper import PaperConfig
from semodepth.errors import InputError

FORMAT_VERSION = 3  # of configs, recipes and checkpoints alike
AnyConfig = PaperConfig | LightConfig

# Version 1 stored these for the light network too, which ignored them.
_PAPER_ONLY_IN_VERSION_1 = (
    "encoder clamp_in_training radar_width graph_layers scan_width scan_layers window_width states decoder_widths "
    "head_width"
)


class _Header(msgspec.Struct):
    format_version: int


class _Stored(_Header, forbid_unknown_fields=True):
    network: AnyConfig


def encode_config(config: NetworkConfig) -> bytes:
    """JSON with the format version and every field, defaults too."""
    return msgspec.json.format(msgspec.json.encode({"format_version": FORMAT_VERSION, "network": config})) + b"\n"


def decode_config(text: str | bytes, source: object) -> NetworkConfig:
    """The inverse of `encode_config`, for this and every earlier version. `source` names the file in errors."""
    try:
        version, stored = msgspec.json.decode(text, type=_Header).format_version, msgspec.json.decode(text)
        if version == 1:
            stored["network"] = network_from_version_1(stored.get("network"))
        if 1 <= version <= FORMAT_VERSION:
            return msgspec.convert(stored, _Stored).network
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{source} is not a semodepth config: {error}. Restore the file that `train` or `convert` wrote."
        ) from error
    raise InputError(
        f"{source} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade semodepth."
    )


def network_from_version_1(stored: object) -> dict[str, Any]:
    """Version 1 had one table of settings, in which an optional `light` table selected the light network."""
    fields = msgspec.convert(stored, dict[str, Any])
    light = msgspec.convert(fields.pop("light", None), dict[str, Any] | None)
    if light is None:
        return fields | {"kind": "paper"}
    shared = {name: value for name, value in fields.items() if name not in _PAPER_ONLY_IN_VERSION_1.split()}
    return shared | light | {"kind": "light"}
