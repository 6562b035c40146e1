"""Finds the sizes that change from call to call, so that named dimensions can stand for them."""

import functools

from tenweld._jit.signature import Signature, Static
from tenweld._jit.trace import Form

# Sizes of 0 and 1 broadcast and squeeze unlike the others, so they never get a name.
_LEAST_NAMED = 2


class _Family:
    """Signatures that differ only in their sizes."""

    def __init__(self, key: Signature) -> None:
        # The sizes of the first one that was traced, and the form of its results.
        self.first: tuple[list[int | str], Form] | None = None
        self.changing: frozenset[int] = frozenset()


def _sizes_of(signature: Signature) -> list[int | str]:
    return [size for leaf in signature.leaves if not isinstance(leaf, Static) for size in leaf[1]]


def _resized(signature: Signature, sizes: list[int | str]) -> Signature:
    rest = iter(sizes)
    leaves = [
        leaf if isinstance(leaf, Static) else (leaf[0], tuple(next(rest) for _ in leaf[1]), leaf[2])
        for leaf in signature.leaves
    ]
    return signature._replace(leaves=tuple(leaves))


class Sizes:
    """What one function's calls have shown. A race between threads costs a compilation at most."""

    def __init__(self, most_families: int) -> None:
        self._families = functools.lru_cache(most_families)(_Family)
        self.clear = self._families.cache_clear

    def _family_of(self, signature: Signature) -> _Family:
        return self._families(_resized(signature, [0] * len(_sizes_of(signature))))

    def record(self, signature: Signature, form: Form) -> None:
        family = self._family_of(signature)
        family.first = family.first or (_sizes_of(signature), form)

    def with_names(self, signature: Signature) -> tuple[Signature, Form] | None:
        """`signature` with names for the sizes that have changed, and the form that it must give.

        Axes that are equal in this call share a name, since the function may combine them.
        """
        family, sizes = self._family_of(signature), _sizes_of(signature)
        if not family.first:
            return None
        firsts, form = family.first
        family.changing |= {at for at, size in enumerate(sizes) if size != firsts[at]}
        names: dict[int | str, str] = {}
        for at in sorted(family.changing):
            if int(sizes[at]) >= _LEAST_NAMED:
                sizes[at] = names.setdefault(sizes[at], f"n{len(names)}")
        return (_resized(signature, sizes), form) if names else None
