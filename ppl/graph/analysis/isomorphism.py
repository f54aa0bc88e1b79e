"""Whether two runs of a program built the same graph."""

from collections.abc import Iterable, Sequence

import numpy as np

from ppl.graph.node import Node
from ppl.graph.stochastic import Draw

_INCIDENTAL = {"origin", "chances"}  # say where and when an operation was made, and not what it does


def matching_draws(roots: Sequence[Node], others: Sequence[Node]) -> dict[Node, Node] | None:
    """For each draw under the roots, its counterpart under the others. None unless all else is equal."""
    if len(roots) != len(others):
        return None
    pairs: dict[Node, Node] = {}
    pending = list(zip(roots, others))
    while pending:
        a, b = pending.pop()
        if pairs.get(a) is b:
            continue
        if (a.shape, a.kind, len(a.args)) != (b.shape, b.kind, len(b.args)) or (a.sources and a in pairs):
            return None
        if not (_equal(a.op, b.op) and _equal(a.value, b.value)):
            return None
        pairs[a] = b
        pending += zip(a.args, b.args)
    draws = {a: b for a, b in pairs.items() if isinstance(a.op, Draw)}
    return draws if len(set(draws.values())) == len(draws) else None


def _equal(first: object, second: object) -> bool:
    """Part by part. Parts may refer to each other in a circle, so a pair is compared only once."""
    pending, compared = [(first, second)], set[tuple[int, int]]()
    while pending:
        a, b = pending.pop()
        if a is b or (id(a), id(b)) in compared:
            continue
        compared.add((id(a), id(b)))
        if (parts := _paired_parts(a, b)) is None:
            return False
        pending += parts
    return True


def _paired_parts(a: object, b: object) -> Iterable[tuple[object, object]] | None:
    """None if the two differ whatever their parts are."""
    if type(a) is not type(b) or isinstance(a, dict):
        return None
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return () if np.array_equal(a, b) else None
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return zip(a, b) if len(a) == len(b) else None
    if hasattr(a, "__dict__") and not callable(a):
        shared = vars(a).keys() & vars(b).keys() - _INCIDENTAL  # an attribute that only one has is a cache
        return [(vars(a)[key], vars(b)[key]) for key in shared]
    return () if a == b else None
