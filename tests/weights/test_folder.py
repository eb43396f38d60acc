import errno
from pathlib import Path

import huggingface_hub
import pytest
import torch
from networks import tiny
from safetensors.torch import load_file, save_file

from semodepth import InputError
from semodepth.nn.encoders import create_encoder
from semodepth.weights import load_network, save_weights
from semodepth.weights.folder import BUNDLED, BUNDLED_NAMES, locate


@pytest.fixture
def folder(tmp_path):
    save_weights(tmp_path / "weights", tiny(max_depth=60), "# Card")
    return tmp_path / "weights"


def test_weights_come_back_exactly_and_leave_the_random_state_alone(folder):
    before = torch.get_rng_state()
    network = load_network(folder)
    assert torch.equal(before, torch.get_rng_state())
    assert network.config.max_depth == 60 and not network.training
    torch.testing.assert_close(network.state_dict(), tiny().state_dict(), rtol=0, atol=0)
    assert sorted(path.name for path in folder.iterdir()) == ["README.md", "config.json", "model.safetensors"]


def test_saving_replaces_weights_and_nothing_else(folder, tmp_path):
    save_weights(folder, tiny(max_depth=70), "")
    assert load_network(folder).config.max_depth == 70
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match=r"README.md of its own"):
        save_weights(tmp_path, tiny(), "")
    assert (tmp_path / "README.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda t: t.update(renamed=t.pop("head.conv.bias")), "missing: head.conv.bias; unexpected: renamed"),
        (lambda t: t.update({"head.conv.bias": torch.ones(3)}), r"head.conv.bias is \(3,\), not \(8,\)"),
        (lambda t: t["head.conv.bias"].fill_(torch.nan), "not finite: head.conv.bias"),
    ],
)
def test_loading_is_strict(folder, damage, cause):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    damage(tensors)
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(InputError, match=cause):
        load_network(folder)


def test_another_depth_range_is_named(folder):
    path = folder / "config.json"
    path.write_text(path.read_text().replace('"max_depth": 60', '"max_depth": 80'))
    with pytest.raises(InputError, match=r"0.5 to 60 m, but config.json says 0.5 to 80 m"):
        load_network(folder)


def test_a_cut_file_is_named(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model.safetensors is damaged"):
        load_network(folder)


def test_near_misses_get_a_hint(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    with pytest.raises(InputError, match="Did you mean weights"):
        load_network(".")
    with pytest.raises(InputError, match="no weights at"):
        load_network("weights/typo")  # looks like a hub id, but the folder `weights` exists
    with pytest.raises(InputError, match="semodepth convert"):
        load_network(folder / "README.md")


def test_a_hub_id_takes_both_files_from_one_commit(folder, monkeypatch):
    asked = []

    def download(repository, name, revision):
        asked.append((repository, name, revision))
        return folder / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert load_network("someone/model").config.max_depth == 60
    assert asked == [("someone/model", "config.json", None), ("someone/model", "model.safetensors", folder.name)]


def test_an_encoder_needs_the_hub_only_when_it_is_not_cached(monkeypatch, tmp_path):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    with pytest.raises(InputError, match=r"timm/test_vit.r160_in1k is not on this machine"):
        create_encoder("test_vit.r160_in1k", pretrained=True)

    state = create_encoder("test_vit.r160_in1k", pretrained=False).state_dict()
    save_file(state, tmp_path / "model.safetensors")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: str(tmp_path / "model.safetensors"))
    torch.testing.assert_close(create_encoder("test_vit.r160_in1k", pretrained=True).state_dict(), state)


def test_a_cut_off_encoder_in_the_cache_is_named(monkeypatch, tmp_path):
    path = tmp_path / "model.safetensors"
    save_file(create_encoder("test_vit.r160_in1k", pretrained=False).state_dict(), path)
    path.write_bytes(path.read_bytes()[:50_000])
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: str(path))
    with pytest.raises(InputError, match=r"model.safetensors, the cached copy .* cut short"):
        create_encoder("test_vit.r160_in1k", pretrained=True)


def test_zeroed_bytes_fail_the_checksum(folder):
    content = (folder / "model.safetensors").read_bytes()
    (folder / "model.safetensors").write_bytes(content[:-50_000] + bytes(64) + content[-49_936:])
    with pytest.raises(InputError, match=r"model.safetensors is damaged.*checksum"):
        load_network(folder)


def test_a_failed_save_leaves_every_old_file(folder, monkeypatch):
    before, write = {path: path.read_bytes() for path in folder.iterdir()}, Path.write_bytes

    def full_disk(path, content):
        if path.name == "model.safetensors":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match=r"model.safetensors: No space"):
        save_weights(folder, tiny(max_depth=70), "# Another")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_missing_folder_is_not_reported_as_only_a_hub_error(monkeypatch):
    def absent(*arguments, **options):
        raise FileNotFoundError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", absent)
    with pytest.raises(InputError, match="missing/folder: no such folder, nor such a model on the hub"):
        load_network("missing/folder")


def test_bundled_weights_have_names_which_a_local_folder_overrides(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setitem(BUNDLED_NAMES, "simulated", folder)
    assert (locate("default"), locate("simulated")) == (BUNDLED, folder)
    Path("simulated").mkdir()  # such as the output of `simulate`
    assert locate("simulated") == folder
    save_weights("default", tiny(), "")
    assert locate("default") == Path("default") and locate(None) == BUNDLED


def test_the_simulated_weights_are_the_default_network_under_another_licence():
    default, simulated = locate("default"), locate("simulated")
    assert load_network("simulated").config == load_network().config
    assert "under Apache 2.0" in (simulated / "README.md").read_text()
    assert sum((folder / "model.safetensors").stat().st_size for folder in (default, simulated)) < 30e6
