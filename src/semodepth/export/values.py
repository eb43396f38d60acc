"""What translations to ONNX work with. onnxscript's annotations describe graphs, not Python, so mypy is spared them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import onnxscript
from numpy.typing import ArrayLike

op: Any = onnxscript.opset18
OPSET: int = op.version

if TYPE_CHECKING:
    Value = Any
else:
    Value = onnxscript.FLOAT  # a tensor in the graph; the exporter tells inputs from attributes by this annotation


def constant(values: ArrayLike) -> Value:
    return op.Constant(value=onnxscript.ir.tensor(np.asarray(values)))
