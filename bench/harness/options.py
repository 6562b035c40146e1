"""Command-line options that several suites have."""

import argparse
from collections.abc import Collection, Mapping
from typing import Any


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive, default=2, metavar="N", help="default: 2")


def add_rows(
    parser: argparse.ArgumentParser,
    names: Collection[str],
    groups: Mapping[str, Collection[str]] | None = None,
) -> None:
    """Makes `args.rows` the rows that the command's words choose, in the order of `names`."""

    def chosen_by(word: str) -> Collection[str]:
        chosen = (groups or {}).get(word) or [name for name in names if word in name]
        return chosen or parser.error(f"no row has '{word}' in its name; --help lists them")

    class Choose(argparse.Action):
        def __call__(self, _: object, args: Any, words: Any, option: object = None) -> None:
            chosen = {name for word in words for name in chosen_by(word)}
            args.rows = [name for name in names if name in chosen]

    meaning = "part of a name" + (f", or one of {', '.join(groups)}" if groups else "")
    parser.add_argument(
        "rows",
        nargs="*",
        action=Choose,
        default=list(names),
        metavar="ROW",
        help=f"{meaning} (default: all)",
    )
    parser.epilog = "\n  ".join(["rows:", *names])
