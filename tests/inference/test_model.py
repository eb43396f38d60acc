import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from networks import tiny

import semodepth
from semodepth import Frame, InputError
from semodepth.bench import random_frame
from semodepth.inference import from_network


@pytest.fixture(scope="module")
def model():
    return from_network(tiny(), "cpu", "fp32")


def test_a_list_of_any_sizes_gives_what_each_frame_gives_alone(model):
    frames = [random_frame(48, 64, 9), random_frame(33, 71, 0), random_frame(48, 64, 50_000)]
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(model.predict, frames))
    for frame, prediction, expected in zip(frames, model.predict(frames), alone, strict=True):
        assert prediction.depth.shape == frame.image.shape[:2] and prediction.depth.dtype == np.float32
        np.testing.assert_allclose(prediction.depth, expected.depth, rtol=1e-6)
    assert model.predict([]) == []


def test_a_runner_that_takes_batches_gets_them_and_smaller_ones_if_memory_runs_out(monkeypatch):
    model, batches = from_network(tiny(), "cpu", "fp32"), []
    frames = [random_frame(48, 64 if seed < 11 else 50, 7 * seed, seed) for seed in range(12)]
    alone, forward = model.predict(frames), model.runner.forward

    def limited(image, *others):
        batches.append(len(image))
        if len(image) > 4:
            raise torch.OutOfMemoryError
        return forward(image, *others)

    monkeypatch.setattr(model.runner, "forward", limited)
    model.runner.batch = 8
    for prediction, expected in zip(model.predict(iter(frames)), alone, strict=True):
        np.testing.assert_allclose(prediction.depth, expected.depth, rtol=1e-4)
    assert batches == [8, 4, 4, 3, 1]


@pytest.mark.parametrize("size", [(2, 2_000_000), (2_000_000, 2)])
def test_an_image_with_an_absurd_side_is_refused(model, size):
    with pytest.raises(InputError, match="32,000 a side"):
        model.predict(Frame(np.zeros((*size, 3), np.uint8), semodepth.Returns.from_projected()))


def test_views_of_read_only_images_work(model):
    frame = random_frame(40, 50, 5)
    flipped = frame.image[..., ::-1].copy()
    flipped.flags.writeable = False
    depth = model.predict(Frame(flipped[..., ::-1], frame.returns)).depth
    np.testing.assert_array_equal(depth, model.predict(frame).depth)


@pytest.mark.parametrize("precision", ["auto", "bf16", "fp16"])
def test_half_precision_stays_close_and_decodes_in_float32(model, precision):
    frame = random_frame(48, 64, 9)
    depth = from_network(tiny(), "cpu", precision).predict(frame).depth
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, model.predict(frame).depth, rtol=0.05)


@pytest.mark.parametrize(("native", "precision"), [(True, "bf16"), (False, "fp32")])
def test_auto_is_bf16_only_where_the_hardware_has_it(monkeypatch, native, precision):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert from_network(tiny(), "cpu").precision == precision


def test_the_far_end_is_sky_and_non_finite_depth_is_an_error(model):
    network, frame = tiny().train(), random_frame(20, 30, 3)
    network.head.output.bias.data += 50
    assert from_network(network, "cpu").predict(frame).sky.all() and not model.predict(frame).sky.any()
    assert network.training  # the model took a copy
    network.head.output.bias.data += torch.nan
    with pytest.raises(InputError, match="non-finite"):
        from_network(network, "cpu").predict(frame)


def test_bad_arguments_name_the_mend(model):
    with pytest.raises(InputError, match="auto, fp32"):
        semodepth.load(precision="int4")
    for device in ("gpu", "cuda:99"):
        with pytest.raises(InputError, match="--device cpu"):
            from_network(tiny(), device)
    for wrong in ("a.jpg", np.zeros((4, 4, 3)), [None]):
        with pytest.raises(InputError, match="takes Frames"):
            model.predict(wrong)


def test_the_interface_imports_no_torch():
    code = "import sys, semodepth.bench, semodepth.inference, semodepth.inputs; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
