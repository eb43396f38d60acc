"""Whole networks on a CPU, in units: one plain float32 pass of timm's ResNet-34 at 900x1600, in the same run.

    python benchmarks/network.py [speed] [scaling]

Every row runs in a new process, set up as `semodepth bench` sets up its own, so that its peak memory is its own.
"""

import argparse
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from semodepth import load
from semodepth.bench import bench, random_frame
from semodepth.cli.process import tune

SIZE, TEN_TIMES, RETURNS = (900, 1600), (2846, 5060), 70
THEIRS, ROUNDS = "Depth Anything V2 Small", 7
FLOOR_GFLOP = 2e-9 * 96 * 96 * 256 * 256 * 9  # of the convolution that shows oneDNN's best rate
DEPTH_ANYTHING_SIZE = (518, 924)  # what its own preprocessing makes of 900x1600


def alone(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn"), tune, ("bench",)) as pool:
        return pool.submit(work, *arguments).result()


def write_published(folder):
    """Untrained, since that preset ships no weights."""
    from semodepth.config import preset
    from semodepth.nn import build_network
    from semodepth.weights import save_weights

    save_weights(folder, build_network(preset("published"), pretrained=False), "")


def depth_anything():
    """Depth Anything V2 Small, as its config on the hub describes it, with random weights."""
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

    backbone = Dinov2Config(
        image_size=518,
        hidden_size=384,
        num_attention_heads=6,
        out_indices=[3, 6, 9, 12],
        reshape_hidden_states=False,
        attn_implementation="sdpa",
    )
    network = DepthAnythingForDepthEstimation(DepthAnythingConfig(backbone_config=backbone)).eval()
    assert round(network.num_parameters() / 1e6, 1) == 24.8  # the published count
    return network


def precisions():
    """Those that this CPU computes in."""
    import torch

    from semodepth.inference.hardware import choose_precision

    has_int8 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return list(dict.fromkeys(["fp32", choose_precision("auto", torch.device("cpu")), *["int8"] * has_int8]))


def in_turn(models, precision):
    """By name, ms in each round. Everything is timed in every round, so that a busy spell does not skew the ratios."""
    import timm
    import torch
    from timing import median_ms

    from semodepth.inference.fused.cpu_layers import Conv
    from semodepth.inference.hardware import DTYPES

    torch.set_grad_enabled(False)
    resnet, frame = timm.create_model("resnet34", features_only=True).eval(), random_frame(*SIZE, RETURNS)
    dtype = DTYPES[precision]
    conv, maps = Conv(torch.nn.Conv2d(256, 256, 3), dtype), torch.randn(1, 98, 98, 256, dtype=dtype).permute(0, 3, 1, 2)
    work = {"unit": (partial(resnet, torch.randn(1, 3, *SIZE)), 1), "floor": (partial(conv, maps), 3)}
    for name, options in models.items():
        model = load(device="cpu", precision=precision, **options)
        work[name] = partial(model.predict, frame), 1 if name == "published" else 5
    if find_spec("transformers"):
        network = depth_anything()
        if precision == "int8":
            quantise(network.backbone)
        work[THEIRS] = partial(network.to(dtype), torch.randn(1, 3, *DEPTH_ANYTHING_SIZE, dtype=dtype)), 1
    rounds = [[median_ms(call, runs, warm_up=0) for call, runs in work.values()] for _ in range(1 + ROUNDS)]
    return dict(zip(work, np.transpose(rounds[1:]), strict=True))


def quantise(encoder):
    """Give it our kernels: int8 for the linear layers, and int16 for attention."""
    import torch
    from transformers import AttentionInterface

    from semodepth.inference.fused.int8.block import Int8Linear, attend_in_int16

    def attend(module, query, key, value, *_, **__):
        joined = torch.stack([each.transpose(1, 2) for each in (query, key, value)], 2).flatten(2)
        return attend_in_int16(joined).unflatten(2, (query.shape[1], -1)), None

    AttentionInterface.register("int16", attend)
    encoder.set_attn_implementation("int16")
    for layer in encoder.modules():
        if isinstance(layer, torch.nn.Linear):
            product = Int8Linear(layer)
            layer.forward = lambda tokens, product=product: product(tokens[0].contiguous())[None]


def measure(options, precision, size, counts, runs):
    """For each count of returns, the timing with the peak memory so far."""
    model, rows = load(device="cpu", precision=precision, **options), []
    for count in counts:
        frame = random_frame(*size, count)
        row = bench(model, frame, runs)
        row["peak_gb"] = (
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        )
        rows.append(row)
    return rows


def gflop(options):
    """In the convolutions and matrix products that really run in float32."""
    import math

    import torch
    from torch.utils.flop_counter import FlopCounterMode

    def by_weight(position):
        return lambda *shapes, out_shape, **_: 2 * math.prod(out_shape) * math.prod(shapes[position][1:])

    onednn = torch.ops.mkldnn
    formulas = {
        onednn._linear_pointwise: by_weight(1),
        onednn._convolution_pointwise: by_weight(1),
        onednn._convolution_pointwise_: by_weight(2),
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, *_, **__: 4 * math.prod(q) * k[2],
    }
    model, frame = load(device="cpu", precision="fp32", **options), random_frame(*SIZE, RETURNS)
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        model.predict(frame)
    return counter.get_total_flops() / 1e9


def speed(models):
    work = {name: alone(gflop, options) for name, options in models.items()}
    print("| network | precision | ms | units | speed over Depth Anything | peak GB | GFLOP | time over the floor |")
    print("|---" * 8 + "|")
    for precision in alone(precisions):
        chosen = {name: options for name, options in models.items() if (name, precision) != ("published", "int8")}
        times = alone(in_turn, chosen, precision)
        ms_per_gflop = times.pop("floor") / FLOOR_GFLOP
        for name, ms in times.items():
            lead, rest = f"{np.median(times[THEIRS] / ms):.1f}" if THEIRS in times else "", "| |"
            if name in chosen:
                (row,) = alone(measure, chosen[name], precision, SIZE, [RETURNS], 2)
                rest = f"{row['peak_gb']:.2f} | {work[name]:.0f} | {np.median(ms / ms_per_gflop) / work[name]:.1f}"
            units = np.median(ms / times["unit"])
            print(f"| {name} | {precision} | {np.median(ms):.0f} | {units:.3f} | {lead} | {rest} |", flush=True)
    if not find_spec("transformers"):
        print(f"\nInstall transformers to time {THEIRS} as well.")


def scaling(models):
    print("\n| network | size | returns | time, over the first row's | peak GB |\n|---|---|---|---|---|")
    for name, options in models.items():
        rows = alone(measure, options, "auto", SIZE, [RETURNS, 0, 50_000], 3)
        for row in rows + alone(measure, options, "auto", TEN_TIMES, [RETURNS], 1):
            ratio = row["median_ms"] / rows[0]["median_ms"]
            print(
                f"| {name} | {row['height']}x{row['width']} | {row['returns']} | {ratio:.2f} | {row['peak_gb']:.2f} |"
            )


def main():
    parts = {part.__name__: part for part in (speed, scaling)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of: {', '.join(parts)}")
    parser.add_argument("--only", default="default,fast,published", help="networks, separated by commas")
    parser.add_argument("--weights", type=Path, help="in place of the bundled default")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        models = {
            "default": {"weights": options.weights},
            "fast": {"weights": options.weights, "fast": True},
            "published": {"weights": Path(folder, "published")},
        }
        models = {name: models[name] for name in options.only.split(",")}
        if "published" in models:
            alone(write_published, models["published"]["weights"])
        for part in options.parts:
            parts[part](models)


if __name__ == "__main__":
    main()
