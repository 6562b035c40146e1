"""Writes the CPU's tables and chart into docs/performance.md, from results of `./dev bench`."""

import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bench.report import duration, megabytes
from bench.tables import COLD_ROWS, COMPILE_SECONDS, TABLES, Table
from bench.workloads import ROOT, BenchError

PAGE = ROOT / "docs" / "performance.md"
CHART = ROOT / "docs" / "performance.svg"
START, END = "<!-- ./dev bench --publish writes from here. -->", "<!-- It writes up to here. -->"
NAMES = {"onnxruntime": "ONNX Runtime", "torch": "PyTorch", "openvino": "OpenVINO"}
MET, MISSED = "#2a7ab0", "#d1495b"

Records = Mapping[str, Mapping[str, Any]]


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])


def misses(ratio: float, target: float | None) -> bool:
    return ratio < (target or 1)


def judged(ratio: float, target: float | None) -> str:
    return f"**{ratio:.2f}×, missed**" if misses(ratio, target) else f"{ratio:.2f}×"


def times(target: float | None) -> str:
    return f"{target:g}×" if target else ""


def mean_of(table: Table, records: Records) -> float:
    return statistics.geometric_mean(records[row]["ratio"] for row in table.rows)


def summary(records: Records) -> str:
    def cells(table: Table) -> list[str]:
        ratios = {row: records[row]["ratio"] for row in table.rows}
        missed = sum(misses(ratio, table.floor_of(row)) for row, ratio in ratios.items())
        mean = judged(mean_of(table, records), table.mean)
        lowest = f"{min(ratios.values()):.2f}×"
        return [table.title, mean, times(table.mean), lowest, f"{missed} of {len(ratios)}"]

    header = ["Table", "Geometric mean", "Target", "Lowest row", "Rows that miss"]
    return markdown(header, map(cells, TABLES.values()))


def section(table: Table, records: Records) -> str:
    def cells(row: str) -> list[str]:
        record, floor = records[row], table.floor_of(row)
        rivals = [record["rivals"].get(peer) for peer in table.peers]
        return [
            row.removeprefix("random-"),
            duration(record["seconds"]),
            *(f"{rival['ratio']:.2f}×" if rival else "cannot" for rival in rivals),
            judged(record["ratio"], floor),
            times(floor),
            f"{record['share_of_ceiling']:.0%}{'*' * (record['limit'] == 'memory')}",
        ]

    header = ["Row", "Tenweld", *(NAMES[peer] for peer in table.peers), "Best", "Target", "Ceiling"]
    return f"### {table.title}\n\n{markdown(header, map(cells, table.rows))}"


def cold_section(records: Records) -> str:
    def cells(row: str) -> list[str]:
        cost = records[row]["builds"]["tenweld"]
        seconds, target = cost["compile_seconds"], COMPILE_SECONDS.get(row)
        return [
            row.removeprefix("cold-"),
            f"**{seconds:.2f} s, missed**" if target and seconds > target else f"{seconds:.2f} s",
            f"{target} s" if target else "",
            duration(cost["later_run_seconds"]),
            megabytes(cost["peak_bytes"]),
        ]

    header = ["Row", "Compile", "Target", "One run", "Peak memory of the process"]
    return f"### Compiling, and larger inputs\n\n{markdown(header, map(cells, COLD_ROWS))}"


def conditions(machine: Mapping[str, Any], records: Records) -> str:
    timed = [record for record in records.values() if "noise" in record]
    noise = sorted(record["noise"] for record in timed if record["noise"])
    top = {record["limit"]: record["ceiling_per_second"] / 1e9 for record in timed}
    versions = ", ".join(f"{name} {machine['versions'][peer]}" for peer, name in NAMES.items())
    vectors = machine["vectors"][-1].upper()
    return (
        f"- {machine['threads']} threads of an {machine['cpu']}, with {vectors}.\n"
        f"- {versions}.\n"
        f"- The ceilings are {top['arithmetic']:.0f} GFLOP/s in f32, half of that in f64, and for "
        f"the rows marked * {top['memory']:.0f} GB/s.\n"
        f"- ONNX Runtime's ratio to itself lay between {noise[0]:.2f} and {noise[-1]:.2f}."
    )


def draw_chart(records: Records) -> None:
    from matplotlib import pyplot, rc_context

    columns = [["models", "fused", "masks"], ["operators"], ["random"]]
    with rc_context({"font.size": 7, "svg.fonttype": "none", "svg.hashsalt": ""}):
        figure, panels = pyplot.subplots(1, len(columns), figsize=(12, 6), layout="constrained")
        for panel, names in zip(panels, columns, strict=True):
            tables = [TABLES[name] for name in names]
            floors = {row: table.floor_of(row) for table in tables for row in table.rows}
            ratios = [records[row]["ratio"] for row in floors]
            bars = panel.barh(
                [row.removeprefix("random-") for row in floors],
                [ratio - 1 for ratio in ratios],
                left=1,
                color=[MISSED if miss else MET for miss in map(misses, ratios, floors.values())],
            )
            panel.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=2)
            panel.set(xscale="log", xlim=(0.4, 24), ylim=(len(ratios), -1))
            panel.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5×", "1×", "2×", "4×", "8×", "16×"])
            panel.minorticks_off()
            panel.axvline(1, color="black", linewidth=0.6)
            panel.set_title(", ".join(table.title for table in tables))
        figure.supxlabel("The best peer's time over Tenweld's. A red row misses its target.")
        figure.savefig(CHART, metadata={"Date": None, "Creator": None})


def publish(results: Mapping[str, Any]) -> None:
    records = {record["row"]: record for record in results["rows"]}
    parts = [
        conditions(results["machine"], records),
        summary(records),
        f"![Each row's ratio to its best peer]({CHART.name})",
        *(section(table, records) for table in TABLES.values()),
        cold_section(records),
    ]
    draw_chart(records)
    written = "\n\n".join([START, *parts, END])
    between = f"(?s){re.escape(START)}.*{re.escape(END)}"
    page, count = re.subn(between, lambda _: written, PAGE.read_text())
    if count == 0:
        raise BenchError(f"{PAGE} lacks the lines {START} and {END}")
    PAGE.write_text(page)
