"""Whole networks on a CPU, in units: one plain float32 pass of timm's ResNet-34 at 900x1600, in the same run.

    python benchmarks/network.py [speed] [scaling]

Every row runs in a new process, set up as `semodepth bench` sets up its own, so that its peak memory is its own.
"""

import argparse
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

from semodepth import load
from semodepth.bench import bench, random_frame
from semodepth.cli.process import tune

SIZE, TEN_TIMES, RETURNS = (900, 1600), (2846, 5060), 70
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


def yardsticks():
    """The unit; for fp32 and any native bf16, oneDNN's best GFLOP/s and Depth Anything's ms; and whether int8 runs."""
    import timm
    import torch
    from timing import median_ms

    from semodepth.inference.fused.cpu_layers import Conv
    from semodepth.inference.hardware import DTYPES, choose_precision

    torch.set_grad_enabled(False)
    resnet, image = timm.create_model("resnet34", features_only=True).eval(), torch.randn(1, 3, *SIZE)
    unit, rates, theirs = median_ms(lambda: resnet(image), 3), {}, {}
    for precision in dict.fromkeys(["fp32", choose_precision("auto", torch.device("cpu"))]):
        dtype = DTYPES[precision]
        conv = Conv(torch.nn.Conv2d(256, 256, 3), dtype)
        features = torch.randn(1, 98, 98, 256, dtype=dtype).permute(0, 3, 1, 2)
        rates[precision] = 2e-6 * 96 * 96 * 256 * 256 * 9 / median_ms(lambda c=conv, f=features: c(f), 9)
        if find_spec("transformers"):
            network, pixels = depth_anything().to(dtype), torch.randn(1, 3, *DEPTH_ANYTHING_SIZE, dtype=dtype)
            theirs[precision] = median_ms(lambda n=network, p=pixels: n(p), 3)
    return unit, rates, theirs, torch.backends.cpu.get_cpu_capability().startswith("AVX")


def measure(options, precision, size, counts, runs, count_operations=False):
    """For each count of returns, the timing with the peak memory so far, and perhaps the GFLOP."""
    model, rows = load(device="cpu", precision=precision, **options), []
    for count in counts:
        frame = random_frame(*size, count)
        row = bench(model, frame, runs)
        row["peak_gb"] = (
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        )
        rows.append(row | {"gflop": gflop(model, frame) if count_operations else None})
    return rows


def gflop(model, frame):
    """In the convolutions and matrix products that really run."""
    import math

    import torch
    from torch.utils.flop_counter import FlopCounterMode

    def by_weight(position):
        return lambda *shapes, out_shape, **_: 2 * math.prod(out_shape) * math.prod(shapes[position][1:])

    onednn = torch.ops.mkldnn
    formulas = {
        onednn._linear_pointwise: by_weight(1),
        torch.ops.onednn.qlinear_pointwise: lambda rows, *_, out_shape, **__: 2 * math.prod(out_shape) * rows[1],
        onednn._convolution_pointwise: by_weight(1),
        onednn._convolution_pointwise_: by_weight(2),
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, *_, **__: 4 * math.prod(q) * k[2],
    }
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        model.predict(frame)
    return counter.get_total_flops() / 1e9


def speed(models):
    unit, rates, theirs, has_int8 = alone(yardsticks)
    print(f"One unit is {unit:.0f} ms. The floor:", ", ".join(f"{r:.0f} GFLOP/s in {p}" for p, r in rates.items()))
    print("\n| network | precision | ms | units | speed over Depth Anything | peak GB | GFLOP | time over the floor |")
    print("|---" * 8 + "|")
    for precision, rate in [*rates.items(), *([("int8", rates["fp32"])] if has_int8 else [])]:
        for name, options in models.items():
            if (name, precision) == ("published", "int8"):
                continue
            (row,) = alone(measure, options, precision, SIZE, [RETURNS], 3 if name == "published" else 9, True)
            ms, floor = row["median_ms"], 1000 * row["gflop"] / rate
            lead = f"{theirs.get(precision, theirs['fp32']) / ms:.1f}" if theirs else ""
            print(
                f"| {name} | {precision} | {ms:.0f} | {ms / unit:.3f} | {lead} | {row['peak_gb']:.2f} "
                f"| {row['gflop']:.0f} | {ms / floor:.1f} |",
                flush=True,
            )
        if precision in theirs:
            ms = theirs[precision]
            print(f"| Depth Anything V2 Small | {precision} | {ms:.0f} | {ms / unit:.3f} | 1.0 | | | |")
    if not theirs:
        print("\nInstall transformers to time Depth Anything V2 Small as well.")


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
