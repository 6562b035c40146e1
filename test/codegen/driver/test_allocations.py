"""A compiled model's calls, with the C library's allocator counted."""

import subprocess
from pathlib import Path

import tenweld

ROOT = Path(__file__).parents[3]
LIBRARIES = Path(tenweld.__file__).parents[2] / "lib"


def test_only_the_first_call_allocates(tmp_path):
    source, program = Path(__file__).with_name("count_allocations.c"), tmp_path / "count"
    linking = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-ltenweld", "-o", program]
    subprocess.run(["cc", f"-I{ROOT / 'include'}", source, *linking], check=True)
    counts = subprocess.check_output([program, ROOT / "examples" / "encoder.onnx"]).split()
    first, *later = map(int, counts)
    assert first > 0
    assert later == [0, 0, 0]
