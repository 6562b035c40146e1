"""`replace_onnxruntime` changes its process for good, so each test has a process of its own."""

import subprocess
import sys
import textwrap

import pytest
from session_models import AFFINE, X, Y

LIBRARY = """
import onnxruntime
from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

def load(options=None):
    options = options or SessionOptions()
    options.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = 1
    assert onnxruntime.__version__
    return InferenceSession("model.onnx", options, ["CPUExecutionProvider"])
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "model.onnx").write_bytes(AFFINE)
    (tmp_path / "library.py").write_text(LIBRARY)

    def run(script):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return (result.stdout if result.returncode == 0 else result.stderr).splitlines()[-1]

    return run


@pytest.mark.parametrize("options", ["None", "earlier"])
def test_a_library_runs_its_model_in_tenweld(python, options):
    assert (
        python(f"""
        import onnxruntime, tenweld
        earlier = onnxruntime.SessionOptions()
        tenweld.replace_onnxruntime()
        import library
        tenweld.replace_onnxruntime()
        session = library.load({options})
        y = session.run(["y"], {{"x": {X.tolist()}}})[0]
        print(y.tolist(), session.model.threads, tenweld.last_run().device)
        """)
        == f"{Y.tolist()} 1 cpu"
    )


def test_a_call_that_comes_too_late_is_refused(python):
    message = python("import library, tenweld; tenweld.replace_onnxruntime()")
    assert "UsageError: the module library has already imported InferenceSession" in message


def test_sessions_need_neither_onnxruntime_nor_onnx(python):
    hidden = "import sys; sys.modules.update(onnxruntime=None, onnx=None); import tenweld; "
    session = "tenweld.InferenceSession('model.onnx')"
    assert python(f"{hidden}print({session}.get_modelmeta().graph_name)") == "affine"
    assert "onnxruntime is not installed" in python(f"{hidden}tenweld.replace_onnxruntime()")
