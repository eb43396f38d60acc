from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from msgspec.structs import replace as changed

import semodepth
from semodepth.geometry import Returns
from semodepth.geometry.upright import quarter_turned
from semodepth.inference import from_network
from semodepth.inputs import make_inputs
from semodepth.nn import build_network
from semodepth.nn.light.network import patch_grid
from semodepth.nn.light.upsampling import LikenessUpsampling, steepened
from semodepth.simulation import simulate
from semodepth.simulation.radar import Corruption, corrupt
from semodepth.weights import load_network


@pytest.fixture(scope="module")
def network():
    """The bundled weights on few patches."""
    network = load_network()
    network.config = changed(network.config, tokens=200)
    return network


@pytest.fixture(scope="module")
def street():
    return simulate(50_001, width=512, height=288, scene="town", light="day", sparse="4d")


def run(network, *frames):
    return network(*map(torch.from_numpy, make_inputs(frames, network.config))).depth


def test_the_encoder_is_timms(network):
    image = torch.randn(1, 3, 518, 518, generator=torch.Generator().manual_seed(0))
    encoder = deepcopy(network.encoder)
    encoder.detailed_share = 1
    with torch.no_grad():
        maps = encoder.vit.forward_intermediates(image, list(encoder.blocks), norm=True, intermediates_only=True)
        torch.testing.assert_close(encoder(image, None), torch.cat(maps, 1).permute(0, 2, 3, 1), atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_a_frame_does_not_depend_on_its_batch(network, street):
    frames = [replace(street.frame, returns=street.frame.returns[:count]) for count in (0, 1, 5000)]
    alone = torch.cat([run(network, frame) for frame in frames])
    assert alone.isfinite().all()
    assert (run(network, *frames) / alone).log().abs().quantile(0.999) < 1e-3


def test_gradients_reach_the_radar_weights_and_not_the_encoder(network, street):
    depth, confidence = network(*map(torch.from_numpy, make_inputs([street.frame], network.config)))
    (depth.log().mean() + confidence.mean()).backward()
    for part in ("evidence", "horizon", "readout", "film"):
        weights = [value for name, value in network.named_parameters() if part in name]
        assert weights and all(value.grad.any() for value in weights), part
    assert all(value.grad is None for value in network.encoder.parameters())


@pytest.mark.parametrize("scale", [0.5, 0.75, 1.35])
def test_radar_sets_the_scale_of_the_world(street, scale):
    model, frame = semodepth.load(), street.frame
    scaled = replace(frame, returns=frame.returns.moved_to(frame.returns.points * (1, 1, scale)))
    ratio = model.predict(scaled).depth / model.predict(frame).depth
    assert np.median(ratio[street.depth < 60]) == pytest.approx(scale, rel=0.08)


@torch.no_grad()
def test_the_screen_lessens_the_error_that_ghosts_cause(network, street):
    frame, near, unscreened = street.frame, street.depth < 80, deepcopy(network)
    unscreened.decoder.screen = None
    frame = replace(frame, returns=corrupt(frame.returns, frame.camera, Corruption(ghosts=3), np.random.default_rng(0)))
    assert 3000 < len(frame.returns) < network.config.max_returns  # so none is thinned out
    errors = [np.abs(run(each, frame)[0].numpy() - street.depth)[near].mean() for each in (network, unscreened)]
    assert errors[0] < 0.95 * errors[1]


@torch.no_grad()
def test_the_screen_takes_no_part_in_training(network, street):
    haunted = corrupt(street.frame.returns[:80], street.frame.camera, Corruption(ghosts=2), np.random.default_rng(0))
    frame, unscreened = replace(street.frame, returns=haunted), deepcopy(network)
    unscreened.decoder.screen = None
    assert not torch.equal(run(network, frame), run(unscreened, frame))
    assert torch.equal(run(deepcopy(network).train(), frame), run(unscreened.train(), frame))


def test_sky_is_far_and_confidence_ranks_the_errors(street):
    prediction = semodepth.load().predict(street.frame)
    assert (prediction.depth[street.sky] > 70).mean() > 0.9
    assert prediction.sky[street.depth < 80].mean() < 0.01
    error, confidence = (
        np.abs(prediction.depth - street.depth)[street.depth < 80],
        prediction.confidence[street.depth < 80],
    )
    assert error[confidence > np.quantile(confidence, 0.2)].mean() < 0.65 * error.mean()


@torch.no_grad()
def test_the_resize_quirk_loses_returns_between_cell_centres(network, street):
    config = changed(network.config, resize_quirk=True, scan_tiers=False, tokens=16, geometry=False)
    quirky = build_network(config, False).eval()  # the scale and the anchors would see every return
    quirky.load_state_dict(network.state_dict(), strict=False)
    frame = semodepth.Frame(street.frame.image[:56, :56], Returns.from_projected())
    with_radar = replace(frame, returns=Returns.from_projected([[1, 29, 15], [29, 43, 9]]))
    assert torch.equal(run(quirky, with_radar), run(quirky, frame))
    assert not torch.equal(run(network, with_radar), run(network, frame))


@pytest.mark.parametrize("size", [(2, 2), (900, 1600), (309, 1024), (4000, 3), (3, 20_000)])
def test_any_image_costs_about_the_same(size):
    rows, columns = patch_grid(size, 1000)
    assert rows % 2 == columns % 2 == 0 and 850 <= rows * columns <= 1150


def test_upsampling_puts_an_edge_where_the_image_has_it():
    looks = torch.zeros(1, 1, 16, 32)
    looks[..., 13:] = 6  # inside the fourth cell
    values = torch.nn.functional.avg_pool2d(looks / 6, 4)
    sharp = LikenessUpsampling()(values, looks, torch.zeros_like(values))
    assert (sharp - looks / 6).abs().max() < 0.05


def test_a_ramp_between_surfaces_gets_steeper_and_a_slope_stays():
    place = torch.arange(40.0).expand(1, 1, 6, 40)
    ramp, slope = (place - 19.5).sigmoid(), 0.08 * place
    assert steepened(ramp).diff().max() > 1.4 * ramp.diff().max()
    torch.testing.assert_close(steepened(slope)[..., 2:-2], slope[..., 2:-2])


@torch.no_grad()
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_camera_gives_the_same_depth_turned(network, street, turns):
    frame = street.frame
    for _ in range(turns):
        camera, points, up = quarter_turned(frame.camera, frame.returns.points, frame.up)
        frame = replace(
            frame, image=np.rot90(frame.image), returns=frame.returns.moved_to(points), camera=camera, up=up
        )
    upright, turned = (each.depth for each in from_network(network, precision="fp32").predict([street.frame, frame]))
    assert np.quantile(np.abs(np.log(turned / np.rot90(upright, turns))), 0.99) < 0.01


@pytest.mark.parametrize("shade", [0, 255])
def test_a_blank_panel_with_returns_on_it_is_near(street, shade):
    frame, camera = street.frame, street.frame.camera
    (left, top), (right, bottom) = camera.project(np.array([[-1, -0.8, 7], [1, 1.2, 7]])).astype(int)
    image = frame.image.copy()
    image[top:bottom, left:right] = shade
    on_it = Returns.from_projected(camera.to_image(np.array([[x, 0.8, 7] for x in (-0.7, -0.2, 0.3, 0.8)])))
    depth = (
        semodepth.load().predict(replace(frame, image=image, returns=Returns.merged([frame.returns[:80], on_it]))).depth
    )
    assert (depth[top:bottom, left:right] > 1.5 * 7).mean() < 0.05


def test_noise_and_the_rigs_own_body_have_no_confidence(street):
    model, frame = semodepth.load(), street.frame
    noise = np.random.default_rng(0).integers(256, size=frame.image.shape, dtype=np.uint8)
    assert model.predict(replace(frame, image=noise)).confidence.mean() < 0.2
    mask = np.zeros(frame.image.shape[:2], bool)
    mask[-30:] = True
    confidence = model.predict(replace(frame, mask=mask)).confidence
    assert not confidence[mask].any() and confidence[-60:-40].mean() > 0.5
