"""Elimination orders. The order decides the cost more than anything else does."""

import heapq
import math
import random
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from ppl.clock import tick

Scope = tuple[int, ...]
_HUB = 40  # scoring a variable with more neighbours than this costs more than it can save
_HOPELESS = 64  # neighbours: no table over so many fits
_MOST_ATTEMPTS = 60
# The next variable adds the lightest edges, or the fewest, or else has the smallest table.
_WEIGHTED_FILL, _MIN_FILL, _MIN_WEIGHT = _RULES = range(3)


class _Effort:
    """What the whole search may still spend, in pairs of neighbours examined: a few seconds."""

    left = 3 * 10**7


def as_written(scopes: Sequence[Scope], tiers: Mapping[int, int]) -> list[int]:
    """Each variable once the program is done with it, which is the best order for chains."""
    last_use = dict.fromkeys(tiers, -1)
    for position, scope in sorted(enumerate(scopes), key=lambda each: max(each[1], default=0)):
        if len(scope) > 1:
            for variable in scope:
                last_use[variable] = max(scope) * len(scopes) + position
    return sorted(tiers, key=lambda variable: (tiers[variable], last_use[variable], variable))


def draws_first(derived: Container[int], tiers: Mapping[int, int]) -> list[int]:
    """Suits a few draws with many functions of them, which then take no axes of their own."""
    return sorted(tiers, key=lambda variable: (tiers[variable], variable in derived, variable))


def alternatives(
    scopes: Sequence[Scope], sizes: Mapping[int, int], tiers: Mapping[int, int]
) -> Iterator[list[int]]:
    """Greedy orders by several rules, and then by the same rules with seeded noise."""
    noise, effort = random.Random(0), _Effort()
    for attempt in range(_MOST_ATTEMPTS):
        cycle, rule = divmod(attempt, len(_RULES))
        order = _greedy(scopes, sizes, tiers, rule, noise if cycle else None, effort)
        if order is not None:
            yield order
        elif attempt + 1 >= len(_RULES) or effort.left < 0:
            return


def _neighbours(scopes: Sequence[Scope], variables: Iterable[int]) -> dict[int, set[int]]:
    neighbours: dict[int, set[int]] = {variable: set() for variable in variables}
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(scope)
    for variable, around in neighbours.items():
        around.discard(variable)
    return neighbours


def _connect(around: set[int], gone: int, neighbours: dict[int, set[int]]) -> set[int]:
    """Joins up the neighbours of a variable that has gone. Gives those whose scores that changes."""
    stale = set(around)
    for each in around:
        own = neighbours[each]
        own.discard(gone)
        for other in around - own:
            if other > each:
                stale |= own & neighbours[other]
        own |= around
        own.discard(each)
    return stale - {gone}


def _greedy(
    scopes: Sequence[Scope],
    sizes: Mapping[int, int],
    tiers: Mapping[int, int],
    rule: int,
    noise: random.Random | None,
    effort: _Effort,
) -> list[int] | None:
    neighbours = _neighbours(scopes, tiers)
    bits = {variable: math.log2(sizes[variable]) for variable in tiers}

    def score(variable: int) -> tuple[int, float, float, int]:
        around = neighbours[variable]
        if len(around) > _HUB:
            return tiers[variable], math.inf, len(around), variable
        effort.left -= len(around) ** 2
        weight = bits[variable] + sum([bits[each] for each in around])
        if rule == _MIN_FILL:
            fill = float(sum([len(around - neighbours[each]) - 1 for each in around]))
        else:
            size_of = sizes.__getitem__
            fill = sum(
                [
                    sizes[each] * (sum(map(size_of, around - neighbours[each])) - sizes[each])
                    for each in around
                ]
            )
            fill = 2.0**weight if rule == _MIN_WEIGHT and fill else fill
        return tiers[variable], fill * (1 + noise.random()) if noise else fill, weight, variable

    scores = {variable: score(variable) for variable in tiers}
    heap, order = sorted(scores.values()), []
    while heap:
        entry = heapq.heappop(heap)
        variable = entry[-1]
        if scores.get(variable) is not entry:
            continue
        tick()
        del scores[variable]
        order.append(variable)
        around = neighbours.pop(variable)
        if len(around) > _HOPELESS or effort.left < 0:
            return None
        for each in _connect(around, variable, neighbours):
            scores[each] = score(each)
            heapq.heappush(heap, scores[each])
    return order
