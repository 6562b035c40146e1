"""The table writer. A suite prints Markdown, and `--publish` puts them in docs/."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import tenweld
from bench import ROOT, BenchError

RESULTS_PAGE = ROOT / "docs" / "benchmarks.md"
# The title of a column that is printed but not published.
DETAILS = "Details"

# Each column's title, and the least width that it is printed with.
Columns = Mapping[str, int]
# A line of a table, by the columns' titles. A column that it lacks is left empty.
Cells = Mapping[str, str]


def table_lines(columns: Columns, lines: Iterable[Cells]) -> Iterator[str]:
    """Takes one line at a time, so that a long run shows its progress."""
    sides = dict.fromkeys(columns, ">") | {next(iter(columns)): "<", DETAILS: "<"}
    header = {title: title for title in columns}
    rule = {title: "---" if side == "<" else "--:" for title, side in sides.items()}
    for cells in itertools.chain([header, rule], lines):
        padded = (f"{cells.get(title, ''):{sides[title]}{columns[title]}}" for title in columns)
        yield f"| {' | '.join(padded)} |"


def widest(texts: Iterable[str]) -> int:
    return max(map(len, texts))


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.{2 if seconds < 1e-5 else 1}f} µs"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def megabytes(count: float) -> str:
    return f"{count / 1e6:.0f} MB"


def times(target: float | None) -> str:
    return f"{target:g}×" if target else ""


def misses(ratio: float, target: float | None) -> bool:
    """A row with no target should at least be as fast as its peer."""
    return ratio < (target or 1)


def limited(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text}, missed**"


def judged(ratio: float, target: float | None = None) -> str:
    text = f"{ratio:.2f}×"
    return f"**{text}{', missed' if target else ''}**" if misses(ratio, target) else text


class Report:
    """What a suite has to say. It is printed at once, and kept for `publish`."""

    def __init__(self) -> None:
        # The paragraphs and tables under each heading of each page.
        self.sections: dict[tuple[Path, str], list[str]] = {}
        self.blocks: list[str] = []
        # Each row that has no result, and why. Nothing is published if there are any.
        self.failed: dict[str, str] = {}
        # A suite sets this to exit with 1, though its figures can be published.
        self.missed_target = False
        # What is printed after the table that is being written. It is not published.
        self.remarks: list[str] = []

    def section(self, title: str, page: Path = RESULTS_PAGE) -> None:
        self.blocks = self.sections[page, title] = []
        print(f"## {title}\n", flush=True)

    def text(self, paragraph: str) -> None:
        self.blocks.append(paragraph)
        print(f"{paragraph}\n", flush=True)

    def table(self, columns: Columns, rows: Iterable[tuple[str, Iterable[Cells]]]) -> None:
        """A row is a name, for the first column, and lines. An error in those fails that row."""
        first = next(iter(columns))

        def lines() -> Iterator[Cells]:
            for row, own_lines in rows:
                try:
                    for index, cells in enumerate(own_lines):
                        yield {first: "" if index else row, **cells}
                except (BenchError, tenweld.Error) as error:
                    self.fail(row, error)
                    yield {first: f"{row} FAILED"}

        shown, kept = itertools.tee(lines())
        padded = {title: max(width, len(title)) for title, width in columns.items()}
        for line in table_lines(padded, shown):
            print(line, flush=True)
        print(*(f"\n{remark}" for remark in self.remarks), "", sep="\n", flush=True)
        self.remarks.clear()
        published = {title: 0 for title in columns if title != DETAILS}
        self.blocks.append("\n".join(table_lines(published, kept)))

    def fail(self, row: str, error: object) -> None:
        self.failed[row] = str(error)
        self.remarks.append(f"{row} FAILED: {error}")

    def publish(self) -> None:
        """Replaces each section of a page by its new text, or adds it at the page's end."""
        for (page, title), blocks in self.sections.items():
            section = "\n\n".join([f"## {title}", *blocks]) + "\n"
            text = page.read_text()
            old = re.search(rf"(?ms)^## {re.escape(title)}\n.*?(?=^\n## |\Z)", text)
            page.write_text(text.replace(old[0], section) if old else f"{text}\n{section}")
