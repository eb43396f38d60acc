"""The config as weights and exported models store it."""

import msgspec

from semodepth.config.network import NetworkConfig
from semodepth.errors import InputError

FORMAT_VERSION = 1


class _Header(msgspec.Struct):
    format_version: int


class _Stored(_Header, forbid_unknown_fields=True):
    network: NetworkConfig


def encode_config(config: NetworkConfig) -> bytes:
    """JSON with the format version and every field, defaults too."""
    return msgspec.json.format(msgspec.json.encode(_Stored(FORMAT_VERSION, config))) + b"\n"


def decode_config(text: str | bytes, source: object) -> NetworkConfig:
    """The inverse of `encode_config`. `source` names the file in errors."""
    try:
        version = msgspec.json.decode(text, type=_Header).format_version
        if version == FORMAT_VERSION:
            return msgspec.json.decode(text, type=_Stored).network
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{source} is not a semodepth config: {error}. Restore the file that `train` or `convert` wrote."
        ) from error
    raise InputError(
        f"{source} has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade semodepth."
    )
