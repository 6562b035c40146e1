"""The wheel and the archive, installed outside the checkout and used without LLVM.

Some tests need the environments that `./dev setup` installs with micromamba.
"""

import importlib.metadata
import os
import re
import signal
import subprocess
import sys
import time
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import tenweld
from installed import (
    ENCODER,
    SOURCES,
    Installation,
    Runner,
    assert_shows_the_ends,
    encoded,
    output_of,
    pattern,
    require,
)

UBUNTU_22_GLIBC = 35
ROOT = Path(__file__).resolve().parents[3]
ONE_PROCESS = Path(__file__).parent / "Inputs/one_process.py"
PYTORCH, PACKAGING = ROOT / ".venv-torch", ROOT / ".venv-packages"


@pytest.fixture(scope="module")
def wheel(build_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    script = ROOT / "tools/packages/make_wheel.py"
    output_of(sys.executable, script, build_folder, folder, "--level=0")
    (path,) = folder.iterdir()
    return path


class Environment:
    """A new virtual environment with a wheel, and with links to what that says it needs."""

    def __init__(self, wheel, folder):
        venv.create(folder / "venv", symlinks=True)
        self.python, self.command = folder / "venv/bin/python", folder / "venv/bin/tenweld"
        (self.packages,) = folder.glob("venv/lib/python*/site-packages")
        self.library = self.packages / "tenweld/libtenweld_bundle.so"
        pip = [sys.executable, "-I", "-m", "pip", "--python", self.python]
        output_of(*pip, "install", "--no-index", "--no-deps", "--no-compile", wheel, env={})

        links = folder / "dependencies"
        links.mkdir()
        (self.packages / "dependencies.pth").write_text(f"{links}\n")
        (installed,) = importlib.metadata.distributions(path=[str(self.packages)])
        for requirement in installed.requires:
            dependency = importlib.metadata.distribution(Requirement(requirement).name)
            for name in {file.parts[0] for file in dependency.files} - {".."}:
                (links / name).symlink_to(dependency.locate_file(name))


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    # Scripts must cope with the space.
    return Environment(wheel, tmp_path_factory.mktemp("new environment"))


@pytest.fixture
def alone(build_folder, tmp_path):
    """Runs a command with no PATH, and checks the dynamic loader's log of what it loads."""

    def run(*command, loads=None, peers=sys.prefix, **variables):
        variables.update(PATH="/nonexistent", TENWELD_CACHE_MB="0")
        variables.update(LD_DEBUG="libs", LD_DEBUG_OUTPUT=tmp_path / "loader")
        text = output_of(*command, cwd=tmp_path, env=variables)
        loaded = set()
        for log in tmp_path.glob("loader.*"):
            names = re.findall(r"calling init: (/.*)", log.read_text())
            loaded.update(Path(name).resolve() for name in names)
            log.unlink()
        assert "libc.so.6" in {path.name for path in loaded}
        ours = {path for path in loaded if path.name.startswith("libtenweld")}
        assert ours == ({loads.resolve()} if loads else set())
        # NumPy and the peers are in a virtual environment, which may lie in the checkout.
        for path in (path for path in loaded if not path.is_relative_to(peers)):
            assert not path.is_relative_to(ROOT) and not path.is_relative_to(build_folder)
            assert not re.search(r"/(lib)?(llvm|mlir|zstd|z3)", str(path), re.IGNORECASE)
        return text

    return run


def assert_compiles_and_runs(alone, folder, *command, loads=None):
    np.save(folder / "x.npy", pattern(3, 100, 48))
    alone(*command, "compile", ENCODER, "-o", "model.twm", loads=loads)
    alone(*command, "run", "model.twm", "--input", "x=x.npy", "--output-dir", ".", loads=loads)
    np.testing.assert_allclose(np.load(folder / "y.npy"), encoded(3, 100), atol=1e-4)


def test_wheel_holds_llvm_once_and_stripped(wheel, environment, installation):
    size = sum(file.file_size for file in zipfile.ZipFile(wheel).infolist())
    assert size < 1.1 * (installation.libraries / "libtenweld.so").stat().st_size
    assert ".symtab" not in output_of("readelf", "--sections", environment.library)


def test_wheel_lets_the_interpreter_choose_its_libraries(environment):
    sections = output_of("readelf", "--dynamic", *environment.library.parent.glob("*.so"))
    assert re.findall(r"\((RPATH|RUNPATH)\).*\[(.*)\]", sections) == [("RPATH", "$ORIGIN")]


def test_wheel_is_tagged_for_the_glibc_that_it_needs(wheel, environment):
    versions = output_of("readelf", "--version-info", environment.library)
    needed = max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions)))
    promised = re.fullmatch(rf"tenweld-{tenweld.__version__}-.*-manylinux_2_(\d+)_\w+", wheel.stem)
    assert UBUNTU_22_GLIBC >= int(promised[1]) >= needed


def test_the_stable_abi_serves_a_later_python(build_folder, alone, tmp_path):
    require(PACKAGING.is_dir(), "Python 3.12, which ./dev setup installs")
    script = ROOT / "tools/packages/make_wheel.py"
    output_of(sys.executable, script, build_folder, tmp_path / "dist", "--level=0", "--abi3")
    (wheel,) = (tmp_path / "dist").glob("tenweld-*-cp312-abi3-manylinux*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert [each.name for each in tmp_path.glob("site/tenweld/_native.*so")] == ["_native.abi3.so"]
    np.save(tmp_path / "x.npy", pattern(3, 100, 48))
    program = f"""if True:
        import numpy as np, tenweld
        y = tenweld.compile({str(ENCODER)!r}).run({{"x": np.load("x.npy")}})["y"]
        np.save("y", tenweld.jit(lambda y: -y)(y))"""
    library = tmp_path / "site/tenweld/libtenweld_bundle.so"
    python = PACKAGING / "bin/python"
    alone(python, "-c", program, loads=library, peers=PACKAGING, PYTHONPATH=tmp_path / "site")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), -encoded(3, 100), atol=1e-4)


def test_pytorch_finds_the_wheels_back_end(environment):
    require(PYTORCH.is_dir(), "PyTorch, which ./dev setup installs")
    program = """if True:
        import torch
        print(torch.compile(lambda x: x * 2, backend="tenweld")(torch.ones(1)).item())
        from tenweld.torch import report
        print(report().models)"""
    variables = {"PYTHONPATH": environment.packages, "TENWELD_CACHE_MB": "0"}
    assert output_of(PYTORCH / "bin/python", "-c", program, env=variables) == "2.0\n1\n"


def test_the_portable_runtime_runs_on_glibc_2_28(build_folder, tmp_path):
    prefix = build_folder / "portable/installed"
    require(prefix.is_dir(), "the runtime for glibc 2.28, which ./dev test builds")
    old = PACKAGING / "x86_64-conda-linux-gnu/sysroot"
    runtime = Installation(
        prefix,
        "clang-22",
        f"--sysroot={old}",
        f"--gcc-toolchain={PACKAGING}",
        "--target=x86_64-conda-linux-gnu",
        "-fuse-ld=lld",
        "-static-libgcc",
    )
    program = runtime.build(SOURCES / "run_model.c", tmp_path / "run_model")
    needs = output_of("readelf", "--dynamic", runtime.libraries / "libtenweld_runtime.so")
    assert not re.search(r"libstdc|libgcc", needs)

    tenweld.compile(ENCODER).save(tmp_path / "model.twm")
    loader = old / "lib64/ld-2.28.so", "--inhibit-cache", "--library-path", old / "lib64"
    (y,) = Runner(*loader, program).run(tmp_path / "model.twm", [pattern(3, 100, 48)])
    np.testing.assert_allclose(y, encoded(3, 100), atol=1e-4)


@pytest.mark.parametrize("name", ["LICENSE", "NOTICE"])
def test_wheel_has_the_licences(environment, name):
    (path,) = environment.packages.glob(f"tenweld-*.dist-info/licenses/{name}")
    assert path.read_text() == (ROOT / name).read_text()


def test_wheel_compiles_and_runs_in_python(environment, alone, tmp_path):
    np.save(tmp_path / "x.npy", pattern(3, 100, 48))
    program = f"""if True:
        import numpy as np, tenweld
        np.save("y", tenweld.compile({str(ENCODER)!r}).run({{"x": np.load("x.npy")}})["y"])
        print(tenweld.__file__)"""
    text = alone(environment.python, "-c", program, loads=environment.library)
    assert Path(text.strip()).is_relative_to(environment.packages)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), encoded(3, 100), atol=1e-4)


def test_wheels_command_compiles_and_runs(environment, alone, tmp_path):
    assert_compiles_and_runs(alone, tmp_path, environment.command, loads=environment.library)


def test_python_m_is_the_command(environment):
    command = [environment.python, "-I", "-m", "tenweld", "compil"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert 'unknown command "compil"' in result.stderr


def test_wheels_command_starts_without_numpy(environment):
    variables = {"PYTHONPROFILEIMPORTTIME": "1"}
    command = [environment.command, "--version"]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.stdout == f"tenweld {tenweld.__version__}\n"
    assert "_tenweld_command" in result.stderr
    assert "numpy" not in result.stderr


def test_interrupt_ends_the_wheels_command(environment):
    def heed_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [environment.command, "bench", ENCODER, "--threads=1", "--seconds=120"]
    with subprocess.Popen(command, env={}, preexec_fn=heed_interrupts) as process:
        try:
            maps = Path(f"/proc/{process.pid}/maps")
            while process.poll() is None and environment.library.name not in maps.read_text():
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()


def test_a_closed_pipe_ends_the_wheels_command_quietly(environment):
    reader, writer = os.pipe()
    os.close(reader)
    command = [environment.command, "--help"]
    result = subprocess.run(command, env={}, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")


def test_mypy_sees_the_wheels_types(environment, tmp_path):
    program = "import tenweld._native\ntenweld.load('a.twm', threads='2')\ntenweld._native.absent"
    mypy = [sys.executable, "-I", "-m", "mypy", "--python-executable", environment.python]
    result = subprocess.run(
        [*mypy, "--cache-dir=/dev/null", "-c", program],
        cwd=tmp_path,
        env={},
        capture_output=True,
        text=True,
    )
    first, second = re.findall(r"error: (.*)", result.stdout)
    assert 'Argument "threads" to "load" has incompatible type "str"' in first
    assert 'Module has no attribute "absent"' in second


def test_archives_command_compiles_and_runs(installation, alone, tmp_path):
    assert_compiles_and_runs(alone, tmp_path, installation.prefix / "bin/tenweld")


def test_archives_tenweld_opt_runs_passes(installation, alone):
    opt = installation.prefix / "bin/tenweld-opt"
    assert "tw.kernel" in alone(opt, "--tw-fuse", ROOT / "examples/rms_norm.mlir")


@pytest.fixture(scope="module")
def plugin(installation, tmp_path_factory):
    """A C++ program of the archive, in a form that Python can load."""
    path = tmp_path_factory.mktemp("plugin") / "jit.so"
    flags = [*installation.pkg_config("--cflags", "--libs", "tenweld"), "-shared", "-fPIC"]
    source = ROOT / "examples/jit/jit.cpp"
    rpath = f"-Wl,--disable-new-dtags,-rpath,{installation.libraries}"
    output_of("c++", "-std=c++20", source, *flags, rpath, "-o", path)
    return path


@pytest.mark.parametrize("order", [1, -1], ids=["first", "last"])
@pytest.mark.parametrize("peer", ["onnxruntime", "torch"])
@pytest.mark.parametrize("package", ["wheel", "archive"])
def test_shares_a_process(package, peer, order, alone, request):
    peers = PYTORCH if peer == "torch" else Path(sys.prefix)
    python = peers / "bin/python"
    require(python.exists(), "PyTorch, which ./dev setup installs")
    if package == "wheel":
        environment = request.getfixturevalue("environment")
        engine, library, path = "tenweld", environment.library, environment.packages
    else:
        library = request.getfixturevalue("installation").libraries / "libtenweld.so"
        engine, path = request.getfixturevalue("plugin"), ""
    engines = [engine, peer][::order]
    text = alone(
        python, ONE_PROCESS, ENCODER, *engines, loads=library, peers=peers, PYTHONPATH=path
    )
    runs = 2 if peer == "torch" else 4
    assert_shows_the_ends(text, *runs * [encoded(1, 5), encoded(3, 100)])
