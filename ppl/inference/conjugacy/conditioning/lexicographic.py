"""Mass outweighs density: of the possible worlds, those with the fewest density factors remain.

These are the lexicographic weights of Wu, Srivastava, Hay, Du and Russell (2018). The winners are found
by enumerating the model's support, and stated as conditions, so that every method sees the same worlds.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.comparisons import indexed_inwards
from ppl.graph.analysis.components import connected_components
from ppl.graph.node import TRUE, Node, apply, constant
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Condition, Input, condition_like, origin_of, term
from ppl.graph.traverse import ancestors
from ppl.inference.budget import Budget
from ppl.inference.conjugacy.conditioning.explanations import Datum, undecidable
from ppl.inference.conjugacy.conditioning.relaxation import Relaxation
from ppl.inference.conjugacy.rewriting import IsPossible, factor
from ppl.inference.enumeration.solver import DiscreteSolver
from ppl.inference.errors import IntractableError

_TAIL = 700.0  # an infinite support is cut where floats end
_PENALTY = 1e3  # for each element, more than the logarithm of any one probability
_WORK = 1e9  # table cells, which take a few seconds
_MOST_CHECKED_SINGLY = 64


class Decided(Condition):
    """A condition that comes from weighing mass against density. If an equality, only its density counts."""


class Verdict(NamedTuple):
    """Masks of elements: those that must have a mass, and those where equally good worlds differ.

    Each tie is a mask, and how many of its elements may have a density.
    """

    mass: Array
    ties: list[tuple[Array, int]]

    @property
    def tied(self) -> Array:
        return np.asarray(np.any([np.zeros_like(self.mass), *(mask for mask, _ in self.ties)], axis=0))


class Contest:
    """All contested data, with their elements laid end to end."""

    def __init__(self, terms: Sequence[Node], data: Sequence[Datum], relaxation: Relaxation) -> None:
        self._data, self._relaxation, self._last = data, relaxation, data[-1].of
        self._ends = np.cumsum([0, *(len(datum.open) for datum in data)]).tolist()
        self._open = np.concatenate([datum.open for datum in data])
        equations = {datum.of: datum for datum in data if datum.equation}
        self._others = [each for each in terms if each not in equations]
        self._evidence = [*self._others, *map(_explained, equations.values())]
        self._by_mass = build.join([datum.by_mass for datum in data])
        self._by_density = build.join([datum.by_density for datum in data])

    def decide(self, is_possible: IsPossible) -> tuple[list[Node], list[Datum]]:
        """The evidence in the winning worlds alone, and the data that have a mass in those."""
        is_open = self._open.copy()
        while True:
            verdict = self._verdict(is_open)
            terms, claimed = self._terms(verdict), np.flatnonzero(verdict.mass | verdict.tied)
            winners = [
                self._data[number] for number in np.unique(np.searchsorted(self._ends, claimed, "right") - 1)
            ]
            if self._relaxation.is_exact or not len(claimed):
                return terms, winners
            if not verdict.ties and is_possible([*terms, self._with_mass(claimed)]):
                return terms, winners
            if len(claimed) > _MOST_CHECKED_SINGLY:
                raise undecidable(self._last, "there are too many to try which masses are possible")
            impossible = [
                at for at in claimed.tolist() if not is_possible([*self._evidence, self._with_mass(at)])
            ]
            if impossible:
                is_open[impossible] = False
            elif is_possible(terms):
                return terms, winners
            else:
                raise undecidable(self._last, "it is unclear which of the masses are possible together")

    def _with_mass(self, at: Array | int) -> Node:
        return term(Decided(origin_of(self._last)), TRUE, build.take(self._by_mass, at))

    def _verdict(self, is_open: Array) -> Verdict:
        try:
            return self._enumerated(is_open)
        except IntractableError:
            self._relaxation.is_exact = False
            return Verdict(is_open.copy(), [])

    def _enumerated(self, is_open: Array) -> Verdict:
        """Each round finds the worlds that have the most masses among the elements that are still open.

        Counting masses, not densities, gives no advantage to a world that observes less. Later rounds
        serve the branches that observe other data.
        """
        by_mass, by_density = map(self._relaxation.event, (self._by_mass, self._by_density))
        support = self._relaxation.terms(self._evidence)
        support.append(self._never(by_mass, self._open & ~is_open))
        verdict, left = Verdict(np.zeros_like(is_open), []), is_open
        while left.any():
            mass, density = self._chances(support, by_mass, by_density, left)
            found = left & (mass > 0)
            if not found.any():
                break
            sure, tied, left = found & (density == 0), found & (density > 0), left & ~found
            verdict.mass[sure] = True
            support.append(self._never(by_density, sure))
            if tied.any():
                if not np.allclose((mass + density)[tied], 1, atol=1e-3):
                    raise undecidable(self._last, "equally good worlds observe different data")
                verdict.ties.append((tied, round(density[tied].sum())))
                support.append(self._limit(by_density, *verdict.ties[-1]))
        return verdict

    def _never(self, events: Node, where: Array) -> Node:
        return condition_like(self._last, constant(where), build.negation(events) if where.any() else TRUE)

    def _chances(self, support: list[Node], by_mass: Node, by_density: Node, counted: Array) -> list[Array]:
        """Of both events, in the worlds where most of the counted elements have a mass."""
        weights = constant(counted * -_PENALTY * (_PENALTY + len(counted)))
        penalty, events = factor(build.where(by_mass, 0.0, weights), self._last), (by_mass, by_density)
        parts = connected_components([*support, penalty, *events])
        wanted = {penalty, *events}
        terms = [each for part in parts if not wanted.isdisjoint(part) for each in part if each not in events]
        if any(isinstance(each.op, Input) for each in ancestors([*terms, *events])):
            raise IntractableError("the masses rest on a value that is yet to be given")
        solver = DiscreteSolver(terms, _TAIL, False, list, Budget(_WORK))
        if solver.log_evidence == -math.inf:
            # A possible world may lie beyond the cut of an infinite support.
            self._relaxation.is_exact = False
            return [np.ones(len(counted)), np.zeros(len(counted))]
        return list(solver.mean(build.stack(events)))

    def _limit(self, by_density: Node, tied: Array, most: int) -> Node:
        count = build.total(build.take(by_density, np.flatnonzero(tied)))
        return term(Decided(origin_of(self._last)), TRUE, build.at_most(count, most))

    def _terms(self, verdict: Verdict) -> list[Node]:
        terms = [*self._others, *(self._limit(self._by_density, *tie) for tie in verdict.ties)]
        tied = verdict.tied
        for datum, start, end in zip(self._data, self._ends, self._ends[1:]):
            terms += _decided(datum, verdict.mass[start:end], tied[start:end])
        return terms


def _explained(datum: Datum) -> Node:
    assert datum.equation is not None
    return datum.equation.condition(build.either(datum.by_mass, datum.by_density))


def _without_density(datum: Datum, mass: Array) -> Node:
    """Of all rows at once, so that they stay in one plate with their observations."""
    by_mass, by_density, mask = datum.by_mass, datum.by_density, constant(mass.reshape(datum.by_mass.shape))
    complementary = any(
        a.op is elementwise.NOT and a.args[0] is b for a, b in permutations([by_mass, by_density])
    )
    if complementary and np.array_equal(mass, datum.open):
        return build.equal(by_mass, mask)  # which fixes a coin that chooses between the two
    return build.either(build.negation(mask), build.negation(by_density))


def _decided(datum: Datum, mass: Array, tied: Array) -> list[Node]:
    op, equation = Decided(origin_of(datum.of)), datum.equation

    def condition(where: Array, guard: Node, holds: Node) -> list[Node]:
        at = np.flatnonzero(where)
        guard = build.take(guard, at)
        return (
            [term(op, TRUE if guard.always(1) else guard, indexed_inwards(build.take(holds, at)))]
            if len(at)
            else []
        )

    if equation is None:
        return [term(op, TRUE, _without_density(datum, mass))]
    equality = apply(elementwise.EQUAL, equation.x, equation.target)
    return [
        *condition(mass, equation.guard, datum.by_mass),
        *condition(tied, equation.guard, build.either(datum.by_mass, datum.by_density)),
        *condition(tied, datum.by_density, equality),
        *condition(~(mass | tied), equation.guard, equality),
    ]
