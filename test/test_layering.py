"""The shape of the source tree: what the top level holds, and which way includes point.

Each folder's CMakeLists.txt says what the folder may include. These tests hold the files to that.
"""

import graphlib
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

# What each part may include besides itself and the libraries that all may use.
PARTS = {
    "include": set(),
    "runtime": {"include"},
    "ir": {"llvm"},
    "passes": {"llvm", "ir"},
    "codegen": {"llvm", "ir", "passes", "runtime", "include"},
    "tools": {"llvm", "ir", "passes", "runtime", "include", "codegen"},
}
FOLDERS = {*PARTS, "bench", "docs", "examples", "test"}
FILES = {"CHANGELOG.md", "CMakeLists.txt", "LICENSE", "NOTICE", "README.md", "dev"}
CONFIGURATION = re.compile(r"\..*|.*\.(toml|ini)|requirements.*\.txt")

INCLUDE = re.compile(r'^\s*#?\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
MAY_INCLUDE = re.compile(r"tenweld_folder\(MAY_INCLUDE([a-z/\s]*)")


@pytest.fixture(scope="module")
def files():
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [Path(name) for name in names if (ROOT / name).exists()]


@pytest.fixture(scope="module")
def sources(files):
    suffixes = {".c", ".cpp", ".h", ".hpp", ".inc", ".td"}
    return [file for file in files if file.parts[0] in PARTS and file.suffix in suffixes]


@pytest.fixture(scope="module")
def includes(sources):
    """Pairs of a file and a header that it includes, with the header's path from the root."""
    pairs = []
    for file in sources:
        for header in INCLUDE.findall((ROOT / file).read_text()):
            beside = os.path.normpath(file.parent / header)
            pairs.append((file, Path(beside if (ROOT / beside).is_file() else header)))
    return pairs


@pytest.fixture(scope="module")
def may_include(files):
    """What each folder below a part declares. A part's name stands for all of its folders."""
    folders = [
        file.parent
        for file in files
        if file.name == "CMakeLists.txt" and file.parts[0] in PARTS and len(file.parts) > 2
    ]
    declared = {}
    for folder in folders:
        names = "".join(MAY_INCLUDE.findall((ROOT / folder / "CMakeLists.txt").read_text())).split()
        declared[folder] = {each for each in folders if {str(each), each.parts[0]} & set(names)}
    return declared


def part_of(header):
    """The part that a header belongs to, or None if it is some other library's."""
    first = header.parts[0]
    if re.fullmatch(r"(llvm|mlir)(-c)?", first):
        return "llvm"
    if first == "tenweld":
        return "include"
    return first if first in FOLDERS else None


def folder_of(file, folders):
    return next((parent for parent in file.parents if parent in folders), None)


@pytest.mark.parametrize("part", PARTS)
def test_parts_include_one_way(includes, part):
    own = [(file, header) for file, header in includes if file.parts[0] == part]
    assert own
    assert [each for each in own if part_of(each[1]) not in {None, part, *PARTS[part]}] == []


def test_every_source_is_in_a_folder_that_says_what_it_holds(sources, may_include):
    loose = [file for file in sources if not folder_of(file, may_include)]
    assert [file for file in loose if file.parts[0] != "include"] == []
    for folder in may_include:
        assert (ROOT / folder / "CMakeLists.txt").read_text().startswith("# "), folder


def test_folders_include_only_what_they_declare(includes, may_include):
    crossings = [
        (file, header, owner, used)
        for file, header in includes
        if (owner := folder_of(file, may_include))
        and (used := folder_of(header, may_include)) not in {None, owner}
    ]
    assert crossings
    assert [each[:2] for each in crossings if each[3] not in may_include[each[2]]] == []


def test_python_extension_needs_only_the_public_headers(includes):
    own = [each for each in includes if each[0].is_relative_to("tools/python")]
    assert own
    assert [each for each in own if part_of(each[1]) not in {None, "include", "tools"}] == []


def test_folders_form_no_cycle(may_include):
    assert len(list(graphlib.TopologicalSorter(may_include).static_order())) == len(may_include)


def test_no_two_headers_share_a_name(sources):
    names = Counter(file.name for file in sources if file.suffix == ".h")
    assert [name for name, count in names.items() if count > 1] == []


def test_top_level_holds_only_the_parts_and_configuration(files):
    names = {file.parts[0] for file in files}
    assert {name for name in names if not CONFIGURATION.fullmatch(name)} == FOLDERS | FILES


def test_public_headers_are_in_one_folder(files):
    assert {file.parts[1] for file in files if file.parts[0] == "include"} == {"tenweld"}
