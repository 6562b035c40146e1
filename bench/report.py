"""Prints results as tables, a line at a time."""

import platform
import statistics
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import tenweld
from bench.load import LoadResult
from bench.measure import BASELINE, TENWELD, CompileResult, Rival, RunResult, Setup
from bench.tables import COLD_ROWS, LOAD_ROWS, ROWS
from bench.workloads import PLAIN

NAME_WIDTH = max(map(len, [*ROWS, *COLD_ROWS, *LOAD_ROWS]))

LEGEND = """\
A ratio is a rival's time over Tenweld's, so above 1 Tenweld is faster; "best" is the lowest.
"noise" is {twinned}'s ratio to itself. "ceiling" is Tenweld's rate and the measured rate of
multiply-adds or of copying, whichever limits the row."""


def describe_machine(setup: Setup) -> dict[str, Any]:
    fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {name.strip(): value.strip() for name, _, value in fields}
    versions = {TENWELD: tenweld.__version__, "python": platform.python_version()}
    for rival in setup.rivals:
        versions[rival] = str(setup.baseline) if rival == BASELINE else metadata.version(rival)
    return {
        "cpu": f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']})",
        "vectors": [flag for flag in ("avx2", "avx512f") if flag in cpu["flags"].split()],
        "held_to_avx2": setup.avx2,
        "threads": setup.threads,
        "versions": versions,
    }


def print_machine(machine: dict[str, Any]) -> None:
    print(", ".join([machine["cpu"], *machine["vectors"], f"{machine['threads']} threads"]))
    print(", ".join(f"{name} {version}" for name, version in machine["versions"].items()))


def print_line(name: str, cells: Iterable[tuple[str, int]], note: str = "") -> None:
    columns = "".join(text.rjust(width) for text, width in cells)
    print(f"{name:{NAME_WIDTH}}{columns}  {note}".rstrip(), flush=True)


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.2f} ms"


def megabytes(count: float) -> str:
    return f"{count / 1e6:.0f} MB"


def print_legend(setup: Setup) -> None:
    print(f"\n{LEGEND.format(twinned=setup.rivals[0])}")


def print_run_header(title: str, setup: Setup) -> None:
    print()
    rivals = [(rival, 21) for rival in setup.rivals]
    print_line(title, [(TENWELD, 13), *rivals, ("best", 8), ("noise", 7), ("ceiling", 27)])


def versus(rival: Rival | None) -> str:
    return f"{duration(rival.seconds)} {rival.ratio:5.2f}×" if rival else "cannot run it"


def print_mean(ratios: Sequence[float]) -> None:
    if len(ratios) > 1:
        print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}×, lowest {min(ratios):.2f}×")


def print_run(result: RunResult, setup: Setup) -> None:
    unit = "GFLOP/s" if result.limit == "arithmetic" else "GB/s"
    share, top = result.share_of_ceiling, result.ceiling_per_second / 1e9
    ceiling = f"{share * top:.1f} of {top:.0f} {unit} {share:4.0%}"
    cells = [
        (duration(result.seconds), 13),
        *((versus(result.rivals.get(rival)), 21) for rival in setup.rivals),
        (f"{result.ratio:.2f}×", 8),
        (f"{result.noise:.2f}" if result.noise else "", 7),
        (ceiling, 27),
    ]
    forms = [f"{name}: {each.form}" for name, each in result.rivals.items() if each.form != PLAIN]
    print_line(result.row, cells, ", ".join(forms))


def print_compile_header() -> None:
    print("\nFrom cold, in a fresh Python process. The peak is of resident memory.\n")
    print_line("", ((title, 13) for title in ["compile", "first run", "later runs", "peak"]))


def print_compile(result: CompileResult) -> None:
    for label, cost in result.builds.items():
        times = [cost.compile_seconds, cost.first_run_seconds, cost.later_run_seconds]
        cells = [(text, 13) for text in [*map(duration, times), megabytes(cost.peak_bytes)]]
        print_line(result.row, cells, "" if label == TENWELD else label)


def print_load_header() -> None:
    print("\nIn a fresh Python process, with the files in the page cache.\n")
    print_line("", ((title, 13) for title in ["load", "first run"]))


def print_load(result: LoadResult) -> None:
    for engine, cost in result.engines.items():
        cells = [(duration(seconds), 13) for seconds in [cost.seconds, cost.first_run_seconds]]
        note = engine if engine == TENWELD else f"{engine}: {result.ratio:.0f}× as long to load"
        print_line(result.row, cells, note)
