"""An exported model's accuracy and speed against PyTorch's, in one run.

    python benchmarks/export.py DATA [--scenes NAME] [--weights W] [--keep DIR] [--only accuracy|speed]

It exports at the size of DATA's images and scores the validation frames, as `semodepth eval` does.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from timing import median_ms

import semodepth
from semodepth.cli.process import silence_openvino
from semodepth.datasets import Selection, has_split, open_dataset
from semodepth.evaluation import ModelSource, evaluate
from semodepth.export import export

RUNTIMES = [("onnxruntime", "fp32"), ("openvino", "fp32"), ("openvino", "auto")]


def main(options, folder):
    selection = Selection("val" if not options.scenes and has_split(options.data, "val") else None, options.scenes)
    frame = open_dataset(options.data, selection).sample(0).frame
    file = folder / "model.onnx"
    if not file.exists():
        print(export(file, frame.image.shape[:2], options.weights, options.returns))
    runs = [("PyTorch", options.weights, "cpu", precision) for precision in ("fp32", "auto")]
    runs += [("exported", file, *runtime) for runtime in RUNTIMES]
    models = {
        f"{name}, {device}, {precision}": semodepth.load(file, device, precision)
        for name, file, device, precision in runs
    }
    if options.only != "accuracy":
        rounds = [[median_ms(lambda m=m: m.predict(frame), 2) for m in models.values()] for _ in range(3)]
        for name, times in zip(models, zip(*rounds, strict=True), strict=True):
            print(f"{name}: {statistics.median(times):.0f} ms", flush=True)
    if options.only != "speed":
        first = None
        for name, model in models.items():
            mae = evaluate(options.data, ModelSource(model, name), selection)["metrics"]["80"]["mae_mm"]
            first = first or mae
            print(f"{name}: MAE@80 {mae:.0f} mm ({mae / first - 1:+.2%})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--scenes", type=lambda names: tuple(names.split(",")), default=())
    parser.add_argument("--weights")
    parser.add_argument("--returns", type=int)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the exported file for the next run")
    parser.add_argument("--only", choices=["accuracy", "speed"])
    given = parser.parse_args()
    silence_openvino()
    with tempfile.TemporaryDirectory() as temporary:
        main(given, given.keep or Path(temporary))
