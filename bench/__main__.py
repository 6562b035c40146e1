"""The benchmark's command line: `python -m bench [SUITE] [OPTION...]`."""

import argparse
import os
import sys
from importlib import import_module

from bench.harness.report import Report
from bench.suites import DEFAULT, SUITES

# Any other option would leave rows out of the published tables, or change their method.
ALLOWED_WITH_PUBLISH = {"publish", "threads", "json", "gpu"}


def split_suite(words: list[str]) -> tuple[str, list[str]]:
    """The suite that a command line names, and the rest of the line."""
    if words and words[0] in SUITES:
        return words[0], words[1:]
    if "--verify" in words:
        return "verify", [word for word in words if word != "--verify"]
    return DEFAULT, words


def main(words: list[str]) -> int:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    name, words = split_suite(words)
    suite = import_module(f"bench.suites.{name.replace('-', '_')}")
    parser = argparse.ArgumentParser(
        prog=f"./dev bench {name}",
        description=suite.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if name == DEFAULT:
        listed = "".join(f"  {each:14}{summary}\n" for each, summary in SUITES.items())
        parser.usage = "./dev bench [SUITE] [OPTION...]"
        parser.description = f"suites, each with its own --help:\n{listed}\n{suite.__doc__}"
    suite.add_options(parser)
    parser.add_argument(
        "--publish", action="store_true", help="rewrite the suite's part of docs/benchmarks.md"
    )
    args = parser.parse_args(words)
    changed = {
        option for option, value in vars(args).items() if value != parser.get_default(option)
    }
    if args.publish and changed - ALLOWED_WITH_PUBLISH:
        parser.error("--publish needs all rows and peers at their best, timed in full")

    report = Report()
    suite.run(args, report)
    if args.publish and not report.failed:
        report.publish()
    return 1 if report.failed or report.missed_target else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
