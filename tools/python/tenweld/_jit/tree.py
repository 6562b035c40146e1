"""Nested tuples, lists and dicts. None is an empty one, and anything else is a leaf."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from tenweld._errors import UsageError

# None for a leaf. Otherwise the node's type, a dict's keys, and the structure of each child.
Structure: TypeAlias = "tuple[type, tuple[Any, ...] | None, tuple[Structure, ...]] | None"

_DICTS = (dict, OrderedDict)
_NOTHING: Structure = (type(None), None, ())


def _is_sequence(node: object) -> bool:
    return type(node) in (tuple, list) or (isinstance(node, tuple) and hasattr(node, "_make"))


def _collect(node: Any, leaves: list[Any]) -> Structure:
    if _is_sequence(node):
        return type(node), None, tuple([_collect(child, leaves) for child in node])
    if type(node) in _DICTS:
        return type(node), tuple(node), tuple([_collect(child, leaves) for child in node.values()])
    if node is None:
        return _NOTHING
    leaves.append(node)
    return None


def flatten(tree: object) -> tuple[list[Any], Structure]:
    """The leaves in order, and the rest as something hashable."""
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves)


def _rebuild(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind: Any
    kind, keys, children = structure
    nodes = [_rebuild(child, leaves) for child in children]
    if keys is not None:
        return kind(zip(keys, nodes, strict=True))
    if kind is tuple or kind is list:
        return kind(nodes)
    return None if structure == _NOTHING else kind._make(nodes)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _rebuild(structure, iter(leaves))


def paths(structure: Structure, root: str) -> list[str]:
    """How each leaf is written in Python: `params['w'][0]`."""
    if structure is None:
        return [root]
    _, keys, children = structure
    steps = enumerate(children) if keys is None else zip(keys, children, strict=True)
    return [path for key, child in steps for path in paths(child, f"{root}[{key!r}]")]


def match(structure: Structure, tree: Any, root: str) -> list[Any]:
    """What `tree` has in the place of each leaf. A None in it stands for all that is below it.

    Dicts may differ in their order, and a list may stand for a tuple.
    """
    if structure is None:
        return [tree]
    if tree is None:
        return [None] * len(paths(structure, root))
    _, keys, children = structure
    if keys is not None and not (type(tree) in _DICTS and tree.keys() == set(keys)):
        raise UsageError(f"{root} must be a dict with the keys {list(keys)}")
    if keys is None and not (_is_sequence(tree) and len(tree) == len(children)):
        wanted = "None" if structure == _NOTHING else f"a tuple or list of {len(children)}"
        raise UsageError(f"{root} must be {wanted}")
    steps = enumerate(children) if keys is None else zip(keys, children, strict=True)
    return [leaf for key, child in steps for leaf in match(child, tree[key], f"{root}[{key!r}]")]


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`tree` with `function(leaf, *leaves of the others)` in the place of each leaf."""
    leaves, structure = flatten(tree)
    columns = [match(structure, other, f"tree {number}") for number, other in enumerate(others, 2)]
    return unflatten(structure, [function(*row) for row in zip(leaves, *columns, strict=True)])
