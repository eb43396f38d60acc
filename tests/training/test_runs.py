import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils._python_dispatch import TorchDispatchMode

import semodepth
from semodepth.datasets import open_dataset
from semodepth.nn import RadarModulatedMamba
from semodepth.training import train
from semodepth.training.paper.loss import PaperLoss
from semodepth.training.state import TrainingState
from semodepth.training.step import Stepper
from semodepth.weights import load_network


def state(run):
    return load_file(run / "checkpoint.safetensors")


def assert_same_state(first, second, **tolerance):
    torch.testing.assert_close(state(first), state(second), **{"rtol": 0, "atol": 0} | tolerance)


def curves(run):
    return EventAccumulator(str(run / "tensorboard")).Reload()


class Killed(BaseException):
    pass


@pytest.mark.parametrize(("light", "optimiser"), [(False, "adamw"), (True, "adamw"), (True, "muon")])
def test_a_run_stopped_at_every_step_ends_as_an_unbroken_one(recipe, tmp_path, monkeypatch, light, optimiser):
    # Its steps end in mid-epoch.
    settings = recipe(light, optimiser=optimiser, checkpoint_minutes=0, average=0.5, keep_start=0.3, validation=[])
    train(settings, tmp_path / "whole")
    update, stopped = TrainingState.update, set()

    def update_and_die(self, *arguments):
        update(self, *arguments)
        if self.counters.step not in stopped:
            stopped.add(self.counters.step)
            raise Killed

    monkeypatch.setattr(TrainingState, "update", update_and_die)
    for attempt in range(settings.steps):
        with pytest.raises(Killed):
            train(settings, tmp_path / "broken", resume=attempt > 0)
    train(settings, tmp_path / "broken", resume=True)
    assert_same_state(tmp_path / "whole", tmp_path / "broken")
    assert not (tmp_path / "broken" / "views").exists()


def test_a_killed_command_resumes_from_its_folder_alone(cli, rig, tmp_path):
    (tmp_path / "run.toml").write_text('preset = "tiny"\nbatch = 2\nsteps = 12\ncheckpoint_minutes = 0\n')
    arguments = ["train", str(rig), "--config", str(tmp_path / "run.toml"), "-o"]
    process = subprocess.Popen([sys.executable, "-m", "semodepth", *arguments, tmp_path / "killed", "--workers", "1"])
    while process.poll() is None and not (tmp_path / "killed" / "checkpoint.safetensors").exists():
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert cli("train", "-o", tmp_path / "killed", "--resume").code == 0
    assert cli(*arguments, tmp_path / "whole").code == 0
    assert_same_state(tmp_path / "whole", tmp_path / "killed")


@pytest.mark.parametrize("light", [False, True])
def test_the_loss_falls_and_the_weights_predict(recipe, rig, tmp_path, light):
    weights = train(recipe(light, steps=30, learning_rate=3e-3), tmp_path)
    losses = [event.value for event in curves(tmp_path).Scalars("loss/total")]
    assert np.mean(losses[-5:]) < 0.7 * np.mean(losses[:3])
    assert curves(tmp_path).Tags()["images"]
    assert np.isfinite(semodepth.load(weights).predict(open_dataset(rig).sample(0).frame).depth).all()
    assert "was chosen by these scores" in (tmp_path / "best" / "README.md").read_text()
    assert "not chosen" in (weights / "README.md").read_text()


@pytest.mark.parametrize("light", [False, True])
def test_accumulating_gives_the_gradient_of_the_whole_batch(recipe, tmp_path, light):
    for micro_batch in (1, 4):
        settings = recipe(
            light, steps=1, micro_batch=micro_batch, freeze_batch_norm=None if light else True, validation=[]
        )
        train(settings, tmp_path / str(micro_batch))
    first, second = ({k: v for k, v in state(tmp_path / n).items() if k.startswith("exp_avg/")} for n in "14")
    assert max(value.abs().max() for value in first.values()) > 1e-4
    torch.testing.assert_close(first, second, rtol=1e-3, atol=1e-6)


def test_a_non_finite_step_changes_nothing_and_is_reported(cli, rig, tmp_path, monkeypatch):
    forward, calls = PaperLoss.forward, []

    def poisoned_second_time(self, batch):
        calls.append(None)
        return forward(self, batch | {"image": batch["image"] * np.nan} if len(calls) == 2 else batch)

    monkeypatch.setattr(PaperLoss, "forward", poisoned_second_time)
    finished = cli("train", rig, "--preset", "tiny", "--steps", 2, "-o", tmp_path / "two")
    assert "Step 2 was not finite" in finished.err
    cli("train", rig, "--preset", "tiny", "--steps", 1, "-o", tmp_path / "one")
    assert_same_state(tmp_path / "one", tmp_path / "two")


def test_init_takes_the_network_and_weights_but_starts_a_new_run(cli, recipe, rig, tmp_path):
    first = train(recipe(steps=3, validation=[]), tmp_path / "first")
    (tmp_path / "still.toml").write_text("learning_rate = 0\nfreeze_batch_norm = true\n")
    second = tmp_path / "second"
    assert cli("train", rig, "--init", first, "--config", tmp_path / "still.toml", "--steps", 1, "-o", second).code == 0
    torch.testing.assert_close(load_network(first).state_dict(), load_network(second / "weights").state_dict())
    assert {int(value) for key, value in state(second).items() if key.startswith("step/")} == {1}

    (tmp_path / "near.toml").write_text("[network]\nmax_depth = 80\n")
    refused = cli("train", rig, "--init", first, "--config", tmp_path / "near.toml", "-o", tmp_path / "third")
    assert refused.code == 1 and "120.0 m" in refused.err and not (tmp_path / "third").exists()


def test_mamba_weights_start_every_block(recipe, tmp_path):
    mamba = RadarModulatedMamba(16, states=4, modulation="none").state_dict()
    save_file(mamba, tmp_path / "mamba.safetensors")
    settings = recipe(steps=1, learning_rate=0, mamba=str(tmp_path / "mamba.safetensors"), validation=[])
    blocks = [
        m for m in load_network(train(settings, tmp_path / "run")).modules() if isinstance(m, RadarModulatedMamba)
    ]
    assert blocks and all(torch.equal(block.in_proj.weight, mamba["in_proj.weight"]) for block in blocks)


def test_a_run_is_never_overwritten_or_resumed_as_another(cli, rig, tmp_path):
    arguments = ["train", rig, "--preset", "tiny", "-o", tmp_path / "run"]
    assert "no run to resume" in cli(*arguments, "--resume").err
    assert cli(*arguments, "--steps", 1).code == 0
    shutil.copytree(tmp_path / "run", tmp_path / "before")
    assert "--resume" in cli(*arguments, "--steps", 1).err
    assert "other settings for steps" in cli(*arguments, "--steps", 2, "--resume").err
    assert "already finished" in cli(*arguments, "--steps", 1, "--resume").err
    assert_same_state(tmp_path / "run", tmp_path / "before")


def test_a_step_reads_nothing_back_from_the_device(recipe, tmp_path, monkeypatch):
    step, watched = Stepper.step, []

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            watched.append(func.overloadpacket.__name__)
            return func(*args, **(kwargs or {}))

    def watched_step(*arguments):
        with Operators():
            step(*arguments)

    monkeypatch.setattr(Stepper, "step", watched_step)
    train(recipe(steps=2, validation=[], clip_gradient=1, average=1), tmp_path)
    assert "_fused_adamw_" in watched and not {"_local_scalar_dense", "nonzero", "is_nonzero"} & set(watched)


@pytest.mark.parametrize("light", [False, True])
def test_a_host_with_float64_as_its_default_gets_float32_weights(recipe, tmp_path, light):
    torch.set_default_dtype(torch.float64)
    try:
        network = load_network(train(recipe(light, steps=1), tmp_path))
    finally:
        torch.set_default_dtype(torch.float32)
    assert {parameter.dtype for parameter in network.parameters()} == {torch.float32}


def test_training_seeds_none_of_the_hosts_generators(recipe, tmp_path, monkeypatch):
    seeded, before = [], torch.get_rng_state()
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeded.append)
    train(recipe(steps=1), tmp_path)
    assert not seeded and torch.equal(torch.get_rng_state(), before)
