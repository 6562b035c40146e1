"""The benchmark's command line. Nothing here depends on how fast anything is."""

import json
import subprocess
import sys

import pytest

from bench import ROOT
from bench.__main__ import main, split_suite
from bench.suites import SUITES


def bench(*words):
    return subprocess.check_output([sys.executable, "-m", "bench", *words], cwd=ROOT, text=True)


def test_command_times_a_row(tmp_path):
    row, output = "attention-12x512x64-full-mask", tmp_path / "results.json"
    assert row in bench(row, "--peer", "onnxruntime", "--json", output, "--quick")
    (result,) = json.loads(output.read_text())["rows"]
    assert result["ratio"] == result["rivals"]["onnxruntime"]["ratio"] > 0
    assert result["flops"] == 4 * 12 * 512 * 512 * 64
    assert result["bytes"] == 4 * (4 * 12 * 512 * 64 + 512 * 512)


def test_help_lists_the_suites_and_the_rows():
    assert {*SUITES, "minilm-1x16", "load-bert-base"} <= set(bench("--help").split())


@pytest.mark.parametrize(
    ("line", "suite", "rest"),
    [("fused --quick", "cpu", "fused --quick"), ("--verify resnet", "verify", "resnet")],
)
def test_line_may_name_no_suite(line, suite, rest):
    assert split_suite(line.split()) == split_suite([suite, *rest.split()]) == (suite, rest.split())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nonesuch", "no row has 'nonesuch' in its name"),
        ("--threads 0", "must be at least 1"),
        ("--against docs", "docs is not a build"),
        ("fused --publish", "--publish needs all rows"),
        ("tensor-cores --quick --publish", "--publish needs all rows"),
        ("scaling --nodes 10 --publish", "--publish needs all rows"),
    ],
)
def test_bad_line_is_refused(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert message in capsys.readouterr().err


def test_gpu_suites_load_without_any_peer():
    peers = ["onnxruntime", "openvino", "torch", "transformers", "matplotlib"]
    script = f"""
import sys
sys.modules.update(dict.fromkeys({peers}))
import bench.__main__, bench.suites.calls, bench.suites.gpu, bench.suites.tensor_cores"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
