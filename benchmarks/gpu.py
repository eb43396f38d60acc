"""Check and time everything that runs on a GPU: python benchmarks/gpu.py [PART ...] [--authors FOLDER]

The parts are tests, networks, scan, training, chunks and compiled. All run by default, and one that fails does not stop
the rest. Nothing is downloaded: the networks have random weights.
`--rehearse` runs the timings at a small size on a CPU.
To compare with the authors' code, name your copy of it, with an adapter.py in it: see docs/scan.md.
"""

import argparse
import runpy
import subprocess
import sys
import traceback
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import torch
from scan import SHAPES, forward_and_backward_ms, gated_inputs
from timing import median_ms

from semodepth.bench import random_frame
from semodepth.config import preset
from semodepth.geometry import rasterise
from semodepth.inference import from_network
from semodepth.inputs import Inputs, make_inputs
from semodepth.nn import build_network
from semodepth.ops import gated_scan, reference, scan_backend
from semodepth.training.paper.loss import PaperLoss
from semodepth.training.paper.settings import PaperRecipe

ROOT = Path(__file__).parents[1]


def report(name, ours, theirs, target, unit="ms"):
    comparison = "nothing to compare with" if theirs is None else f"theirs {theirs:.3f}, {theirs / ours:.2f} times"
    print(f"{name}: {ours:.3f} {unit}; {comparison} (target: {target})", flush=True)


def mamba_ssm_ms(tensors, width, runs):
    """Its CUDA scan on all four directions in one call, with the reordering done beforehand and not timed."""
    from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

    def channels_first(tokens):
        return tokens[reference.indices(tokens, width)[0]].permute(0, 2, 3, 1).contiguous()

    def theirs(u, step, A, B, C, D, gate, bias):
        return selective_scan_fn(u, step, A, B, C, D, gate, bias, delta_softplus=True)

    u, step, A, B, C, D, gate, bias = (tensor.detach() for tensor in tensors)
    u, step, gate = (channels_first(tensor).flatten(1, 2) for tensor in (u, step, gate))
    given = u, step, A.flatten(0, 1), channels_first(B), channels_first(C), D.flatten(), gate, bias.flatten()
    ours = channels_first(gated_scan(*tensors, width)).flatten(1, 2)
    assert (theirs(*given) - ours).abs().max() < 0.02 * ours.abs().max(), "the two scans disagree"
    return forward_and_backward_ms(theirs, [tensor.requires_grad_() for tensor in given], runs)


def time_scans(shapes, device, runs):
    for name, shape in shapes.items():
        tensors = gated_inputs(*shape, torch.bfloat16, device)
        ours = forward_and_backward_ms(partial(gated_scan, width=shape[2]), tensors, runs)
        theirs = mamba_ssm_ms(tensors, shape[2], runs) if find_spec("mamba_ssm") else (None, None)
        for direction, mine, other in zip(("forward", "backward"), ours, theirs, strict=True):
            report(f"scan {name} {direction}", mine, other, "2 times mamba-ssm")


def time_chunks(shape, runs):
    """Other chunk lengths than the kernels' own, which were chosen by register counts alone."""
    from semodepth.ops import gpu

    tensors = gated_inputs(*shape, torch.bfloat16, "cuda")
    for steps in 8, 16, 32:
        with patch.multiple(gpu, _FORWARD_STEPS=steps, _BACKWARD_STEPS=steps):
            forward, backward = forward_and_backward_ms(partial(gated_scan, width=shape[2]), tensors, runs)
        print(f"chunks of {steps}: forward {forward:.3f} ms, backward {backward:.3f} ms", flush=True)


def run_tests():
    workers = ["-n", "8"] if find_spec("xdist") else []  # most of the time goes to compiling
    tests = "tests/ops/test_triton.py", "tests/inference/test_gpu_path.py", "-k", "on_a_gpu or cuda_graph"
    subprocess.run([sys.executable, "-m", "pytest", "-q", *workers, *tests], cwd=ROOT, check=True)


def make_batch(frame, config, count, device):
    """Our inputs, the authors' (a float image and a map of returns), and targets."""
    height, width = frame.image.shape[:2]
    batch = {name: torch.from_numpy(array) for name, array in make_inputs([frame] * count, config)._asdict().items()}
    batch["floats"] = batch["image"].float()
    batch["radar"] = torch.from_numpy(rasterise(frame.returns.points, width, height)).float().repeat(count, 1, 1)
    batch["dense"] = torch.empty(count, height, width).uniform_(2, 80)
    batch["sweep"] = batch["dense"] * (torch.rand(count, height, width) < 0.003)
    return {name: tensor.to(device) for name, tensor in batch.items()}


@torch.inference_mode()
def time_inference(name, model, frame, runs, theirs, target, lists):
    batch = make_batch(frame, model.config, 1, model.device)
    forward = partial(model.runner.forward, *(batch[field] for field in Inputs._fields))
    report(f"{name}, inputs on the device", median_ms(forward, runs, warm_up=3), theirs, target)
    print(f"{name}, with copies to and from it: {median_ms(partial(model.predict, frame), runs):.3f} ms")
    if lists:  # a compiled model would compile again
        batched = median_ms(partial(model.predict, [frame] * 8), runs, warm_up=3) / 8
        print(f"{name}, a list of 8 in batches of {model.runner.batch}: {batched:.3f} ms a frame")
    if model.device != "cpu":
        assert len(model.runner._run.replays) == 1 + lists, "a CUDA graph was not used"


def time_training(network, depth_of, loss, batch, runs):
    """Milliseconds and peak GB of an Adam step in bf16, under the paper's loss."""
    optimiser, on_gpu = torch.optim.Adam(network.train().parameters(), 1e-4), batch["image"].is_cuda
    weights = torch.tensor(list(loss.weights.values()), device=batch["image"].device) / loss.counts(batch).clamp(min=1)

    def step():
        with torch.autocast(batch["image"].device.type, torch.bfloat16):
            depth = depth_of(batch)
        (loss.sums(depth.float().reshape(batch["dense"].shape), batch) * weights).sum().backward()
        optimiser.step()
        optimiser.zero_grad()

    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    milliseconds = median_ms(step, runs, warm_up=2)
    return milliseconds, torch.cuda.max_memory_allocated() / 1e9 if on_gpu else float("nan")


def time_authors(folder, frame, loss, batch, runs):
    """Their frame in ms, at the faster of fp32 and bf16, and their training step."""
    sys.path.insert(0, str(folder))
    device, times = batch["image"].device, []
    network = runpy.run_path(str(folder / "adapter.py"))["build"]().to(device).eval()
    one = make_batch(frame, loss.network.config, 1, device)
    for half in (False, True):
        with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=half):
            times.append(median_ms(partial(network, one["floats"], one["radar"]), runs, warm_up=3))
    step = time_training(network, lambda given: network(given["floats"], given["radar"]), loss, batch, runs)
    return min(times), *step


def timed_parts(options):
    if options.rehearse:
        device, runs, config, size, shapes = "cpu", 1, preset("tiny"), (96, 160), {"small": (1, 7, 9, 32, 4)}
    else:
        device, runs, config, size, shapes = "cuda", 20, preset("published"), (900, 1600), SHAPES
    frame, network = random_frame(*size, 70), build_network(config, pretrained=False)
    loss, batch = PaperLoss(network, PaperRecipe(network=config)), make_batch(frame, config, options.batch, device)
    theirs = cache(lambda: time_authors(options.authors, frame, loss, batch, runs) if options.authors else [None] * 3)

    def networks(compile=False):
        default = network if options.rehearse else build_network(preset("default"), pretrained=False)
        for name, each, target in (("published", network, "4 ms, and 5 times"), ("default", default, "2 ms")):
            model = from_network(each, device, compile=compile)
            rival = theirs()[0] if name == "published" else None
            time_inference(name + ", compiled" * compile, model, frame, runs, rival, target, lists=not compile)

    def training():
        network.to(device)
        ours = time_training(network, lambda given: network(*map(given.get, Inputs._fields)).depth, loss, batch, runs)
        report(f"training step of {options.batch}", ours[0], theirs()[1], "2.5 times")
        report("its peak memory", ours[1], theirs()[2], "2 times", unit="GB")

    parts = {"networks": networks, "scan": partial(time_scans, shapes, device, runs), "training": training}
    if options.rehearse:
        return parts
    chunks, compiled = partial(time_chunks, shapes["1/16"], runs), partial(networks, compile=True)
    return {"tests": run_tests, **parts, "chunks": chunks, "compiled": compiled}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--authors", type=Path, metavar="FOLDER")
    parser.add_argument("--batch", type=int, default=4, help="frames in the training step")
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    if options.authors and not (options.authors / "adapter.py").is_file():
        parser.error(f"{options.authors} has no adapter.py. See docs/scan.md.")
    if not options.rehearse:
        if not torch.cuda.is_available():
            parser.error("PyTorch sees no CUDA GPU. To try the steps on a CPU, pass --rehearse.")
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    parts, failed = timed_parts(options), []
    for name in options.parts or parts:
        try:
            parts[name]()
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if not options.rehearse and scan_backend("cuda") != "triton":
        failed.append("the Triton kernels, so that the portable scan was timed")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
