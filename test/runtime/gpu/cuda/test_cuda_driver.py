"""CudaDriver.h declares the driver's interface by hand. Here it meets the toolkit's cuda.h."""

import re
import subprocess
from pathlib import Path

import pytest

from installed import require

ROOT = Path(__file__).resolve().parents[4]
# The header, with its list of functions pasted in wherever it includes that.
HEADER = re.sub(
    r'#include "(.*\.inc)"',
    lambda include: (ROOT / include[1]).read_text(),
    (ROOT / "runtime/gpu/cuda/CudaDriver.h").read_text(),
)
CHECK = Path(__file__).with_name("CudaDriverCheck.cpp")
ENDS_THE_CONTEXT = "must be terminated and relaunched|context cannot be used anymore"


@pytest.fixture(scope="module")
def toolkit():
    found = list(ROOT.glob(".venv-gpu/lib/python*/site-packages/nvidia/*/include/cuda.h"))
    require(found, "cuda.h, which ./dev setup installs")
    return found[0]


def complaints(header, toolkit, folder):
    """What the compiler says about the assertions, with `header` as CudaDriver.h."""
    copy = folder / "runtime/gpu/cuda/CudaDriver.h"
    copy.parent.mkdir(parents=True)
    # One program cannot have two declarations of a C function.
    copy.write_text(header.replace('extern "C"', 'extern "C++"'))
    names = sorted(set(re.findall(r"(?:Result |TW_CUDA_FUNCTION\()\s*(cu\w+)", header)))
    functions = "".join(f"FUNCTION({name})" for name in names)
    errors = re.findall(r"/\*\*((?:(?!\*/).)*)\*/\s*(CUDA_ERROR_\w+)", toolkit.read_text(), re.S)
    sticky = [
        name for text, name in errors if re.search(ENDS_THE_CONTEXT, re.sub(r"[\s*]+", " ", text))
    ]
    lists = [f"-DTW_FUNCTIONS={functions}", f"-DTW_STICKY_ERRORS={','.join(sticky)}"]
    command = ["clang++-22", "-std=c++20", "-fsyntax-only", "-I", folder, "-I", ROOT, *lists]
    command += ["-isystem", toolkit.parent, CHECK]
    return subprocess.run(command, capture_output=True, text=True).stderr


def test_the_declarations_match_the_toolkits(toolkit, tmp_path):
    assert complaints(HEADER, toolkit, tmp_path) == ""


def test_each_kind_of_mistake_is_found(toolkit, tmp_path):
    mistakes = {
        "SplitCompile = 34": "SplitCompile = 33",
        "  case ExternalDevice:\n": "",
        "fromPort = 1, toPort = 0": "toPort = 0, fromPort = 1",
        "cuMemFree_v2, Address address": "cuMemFree_v2, unsigned address",
        "cuGraphLaunch, GraphExec exec,": "cuGraphLaunch, Graph exec,",
    }
    header = HEADER
    for right, wrong in mistakes.items():
        header = header.replace(right, wrong)
    text = complaints(header, toolkit, tmp_path)
    for name in "SplitCompile", "isSticky", "fromPort", "cuMemFree_v2", "cuGraphLaunch":
        assert re.search(f"static assertion failed.*{name}", text), name


def test_every_constant_type_and_field_has_an_assertion():
    code = re.sub("//.*", "", HEADER).partition('extern "C"')[0]
    names = {*re.findall(r"(\w+) = ", code), *re.findall(r"(?:enum|struct) (\w+) [:{]", code)}
    for body in re.findall(r"^struct [^{]*{(.*?)^};", code, re.S | re.M):
        names.update(re.findall(r"(\w+)(?:{})?[;,] ?(?!\d)", re.sub(r"<.*>| = \w+", "", body)))
    assert {"Success", "fillWithZeros", "LaunchConfig", "attributeCount"} <= names
    assert names - set(re.findall(r"\w+", CHECK.read_text())) == set()
