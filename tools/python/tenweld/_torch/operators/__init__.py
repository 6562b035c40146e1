"""The ATen operators that Tenweld takes. Each module is a family, and fills the table."""

from tenweld._torch.operators import (  # noqa: F401 (they fill the table)
    indexing,
    layers,
    pointwise,
    reductions,
    shapes,
    windows,
)
from tenweld._torch.operators.table import LOWERINGS, lowering_of

__all__ = ["LOWERINGS", "lowering_of"]
