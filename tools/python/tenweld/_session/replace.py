"""Makes libraries that import `onnxruntime` themselves run their models in Tenweld."""

import importlib
import sys

from tenweld._errors import UsageError
from tenweld._session.binding import IOBinding
from tenweld._session.options import RunOptions, SessionOptions
from tenweld._session.providers import get_available_providers, get_device
from tenweld._session.session import InferenceSession, set_seed
from tenweld._session.values import OrtValue

_REPLACEMENTS = (
    InferenceSession,
    IOBinding,
    OrtValue,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_seed,
)


def replace_onnxruntime() -> None:
    """Makes `onnxruntime.InferenceSession`, and the classes that go with it, Tenweld's.

    It holds for the rest of this process. Call it before importing the libraries that should use
    Tenweld. Sessions that exist already stay with ONNX Runtime.
    """
    try:
        package = importlib.import_module("onnxruntime")
    except ModuleNotFoundError as error:
        raise UsageError(
            "onnxruntime is not installed, so there is nothing to replace; "
            "in your own code, write `import tenweld.onnxruntime as ort`"
        ) from error
    if package.InferenceSession is InferenceSession:
        return
    for name, module in list(sys.modules.items()):
        # Asking a lazy module for an attribute would load it.
        members = object.__getattribute__(module, "__dict__") if _is_module(module) else {}
        is_foreign = name.partition(".")[0] != "onnxruntime"
        if is_foreign and members.get("InferenceSession") is package.InferenceSession:
            raise UsageError(
                f"the module {name} has already imported InferenceSession from onnxruntime, and "
                "would go on using it; call tenweld.replace_onnxruntime() before that import"
            )
    for replacement in _REPLACEMENTS:
        setattr(package, replacement.__name__, replacement)


def _is_module(value: object) -> bool:
    return issubclass(type(value), type(sys))
