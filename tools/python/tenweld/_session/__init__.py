"""ONNX Runtime's Python interface, over compiled models. `tenweld.onnxruntime` has its names."""

from tenweld._session.replace import replace_onnxruntime
from tenweld._session.session import InferenceSession

__all__ = ["InferenceSession", "replace_onnxruntime"]
