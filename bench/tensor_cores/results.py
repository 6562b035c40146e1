"""What a row measured, and its lines of the table, in Markdown."""

import dataclasses
from collections.abc import Mapping, Sequence

TENWELD = "Tenweld"
# Tenweld with the model's named dimensions fixed at compile time, as torch.compile has them.
FIXED = "fixed"

HEADER = """\
| Workload | Tenweld | TFLOP/s | Peer | Its time | Ratio | Target | With fixed dimensions | Error |
|---|--:|--:|---|--:|--:|--:|--:|--:|"""


@dataclasses.dataclass(frozen=True)
class Result:
    # Both are by engine. An error is relative, against f64.
    seconds: Mapping[str, float]
    errors: Mapping[str, float] = dataclasses.field(default_factory=dict)
    flops: int = 0
    kernels: Sequence[str] = ()


def duration(seconds: float) -> str:
    if seconds >= 0.1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f} µs"


def table_lines(name: str, targets: Mapping[str, float | None], result: Result) -> list[str]:
    """One for each peer. A ratio that misses its target is bold."""
    seconds, errors = result.seconds, result.errors
    rate = f"{result.flops / seconds[TENWELD] / 1e12:.0f}" if result.flops else ""
    own = [name, duration(seconds[TENWELD]), rate]
    lines = []
    for peer, target in targets.items():
        ratio = seconds[peer] / seconds[TENWELD]
        cells = [
            *own,
            peer,
            duration(seconds[peer]),
            f"**{ratio:.2f}×**" if target and ratio < target else f"{ratio:.2f}×",
            f"{target}×" if target else "",
            f"{seconds[peer] / seconds[FIXED]:.2f}×" if FIXED in seconds else "",
            f"{errors[TENWELD] / errors[peer]:.2f}×" if errors else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
        own = [""] * len(own)
    return lines
