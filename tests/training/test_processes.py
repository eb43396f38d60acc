import os
import shutil
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

NETWORKS = {
    "tiny": 'preset = "tiny"\nfreeze_batch_norm = true\n',
    "light": "[network.light]\ntokens = 64\nencoder_blocks = [0]\nwidth = 16\nscan_width = 16\n",
}


def metrics(run):
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    return {tag: events.Scalars(tag)[-1].value for tag in events.Tags()["scalars"]}


@pytest.mark.parametrize("network", NETWORKS)
def test_two_processes_match_one_when_a_frame_has_no_radar_or_no_target(cli, rig, tmp_path, network):
    data = shutil.copytree(rig, tmp_path / "rig")
    whole, no_radar, no_target, *_ = (data / "train.txt").read_text().split()
    (data / "train.txt").write_text(f"{whole}\n{no_radar}\n{no_target}\n")
    for path in (
        *data.glob(f"radar/{no_radar}.*"),
        *data.glob(f"lidar/{no_target}.*"),
        *data.glob(f"depth/{no_target}.*"),
    ):
        path.unlink()
    # One frame a process a step, so each odd frame is some process's whole batch. The weights stay put, so that Adam's
    # first moment is a plain sum of the steps' gradients.
    settings = 'batch = 2\nsteps = 3\nlearning_rate = 0\nprecision = "fp32"\n'
    (tmp_path / "run.toml").write_text(settings + NETWORKS[network])
    arguments = ["train", str(data), "--config", str(tmp_path / "run.toml"), "--device", "cpu", "-o"]

    assert cli(*arguments, tmp_path / "one").code == 0
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, *torchrun, "-m", "semodepth", *arguments, tmp_path / "two"]
    subprocess.run(command, check=True, timeout=300, env=os.environ | loopback)

    one, two = (load_file(tmp_path / run / "checkpoint.safetensors") for run in ("one", "two"))
    assert max(value.abs().max() for key, value in one.items() if key.startswith("exp_avg/")) > 1e-4
    torch.testing.assert_close(one, two, rtol=1e-3, atol=1e-6)
    assert any(tag.startswith("validation") for tag in metrics(tmp_path / "one"))
    assert metrics(tmp_path / "two") == pytest.approx(metrics(tmp_path / "one"), rel=1e-4)
