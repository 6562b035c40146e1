"""Files that were compiled ahead of time, run by a C program on processors that qemu emulates."""

import functools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenweld
from codegen import test_families
from codegen.emit import test_math
from installed import Runner, output_of, require

ARCHS = {"x86_64": "x86-64-v4,x86-64-v3,x86-64-v2", "aarch64": "aarch64"}
# Each CPU model's family, and the best code that it runs.
CPUS = {
    "Haswell": ("x86_64", "x86-64-v3"),
    "Nehalem": ("x86_64", "x86-64-v2"),
    "cortex-a53": ("aarch64", "aarch64"),
}
SAMPLES = 503

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def onnx_model(signature, body, **weight_shapes):
    """As bytes. The weights are small whole numbers, which every type of float holds."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> model {signature} {{ {body} }}'
    )
    rng = np.random.default_rng(0)
    for name, shape in weight_shapes.items():
        weight = rng.integers(-1, 2, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model.SerializeToString()


def halves(code):
    """The product's sums are exact, so that their order cannot change a rounding."""
    body = f"""narrow = Cast<to = {code}>(x)  rounded = Cast<to = 1>(narrow)
        whole = Round(narrow)  b = Cast<to = {code}>(w)
        product = MatMul(whole, b)  y = Cast<to = 1>(product)"""
    return onnx_model("(float[m, 37] x) => (float[] rounded, float[] y)", body, w=(37, 69))


WINDOWS = onnx_model(
    "(float[n, 8, h, h] x) => (float[] dense, float[] depthwise, float[] pooled)",
    """dense = Conv<pads = [1, 1, 1, 1]>(x, w)
    depthwise = Conv<group = 8, strides = [2, 2]>(x, each)
    pooled = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)""",
    w=(19, 8, 3, 3),
    each=(8, 1, 3, 3),
)
ORDERED = onnx_model(
    "(float[m, n] x, int64[m, n] at) => (float[] sums, float[] top, int64[] places, float[] added)",
    """axis = Constant<value_int = 1>()  sums = CumSum(x, axis)
    k = Constant<value_ints = [5]>()  top, places = TopK(x, k)
    added = ScatterElements<reduction = "add">(x, at, x)""",
)
LOOP = onnx_model(
    "(float[steps, n, 3] x) => (float[] y)",
    "y = LSTM<hidden_size = 5>(x, w, r)",
    w=(1, 20, 3),
    r=(1, 20, 5),
)
CASES = {
    **test_families.CASES,
    "f16-weights": (halves(onnx.TensorProto.FLOAT16), {"m": 19}),
    "bf16-weights": (halves(onnx.TensorProto.BFLOAT16), {"m": 19}),
    "windows": (WINDOWS, {"n": 2, "h": 13}),
    "ordered": (ORDERED, {"m": 7, "n": 131}),
    "loop": (LOOP, {"steps": 4, "n": 3}),
}


@pytest.fixture(scope="module")
def source_of(tmp_path_factory):
    """Takes a path, IR text or the bytes of an ONNX model."""

    @functools.cache
    def write(model):
        if isinstance(model, Path):
            return model
        is_text = isinstance(model, str)
        path = tmp_path_factory.mktemp("source") / ("graph.mlir" if is_text else "model.onnx")
        path.write_bytes(model.encode() if is_text else model)
        return path

    return write


@pytest.fixture(scope="module")
def file_of(source_of, tmp_path_factory):
    """One file serves all CPUs of a family."""

    @functools.cache
    def compile_for(model, archs):
        path = tmp_path_factory.mktemp("compiled") / "model.twm"
        output_of("tenweld", "compile", source_of(model), "--arch", archs, "-o", path)
        return path

    return compile_for


@pytest.fixture
def emulate(request):
    def start(family, cpu):
        require(shutil.which(f"qemu-{family}"), f"qemu-{family}")
        runner = request.getfixturevalue("aarch64_runner" if family == "aarch64" else "runner")
        return Runner(f"qemu-{family}", "-cpu", cpu, *runner.command)

    return start


@pytest.fixture
def run_on(emulate, file_of):
    def run(cpu, model, inputs):
        family, _ = CPUS[cpu]
        return emulate(family, cpu).run(file_of(model, ARCHS[family]), inputs)

    return run


def random_inputs(model, sizes):
    rng = np.random.default_rng(0)
    inputs = {}
    for spec in model.inputs:
        shape = [sizes.get(dim, dim) for dim in spec.shape]
        is_float = spec.dtype.kind == "f"
        values = rng.normal(size=shape) if is_float else rng.integers(0, 2, shape)
        inputs[spec.name] = values.astype(spec.dtype)
    return inputs


@pytest.mark.runs("code for {cpu}, under qemu")
@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("case", CASES)
def test_each_family_agrees_with_the_jit(case, cpu, run_on, source_of):
    """Other tests hold the JIT against the interpreter."""
    source, sizes = CASES[case]
    family, arch = CPUS[cpu]
    is_native = family == "x86_64"
    model = tenweld.compile(source_of(source), arch=arch if is_native else None)
    inputs = random_inputs(model, sizes)
    outputs = run_on(cpu, source, list(inputs.values()))
    for actual, expected in zip(outputs, model.run(inputs).values(), strict=True):
        if is_native or expected.dtype.kind != "f":
            # Only x86-64-v2 lacks multiply-adds, so this also shows which level was chosen.
            np.testing.assert_array_equal(actual, expected, strict=True)
        else:
            tolerance = 100 * np.finfo(expected.dtype).eps * np.abs(expected).max()
            np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, strict=True)


@pytest.mark.runs("code for {cpu}, under qemu")
@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("name", test_math.DTYPES)
def test_math_functions(name, cpu, run_on):
    dtype, rng = test_math.DTYPES[name], np.random.default_rng(0)
    special_x, special_y = test_math.special_pairs(dtype)

    def sample(special, low, high):
        anything = test_math.any_floats(rng, dtype, SAMPLES)
        return test_math.join(dtype, special, anything, rng.uniform(low, high, SAMPLES))

    # Each function's operands, result, and the error that it may have.
    cases = {}
    for function, (reference, interval) in test_math.UNARY.items():
        x = sample(special_x, *interval)
        cases[function] = [x], reference(x.astype(np.longdouble)), test_math.MAX_ULP
    x, y = sample(special_x, 0, 9), sample(special_y, -9, 9)
    cases["pow"] = [x, y], np.power(x.astype(np.longdouble), y), test_math.MAX_ULP
    # These also fail if the caller's rounding reaches a kernel.
    for function, reference in {"rem": np.fmod, "div": np.divide, "mul": np.multiply}.items():
        cases[function] = [x, y], reference(x, y).astype(np.longdouble), 0
    for function, reference in {"sqrt": np.sqrt, "round": np.rint, "floor": np.floor}.items():
        cases[function] = [y], reference(y).astype(np.longdouble), 0

    tensor, parameters, lines, inputs = f"{name}[n]", [], [], []
    for function, (operands, _, _) in cases.items():
        names = [f"%{function}{index}" for index in range(len(operands))]
        parameters += [f"{each}: {tensor}" for each in names]
        lines.append(f"%{function} = tw.map {function} {', '.join(names)} : {tensor}")
        inputs += operands
    labels, values = (", ".join(form.format(each) for each in cases) for form in ('"{}"', "%{}"))
    lines.append(f"tw.output [{labels}] {values} : {', '.join([tensor] * len(cases))}")
    graph = "\n".join([f"tw.graph({', '.join(parameters)}) {{", *lines, "}"])

    outputs = run_on(cpu, graph, inputs)
    for actual, (operands, exact, limit) in zip(outputs, cases.values(), strict=True):
        test_math.assert_within(limit, actual, exact, *operands)


@pytest.mark.parametrize(
    ("family", "cpu", "archs", "level"),
    [
        ("x86_64", "qemu64", ARCHS["x86_64"], "x86-64"),
        ("x86_64", "Nehalem", "x86-64-v4,x86-64-v3", "x86-64-v2"),
        # As a virtual machine may: the name promises AVX2's level, and the bits do not.
        ("x86_64", "Haswell,-fma", "x86-64-v3", "x86-64-v2"),
        ("x86_64", "Haswell,-xsave", "x86-64-v3", "x86-64-v2"),
        ("x86_64", "Haswell", "aarch64", "x86-64-v3"),
        ("aarch64", "cortex-a53", ARCHS["x86_64"], "aarch64"),
    ],
)
def test_a_cpu_that_fits_none_gets_an_error(family, cpu, archs, level, emulate, file_of):
    result = emulate(family, cpu).attempt(file_of(CASES["elementwise"][0], archs))
    assert result.returncode == 1
    assert f"this processor is {level}, and cannot run the model's code" in result.stderr.decode()


@pytest.mark.runs("code for {cpu}, under qemu")
@pytest.mark.parametrize(
    ("family", "cpu", "arch", "lack"),
    [
        ("x86_64", "Haswell", "x86-64-v3+vnni", "x86-64-v3 without avxvnni"),
        ("aarch64", "cortex-a53", "aarch64+dotprod", "aarch64 without dotprod"),
        ("aarch64", "neoverse-n1", "aarch64+dotprod", None),
    ],
)
def test_code_with_a_feature_runs_only_where_the_cpu_has_it(
    family, cpu, arch, lack, emulate, file_of
):
    model = onnx_model(
        "(uint8[3, 70] x) => (int32[] y)",
        "bytes = Cast<to = 3>(w)  y = MatMulInteger(x, bytes)",
        w=(70, 21),
    )
    weight = onnx.numpy_helper.to_array(onnx.load_from_string(model).graph.initializer[0])
    x = np.random.default_rng(0).integers(0, 256, (3, 70), np.uint8)
    archs = arch
    if lack:
        refusal = emulate(family, cpu).attempt(file_of(model, arch)).stderr.decode()
        assert f"is {lack}, and cannot run the model's code, which is for {arch};" in refusal
        archs = f"{arch},{arch.partition('+')[0]}"
    (y,) = emulate(family, cpu).run(file_of(model, archs), [x])
    np.testing.assert_array_equal(y, x @ weight)


@pytest.mark.parametrize(
    ("cpu", "level"),
    [
        ("Dhyana", "x86-64-v3"),
        ("Haswell,vendor=CentaurHauls", "x86-64-v3"),
        ("Nehalem,vendor=  Shanghai  ", "x86-64-v2"),
        *((f"Haswell,-{bit}", "x86-64-v2") for bit in ["movbe", "abm", "f16c", "avx2"]),
        ("Haswell,-cx16", "x86-64"),
    ],
)
def test_the_feature_bits_decide_whatever_the_vendor(cpu, level, file_of):
    require(shutil.which("qemu-x86_64"), "qemu-x86_64")
    command = ["qemu-x86_64", "-cpu", cpu, shutil.which("tenweld"), "run"]
    command.append(file_of(onnx_model("(float[3] x) => (float[3] y)", "y = Neg(x)"), "x86-64-v4"))
    refusal = subprocess.run(command, capture_output=True, text=True).stderr
    assert f"this processor is {level}, and cannot run" in refusal
    if level != "x86-64":
        command[-1] = file_of(onnx_model("(float[3] x) => (float[3] y)", "y = Neg(x)"), level)
        assert "[-1, -2, -3]" in output_of(*command, "--input=x=[1,2,3]")
