"""The two runtimes for exported models. Each is imported on use."""

import logging
import os
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from semodepth.errors import InputError, require_extra

log = logging.getLogger(__name__)

# In the metadata of a file with few convolutions. Optimising one triples ONNX Runtime's start-up, and gains under 5%.
RUN_AS_IS_KEY = "semodepth_run_as_is"


def import_onnxruntime() -> ModuleType:
    """Without its usage reports, which it decides on as it is imported. The environment is then as it was."""
    switch = "ORT_DISABLE_TELEMETRY"
    if switch in os.environ or "onnxruntime" in sys.modules:
        return require_extra("onnxruntime", "export")
    os.environ[switch] = "1"
    try:
        return require_extra("onnxruntime", "export")
    finally:
        os.environ.pop(switch, None)


def open_runtime(path: Path, device: str | None, precision: str) -> "OnnxRuntime | OpenVino":
    """`device` is cpu, cuda, cuda:N, or a runtime's name for the CPU. By default, ONNX Runtime, on a GPU if it can."""
    if device == "openvino":
        return OpenVino(path, precision)
    if device is None and "CUDAExecutionProvider" in import_onnxruntime().get_available_providers():
        try:
            return OnnxRuntime(path, "cuda", precision)
        except InputError as error:
            log.warning("%s Trying the CPU.", error)
    return OnnxRuntime(path, device or "cpu", precision)


def _threads() -> int:
    """As PyTorch reads OMP_NUM_THREADS; 0 leaves it to the runtime."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return int(wanted) if wanted.isdecimal() else 0


def _unreadable(error: Exception) -> InputError:
    cause = str(error).strip().splitlines()[-1][:200]
    return InputError(f"this is not an ONNX model that can be run ({cause}). Write it again with `semodepth export`.")


class OnnxRuntime:
    name, precision = "onnxruntime", "fp32"

    def __init__(self, path: Path, device: str, precision: str) -> None:
        onnxruntime, (kind, _, number) = import_onnxruntime(), device.partition(":")
        if device not in ("cpu", self.name) and (kind != "cuda" or not (number or "0").isdecimal()):
            raise InputError(f"an exported model cannot run on {device!r}. Use cpu, cuda, onnxruntime or openvino.")
        if precision not in ("auto", "fp32"):
            raise InputError(f"ONNX Runtime runs it in fp32, not {precision}. For bf16, use --device openvino.")
        provider = "CUDAExecutionProvider" if kind == "cuda" else "CPUExecutionProvider"
        no_gpu = InputError("ONNX Runtime cannot use this GPU. Install onnxruntime-gpu, or use --device cpu.")
        if provider not in onnxruntime.get_available_providers():
            raise no_gpu
        settings = {"device_id": int(number or 0), "use_tf32": 0} if kind == "cuda" else {}

        def session(optimise: bool) -> Any:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = _threads(), 3
            if not optimise:
                options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            try:
                return onnxruntime.InferenceSession(path, options, [(provider, settings)])
            except Exception as error:  # its errors have no common base
                raise _unreadable(error) from error

        self._session = session(optimise=kind == "cuda")
        if kind != "cuda" and RUN_AS_IS_KEY not in self._session.get_modelmeta().custom_metadata_map:
            self._session = session(optimise=True)
        if provider not in self._session.get_providers():
            raise no_gpu
        self.device = device if kind == "cuda" else "cpu"
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.shapes = {given.name: tuple(given.shape) for given in self._session.get_inputs()}

    def __call__(self, arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
        return self._session.run(None, arrays)


class OpenVino:
    name, device = "openvino", "cpu"

    def __init__(self, path: Path, precision: str) -> None:
        openvino = require_extra("openvino", "openvino")
        core = openvino.Core()
        has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.precision = {"auto": "bf16" if has_bf16 else "fp32"}.get(precision, precision)
        if self.precision not in ("fp32", "bf16" if has_bf16 else "fp32"):
            raise InputError(f"OpenVINO cannot run it in {precision} on this CPU. Use --precision auto.")
        try:
            model = core.read_model(path)
            notes = model.get_rt_info(["framework"]).value if model.has_rt_info(["framework"]) else {}
            self.metadata: dict[str, str] = {key: model.get_rt_info(["framework", key]).value for key in notes}
            self.shapes = {given.any_name: tuple(given.shape) for given in model.inputs}
            stages = split_off_encoder(openvino, model) if self.precision == "bf16" else [(model, "f32")]
            settings = {"INFERENCE_NUM_THREADS": _threads(), "ENABLE_CPU_PINNING": False}
            self._stages = [
                core.compile_model(part, "CPU", settings | {"INFERENCE_PRECISION_HINT": kind}).create_infer_request()
                for part, kind in stages
            ]
        except RuntimeError as error:
            raise _unreadable(error) from error
        self._busy = threading.Lock()

    def __call__(self, arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
        with self._busy:
            for stage in self._stages:
                given = {port: arrays[port.any_name] for port in stage.model_inputs}
                found = stage.infer(given, share_inputs=True, share_outputs=stage is not self._stages[-1])
                arrays = arrays | {name: array for port, array in found.items() for name in port.names}
            return list(found.values())


def split_off_encoder(openvino: ModuleType, model: Any) -> list[tuple[Any, str]]:
    """Parts to run in turn, with a precision for each. Pixel positions and log depths need float32.

    The part in bf16 takes only the image, and from the other inputs what they choose by index, such as the patches
    and their position embeddings.
    """
    part_of: dict[str, str] = {}
    cuts: dict[str, dict[Any, Any]] = {"side": {}, "image": {}}  # by the part that gives it: a tensor and its stand-in
    measured: set[str] = set()  # side nodes whose real values come from an input's
    for node in model.get_ordered_ops():
        links = [(port, port.get_source_output()) for port in node.inputs()]
        given = [(port, tensor, part_of[tensor.get_node().get_name()]) for port, tensor in links]
        parts = {source for _, _, source in given} - {"constant"}
        needs_float32 = any(each.element_type.is_real() and each.get_node().get_name() in measured for _, each in links)
        if node.get_type_name() == "Parameter":
            needs_float32 = True
            part = "image" if node.output(0).any_name == "image" else "side"
        elif len(parts) <= 1:
            part = parts.pop() if parts else "constant"
        else:
            part = "rest" if needs_float32 or "rest" in parts else "image"
        if part == "side" and needs_float32:
            measured.add(node.get_name())
        part_of[node.get_name()] = part
        for port, tensor, source in given:
            if (source, part) in (("side", "image"), ("image", "rest")):
                if tensor not in cuts[source]:
                    cuts[source][tensor] = openvino.opset13.parameter(tensor.shape, tensor.element_type)
                    for end in (tensor, cuts[source][tensor].output(0)):
                        end.get_tensor().set_names({f"{source}{len(cuts[source])}"})
                port.replace_source_output(cuts[source][tensor].output(0))
    (image, *others), indices, features = model.get_parameters(), cuts["side"], cuts["image"]
    return [
        *([(openvino.Model(list(indices), others), "f32")] if indices else []),
        (openvino.Model(list(features), [image, *indices.values()]), "bf16"),
        (openvino.Model(model.get_results(), [*features.values(), *others]), "f32"),
    ]
