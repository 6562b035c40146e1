"""Writes the generated parts of the pages about the IR, from TableGen. `./dev docs` runs it.

It reads TableGen's records, since mlir-tblgen's own pages are mostly tables of C++ traits and
interfaces. `tenweld-opt` must be on the PATH: it runs the examples of the passes.
"""

import json
import re
import shlex
import subprocess
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)
PASS_EXAMPLE = re.compile(r"```mlir\n// (tenweld-opt .*?)\n(.*?)```", re.DOTALL)

# Each `Tw_<name>Group` of the ops, in the order in which a reader needs them.
GROUPS = [
    *["Graph", "Source", "Arithmetic", "View", "Movement", "Window", "Ordered", "Function"],
    "Step",
    *["Kernel", "Body", "Walk"],
]

Record = dict[str, Any]


def read_records(source: str) -> dict[str, Record]:
    headers = subprocess.check_output(["llvm-config-22", "--includedir"], text=True).strip()
    command = ["llvm-tblgen-22", "--dump-json", "-I", ".", "-I", headers, source]
    records: dict[str, Record] = json.loads(subprocess.check_output(command, cwd=ROOT))
    return records


def instances(records: dict[str, Record], superclass: str) -> list[Record]:
    """Those of one file are in the order of its lines."""
    found = [records[name] for name in records["!instanceof"][superclass]]
    return sorted(found, key=lambda record: int(record["!locs"][0].rpartition(":")[2]))


def description(record: Record) -> str:
    text = textwrap.dedent(record["description"]).strip()
    if not text:
        raise ValueError(f"{record['!locs'][0]}: {record['!name']} needs a description")
    return text


def summary(record: Record) -> str:
    text: str = record["summary"]
    return f"{text[0].upper()}{text[1:]}."


def link(title: str) -> str:
    """To the heading `title` on the same page."""
    return f"[{title}](#{re.sub(r'[^-_a-z0-9]', '', title.lower().replace(' ', '-'))})"


def table(header: list[str], rows: list[list[str]]) -> str:
    first, *others = [f"| {' | '.join(cells)} |" for cells in [header, *rows]]
    return "\n".join([first, "|---" * len(header) + "|", *others])


def entries(named: dict[str, Record]) -> Iterator[str]:
    for title, record in named.items():
        yield from [f"### {title}", summary(record), description(record)]


def ir_page(records: dict[str, Record]) -> Iterator[str]:
    groups: dict[str, dict[str, Record]] = {f"Tw_{name}Group": {} for name in GROUPS}
    for op in instances(records, "Tw_Op"):
        if not op["opDocGroup"] or op["opDocGroup"]["def"] not in groups:
            raise ValueError(f"{op['!locs'][0]}: {op['!name']} is in none of {list(groups)}")
        groups[op["opDocGroup"]["def"]][f"`tw.{op['opName']}`"] = op

    yield description(records["Tw_Dialect"])
    yield table(
        ["Topic", "Ops"],
        [[records[name]["summary"], " ".join(map(link, ops))] for name, ops in groups.items()],
    )
    yield "## Types and attributes"
    for record in instances(records, "AttrOrTypeDef"):
        if "Tw_Schedule" not in record["!superclasses"]:
            yield from [f"### {summary(record).rstrip('.')}", description(record)]
    for name, ops in groups.items():
        yield from [f"## {records[name]['summary']}", description(records[name]), *entries(ops)]


def schedules_page(records: dict[str, Record]) -> Iterator[str]:
    named = {f"`#tw.{each['mnemonic']}`": each for each in instances(records, "Tw_Schedule")}
    for title, is_for_gpu in [("On a CPU", False), ("On a GPU", True)]:
        yield f"## {title}"
        yield from entries({key: named[key] for key in named if ("gpu_" in key) == is_for_gpu})


def with_result(example: re.Match[str]) -> str:
    command, source = example.groups()
    printed = subprocess.check_output(shlex.split(command), input=source, text=True)
    inside_module = "\n".join(printed.strip().splitlines()[1:-1])
    return f"{example[0]}\n\nThat gives:\n\n```mlir\n{textwrap.dedent(inside_module)}\n```"


def passes_page(records: dict[str, Record]) -> Iterator[str]:
    named = {f"`--{each['argument']}`": each for each in instances(records, "Tw_Pass")}
    yield table(["Pass", "Effect"], [[link(title), summary(each)] for title, each in named.items()])
    for title, record in named.items():
        yield from [f"## {title}", summary(record)]
        yield PASS_EXAMPLE.sub(with_result, description(record))
        rows = []
        for reference in record["options"]:
            option = records[reference["def"]]
            default = option["defaultValue"].strip('"')
            rows.append(
                [f"`{option['argument']}`", default and f"`{default}`", f"{option['description']}."]
            )
        if rows:
            yield table(["Option", "Default", "Meaning"], rows)


def pages() -> dict[Path, str]:
    """The whole text that each page should have."""
    dialect = read_records("ir/dialect/Ops.td")
    paragraphs = {
        DOCS / "ir.md": ir_page(dialect),
        DOCS / "schedules.md": schedules_page(dialect),
        DOCS / "passes.md": passes_page(read_records("passes/pipeline/Passes.td")),
    }
    result = {}
    for path, generated in paragraphs.items():
        before, after = GENERATED.split(path.read_text())
        result[path] = before + "\n\n".join(generated) + "\n" + after
    return result


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
