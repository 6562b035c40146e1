"""NumPy's functions on a graph's values, which NumPy's protocols lead to. Each module is a family.

It may import `_ops`, `_layers`, `_jit` and the base modules.
"""

from tenweld._jit.graph import PROTOCOLS
from tenweld._numpy import (  # noqa: F401 (they fill the tables)
    arithmetic,
    creation,
    dispatch,
    fourier,
    indexing,
    linalg,
    padding,
    searching,
    shapes,
    statistics,
)

PROTOCOLS.update(
    __array_function__=dispatch.call_function,
    __array_ufunc__=dispatch.call_ufunc,
    __array_namespace__=creation.Namespace,
    __getitem__=indexing.get_item,
    __setitem__=indexing.set_item,
)
