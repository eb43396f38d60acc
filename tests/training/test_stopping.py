import os
import resource
import shutil
import signal

import cv2
import pytest
import torch
from safetensors.torch import load_file

from semodepth.training import trainer
from semodepth.training.paper.loss import PaperLoss


@pytest.fixture
def signalled(monkeypatch):
    """Send this process a signal during the nth call of a function."""

    def arrange(owner, name, call, number=signal.SIGTERM):
        function, calls = getattr(owner, name), []

        def wrapped(*arguments):
            calls.append(None)
            if len(calls) == call:
                os.kill(os.getpid(), number)
            return function(*arguments)

        monkeypatch.setattr(owner, name, wrapped)

    return arrange


@pytest.fixture
def arguments(rig, tmp_path):
    return ["train", shutil.copytree(rig, tmp_path / "rig"), "--preset", "tiny", "--steps", 3, "-o"]


def checkpoint(run):
    return load_file(run / "checkpoint.safetensors")


def test_a_signal_saves_the_step_and_resuming_says_where(cli, arguments, tmp_path, signalled):
    handler = signal.getsignal(signal.SIGTERM)
    signalled(PaperLoss, "forward", 2)
    stopped = cli(*arguments, tmp_path / "run")
    assert stopped.code == 143 and "Stopped after step 2 of 3" in stopped.err and "--resume" in stopped.err
    assert signal.getsignal(signal.SIGTERM) == handler
    assert "resumes after step 2 of 3" in cli("train", "-o", tmp_path / "run", "--resume").err
    cli(*arguments, tmp_path / "whole")
    torch.testing.assert_close(checkpoint(tmp_path / "run"), checkpoint(tmp_path / "whole"), rtol=0, atol=0)


def test_a_run_stopped_in_its_last_validation_still_gets_its_weights(cli, arguments, tmp_path, signalled):
    signalled(trainer, "validate", 1, signal.SIGINT)
    assert "Stopped after step 3 of 3" in cli(*arguments, tmp_path / "run").err
    assert not (tmp_path / "run" / "weights").exists()
    assert cli("train", "-o", tmp_path / "run", "--resume").code == 0
    assert (tmp_path / "run" / "weights").exists() and (tmp_path / "run" / "best").exists()


def drop_a_frame(rig, stem):
    (rig / "train.txt").write_text((rig / "train.txt").read_text().replace(f"{stem}\n", ""))


def mirror_an_image(rig, stem):
    (path,) = rig.glob(f"image/{stem}.*")
    cv2.imwrite(str(path), cv2.imread(str(path))[:, ::-1])


def drop_a_scan(rig, stem):
    next(rig.glob(f"radar/{stem}.*")).unlink()


@pytest.mark.parametrize(
    ("change", "cause"), [(drop_a_frame, "had 6 frames"), (mirror_an_image, "differ"), (drop_a_scan, "differ")]
)
def test_resuming_refuses_data_that_has_changed(cli, arguments, tmp_path, signalled, change, cause):
    signalled(PaperLoss, "forward", 1)
    cli(*arguments, tmp_path / "run")
    change(tmp_path / "rig", (tmp_path / "rig" / "train.txt").read_text().split()[2])
    refused = cli("train", "-o", tmp_path / "run", "--resume")
    assert refused.code == 1 and "has changed since" in refused.err and cause in refused.err


@pytest.mark.parametrize(("limit", "name"), [(100, "recipe.json"), (100_000, "checkpoint.safetensors")])
def test_a_failed_write_names_the_file_and_the_cause(cli, arguments, tmp_path, limit, name):
    cli(*arguments, tmp_path / "warm", "--steps", 1)  # so that no import or kernel cache writes under the limit
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        failed = cli(*arguments, tmp_path / "run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failed.code == 1 and f"{name}: File too large" in failed.err
    assert not list((tmp_path / "run").glob(".partial*"))


def test_resuming_with_no_checkpoint_says_that_it_starts_again(cli, arguments, tmp_path, signalled):
    signalled(PaperLoss, "forward", 1)
    cli(*arguments, tmp_path / "run")
    (tmp_path / "run" / "checkpoint.safetensors").unlink()
    assert "from the start" in cli("train", "-o", tmp_path / "run", "--resume").err
