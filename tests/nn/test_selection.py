import pytest
import torch
from networks import Watch, shaken
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from semodepth import InputError
from semodepth.nn import FourDirectionLayer, RadarCells, RadarModulatedMamba, load_mamba
from semodepth.nn.blocks import selection


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mamba(w, tokens, horizon=0.0, readout=0.0):
    """Mamba-1 from its state dict, a step at a time, with optional additions to the step size and to C."""
    x, z = F.linear(tokens, w["in_proj.weight"]).chunk(2, -1)
    x = F.silu(F.conv1d(F.pad(x.mT, (3, 0)), w["conv1d.weight"], w["conv1d.bias"], groups=x.shape[-1]).mT)
    states = w["A_log"].shape[1]
    s, B, C = F.linear(x, w["x_proj.weight"]).split([w["dt_proj.weight"].shape[1], states, states], -1)
    delta, C = F.softplus(F.linear(s, w["dt_proj.weight"], w["dt_proj.bias"]) + horizon), C + readout
    h, y = 0, []
    for t in range(tokens.shape[1]):
        step = delta[:, t, :, None]
        h = (-step * w["A_log"].exp()).exp() * h + step * B[:, t, None] * x[:, t, :, None]
        y.append((h * C[:, t, None]).sum(-1))
    return F.linear((torch.stack(y, 1) + w["D"] * x) * F.silu(z), w["out_proj.weight"])


def plain_weights(width, prefix=""):
    state = shaken(RadarModulatedMamba(width, modulation="none")).state_dict()
    return {prefix + name: tensor for name, tensor in state.items()}


def test_a_new_block_equals_plain_mamba_whatever_the_radar():
    block, tokens = RadarModulatedMamba(24, 5), torch.randn(2, 37, 24)
    torch.testing.assert_close(block(tokens, 10 * torch.randn(2, 37, 5)), mamba(block.state_dict(), tokens))
    torch.testing.assert_close(block(tokens), mamba(block.state_dict(), tokens))


def test_a_new_block_starts_as_mamba_does():
    block = RadarModulatedMamba(64)
    step = F.softplus(block.dt_proj.bias)
    assert 0.00099 < step.min() < 0.002 and 0.05 < step.max() < 0.101
    torch.testing.assert_close(block.A_log.exp()[5], torch.arange(1.0, 17))
    assert block.D.eq(1).all() and block.horizon_gate.bias.item() == -2


def test_a_trained_block_follows_the_papers_formula():
    block, tokens, radar = shaken(RadarModulatedMamba(24, 5), 0.3), torch.randn(2, 37, 24), torch.randn(2, 37, 5)
    horizon = block.horizon_gate(radar).sigmoid() * block.horizon(radar)
    expected = mamba(block.state_dict(), tokens, horizon, block.readout(radar))
    torch.testing.assert_close(block(tokens, radar), expected)
    assert not torch.allclose(block(tokens), expected, atol=1e-2)


@pytest.mark.parametrize(
    ("modulation", "changed"), [("both", {"step", "C"}), ("horizon", {"step"}), ("readout", {"C"}), ("none", set())]
)
def test_radar_changes_only_the_step_size_and_the_readout(monkeypatch, modulation, changed):
    calls, scan = [], selection.gated_scan
    monkeypatch.setattr(selection, "gated_scan", lambda *arguments: calls.append(arguments) or scan(*arguments))
    block, tokens = shaken(RadarModulatedMamba(16, modulation=modulation)), torch.randn(1, 9, 16)
    for _ in range(2):
        block(tokens, torch.randn(1, 9, 16))
    names = ["u", "step", "A", "B", "C", "D", "gate", "step_bias"]
    assert {name for name, a, b in zip(names, *calls, strict=False) if not torch.equal(a, b)} == changed


def test_gradients_reach_a_new_blocks_radar_weights():
    block = RadarModulatedMamba(16)
    block(torch.randn(1, 20, 16), torch.randn(1, 20, 16)).square().sum().backward()
    assert block.horizon.weight.grad.abs().max() > 0 and block.readout.weight.grad.abs().max() > 0


def test_cost_is_linear_in_length():
    block = RadarModulatedMamba(16)

    def cost(length):
        with FlopCounterMode(display=False) as flops, Watch() as watch:
            block(torch.ones(1, length, 16), torch.ones(1, length, 16)).sum().backward()
        return flops.get_total_flops(), sum(tensor.numel() for tensor in watch.written)

    cost(256)
    for short, long in zip(cost(256), cost(2560), strict=True):
        assert 5 * short < long <= 10 * short


@pytest.mark.parametrize("returns", [4, 40], ids=["listed", "dense"])
def test_the_layer_is_four_blocks_on_reordered_maps(returns):
    layer, tokens = shaken(FourDirectionLayer(16, 6, states=4), 0.3), torch.randn(2, 15, 16)
    cells = torch.randint(15, (2, returns))
    radar = RadarCells.summed(torch.randn(2, returns, 6), cells, torch.rand(2, returns) > 0.2, (3, 5))
    grid = torch.arange(15).view(3, 5)
    orders = [lines.flatten() for lines in (grid, grid.flip(1), grid.T, grid.T.flip(1))]
    image, dense = layer.norm(tokens), layer.radar_norm(radar.dense())
    results = [block(image[:, o], dense[:, o])[:, o.argsort()] for block, o in zip(layer.blocks, orders, strict=True)]
    expected, actual = tokens + layer.merge(torch.cat(results, -1)), layer(tokens, radar)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(y.square().mean(), list(layer.parameters())) for y in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_the_blend_starts_idle_and_then_lets_radar_in_without_rms():
    layer, tokens = FourDirectionLayer(16, modulation="none", blend=True), torch.randn(1, 12, 16)
    first, second = (RadarCells.from_map(torch.randn(1, 16, 3, 4)) for _ in range(2))
    assert torch.equal(layer(tokens, first), layer(tokens, second))
    assert not torch.allclose(shaken(layer)(tokens, first), layer(tokens, second))


def test_pretrained_mamba_loads_into_a_block():
    block, weights, tokens = RadarModulatedMamba(16), plain_weights(16), torch.randn(1, 11, 16)
    assert load_mamba(block, weights) == 1
    torch.testing.assert_close(block(tokens, torch.randn(1, 11, 16)), mamba(weights, tokens))


def test_a_wider_models_layers_go_to_the_blocks_in_turn():
    state = plain_weights(48, "layers.10.mixer.") | plain_weights(48, "layers.2.mixer.")
    layer = FourDirectionLayer(16, states=8)
    assert load_mamba(layer, state) == 4
    for block, number in zip(layer.blocks, [2, 10, 2, 10], strict=True):
        in_proj, x_proj = (state[f"layers.{number}.mixer.{name}.weight"] for name in ("in_proj", "x_proj"))
        assert torch.equal(block.in_proj.weight[32:], in_proj[96:128, :16])  # the gate's half
        assert torch.equal(block.x_proj.weight[9:], x_proj[19:27, :32])  # C


def test_unusable_mamba_weights_are_named():
    with pytest.raises(InputError, match=r"in_proj.weight has shape \(32, 8\)"):
        load_mamba(RadarModulatedMamba(16), plain_weights(8))
    with pytest.raises(InputError, match="no Mamba-1 block"):
        load_mamba(RadarModulatedMamba(16), {"weight": torch.ones(1)})
