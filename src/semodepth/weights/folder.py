"""A weights folder: `config.json`, `model.safetensors` and a model card."""

import re
from pathlib import Path

import torch

from semodepth.config import NetworkConfig, decode_config, encode_config
from semodepth.errors import InputError
from semodepth.io.atomic import atomic_path, write_files
from semodepth.io.files import about, read_text
from semodepth.nn import Network, build_network
from semodepth.nn.build import network_class
from semodepth.nn.encoders import Uninitialised
from semodepth.nn.hub import fetch
from semodepth.weights.tensors import encode_tensors, mismatches, read_metadata, read_tensors

BUNDLED = Path(__file__).parents[1] / "bundled"
BUNDLED_NAMES = {"default": BUNDLED, "simulated": BUNDLED / "simulated"}
CONFIG, TENSORS, CARD = "config.json", "model.safetensors", "README.md"
_CONFIG_LIMIT = 1 << 20  # bytes


def save_weights(folder: Path | str, network: Network, card: str) -> None:
    """Write a network with its model card, in Markdown. Earlier weights there are replaced; other files never are."""
    folder = Path(folder)
    check_free(folder)
    model = encode_tensors(network.stored_state(), {"depth_range": _depth_range(network.config)})
    files = {CONFIG: encode_config(network.config), CARD: card.encode(errors="replace"), TENSORS: model}
    if folder.exists():
        write_files({folder / name: content for name, content in files.items()})
        return
    with atomic_path(folder) as partial:
        partial.mkdir()
        for name, content in files.items():
            (partial / name).write_bytes(content)


def check_free(folder: Path) -> None:
    """Refuse a place where saving would overwrite anything but weights."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, and weights are a folder. Choose another output.")
    if taken := [name for name in (CONFIG, TENSORS, CARD) if (folder / name).exists()]:
        try:
            read_config(folder)
        except InputError:
            raise InputError(
                f"{folder} has a {taken[0]} of its own, which would be lost. Choose a new folder."
            ) from None


def load_network(weights: Path | str | None = None, *, fast: bool = False) -> Network:
    """The network, on the CPU and in evaluation mode, from a folder, a Hugging Face id or the bundled weights."""
    folder = locate(weights)
    config = read_config(folder).faster() if fast else read_config(folder)
    found = read_tensors(folder / TENSORS)
    _check_depth_range(folder, config)
    with torch.random.fork_rng(devices=[]), Uninitialised():
        network = build_network(config, pretrained=bool(network_class(config).frozen_parts))
    if problems := mismatches(found, network.stored_state()):
        raise InputError(f"{folder / TENSORS} does not fit {CONFIG} ({problems}). Restore both from one saved folder.")
    network.load_state_dict(found, strict=False)  # lacks only the frozen parts
    return network.eval()


def _depth_range(config: NetworkConfig) -> str:
    return f"{config.min_depth:g} to {config.max_depth:g} m"


def _check_depth_range(folder: Path, config: NetworkConfig) -> None:
    """Another range fits every tensor, and gives wrong metres."""
    trained = read_metadata(folder / TENSORS).get("depth_range", _depth_range(config))
    if trained != _depth_range(config):
        raise InputError(
            f"{folder / TENSORS} was made for depths of {trained}, but {CONFIG} says {_depth_range(config)}. "
            "Restore the config; for another range, train or convert again."
        )


def read_config(folder: Path) -> NetworkConfig:
    path = folder / CONFIG
    if not path.is_file():
        inside = sorted(found.parent for found in folder.glob(f"*/{TENSORS}"))
        advice = f"Did you mean {inside[0]}?" if inside else "Give a folder that `train` or `convert` wrote."
        raise InputError(f"{folder} holds no {CONFIG}, so it is not a weights folder. {advice}")
    with about(path):
        text = read_text(path, _CONFIG_LIMIT)
    return decode_config(text, path)


def is_bundled(weights: Path | str) -> bool:
    """Whether a name means bundled weights. A weights folder of that name in the working directory comes first."""
    folder = BUNDLED_NAMES.get(str(weights))
    return folder is not None and (folder / CONFIG).is_file() and not Path(weights, CONFIG).is_file()


def locate(weights: Path | str | None) -> Path:
    """The local folder of some weights. A name is a Hugging Face id only if nothing on disk could be meant."""
    if weights is None or is_bundled(weights):
        return BUNDLED_NAMES[str(weights or "default")]
    path = Path(weights).expanduser()
    if path.is_dir():
        return path
    if path.is_file():
        if path.name in (CONFIG, TENSORS):
            return path.parent
        raise InputError(f"{path} is a file, and weights are a folder. Import the authors' with `semodepth convert`.")
    if isinstance(weights, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", weights) and not path.parent.exists():
        return _from_hub(weights)
    raise InputError(f"There are no weights at {path}. Give a weights folder, an exported model or a Hugging Face id.")


def _from_hub(repository: str) -> Path:
    try:
        folder = fetch(repository, CONFIG).parent
    except InputError as error:
        raise InputError(
            f"{repository}: no such folder, nor such a model on the hub "
            f"({type(error.__cause__).__name__}). Check the path, or the model's name and the connection."
        ) from error
    read_config(folder)  # before a large download
    return fetch(repository, TENSORS, revision=folder.name).parent  # the cache names each folder by its commit
