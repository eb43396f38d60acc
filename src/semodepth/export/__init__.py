"""From weights to one verified ONNX file of standard operators."""

from semodepth.export.run import Exported, export

__all__ = ["Exported", "export"]
