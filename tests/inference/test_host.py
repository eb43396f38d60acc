"""The library in someone else's process."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from networks import tiny

import semodepth
from semodepth.bench import random_frame
from semodepth.inference import from_network
from semodepth.inference.host import full_float32
from semodepth.weights import save_weights

FRAME = random_frame(48, 64, 9)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    save_weights(folder := tmp_path_factory.mktemp("host") / "weights", tiny(), "")
    return folder


def run_script(name, *arguments):
    command = [sys.executable, Path(__file__).with_name(name), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="asks glibc")
def test_import_load_predict_and_train_leave_the_process_as_it_was(weights, tmp_path):
    run_script("untouched_host.py", weights, tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_pool_can_predict_and_load(weights):
    run_script("forked_pool.py", weights)


def test_pickling_says_what_to_do_instead(weights):
    model = semodepth.load(weights)
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(semodepth.InputError, match=r"semodepth.load\(\) in each process"):
            duplicate(model)
    assert pickle.loads(pickle.dumps(model.predict(FRAME))).depth.shape == (48, 64)


@pytest.mark.parametrize("stored", ["full", "light"])
def test_other_defaults_for_new_tensors_change_nothing(stored):
    folder = Path(__file__).parents[1] / "stored/version_1" / stored
    expected = semodepth.load(folder, "cpu", "fp32").predict(FRAME).depth
    try:
        torch.set_default_dtype(torch.float64)
        with torch.device("meta"), torch.autocast("cpu"):
            depth = semodepth.load(folder, "cpu", "fp32").predict(FRAME).depth
        assert torch.get_default_dtype() == torch.float64
        torch.set_default_dtype(torch.bfloat16)
        with pytest.raises(semodepth.InputError, match="default dtype"):
            semodepth.load(folder)
    finally:
        torch.set_default_dtype(torch.float32)
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, expected, rtol=1e-3)


def test_a_float64_network_is_taken_as_float32():
    expected, depth = (from_network(net, "cpu", "fp32").predict(FRAME).depth for net in (tiny(), tiny().double()))
    np.testing.assert_array_equal(depth, expected)


@pytest.mark.parametrize("asked", [torch.backends, torch.backends.cuda.matmul], ids=["for all", "for products"])
def test_a_host_that_chose_tf32_keeps_it_but_our_products_do_not_use_it(asked):
    matmul = torch.backends.cuda.matmul
    asked.fp32_precision = "tf32"
    try:
        with full_float32(torch.device("cuda")):
            assert matmul.fp32_precision == "ieee"
        assert matmul.fp32_precision == "tf32"
    finally:
        asked.fp32_precision = "none"
    assert matmul.fp32_precision == "none"


def test_every_convolution_on_a_gpu_is_told_not_to_use_tf32(monkeypatch):
    allowed, convolve, conv = [], torch._convolution, torch.nn.Conv2d(2, 3, 3, 2, 1)
    monkeypatch.setattr(torch, "_convolution", lambda *given: allowed.append(given[-1]) or convolve(*given))
    features = torch.randn(1, 2, 9, 9)
    with full_float32(torch.device("cuda")):
        result = conv(features)
        assert torch.backends.cudnn.conv.fp32_precision == "tf32"  # the host's, untouched
    assert allowed == [False] and torch.equal(result, conv(features))
