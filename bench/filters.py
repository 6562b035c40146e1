"""Choosing rows on a command line, by parts of their names."""

import argparse
from collections.abc import Collection, Sequence


def add_filters(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    parser.epilog = "rows: " + ", ".join(names)
    parser.add_argument("filters", nargs="*", metavar="ROW", help="part of a name (default: all)")


def matching(
    parser: argparse.ArgumentParser, filters: Sequence[str], names: Collection[str]
) -> list[str]:
    """In their order, and all of them if there are no filters. Exits if a filter finds none."""
    for part in filters:
        if not any(part in name for name in names):
            parser.error(f"no row has '{part}' in its name; --help lists them")
    return [name for name in names if any(part in name for part in filters or [""])]
