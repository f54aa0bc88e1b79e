"""The bucket tree's shape and cost, worked out before any table is allocated."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from ppl.clock import tick
from ppl.inference.enumeration.elimination import order as orders
from ppl.inference.enumeration.elimination.order import Scope

PLATED, SUMMED, MAXIMISED = range(3)  # variables are eliminated in these tiers
BUCKET_OVERHEAD = 10_000  # Python's cost for one bucket, in table cells
_ORDERING_OVERHEAD = 15_000  # and for ordering one variable
_MOST_DERIVED = 100  # variables without an axis in one bucket, each of which takes an index for every cell
_HOPELESS_COST = 1e13  # a few orders are enough to show that none will do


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
        candidates = orders.alternatives(scopes, sizes, tiers)
        if outputs := {scope[-1] for scope, is_definition in zip(scopes, defined) if is_definition}:
            candidates = chain([orders.draws_first(outputs, tiers)], candidates)
        for attempt, order in enumerate(candidates, 2):
            best = min(
                best,
                _schedule(order, scopes, defined, sizes, tiers, rows, best.cost),
                key=lambda each: each.cost,
            )
            if best.cost * weight < 2 * attempt * _ORDERING_OVERHEAD * len(tiers) or (
                best.cost > _HOPELESS_COST and attempt > 4
            ):
                break
    return best


class _Step(NamedTuple):
    """A bucket while its neighbours may still be merged with it."""

    inputs: set[int]
    eliminated: list[int]
    clique: set[int]
    derived: set[int]
    cells: float
    message: float


def _schedule(
    order: list[int],
    scopes: Sequence[Scope],
    defined: Sequence[bool],
    sizes: Mapping[int, int],
    tiers: Mapping[int, int],
    rows: Mapping[int, int],
    worst: float,
) -> Schedule:
    live = [set(scope) for scope in scopes]
    mentions: dict[int, set[int]] = {variable: set() for variable in order}
    for number, scope in enumerate(scopes):
        for variable in scope:
            mentions[variable].add(number)
    outputs = {number: scope[-1] for number, scope in enumerate(scopes) if defined[number]}
    steps: dict[int, _Step] = {}
    sparse: set[int] = set()  # messages that are mostly zeros, as they hold functions of few variables
    rank: dict[int, int] = {}
    cost = 0.0

    def cells_of(variables: set[int], width: int) -> float:
        return width * float(min(math.prod([sizes[v] for v in variables]), 10**290))

    for variable in order:
        if variable in rank:
            continue
        tick()
        inputs, tier, width = set(mentions[variable]), tiers[variable], rows.get(variable, 1)
        clique = {variable}.union(*[live[number] for number in inputs])
        eliminated = [variable]
        for other in clique:
            # A variable that nothing outside this clique mentions goes at no extra cost.
            if (
                other != variable
                and tiers[other] == tier
                and len(mentions[other]) <= len(inputs) + 8
                and all(live[n] <= clique for n in mentions[other])
            ):
                eliminated.append(other)
                inputs |= mentions[other]
        separator = clique.difference(eliminated)
        for other in separator:
            mentions[other] -= inputs
            mentions[other].add(len(live))
        for other in eliminated:
            rank[other] = len(rank)
        derived = {outputs[number] for number in inputs if number in outputs}
        cells = cells_of(clique - derived, width)
        for number in sorted(sparse & inputs):
            child = steps[number]
            merged = cells_of((clique | child.clique) - derived - child.derived, width)
            if tiers[child.eliminated[0]] == tier and merged < cells + child.cells + child.message:
                inputs, eliminated = (inputs - {number}) | child.inputs, child.eliminated + eliminated
                clique, derived, cells = clique | child.clique, derived | child.derived, merged
                del steps[number]
            else:
                cost += child.cells + child.message
        message = cells_of(separator, width)
        steps[len(live)] = _Step(inputs, eliminated, clique, derived, cells, message)
        if message > cells and len(derived) < _MOST_DERIVED:
            sparse.add(len(live))
        else:
            cost += cells + message
        live.append(separator)
        if max(cost, cells) > min(worst, 1e30):
            largest = max(max(step.cells, step.message) for step in steps.values())
            return Schedule([], 2 * (cost + cells), largest, 4 * largest)
    return _finished(steps, outputs, len(scopes), rank, tiers)


def _finished(
    steps: dict[int, _Step],
    outputs: Mapping[int, int],
    factors: int,
    rank: Mapping[int, int],
    tiers: Mapping[int, int],
) -> Schedule:
    """With axes in order of elimination, each sum is over leading axes and no message is transposed."""
    numbers = {old: new for new, old in enumerate(steps, factors)}
    buckets = [
        Bucket(
            tuple(sorted([numbers.get(n, n) for n in step.inputs if n not in outputs])),
            tuple(sorted([n for n in step.inputs if n in outputs], key=outputs.__getitem__)),
            tuple(step.eliminated),
            tuple(sorted(step.clique - step.derived, key=rank.__getitem__)),
            tuple(sorted(step.clique.difference(step.eliminated), key=rank.__getitem__)),
            tiers[step.eliminated[0]],
        )
        for step in steps.values()
    ]
    stored = sum(step.message for step in steps.values())
    largest = max((max(step.cells, step.message) for step in steps.values()), default=0.0)
    widest = max((step.cells * len(step.derived) / 2 for step in steps.values()), default=0.0)
    cost = stored + sum(step.cells for step in steps.values())
    return Schedule(buckets, cost, largest, stored + 3 * largest + widest)
