"""The whole network on a CPU, in units: one plain float32 pass of timm's ResNet-34 at 900x1600, in the same run.

    python benchmarks/network.py [speed] [scaling] [start]

Every row runs in a new process, so that its peak memory is its own.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from timing import median_ms

from semodepth import load
from semodepth.bench import bench, random_frame

SIZE, TEN_TIMES, RETURNS = (900, 1600), (2846, 5060), 70


def alone(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def write_weights(folder):
    """Untrained ones, for the presets that ship none."""
    from semodepth.config import preset
    from semodepth.nn import build_network
    from semodepth.weights import save_weights

    for name in "published", "paper":
        save_weights(folder / name, build_network(preset(name), pretrained=False), "")


def yardsticks():
    """The unit, and the GFLOP/s of oneDNN's best case."""
    import timm
    import torch

    from semodepth.inference.fused.cpu_layers import Conv

    torch.set_grad_enabled(False)
    resnet, image = timm.create_model("resnet34", features_only=True).eval(), torch.randn(1, 3, *SIZE)
    unit, rates = median_ms(lambda: resnet(image), 5), {}
    for precision, dtype in ("fp32", torch.float32), ("bf16", torch.bfloat16):
        if precision == "fp32" or torch.ops.mkldnn._is_mkldnn_bf16_supported():
            conv = Conv(torch.nn.Conv2d(256, 256, 3), dtype)
            features = torch.randn(1, 98, 98, 256, dtype=dtype).permute(0, 3, 1, 2)
            rates[precision] = 2e-6 * 96 * 96 * 256 * 256 * 9 / median_ms(lambda c=conv, f=features: c(f), 15)
    return unit, rates


def measure(weights, precision, size, counts, runs, count_operations=False):
    """For each count of returns, the timing with the peak memory so far, and perhaps the GFLOP."""
    model, rows = load(weights, "cpu", precision), []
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
        onednn._convolution_pointwise: by_weight(1),
        onednn._convolution_pointwise_: by_weight(2),
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, *_, **__: 4 * math.prod(q) * k[2],
    }
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        model.predict(frame)
    return counter.get_total_flops() / 1e9


def speed(presets):
    unit, rates = alone(yardsticks)
    print(f"One unit is {unit:.0f} ms. The floor:", ", ".join(f"{r:.0f} GFLOP/s in {p}" for p, r in rates.items()))
    print(
        "\n| preset | precision | ms | units | peak GB | GFLOP | time over the floor |\n|---|---|---|---|---|---|---|"
    )
    for name, weights in presets.items():
        for precision in "fp32", "auto":
            (row,) = alone(measure, weights, precision, SIZE, [RETURNS], 5, True)
            ms, floor = row["median_ms"], 1000 * row["gflop"] / rates[row["precision"]]
            print(
                f"| {name} | {row['precision']} | {ms:.0f} | {ms / unit:.2f} | {row['peak_gb']:.2f} "
                f"| {row['gflop']:.0f} | {ms / floor:.2f} |"
            )


def scaling(presets):
    print("\n| preset | size | returns | time, over the first row's | peak GB |\n|---|---|---|---|---|")
    for name in "published", "default":
        rows = alone(measure, presets[name], "auto", SIZE, [RETURNS, 0, 50_000], 3)
        for row in rows + alone(measure, presets[name], "auto", TEN_TIMES, [RETURNS], 1):
            ratio = row["median_ms"] / rows[0]["median_ms"]
            print(
                f"| {name} | {row['height']}x{row['width']} | {row['returns']} | {ratio:.2f} | {row['peak_gb']:.2f} |"
            )


def start(presets):
    import numpy as np

    from semodepth.io.images import write_image

    def seconds(*arguments):
        return (
            median_ms(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True), 2) / 1000
        )

    folder, frame = presets["paper"].parent, random_frame(*SIZE, RETURNS)
    write_image(folder / "a.jpg", frame.image)
    np.save(folder / "a.npy", frame.returns.points)
    predict = "-m", "semodepth", "predict", folder / "a.jpg", "--radar", folder / "a.npy", "--projected"
    imports = seconds("-c", "import torch, timm")
    print(f"\n| command | s | more than the imports |\n|---|---|---|\n| import torch, timm | {imports:.2f} | |")
    for name in "default", "published":
        taken = seconds(*predict, "-o", folder / "depth.npy", *(["--weights", presets[name]] if presets[name] else []))
        print(f"| predict, {name} | {taken:.2f} | {taken - imports:.2f} |")
    print(f"| --help | {seconds('-m', 'semodepth', '--help'):.2f} | |")


def main():
    parts = {part.__name__: part for part in (speed, scaling, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of: {', '.join(parts)}")
    parser.add_argument("--weights", type=Path, help="in place of the bundled default")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        alone(write_weights, folder)
        presets = {"published": folder / "published", "paper": folder / "paper", "default": options.weights}
        for part in options.parts:
            parts[part](presets)


if __name__ == "__main__":
    main()
