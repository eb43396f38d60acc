"""An exported model's accuracy and speed against PyTorch's, in one run.

    python benchmarks/export.py DATA [--scenes NAME] [--weights W] [--keep DIR] [--only accuracy|speed] [--int8]

It exports at the size of DATA's images and scores the validation frames, as `semodepth eval` does.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from timing import median_ms

import semodepth
from semodepth.datasets import Selection, has_split, open_dataset
from semodepth.evaluation import ModelSource, evaluate
from semodepth.export import export
from semodepth.export.check import street
from semodepth.inference.runtimes import import_onnxruntime
from semodepth.inputs import make_inputs

RUNTIMES = [("onnxruntime", "fp32"), ("openvino", "fp32"), ("openvino", "auto")]


def quantise(source, target):
    """Calibrated int8 for every convolution and linear layer with many weights, on simulated streets."""
    import_onnxruntime()
    import onnx
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    runner, graph = semodepth.load(source, "onnxruntime").runner, onnx.load(source).graph
    frames = (make_inputs([street(seed, runner.size, 70)], runner.config, runner.slots) for seed in range(8))
    large = {tensor.name for tensor in graph.initializer if tensor.ByteSize() > 400_000}
    layers = [node.name for node in graph.node if node.op_type in ("Conv", "MatMul") and node.input[1] in large]

    class Frames(CalibrationDataReader):
        def get_next(self):
            return next((inputs._asdict() for inputs in frames), None)

    kinds = ["Conv", "MatMul"]
    options = {"OpTypesToExcludeOutputQuantization": kinds}
    quantize_static(
        source,
        target,
        Frames(),
        op_types_to_quantize=kinds,
        nodes_to_quantize=layers,
        per_channel=True,
        extra_options=options,
    )


def main(options, folder):
    selection = Selection("val" if not options.scenes and has_split(options.data, "val") else None, options.scenes)
    frame = open_dataset(options.data, selection).sample(0).frame
    files = {"exported": folder / "model.onnx"} | ({"int8": folder / "int8.onnx"} if options.int8 else {})
    if not files["exported"].exists():
        print(export(files["exported"], frame.image.shape[:2], options.weights, options.returns))
    if options.int8 and not files["int8"].exists():
        quantise(files["exported"], files["int8"])

    runs = [("PyTorch", options.weights, "cpu", precision) for precision in ("fp32", "auto")]
    runs += [(name, file, *runtime) for name, file in files.items() for runtime in RUNTIMES]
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
    parser.add_argument("--keep", type=Path, help="a folder that keeps the exported files for the next run")
    parser.add_argument("--only", choices=["accuracy", "speed"])
    parser.add_argument("--int8", action="store_true", help="also try int8")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(given, given.keep or Path(temporary))
