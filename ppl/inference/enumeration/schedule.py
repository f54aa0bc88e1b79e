"""The bucket tree's shape and cost, worked out before any table is allocated."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ppl.inference.enumeration import order as orders
from ppl.inference.enumeration.order import Scope

PLATED, SUMMED, MAXIMISED = range(3)  # variables are eliminated in these tiers
BUCKET_OVERHEAD = 10_000  # Python's cost for one bucket, in table cells
_ORDERING_OVERHEAD = 15_000  # and for ordering one variable


class Bucket(NamedTuple):
    """One step. Its inputs are factors, or earlier buckets' messages, numbered after the factors.

    A variable that an input defines from the others gets no axis: only the `free` ones do.
    """

    inputs: tuple[int, ...]
    definitions: tuple[int, ...]
    eliminated: Scope
    free: Scope
    separator: Scope
    tier: int


class Schedule(NamedTuple):
    buckets: list[Bucket]
    cost: float
    largest: float
    memory: float  # in cells


def best_schedule(
    scopes: Sequence[Scope],
    defined: Sequence[bool],
    sizes: Mapping[int, int],
    tiers: Mapping[int, int],
    rows: Mapping[int, int],
    weight: int,
) -> Schedule:
    """Try more orders only while they cost less than they might save over `weight` runs.

    A definition's scope ends in its output. A plated variable stands for `rows` of them.
    """
    best = _schedule(orders.as_written(scopes, tiers), scopes, defined, sizes, tiers, rows, math.inf)
    if best.cost * weight > _ORDERING_OVERHEAD * len(tiers):
        for attempt, order in enumerate(orders.alternatives(scopes, sizes, tiers), 2):
            best = min(
                best,
                _schedule(order, scopes, defined, sizes, tiers, rows, best.cost),
                key=lambda each: each.cost,
            )
            if best.cost * weight < 2 * attempt * _ORDERING_OVERHEAD * len(tiers) or (
                best.cost > 1e13 and attempt > 4
            ):
                break
    return best


def _schedule(
    order: list[int],
    scopes: Sequence[Scope],
    defined: Sequence[bool],
    sizes: Mapping[int, int],
    tiers: Mapping[int, int],
    rows: Mapping[int, int],
    worst: float,
) -> Schedule:
    live = [frozenset(scope) for scope in scopes]
    mentions: dict[int, set[int]] = {variable: set() for variable in order}
    for number, scope in enumerate(scopes):
        for variable in scope:
            mentions[variable].add(number)
    buckets: list[Bucket] = []
    rank: dict[int, int] = {}
    cost = largest = stored = 0.0
    for variable in order:
        if variable in rank:
            continue
        inputs = set(mentions[variable])
        clique = {variable}.union(*[live[number] for number in inputs])
        eliminated = [variable]
        for other in clique:
            # A variable that nothing outside this clique mentions goes at no extra cost.
            if (
                other != variable
                and tiers[other] == tiers[variable]
                and len(mentions[other]) <= len(inputs) + 8
                and all(live[n] <= clique for n in mentions[other])
            ):
                eliminated.append(other)
                inputs |= mentions[other]
        definitions = sorted(n for n in inputs if n < len(scopes) and defined[n])
        free = clique.difference(scopes[number][-1] for number in definitions)
        separator = clique.difference(eliminated)
        for other in separator:
            mentions[other] -= inputs
            mentions[other].add(len(live))
        live.append(frozenset(separator))
        rank.update({other: len(rank) + place for place, other in enumerate(eliminated)})
        width = rows.get(variable, 1)
        cells, message = (
            width * float(min(math.prod([sizes[v] for v in part]), 10**300)) for part in (free, separator)
        )
        cost, largest, stored = cost + cells + message, max(largest, cells, message), stored + message
        if cost > worst or cost > 1e30:
            return Schedule([], cost * 2, largest, stored + 3 * largest)
        definitions.sort(key=lambda number: scopes[number][-1])
        buckets.append(
            Bucket(
                tuple(sorted(inputs.difference(definitions))),
                tuple(definitions),
                tuple(eliminated),
                tuple(free),
                tuple(separator),
                tiers[variable],
            )
        )
    # With axes in order of elimination, each sum is over leading axes and no message is transposed.
    buckets = [
        b._replace(
            free=tuple(sorted(b.free, key=rank.__getitem__)),
            separator=tuple(sorted(b.separator, key=rank.__getitem__)),
        )
        for b in buckets
    ]
    return Schedule(buckets, cost, largest, stored + 3 * largest)
