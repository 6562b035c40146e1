"""All that the manual links to or names exists: files, headings and source paths."""

import collections
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "bench" / "README.md", *MANUAL]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))

FENCED = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\((?!\w+://)([^)#]*)(?:#([^)]*))?\)")
SOURCE_PATH = re.compile(
    r"(?<![\w./-])(?:bench|codegen|docs|examples|include|ir|passes|runtime|test|tools)/[\w./*-]*[\w*]"
)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them: a repeated heading gets a number."""
    seen = collections.Counter()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def links(page):
    for path, anchor in LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page))):
        yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_links_lead_somewhere(page):
    broken = [
        (str(target), anchor)
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


@each_page
def test_source_paths_exist(page):
    paths = SOURCE_PATH.findall(LINK.sub("]", page.read_text()))
    in_the_tree = [path for path in paths if not path.endswith(".inc")]  # The build makes those.
    assert [path for path in in_the_tree if not any(ROOT.glob(path))] == []


def test_the_readme_lists_every_page():
    assert set(MANUAL) - {target for target, _ in links(ROOT / "README.md")} == set()


def test_the_pages_that_the_sources_name_exist():
    command = ["git", "grep", "-hoE", r"\bdocs/[a-z-]+\.md"]
    named = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert {ROOT / name for name in named} - set(MANUAL) == set()
