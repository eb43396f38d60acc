"""What translations to ONNX work with."""

import numpy as np
from numpy.typing import ArrayLike
from onnxscript import FLOAT, ir
from onnxscript import opset18 as op

OPSET = op.version
Value = FLOAT  # a tensor in the graph; the exporter tells inputs from attributes by this annotation


def constant(values: ArrayLike) -> Value:
    return op.Constant(value=ir.tensor(np.asarray(values)))
