"""The tenweld command on ONNX models: its files, its errors and its exit statuses."""

import json
import re

import numpy as np
import pytest

from commands import cli

IDS = "--input=ids=[[3, 999]]"
SCALE = "--input=scale=[2, 2, 2, 2, 2, 2, 2, 2]"


def test_bench_writes_json_and_a_trace(embedding, tmp_path):
    trace = tmp_path / "trace.json"
    report = json.loads(cli("bench", embedding, "--seconds=0", "--json", "--trace", trace))
    assert report["best_seconds"] <= report["median_seconds"] <= report["p90_seconds"]
    assert sum(kernel["launches"] for kernel in report["kernels"]) == report["launches"]
    for kernel in report["kernels"]:
        rate = kernel["bytes"] / kernel["seconds"]
        assert kernel["nodes"]
        assert kernel["share_of_ceiling"] * report["ceilings"]["bytes_per_second"] == (
            pytest.approx(rate)
        )

    events = json.loads(trace.read_text())["traceEvents"]
    assert len(events) == report["launches"]
    end = 0
    for event in events:
        assert (event["ph"], event["ts"]) == ("X", pytest.approx(end))
        assert event["dur"] == pytest.approx(1e6 * event["args"]["seconds"], abs=1e-3)
        end += event["dur"]


def test_run_writes_each_output(embedding, table, tmp_path):
    folder = tmp_path / "new" / "folder"
    cli("run", embedding, IDS, SCALE, "--output-dir", folder)
    np.testing.assert_array_equal(np.load(folder / "rows.npy"), table[[[3, 999]]], strict=True)
    np.testing.assert_array_equal(np.load(folder / "scaled.npy"), 2 * table[[[3, 999]]])


def test_output_names_become_distinct_files_in_the_folder(tmp_path):
    files = {
        "a/b": "a_b-2",
        "a_b": "a_b",
        "A_B": "A_B-3",
        "../up": "_._up",
        "-o": "_o",
        "x" * 300: "x" * 200,
    }
    numbers = range(len(files))
    model = tmp_path / "model.mlir"
    model.write_text(
        "tw.graph() {\n"
        + "".join(f"%{n} = tw.constant i32 = {n}\n" for n in numbers)
        + f"tw.output {json.dumps(list(files))} {', '.join(f'%{n}' for n in numbers)}"
        + f" : {', '.join('i32' for _ in numbers)}\n}}"
    )
    cli("run", model, "--output-dir", tmp_path / "out")
    written = {path.stem: np.load(path).item() for path in (tmp_path / "out").iterdir()}
    assert written == dict(zip(files.values(), numbers, strict=True))


@pytest.mark.parametrize("stage", ["graph", "kernels"])
def test_emitted_text_runs_from_another_folder(stage, embedding, table, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    cli("compile", embedding.name, "--emit", stage, "-o", "other/text.mlir", cwd=tmp_path)
    assert re.search(r'embedding.onnx" at \d+', (other / "text.mlir").read_text())
    cli("run", "text.mlir", IDS, SCALE, "--output-dir", ".", cwd=other)
    np.testing.assert_array_equal(np.load(other / "scaled.npy"), 2 * table[[[3, 999]]])


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        (["--emit=graph", "--dim=batch=3"], r"i64\[3, seq\]"),
        (["--emit=kernels"], r"tw\.launch"),
        (["--emit=llvm"], r"define .*void @"),
        (["--emit=asm", "--arch=x86-64-v4"], r"vmulps"),
    ],
)
def test_compile_prints_the_stage(options, pattern, embedding):
    assert re.search(pattern, cli("compile", embedding, *options, "-o", "-"))


def test_an_input_that_decides_a_shape(reshape):
    inputs = ["--input=x=[1, 2, 3, 4, 5, 6]", "--input=shape=[3, -1]"]
    assert cli("run", reshape, *inputs) == "y: f32[3, 2] = [[1, 2], [3, 4], [5, 6]]\n"
    assert "y: f32[3, 2] agrees" in cli("check", reshape, *inputs)


def test_an_input_that_decides_an_axis(summing, tmp_path):
    command = ["compile", summing, "--emit=graph", "-o", "-"]
    assert re.search(r'"axes".*--bind', cli(*command, status=1))
    np.save(tmp_path / "axes.npy", np.array([1]))
    assert "f32[2, 1]" in cli(*command, "--bind=axes=axes.npy", cwd=tmp_path)


@pytest.mark.parametrize("target", ["external.onnx", "link", "weights.bin"])
def test_compile_never_overwrites_the_model(target, external_embedding, tmp_path):
    (tmp_path / "link").symlink_to(external_embedding)
    before = (tmp_path / target).read_bytes()
    command = ["compile", external_embedding, "--emit=graph", "-o", target]
    assert "would overwrite the model" in cli(*command, status=2, cwd=tmp_path)
    assert (tmp_path / target).read_bytes() == before


@pytest.mark.parametrize("command", ["run", "check", "bench", "compile --emit=graph -o -"])
def test_all_unsupported_nodes_are_listed(command, unsupported):
    path, patterns = unsupported
    error = cli(*command.split(), path, status=1)
    assert all(re.search(pattern, error) for pattern in patterns), error
    assert '"fine"' not in error


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([IDS], 'missing input "scale"'),
        ([IDS, SCALE, "--input=mask=[1]"], 'unknown input "mask".*"ids", "scale"'),
        (["--input=ids=floats.npy", SCALE], r'"ids" has the wrong type: expected i64.* got f64'),
        (["--input=ids=[1]", SCALE], '"ids" has the wrong rank'),
        ([IDS, "--input=scale=[1, 2]"], r'"scale" has the wrong shape.*f32\[8\].*f32\[2\]'),
        (["--input=ids=[[1, 1000]]", SCALE], '"embeddings/Gather".*index 1000'),
        (["--input=ids=absent.npy", SCALE], "cannot read absent.npy: No such file"),
    ],
)
def test_bad_inputs_are_refused(inputs, message, embedding, tmp_path):
    np.save(tmp_path / "floats.npy", np.ones((1, 2)))
    error = cli("run", embedding, *inputs, "--output-dir=out", status=1, cwd=tmp_path)
    assert re.search(message, error), error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "Usage: tenweld"),
        ("walk MODEL", 2, 'unknown command "walk"\n'),
        ("chekc MODEL", 2, 'unknown command "chekc"; did you mean "check"?'),
        ("run MODEL --thread=1", 2, 'unknown option "--thread"; did you mean "--threads"?'),
        ("run MODEL other", 2, 'the argument "other" was not expected'),
        ("run MODEL --input scales=1", 1, 'did you mean "scale"?'),
        (f"run MODEL --size batch={2**58}", 1, "its size overflows"),
        (f"run MODEL --size batch={2**54}", 1, "out of memory: could not allocate"),
        ("run MODEL --dim Batch=1", 2, 'did you mean "batch"?'),
        ("run MODEL --size bacth=1", 2, 'did you mean "batch"?'),
        ("run MODEL --disable tiles", 2, 'did you mean "tile"?'),
        ("compile MODEL --emit kernel -o -", 2, 'did you mean "kernels"?'),
        ("rn MODEL", 2, 'did you mean "run"?'),
        ("run MODEL --device opnecl:1", 2, 'or auto; did you mean "opencl"?'),
        ("run MODEL --device cuda:x", 2, "or auto\n"),
        ("run model.twm --device CUDA", 2, 'did you mean "cuda"?'),
        ("run MODEL --arch x86_64-v3", 2, 'did you mean "x86-64-v3"?'),
        ("compile MODEL --device cuda --arch sm90 -o x", 2, 'did you mean "sm_90"?'),
        ("compile MODEL --arch sm_90 -o x", 2, '"sm_90" needs the device cuda'),
        ("run MODEL --precision fp16", 2, 'did you mean "f16"?'),
        ("--json run MODEL", 2, 'the option "--json" belongs after the command'),
        ("run MODEL --seed 1.5", 2, "--seed: expected a whole number, not 1.5"),
        ("run MODEL --disable tiles --disable fuse", 2, 'unknown optimisation "tiles"'),
        ("compile MODEL --emit graph -o - --json", 2, "--json takes standard output"),
        ("run", 2, "MODEL is required"),
        ("run MODEL --input ids", 2, "--input: expected NAME=VALUE, not 'ids'"),
        ("run MODEL --dim batch=-1", 2, "--dim batch=-1: expected NAME=N"),
        ("run MODEL --dim batch=1 --dim batch=2", 2, '--dim names "batch" twice'),
        ("run MODEL --dim length=1", 2, '"length"'),
        ("run MODEL --threads=-1", 2, "--threads: expected a number of at least 1"),
        ("run MODEL --device tpu", 2, '"tpu"'),
        ("run MODEL --arch arm", 2, '"arm"'),
        ("check MODEL --size length=1", 2, 'no free dimension "length"; they have "batch", "seq"'),
        ("check MODEL --size seq=3 --input ids=[[1]]", 2, "--size seq=3 contradicts an input"),
        ("check MODEL --rtol nan", 2, "--rtol: expected a number of at least 0"),
        ("compile MODEL -o -", 2, "a .twm file is not text"),
        ("compile MODEL --emit graph -o absent/x", 1, "cannot write absent/x: No such file"),
        ("compile MODEL --emit graph -o .", 1, "cannot write .: Is a directory"),
        ("run absent.onnx", 1, "cannot read absent.onnx: No such file"),
    ],
)
def test_wrong_arguments(arguments, status, message, embedding, tmp_path):
    words = arguments.replace("MODEL", embedding.name).split()
    assert message in cli(*words, status=status, cwd=tmp_path)


@pytest.mark.parametrize("command", ["compile", "run", "check", "bench", "explain"])
def test_help_has_examples(command):
    assert f"Examples:\n  tenweld {command} model.onnx" in cli(command, "--help")
    assert cli("help", command) == cli(command, "--help")


def test_a_trace_never_overwrites_the_model(embedding):
    before = embedding.read_bytes()
    assert "must end in .json" in cli("bench", embedding, "--trace", embedding, status=2)
    assert embedding.read_bytes() == before


@pytest.mark.parametrize("name", ["a.onnx", "a.mlir", "a.twm", "a.npy", "a.npz"])
def test_a_git_lfs_pointer_is_named(name, embedding, tmp_path):
    path = tmp_path / name
    path.write_text("version https://git-lfs.github.com/spec/v1\nsize 12345\n")
    arguments = [embedding, f"--input=ids={path}"] if ".np" in name else [path]
    assert "is a Git LFS pointer; fetch it" in cli("run", *arguments, status=1)


def test_an_empty_npz_gives_no_inputs(embedding, tmp_path):
    np.savez(tmp_path / "empty.npz")
    expected = cli("run", embedding, IDS, SCALE)
    assert cli("run", embedding, IDS, SCALE, "--input", tmp_path / "empty.npz") == expected


def test_help_on_a_mistyped_command():
    assert 'did you mean "explain"?' in cli("help", "explian", status=2)
