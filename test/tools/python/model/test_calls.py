"""What many calls do to memory and to each other."""

import ctypes
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenweld

EXAMPLES = Path(__file__).parents[4] / "examples"


class MallocInfo(ctypes.Structure):
    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = tuple((name, ctypes.c_size_t) for name in NAMES.split())


def bytes_in_use():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    info = mallinfo()
    return info.uordblks + info.hblkhd


@pytest.fixture(scope="module")
def encoder():
    return tenweld.compile(EXAMPLES / "encoder.onnx", threads=2)


def random_inputs(model, batch, length):
    rng, sizes = np.random.default_rng([batch, length]), {"batch": batch, "length": length}
    return {
        info.name: rng.integers(0, 2, [sizes.get(dim, dim) for dim in info.shape]).astype(
            info.dtype
        )
        for info in model.inputs
    }


def test_memory_stays_flat_over_random_shapes(encoder):
    # The only shape before the count is larger than all in it.
    encoder.run(random_inputs(encoder, 5, 9))
    cases = [random_inputs(encoder, batch, length) for batch in range(4) for length in range(1, 9)]
    order = np.random.default_rng(0).integers(len(cases), size=10_000).tolist()
    before = bytes_in_use(), sys.getallocatedblocks()
    for case in order:
        encoder.run(cases[case])
    # One smallest block lost in each call would be 320 kB, or 10,000 of Python's.
    assert bytes_in_use() - before[0] < 32_000
    assert sys.getallocatedblocks() - before[1] < 1000
    assert encoder.compilations == 1


def test_eight_threads_get_the_bits_of_one_while_models_come_and_go(encoder):
    def bits_of(model, inputs):
        return [output.tobytes() for output in model.run(inputs).values()]

    cases = [random_inputs(encoder, 1 + caller % 3, 5 + 9 * caller) for caller in range(8)]
    alone = tenweld.compile(EXAMPLES / "encoder.onnx", threads=1)
    expected = [bits_of(alone, inputs) for inputs in cases]
    stop = threading.Event()

    def call(caller):
        calls = 0
        while not stop.wait(0.002):
            case = (caller + calls) % len(cases)
            assert bits_of(encoder, cases[case]) == expected[case]
            calls += 1
        return calls

    with ThreadPoolExecutor(8) as pool:
        counts = pool.map(call, range(8))
        try:
            for _ in range(3):
                other = tenweld.compile(EXAMPLES / "encoder.onnx")
                assert bits_of(other, cases[0]) == expected[0]
                del other
        finally:
            stop.set()
    assert min(counts) > 1


def test_interpreter_exits_cleanly_while_daemon_threads_run():
    script = """if True:
        import sys, threading, numpy, tenweld
        model = tenweld.compile(sys.argv[1])
        inputs = {info.name: numpy.ones((1, 64), "f") for info in model.inputs}
        started = threading.Barrier(4)

        def serve():
            model.run(inputs)
            started.wait()
            while True:
                model.run(inputs)

        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
        started.wait(timeout=30)
        for _ in range(1000):
            model.run(inputs)
    """
    command = [sys.executable, "-c", script, EXAMPLES / "rms_norm.mlir"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
