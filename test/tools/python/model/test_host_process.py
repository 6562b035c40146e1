"""What a program may do around a call: press Ctrl-C, exit, or call from a thread with little stack.

Each case runs in a process of its own, which crashes or hangs if the case fails.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LIBC = ctypes.CDLL(None)
if __name__ == "__main__" and "exit" in sys.argv[1]:
    # This sleep follows the static destructors of all libraries that are loaded from here on.
    LIBC["__cxa_atexit"](LIBC.usleep, ctypes.c_void_p(500_000), None)

import numpy as np  # noqa: E402
import pytest  # noqa: E402

import tenweld  # noqa: E402

ROOT = Path(__file__).resolve().parents[4]
ENCODER = ROOT / "examples" / "encoder.onnx"


def in_child(check, *arguments, **variables):
    command = [sys.executable, __file__, check.__name__, *map(str, arguments)]
    environment = {**os.environ, **variables}
    result = subprocess.run(command, capture_output=True, text=True, timeout=100, env=environment)
    assert (result.returncode, result.stderr) == (0, "")


def interrupted(call):
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        call()


@tenweld.elementwise
def count_down(n):
    """It never ends for an odd number."""
    steps = 0
    while n != 0:
        inner = n
        while inner != 0:
            inner -= 2
        n -= 2
        steps += 1
    return steps


def check_endless_function(threads):
    function = tenweld.jit(count_down, threads=int(threads))
    even = np.full(100_000, 4)
    assert (function(even) == 2).all()
    # With two threads, the last element belongs to the worker.
    for where in slice(None), -1:
        odd = even.copy()
        odd[where] = 3
        interrupted(lambda: function(odd))  # noqa: B023
        assert (function(even) == 2).all()


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_a_loop_in_a_function_of_scalars(threads):
    in_child(check_endless_function, threads)


def check_long_launch():
    """All pairs of a million numbers would take most of an hour."""
    graph = tenweld.Graph()
    x = graph.input("x", "float32", ["n"])
    graph.output("y", tenweld.tanh(tenweld.sin(x[:, None] * x)).max(1))
    model = tenweld.compile(graph)
    for call in model.run, model.profile:
        interrupted(lambda: call({"x": np.ones(1_000_000, "f")}))  # noqa: B023
    assert model.run({"x": [0, 0]})["y"].tolist() == [0, 0]


def test_ctrl_c_ends_a_long_launch():
    in_child(check_long_launch)


def check_many_launches(device, path):
    Path(path).write_text(
        """tw.graph(%x: f32[n, n], %steps: bool[steps, 0]) {
          %y = tw.loop step below steps carry(%a = %x: f32[n, n]) {
            %b = tw.matmul %a, %a : f32[n, n], f32[n, n] -> f32[n, n]
            tw.yield %b : f32[n, n]
          }
          tw.output ["y"] %y : f32[n, n]
        }"""
    )
    model = tenweld.compile(path, device)
    small = {"x": [[2]], "steps": np.empty((2, 0), bool)}
    assert model.run(small)["y"] == 16
    side = 8192 if device.startswith("cuda") else 512
    large = {"x": np.eye(side, dtype="f"), "steps": np.empty((500_000, 0), bool)}
    # A driver may compile a kernel when it is first launched.
    assert model.run({**large, "steps": small["steps"]})["y"].trace() == side
    interrupted(lambda: model.run(large))
    assert model.run(small)["y"] == 16


def test_ctrl_c_ends_a_run_of_many_launches(device, tmp_path):
    in_child(check_many_launches, device.name, tmp_path / "loop.mlir")


def test_a_long_run_gives_its_results_in_spite_of_the_polls(device, tmp_path):
    """A GPU gets these launches in several parts."""
    (tmp_path / "count.mlir").write_text(
        """tw.graph(%x: i32[1], %steps: bool[steps, 0]) {
          %y = tw.loop step below steps carry(%a = %x: i32[1]) {
            %one = tw.constant i32[1] = 1
            %b = tw.map add %a, %one : i32[1]
            tw.yield %b : i32[1]
          }
          tw.output ["y"] %y : i32[1]
        }"""
    )
    model = device.compile(tmp_path / "count.mlir")
    for start in 0, 7:
        inputs = {"x": [start], "steps": np.empty((51_001, 0), bool)}
        assert model.run(inputs)["y"] == start + 51_001


def check_handlers():
    """One that returns lets the run go on, and any exception from one ends the run."""
    function, calls = tenweld.jit(count_down), []
    assert function(np.array([4])) == 2

    def handle(*_):
        calls.append(function(np.array([6])).item())
        if len(calls) == 3:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise TimeoutError

    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    with pytest.raises(TimeoutError):
        function(np.array([3]))
    assert calls == [3, 3, 3]


def test_signal_handlers_run_during_a_call():
    in_child(check_handlers)


def many_kernels(count):
    """No two are alike, so a thousand take LLVM many seconds."""
    graph = tenweld.Graph()
    for size in range(1, count + 1):
        graph.output(f"y{size}", tenweld.softmax(graph.input(f"x{size}", "float32", [3, size])))
    return graph


def check_compilation():
    graph = many_kernels(1000)
    interrupted(lambda: tenweld.compile(graph))
    assert not list(Path(os.environ["TENWELD_CACHE_DIR"]).glob("*"))
    assert str(graph)
    assert tenweld.jit(lambda x: x + 1)(1) == 2


def test_ctrl_c_ends_a_compilation(tmp_path):
    in_child(check_compilation, TENWELD_CACHE_DIR=str(tmp_path), TENWELD_CACHE_MB="100")


def check_exit_while_compiling(path, device, how):
    started = threading.Event()

    def compile_for_good():
        while True:
            tenweld.compile(path, device)
            started.set()

    threading.Thread(target=compile_for_good, daemon=True).start()
    started.wait()
    LIBC.usleep(10_000)
    if how == "as a C program does":
        LIBC.exit(0)


@pytest.mark.parametrize("how", ["as Python does", "as a C program does"])
def test_the_process_exits_while_a_thread_compiles(how, tmp_path):
    """Most of the time goes into the importer, which has static tables."""
    import onnx

    nodes = " ".join(f"v{number + 1} = Gelu(v{number})" for number in range(10_000))
    text = '<ir_version: 10, opset_import: ["": 20]> g (float[n] v0) => (v1) { %s }'
    onnx.save(onnx.parser.parse_model(text % nodes), tmp_path / "model.onnx")
    in_child(check_exit_while_compiling, tmp_path / "model.onnx", "cpu", how)


@pytest.mark.devices("cuda", "opencl-c", "opencl-spirv")
def test_python_exits_while_a_driver_compiles(device):
    path = ROOT / "examples" / "rms_norm.mlir"
    in_child(check_exit_while_compiling, path, device.name, "as Python does", POCL_KERNEL_CACHE="0")


def check_exit_while_running():
    function = tenweld.jit(count_down)
    function(np.array([4]))
    threading.Thread(target=function, args=[np.array([3])], daemon=True).start()
    LIBC.usleep(100_000)


def test_python_exits_while_a_run_never_ends():
    in_child(check_exit_while_running)


def use_every_entry_point(device, folder):
    assert tenweld.info().cpu.arch
    model = tenweld.compile(ROOT / "examples" / "rms_norm.mlir", device)
    model.save(f"{folder}/model.twm")
    for each in model, tenweld.load(f"{folder}/model.twm"):
        assert (each.run({"x": [[1] * 64], "residual": [[1] * 64]})["sum"] == 2).all()
    if device.startswith("opencl"):
        source = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }"
        assert tenweld.run_opencl(source, np.int32([4]), device=device) == 8
    if device != "cpu":
        return

    inputs = {"x": np.ones((1, 5, 48), "f")}
    assert tenweld.compile(ENCODER.read_bytes()).run(inputs)["y"].shape == (1, 5, 48)
    tenweld.compile(many_kernels(1), "auto", ahead_of_time=True)
    assert tenweld.Graph.parse(str(tenweld.Graph.load(ENCODER))).outputs
    module = tenweld.Module(ENCODER)
    slope = tenweld.jit(tenweld.grad(lambda x: module({"x": x})["y"].sum()))(inputs["x"])
    assert slope.shape == (1, 5, 48)
    assert tenweld.jit(count_down)(np.array([4])) == 2
    # This run compiles.
    reshaped = tenweld.compile(f"{folder}/reshape.onnx").run({"x": [0] * 6, "shape": [2, 3]})
    assert reshaped["y"].shape == (2, 3)


def check_small_stack(device, folder):
    threading.stack_size(64 << 10)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(use_every_entry_point, device, folder).result()


def test_a_thread_with_a_small_stack(device, reshape):
    in_child(check_small_stack, device.name, reshape.parent)


def test_the_command_with_a_small_stack():
    script = 'ulimit -s 64 && exec tenweld check "$0" --size batch=1 --size length=5'
    subprocess.run(["sh", "-c", script, ENCODER], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
