"""No large kernel of the benchmark's sweep leaves most of a GPU idle.

The graphs run in a process with the fake CUDA driver, which counts each launch's groups.
"""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tenweld
from bench.workloads.sweep import FAMILIES
from bench.workloads.sweep.forms import FIXED, NAMED, files_by_form

# What one of an H100's multiprocessors does, without tensor cores.
BYTES_PER_SECOND, FLOPS_PER_SECOND = 5e10, 5e11
# A kernel that has fewer groups must be small: each of them is done in the time of a few launches.
FEWEST_GROUPS, LONGEST_SECONDS = 64, 10e-6


def idle_launches(file, inputs):
    take_log = ctypes.CDLL("libcuda.so.1").fakeTakeLaunchLog
    take_log.restype = ctypes.c_char_p
    model = tenweld.compile(file, "cuda")
    launches = model.profile(inputs).launches
    take_log()
    model.run(inputs)
    log = take_log().decode()
    for launch in launches:
        # A kernel's work is credited to its first stage, for all steps of a loop together.
        stages = re.findall(rf"(?m)^k\d+_{launch.kernel}(?:_variant\d+)?(_finish\d*)? (\d+)$", log)
        if seconds := max(launch.bytes / BYTES_PER_SECOND, launch.flops / FLOPS_PER_SECOND):
            steps = sum(not is_later for is_later, _ in stages)
            groups = max(int(count) for _, count in stages)
            if groups < FEWEST_GROUPS and seconds / steps / groups > LONGEST_SECONDS:
                yield f"{launch.kernel} has {groups} groups for {launch.bytes} bytes"


@pytest.mark.parametrize("family", FAMILIES)
def test_large_kernels_have_groups_enough(family, tmp_path):
    driver = Path(tenweld.__file__).parents[2] / "test" / "fake-cuda"
    if not driver.is_dir():
        pytest.skip("this build has no fake driver")
    environment = {**os.environ, "LD_LIBRARY_PATH": str(driver)}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = [sys.executable, __file__, family, tmp_path]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    failures = []
    for name, row in FAMILIES[sys.argv[1]].items():
        files, inputs = files_by_form(row, Path(sys.argv[2])), row.make_inputs()
        for form in FIXED, NAMED:
            failures += [f"{name}, {form}: {why}" for why in idle_launches(files[form], inputs)]
    sys.exit("\n".join(failures) or None)
