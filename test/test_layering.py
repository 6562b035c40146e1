"""The shape of the source tree: what the top level holds, and which way includes point."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

# What each part may include besides itself and the libraries that all may use.
MAY_INCLUDE = {
    "include": set(),
    "runtime": {"include"},
    "ir": {"llvm"},
    "passes": {"llvm", "ir"},
    "codegen": {"llvm", "ir", "passes", "runtime", "include"},
    "tools": {"llvm", "ir", "passes", "runtime", "include", "codegen"},
}
FOLDERS = {*MAY_INCLUDE, "bench", "docs", "examples", "test"}
FILES = {"CHANGELOG.md", "CMakeLists.txt", "LICENSE", "NOTICE", "README.md", "dev"}
CONFIGURATION = re.compile(r"\..*|.*\.(toml|ini)|requirements.*\.txt")

INCLUDE = re.compile(r'^\s*#?\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@pytest.fixture(scope="module")
def files():
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [Path(name) for name in names if (ROOT / name).exists()]


def part_of(header, includer):
    """The part that a header belongs to, or None if it is some other library's."""
    if (ROOT / includer.parent / header).is_file():
        header = os.path.normpath(includer.parent / header)
    first = Path(header).parts[0]
    if re.fullmatch(r"(llvm|mlir)(-c)?", first):
        return "llvm"
    if first == "tenweld":
        return "include"
    return first if first in FOLDERS else None


@pytest.mark.parametrize("part", MAY_INCLUDE)
def test_includes_point_one_way(files, part):
    includes = [
        (str(file), header)
        for file in files
        if file.parts[0] == part and file.suffix in {".c", ".cpp", ".h", ".hpp", ".inc", ".td"}
        for header in INCLUDE.findall((ROOT / file).read_text())
    ]
    assert includes
    allowed = {None, part, *MAY_INCLUDE[part]}
    assert [each for each in includes if part_of(each[1], Path(each[0])) not in allowed] == []


def test_top_level_holds_only_the_parts_and_configuration(files):
    names = {file.parts[0] for file in files}
    assert {name for name in names if not CONFIGURATION.fullmatch(name)} == FOLDERS | FILES


def test_public_headers_are_in_one_folder(files):
    assert {file.parts[1] for file in files if file.parts[0] == "include"} == {"tenweld"}
