"""The caller's own OpenCL C."""

import numpy as np
import pytest

import tenweld as tw

pytestmark = pytest.mark.devices("opencl-c", "opencl-spirv")

SOURCE = """
kernel void axpy(global float4 *y, global const float4 *x, float a, long offset) {
  size_t i = get_global_id(0);
  y[i] += SIGN * a * x[i] + offset;
}
kernel void flip(global int *x, local int *group) {
  size_t i = get_local_id(0), size = get_local_size(0);
  group[i] = x[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  x[get_global_id(0)] = group[size - 1 - i];
}
"""
X = np.arange(16, dtype=np.float32)


def run(device, *arguments, **options):
    return tw.run_opencl(
        SOURCE, *arguments, device=device.name, build_options="-DSIGN=-1", **options
    )


def test_runs_over_a_copy(device):
    source = "kernel void square(global float *x) { x[get_global_id(0)] *= x[get_global_id(0)]; }"
    x = X.reshape(4, 4).T
    np.testing.assert_array_equal(tw.run_opencl(source, x, device=device.name), x * x)
    assert X[3] == 3
    assert tw.run_opencl(source, X[:0], device=device.name).shape == (0,)


def test_several_arguments(device):
    y, x = run(device, X, X, 3.0, np.int64(5), kernel="axpy")
    np.testing.assert_array_equal([y, x], [5 - 2 * X, X])
    numbers = np.arange(6, dtype=np.int32)
    flipped, _ = run(device, numbers, numbers[:2], kernel="flip", work_items=4, group_size=2)
    assert flipped.tolist() == [1, 0, 3, 2, 4, 5]


def test_gives_the_build_log(device):
    with pytest.raises(tw.ModelError, match=r"(?s)does not build.*log.*error.*no_such_name"):
        tw.run_opencl("kernel void f(global int *x) { *x = no_such_name; }", X, device=device.name)


@pytest.mark.devices("opencl-c")
@pytest.mark.parametrize(
    ("arguments", "kernel", "error", "message"),
    [
        ((X,), None, tw.UsageError, "name one of the source's kernels: .*axpy"),
        ((X,), "other", tw.UsageError, "name one of the source's kernels"),
        ((X,), "axpy", tw.InputError, "takes 4 arguments, not 1"),
        ((X, X), "flip", tw.InputError, r"`int\* x` cannot take an array of f32"),
        ((3, X), "flip", tw.InputError, r"`int\* x` cannot take a value of i32"),
        ((X, X, X, 1), "axpy", tw.InputError, "`float a` cannot take an array of f32"),
        ((X, X, 1.0, 1), "axpy", tw.InputError, "`long offset` cannot take a value of i32"),
    ],
)
def test_mistakes(device, arguments, kernel, error, message):
    with pytest.raises(error, match=message):
        run(device, *arguments, kernel=kernel)


def test_needs_an_opencl_device():
    with pytest.raises(tw.UsageError, match='opencl or opencl:N, not "cpu"'):
        tw.run_opencl(SOURCE, X, device="cpu")
