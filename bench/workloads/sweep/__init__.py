"""The rows of the suite `sweep`: small graphs of every operator family, in awkward shapes."""

from bench.workloads.sweep import maps, moves, orders, products, reductions, windows
from bench.workloads.workload import Operator

FAMILIES: dict[str, dict[str, Operator]] = {
    module.__name__.rpartition(".")[2]: dict(module.rows())
    for module in (maps, reductions, moves, orders, products, windows)
}
ROWS = {name: row for family in FAMILIES.values() for name, row in family.items()}


def row_named(name: str) -> Operator:
    return ROWS[name]
