import msgspec
import pytest
import torch
from networks import Watch, tensors, tiny
from torch.utils.flop_counter import FlopCounterMode

from semodepth import Frame, InputError
from semodepth.bench import random_frame
from semodepth.config import preset
from semodepth.nn import build_network
from semodepth.nn.paper.network import Head, decode_depth

ARMS = {
    "both": {},
    "horizon": {"modulation": "horizon"},
    "readout": {"modulation": "readout"},
    "blend and RMS": {"blend": True},
    "blend alone": {"blend": True, "modulation": "none"},
    "FiLM everywhere": {"scan_tiers": False},
    "resize quirk": {"resize_quirk": True},
    "window quirk": {"window_quirk": True},
    "one channel": {"image_channels": 1},
}


@pytest.mark.parametrize("changes", [*ARMS.values(), {"modulation": "none"}], ids=[*ARMS, "none"])
@pytest.mark.parametrize("returns", [0, 30])
def test_every_arm_trains_every_weight(changes, returns):
    """A weight with no gradient at all would hang data-parallel training."""
    network = tiny(**changes).train()
    depth = network(*tensors([random_frame(75, 101, returns)], network)).depth
    assert depth.shape == (1, 75, 101) and depth.dtype == torch.float32 and depth.isfinite().all()
    depth.log().mean().backward()
    assert [name for name, p in network.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


def test_gradients_reach_every_radar_weight():
    network = tiny().train()
    network(*tensors([random_frame(75, 101, 30)], network)).depth.log().mean().backward()
    paths = ("graph", "radar", "horizon", "readout", ".film.first.film", ".film.second.film")
    radar = {name: p.grad for name, p in network.named_parameters() if any(path in name for path in paths)}
    # A softmax ignores the bias of its scores.
    assert len(radar) > 100 and [name for name, g in radar.items() if not g.any() and "score.bias" not in name] == []


@torch.no_grad()
def test_the_arms_differ():
    frame, depths = random_frame(75, 101, 30), []
    for changes in ARMS.values():
        network = tiny(**changes)
        depths.append(network(*tensors([frame], network)).depth.flatten())
    assert (torch.pdist(torch.stack(depths)) > 1e-3).all()


@torch.no_grad()
@pytest.mark.parametrize("quirks", [False, True])
def test_a_frames_result_does_not_depend_on_its_batch(quirks):
    network = tiny(resize_quirk=quirks, window_quirk=quirks)
    frames = [random_frame(97, 130, count, seed) for seed, count in enumerate([0, 1, 120, 12])]
    together = network(*tensors(frames, network)).depth
    for frame, depth in zip(frames, together, strict=True):
        torch.testing.assert_close(network(*tensors([frame], network)).depth[0], depth, rtol=1e-5, atol=0)


@torch.no_grad()
def test_image_only_ignores_radar_which_otherwise_counts():
    frame = random_frame(64, 96, 30)
    with_radar, image_only = (net(*tensors([frame], net)).depth for net in (tiny(), tiny(radar=False)))
    assert torch.equal(image_only, tiny()(*tensors([Frame(frame.image, frame.returns[:0])], tiny())).depth)
    assert not torch.allclose(with_radar, image_only, rtol=1e-3)


@torch.no_grad()
def test_cost_grows_no_faster_than_the_pixels_and_no_radar_map_is_built():
    network = tiny(radar_width=7)

    def cost(height, width):
        with FlopCounterMode(display=False) as flops, Watch() as watch:
            network(*tensors([random_frame(height, width, 20)], network))
        assert not any(t.shape[-1:] == (7,) and t.numel() >= 7 * height * width / 4 for t in watch.written)
        return flops.get_total_flops(), sum(tensor.numel() for tensor in watch.written)

    for small, large in zip(cost(128, 192), cost(256, 960), strict=True):
        assert large <= 10 * small


@pytest.mark.parametrize(
    ("clamp", "training", "learns"), [(False, True, True), (True, True, False), (False, False, False)]
)
def test_saturated_pixels_keep_a_gradient_only_if_the_config_says_so(clamp, training, learns):
    level = torch.tensor([-1.0, 1.0, 1.2], requires_grad=True)
    depth = decode_depth(level, msgspec.structs.replace(preset("paper"), clamp_in_training=clamp), training)
    depth.sum().backward()
    torch.testing.assert_close(depth[:2], torch.tensor([0.5, 120]))
    assert bool(level.grad[2] > 0) == learns


@pytest.mark.parametrize(
    ("encoder", "cause"),
    [("resnet33", "no model"), ("resnet34.typo", "no model"), ("test_convnext", "strides 2 to 32")],
)
def test_an_unusable_encoder_is_named(encoder, cause):
    with pytest.raises(InputError, match=cause):
        build_network(msgspec.structs.replace(preset("tiny"), encoder=encoder), pretrained=False)


@torch.no_grad()
def test_bf16_does_not_round_depth_into_steps():
    torch.manual_seed(0)
    head = Head(8, 8)
    head.output.bias.fill_(0.6)  # about 40 m
    with torch.autocast("cpu", torch.bfloat16):
        level = head(torch.randn(1, 8, 32, 32), (64, 64))
    assert level.dtype == torch.float32 and len(level.unique()) > 0.9 * level.numel()
