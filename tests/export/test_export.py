import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from networks import shaken
from ops.cases import problem

import semodepth
from semodepth.cli.process import silence_openvino
from semodepth.config import preset
from semodepth.inference import Prediction, from_network
from semodepth.inference.exported import CONFIG_KEY
from semodepth.inference.runtimes import import_onnxruntime, split_off_encoder
from semodepth.inputs import make_inputs
from semodepth.io.images import write_image
from semodepth.nn import RadarModulatedMamba, build_network
from semodepth.ops import causal_conv_silu, gated_scan, reference
from semodepth.weights import save_weights

pytest.importorskip("onnxscript")
import onnx

from semodepth.export import export, trace
from semodepth.export.check import TOLERANCE, difference, street

silence_openvino()
SIZE = (70, 118)
STORED = Path(__file__).parents[1] / "stored"
RUNTIMES = [
    "onnxruntime",
    pytest.param("openvino", marks=pytest.mark.skipif(not find_spec("openvino"), reason="needs openvino")),
]


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """The default design on a small encoder with random weights, none of them zero, and its exported file."""
    torch.manual_seed(0)
    sizes = {"encoder": "test_vit.r160_in1k", "encoder_blocks": (0,), "tokens": 100, "width": 16, "scan_width": 16}
    network = build_network(replace(preset("default"), **sizes), pretrained=False).eval()
    for parameter in network.parameters():
        if not parameter.any():
            parameter.detach().normal_(0, 0.05)
    path = tmp_path_factory.mktemp("light") / "model.onnx"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("semodepth.weights.load_network", lambda _, fast: network)
        export(path, SIZE, slots=48)
    return network, path


def test_the_file_stands_alone(light):
    _, path = light
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""} and not model.functions
    assert [given.name for given in model.graph.input] == ["image", "returns", "rays", "rig"]
    assert [found.name for found in model.graph.output] == ["depth", "confidence"]
    assert list(path.parent.iterdir()) == [path]
    assert semodepth.__path__[0].encode() not in path.read_bytes()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_runtime_agrees_with_pytorch_frame_after_frame(light, runtime):
    network, path = light
    ours, exported = from_network(network, "cpu", "fp32"), semodepth.load(path, runtime, "fp32")
    frames = [street(seed, SIZE, count) for seed, count in [(7, 30), (8, 0), (9, 48)]]
    assert (exported.config, exported.scan_backend) == (network.config, runtime)
    assert max(map(difference, ours.predict(frames), exported.predict(frames))) < TOLERANCE


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_auto_precision_is_close_and_surplus_returns_are_thinned(light, runtime):
    frame = street(7, SIZE, 500)
    auto, exact = (semodepth.load(light[1], runtime, precision).predict(frame) for precision in ("auto", "fp32"))
    assert np.abs(np.log(auto.depth / exact.depth)).mean() < 0.01


def test_openvinos_parts_put_the_encoder_in_bf16_and_join_up(light):
    """Every part runs in float32 here, so that this holds on a CPU with no bf16 too."""
    openvino = pytest.importorskip("openvino")
    core, frame, model = openvino.Core(), street(7, SIZE, 30), semodepth.load(light[1])
    arrays = make_inputs([frame], model.config, model.runner.slots)._asdict()
    for part, precision in split_off_encoder(openvino, core.read_model(light[1])):
        kinds = {node.get_type_name() for node in part.get_ops()}
        assert precision == "f32" or ("Softmax" in kinds and not {"Loop", "GridSample"} & kinds)
        compiled = core.compile_model(part, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        found = compiled({port: arrays[port.any_name] for port in compiled.inputs})
        arrays |= {name: array for port, array in found.items() for name in port.names}
    np.testing.assert_allclose(arrays["depth"][0], model.predict(frame).depth, rtol=TOLERANCE)


def test_commands_import_neither_torch_nor_telemetry(light, tmp_path):
    from semodepth.simulation import write_rig

    write_rig(tmp_path / "rig", range(2), height=SIZE[0], width=SIZE[1])
    code = f"""
import os, sys
from semodepth.cli.app import app
before = dict(os.environ)
for command in (["predict", "rig", "-o", "out"], ["eval", "rig"], ["bench", "--size", "70x118", "--runs", "1"]):
    app([*command, "--weights", {str(light[1])!r}], standalone_mode=False)
assert not {{"torch", "numba", "openvino_telemetry"}} & sys.modules.keys()
assert {{name for name in os.environ if name not in before}} <= {{"LD_LIBRARY_PATH"}}  # which OpenCV sets
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [np.load(path).shape for path in (tmp_path / "out").glob("*.npy")] == [SIZE, SIZE]


def test_the_authors_network_passes_parity_in_onnx_runtime(shared, cli, tmp_path):
    case, checkpoint, model = shared / "parity/cases/sparse", tmp_path / "authors.pth", tmp_path / "model.onnx"
    subprocess.run([sys.executable, shared / "parity/make_checkpoint.py", checkpoint], check=True)
    assert cli("convert", checkpoint, "--max-depth", 120, "-o", tmp_path / "weights").code == 0
    assert cli("export", "--weights", tmp_path / "weights", "--size", "148x260", "--returns", 48, "-o", model).code == 0
    frame = semodepth.Frame.from_files(f"{case}.png", f"{case}.radar.npy", projected=True)
    depth = semodepth.load(model, "onnxruntime").predict(frame).depth
    assert np.abs(np.log(depth / np.load(f"{case}.depth.npy"))).max() < 2e-3
    assert len(onnx.load(model).graph.node) < 5000


def test_the_scan_is_stable_for_any_step_and_its_graph_does_not_grow():
    class Block(torch.nn.Module):
        def forward(self, x, step, A, B, C, D, gate, bias):
            return gated_scan(causal_conv_silu(x, A[..., :4].tanh(), D, 5), step, A, B, C, D, gate, bias, 5)

    nodes = set()
    for height in (2, 300):
        (x, step, A, B, C, D, gate, bias), _ = problem("gated_scan", height, 5, channels=6)
        tensors = [tensor.contiguous() for tensor in (x, step * step.abs() ** 5, A, B, C, D, gate, bias)]
        with trace.quietly():
            program = torch.onnx.export(torch.export.export(Block(), tuple(tensors)), **trace.OPTIONS)
        session = import_onnxruntime().InferenceSession(program.model_proto.SerializeToString())
        (y,) = session.run(
            None, {given.name: t.numpy() for given, t in zip(session.get_inputs(), tensors, strict=True)}
        )
        u = reference.causal_conv_silu(x, A[..., :4].tanh(), D, 5)
        expected = reference.gated_scan(u, *tensors[1:], 5).numpy()
        np.testing.assert_allclose(y, expected, atol=1e-5 * np.abs(expected).max())
        nodes.add(len(program.model.graph))
    assert len(nodes) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", ["fixed", "any length"])
def test_a_users_own_model_with_our_block_exports(tmp_path, monkeypatch, way):
    monkeypatch.setattr("semodepth.ops.traceable.LONGEST", 64)
    torch.manual_seed(0)
    block = shaken(RadarModulatedMamba(8, 4, states=3)).eval()
    example, length = (torch.randn(2, 9, 8), torch.randn(2, 9, 4)), 37 if way == "any length" else 9
    options = {"dynamic_shapes": ({1: "length"}, {1: "length"})} if way == "any length" else {}
    torch.onnx.export(block, example, tmp_path / "a.onnx", verbose=False, **options)
    session, given = import_onnxruntime().InferenceSession(tmp_path / "a.onnx"), torch.randn(2, length, 12).split(8, 2)
    (found,) = session.run(None, {port.name: t.numpy() for port, t in zip(session.get_inputs(), given, strict=True)})
    np.testing.assert_allclose(found, block(*given).detach(), atol=1e-5)


def test_a_file_is_fed_only_what_it_declares(tmp_path):
    """As one from before the newest inputs and columns must be."""
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
        old (uint8[1, 4, 6, 3] image, float[1, 2, 3] returns) => (float[1, 4, 6] depth) {
            metres = ReduceMax <keepdims = 0> (returns)
            size = Constant <value_ints = [1, 4, 6]> ()
            depth = Expand (metres, size)
        }""")
    onnx.helper.set_model_props(model, {CONFIG_KEY: (STORED / "version_1/full/config.json").read_text()})
    onnx.save(model, tmp_path / "old.onnx")
    frame = semodepth.Frame(np.zeros((4, 6, 3), np.uint8), semodepth.Returns.from_projected(np.array([[1, 2, 30.0]])))
    assert (semodepth.load(tmp_path / "old.onnx").predict(frame).depth == 30).all()


def test_the_script_in_the_docs_gives_the_librarys_depth(light, tmp_path):
    (script,) = re.findall(r"```python\n(.*?)```", (STORED.parents[1] / "docs/export.md").read_text(), re.DOTALL)
    assert "semodepth" not in script
    image, points = street(7, SIZE, 0).image, np.random.default_rng(0).uniform((-20, -2, -5), (20, 2, 60), (40, 3))
    write_image(tmp_path / "a.png", image)
    np.savetxt(tmp_path / "a.txt", points)
    command = [sys.executable, "-c", script, light[1], "a.png", "a.txt", "90", "91", "58", "35", "a.npy"]
    subprocess.run(command, cwd=tmp_path, check=True)
    camera = semodepth.Camera(SIZE[1], SIZE[0], 90, 91, 58, 35)
    ahead = points[points[:, 2] > 0]
    projected = np.column_stack([ahead[:, :2] / ahead[:, 2:] * (90, 91) + (58, 35), ahead[:, 2]])
    returns = semodepth.Returns.from_projected(projected, has_elevation=True).in_view(SIZE[1], SIZE[0])
    assert 10 < len(returns) < len(ahead)
    expected = semodepth.load(light[1]).predict(semodepth.Frame(image, returns, camera)).depth
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), expected, rtol=1e-3)


def test_a_forked_process_is_told_at_once(light, monkeypatch):
    model = semodepth.load(light[1])
    monkeypatch.setattr("os.getpid", lambda: -1)
    with pytest.raises(semodepth.InputError, match="spawn"):
        model.predict(street(7, SIZE, 5))


@pytest.mark.parametrize("wrong", ["everywhere", "with radar"])
def test_a_mismatch_fails_and_keeps_the_old_file(light, tmp_path, monkeypatch, cli, wrong):
    network, good = light

    def spoil(_, inputs, output):
        changed = wrong == "everywhere" or inputs[1].any()
        return output._replace(depth=output.depth * (1.01 if changed else 1))

    monkeypatch.setattr("semodepth.weights.load_network", lambda _, fast: network)
    monkeypatch.setattr(trace, "write_onnx", lambda *given: given[-1].write_bytes(good.read_bytes()))
    (old := tmp_path / "model.onnx").write_text("old")
    with network.register_forward_hook(spoil):
        done = cli("export", "--size", "70x118", "--returns", 48, "-o", old)
    assert done.code == 1 and f"with {int(wrong != 'everywhere')} returns it differs from PyTorch" in done.err
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == "old"


def test_the_check_forgives_only_a_few_pixels_of_sky():
    def with_sky(pixels):
        depth = np.full((200, 200), 10.0)
        depth[0, :pixels] = 100
        return Prediction(depth, np.ones_like(depth), 100)

    assert difference(with_sky(0), with_sky(3)) == 0
    assert difference(with_sky(0), with_sky(30)) > TOLERANCE


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "model.pth"], "ends in .onnx"),
        (["--size", "8x8"], "at least 32"),
        (["--size", "90000x90000"], "at most"),
        (["--returns", 0], "1 to 128"),
        (["--weights", "model.onnx"], "already exported"),
        (["--fast"], "no fast setting"),
    ],
)
def test_bad_requests(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    save_weights(tmp_path / "tiny", build_network(preset("tiny"), pretrained=False), "")
    usual = {"--weights": "tiny", "--size": "64x64", "-o": "model.onnx"}
    done = cli("export", *(word for pair in usual.items() if pair[0] not in arguments for word in pair), *arguments)
    assert done.code == 1 and message in done.err
    assert [path.name for path in tmp_path.iterdir()] == ["tiny"]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_bad_files(light, tmp_path, runtime):
    foreign = onnx.load(light[1])
    del foreign.metadata_props[:]
    whole = foreign.SerializeToString()
    for content, message in [(b"", "not an"), (b"text", "not an"), (whole[:9000], "not an"), (whole, "not one of")]:
        (tmp_path / "bad.onnx").write_bytes(content)
        with pytest.raises(semodepth.InputError, match=f"bad.onnx: .*{message}"):
            semodepth.load(tmp_path / "bad.onnx", runtime)
    with pytest.raises(semodepth.InputError, match="export --fast"):
        semodepth.load(light[1], runtime, fast=True)
    with pytest.raises(semodepth.InputError, match="no such file"):
        semodepth.load(tmp_path / "absent.onnx", runtime)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--size 64x96"),
        (["--device", "mps"], "cannot run on"),
        (["--precision", "fp16", "--device", "cpu"], "fp16"),
    ],
)
def test_bad_use(light, cli, tmp_path, arguments, message):
    write_image(tmp_path / "a.png", street(1, (64, 96), 0).image)
    done = cli("predict", tmp_path / "a.png", "--weights", light[1], "-o", tmp_path / "a.npy", *arguments)
    assert done.code == 1 and message in done.err
