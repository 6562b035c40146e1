"""The installed libraries: what they export, need and weigh, and how they share a process."""

import re
from pathlib import Path

import pytest

from installed import SOURCES, output_of

ROOT = Path(__file__).resolve().parents[3]
SYSTEM_LIBRARIES = {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-x86-64"}
RUNTIME_HEADERS = ["runtime.h", "generate.h", "opencl.h"]
COMPILER_HEADERS = ["compiler.h", "graph.h", "gradient.h", "elementwise.h"]


def declared_in(installation, *headers):
    text = "".join((installation.prefix / "include/tenweld" / each).read_text() for each in headers)
    return set(re.findall(r"^TW_API [^(;]*?(\w+)\(", text, re.MULTILINE))


def needed_by(library):
    return set(re.findall(r"NEEDED.*\[(.*?)\.so", output_of("readelf", "--dynamic", library)))


@pytest.mark.parametrize(
    ("name", "table", "headers"),
    [
        ("libtenweld_runtime.a", "--extern-only", RUNTIME_HEADERS),
        ("libtenweld_runtime.so", "--dynamic", RUNTIME_HEADERS),
        ("libtenweld.so", "--dynamic", RUNTIME_HEADERS + COMPILER_HEADERS),
    ],
)
def test_exports_exactly_the_c_api(installation, name, table, headers):
    library = installation.libraries / name
    symbols = output_of("nm", table, "--defined-only", "--format=just-symbols", library).split()
    assert "tw_model_run" in symbols
    assert set(symbols) == declared_in(installation, *headers)


def test_needs_only_the_systems_libraries(installation):
    assert "libc" in needed_by(installation.libraries / "libtenweld_runtime.so")
    assert needed_by(installation.libraries / "libtenweld_runtime.so") <= SYSTEM_LIBRARIES
    assert needed_by(installation.libraries / "libtenweld.so") <= SYSTEM_LIBRARIES | {"libz"}


@pytest.mark.parametrize("name", ["libtenweld_runtime.a", "libtenweld_runtime.so"])
def test_runtime_is_under_two_megabytes(installation, name, tmp_path):
    output_of("strip", "--strip-unneeded", installation.libraries / name, "-o", tmp_path / name)
    assert (tmp_path / name).stat().st_size < 2_000_000


def link_statically(installation, *arguments):
    flags = installation.pkg_config("--cflags", "--libs", "--static", "tenweld_runtime")
    flags[flags.index("-ltenweld_runtime")] = "-l:libtenweld_runtime.a"
    output_of("cc", *arguments, *flags)


def test_static_runtime_ignores_a_hosts_own_fmt_and_xxhash(installation, tmp_path):
    """The host defines each of their functions that the runtime holds, and as one that traps."""
    archive = installation.libraries / "libtenweld_runtime.a"
    functions = re.findall(r" [tTW] (\w*(?:3fmt|XXH)\w*)$", output_of("nm", archive), re.MULTILINE)
    assert any("vformat" in name for name in functions)
    host = tmp_path / "host.c"
    host.write_text(
        "".join(f"void {name}(void) {{ __builtin_trap(); }}\n" for name in {*functions})
    )
    link_statically(installation, SOURCES / "run_model.c", host, "-o", tmp_path / "host")

    model = tmp_path / "model.twm"
    output_of("tenweld", "compile", ROOT / "examples/rms_norm.mlir", "-o", model)
    output_of(tmp_path / "host", model, input="")
    with pytest.raises(AssertionError, match=r"absent\.twm.*No such file"):
        output_of(tmp_path / "host", tmp_path / "absent.twm")


@pytest.mark.parametrize("name", ["libtenweld_runtime.so", "libtenweld.so", "plugin.so"])
def test_workers_survive_dlclose_and_are_reused(installation, name, tmp_path):
    library = installation.libraries / name
    if name == "plugin.so":
        library = tmp_path / name
        link_statically(installation, "-shared", "-Wl,-u,tw_measure_ceilings", "-o", library)
    flags = installation.pkg_config("--cflags", "tenweld")
    output_of("cc", SOURCES / "unload.c", *flags, "-o", tmp_path / "unload")
    assert output_of(tmp_path / "unload", library) == "3\n"


def test_installed_files_name_neither_the_build_nor_their_first_place(installation, build_folder):
    files = [*installation.prefix.rglob("*.cmake"), *installation.prefix.rglob("*.pc")]
    assert len(files) > 2
    for file in files:
        for place in (ROOT, build_folder, installation.prefix.parent):
            assert str(place) not in file.read_text(), file


def test_many_threads_get_the_bits_of_one(tmp_path):
    model = tmp_path / "model.twm"
    output_of("tenweld", "compile", ROOT / "test/models/Inputs/tiny-bert.onnx", "-o", model)
    assert output_of("tenweld-many-threads", model) == f"{model}: the same bits\n"


@pytest.mark.parametrize("name", ["LICENSE", "NOTICE"])
def test_the_licences_are_installed(name, installation):
    assert (installation.prefix / "share/doc/tenweld" / name).read_text() == (
        ROOT / name
    ).read_text()
