"""`--emit object`: models that are linked into a program."""

import os
import struct
import subprocess
from pathlib import Path

import pytest

from commands import cli

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("TENWELD_BUILD_DIR", ROOT / "build"))

PROGRAM = r"""
#include "3-times.h"
#include "plus.h"
#include <stdio.h>

static bool give(void *user, size_t index, const tw_tensor *output, size_t bytes, void **data) {
  *data = user;
  return index == 0 && output && bytes == sizeof(float);
}

static float run(tw_model *model, float x) {
  int64_t shape[] = {1};
  tw_tensor input = {NULL, TW_F32, 1, shape, &x};
  float y = 0;
  return tw_model_run(model, &input, 1, give, &y) ? -1 : y;
}

int main(void) {
  tw_model *times, *plus;
  if (model_3_times_load(NULL, &times) || add_load(NULL, &plus))
    return 1;
  printf("%g %g %s", run(times, 5), run(plus, 5), tw_model_output(plus, 0)->name);
  return 0;
}
"""


def write_model(path, function, output="y"):
    path.write_text(
        f"""tw.graph(%x: f32[n]) {{
          %c = tw.constant f32 = 3.0
          %y = tw.map {function} %x, %c : f32[n], f32 -> f32[n]
          tw.output ["{output}"] %y : f32[n]
        }}"""
    )
    return path


def test_two_models_in_one_program(tmp_path):
    times = write_model(tmp_path / "times.mlir", "mul")
    plus = write_model(tmp_path / "plus.mlir", "add", r"*/ /* ??/\n#error \\")
    cli("compile", times, "--emit=object", "-o", tmp_path / "3-times.o")
    cli("compile", plus, "--emit=object", "--prefix=add", "-o", tmp_path / "plus.o")
    (tmp_path / "main.c").write_text(PROGRAM)

    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT}/include"]
    runtime = [BUILD / "lib" / "libtenweld_runtime.a", "-lstdc++", "-lm", "-Wl,--fatal-warnings"]
    for command in [
        ["cc", "-std=c99", *strict, "main.c", "3-times.o", "plus.o", *runtime],
        ["c++", "-fsyntax-only", "-xc++", *strict, "main.c"],
    ]:
        subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a.out", text=True) == "15 8 */ /* ??/\n#error \\"


def test_object_is_for_the_processor_of_its_code(tmp_path):
    command = ["compile", write_model(tmp_path / "m.mlir", "mul"), "--emit=object", "-om.o"]
    cli(*command, "--arch=aarch64", cwd=tmp_path)
    em_aarch64 = 183
    assert struct.unpack_from("<H", (tmp_path / "m.o").read_bytes(), 18) == (em_aarch64,)
    assert "not for both" in cli(*command, "--arch=aarch64,x86-64-v2", cwd=tmp_path, status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--emit=object", "-om.o", "--prefix=a;b"], 'the prefix "a;b" must be a C identifier'),
        (["--emit=object", "-om.o", "--prefix=tw"], "not with Tenweld's own tw_"),
        (["--emit=object", "-om.h"], "-o needs a name such as model.o"),
        (["-om.twm", "--prefix=m"], "--prefix needs --emit object"),
    ],
)
def test_wrong_usage(arguments, message, lookup, tmp_path):
    assert message in cli("compile", lookup.path, *arguments, cwd=tmp_path, status=2)
    assert not list(tmp_path.iterdir())
