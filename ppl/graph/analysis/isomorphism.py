"""Whether two runs of a program built the same graph."""

from collections.abc import Sequence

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


def _equal(a: object, b: object) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.array_equal(a, b))
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_equal, a, b))
    if hasattr(a, "__dict__") and not callable(a):
        # An attribute that only one has is a cache.
        return all(
            _equal(vars(a)[key], vars(b)[key]) for key in vars(a).keys() & vars(b).keys() - _INCIDENTAL
        )
    return not isinstance(a, dict) and bool(a == b)
