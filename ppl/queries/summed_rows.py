"""Each observed row's likelihood, with a choice that it rests on summed out.

A row can all but fix such a variable, as it does its own part of a mixture. Then no draw shows the other
values, which come back when the row is left out, and the Pareto shape sees nothing amiss. So a row's weight
is averaged over the variable's distribution given all else (Vehtari et al. 2016, "Bayesian leave-one-out
cross-validation approximations for Gaussian latent variable models").

A continuous variable that is compared or rounded makes a choice too. Its sum is over its own value and some
fresh ones from its prior, which keeps the weight's mean (Andrieu, Doucet and Holenstein 2010).
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl.clock import tick
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.footprints import Footprints
from ppl.graph.node import Node, apply
from ppl.graph.operation import Array, Kind
from ppl.graph.stochastic import Draw, family_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import ancestors, direct_draws, draws_under
from ppl.inference.estimators.weighted_sample import WeightedSample
from ppl.inference.prior_sampling import prior_draws
from ppl.inference.streams import Stream
from ppl.queries.context import QueryContext
from ppl.queries.tied_states import HIDDEN, hides_states, log_prior, scores_of

_MOST_VALUES = 1000  # a variable with more is as good as continuous, and the Pareto shape serves
_FEW_VALUES, _FEW_DRAWS = 16, 2000  # each value takes a pass over the draws, so many get fewer draws
_MOST_STATES = 64  # a table between two such variables still costs next to nothing
_PILOT_DRAWS = 32
_CANDIDATES = 32  # of a continuous variable in each draw, so that the pilot tries a thousand
_NEGLIGIBLE = 0.01  # a change in a row's log likelihood
_WELL_SHOWN = 0.05  # the share of the draws that a value needs for their weights to do without a sum
_MOST_WORK, _BATCH = 4 * 10**9, 10**7  # in cells: about ten seconds, and 80 MB


class _Unknown(NamedTuple):
    """One element of a draw, with the factors of the joint density and the rows that read it.

    For a continuous draw, `values` only numbers the candidates.
    """

    draw: Node
    element: int
    values: range
    factors: Array
    rows: Array


def _values(draw: Node, seen: Array, generator: np.random.Generator) -> range:
    """Of an unbounded draw, those that the posterior's draws and the prior's span."""
    if draw.smooth:
        return range(_CANDIDATES)
    low, high = draw.bounds
    if high - low >= _MOST_VALUES:
        (prior,) = prior_draws([draw], _MOST_VALUES, generator)
        low, high = min(seen.min(), prior.min()), max(seen.max(), prior.max())
    return range(int(low), int(high) + 1) if high - low < _MOST_VALUES else range(0)


def choices(densities: Node) -> list[Node]:
    """The draws with which the likelihoods jump: the discrete ones, and those under a comparison."""
    steps = [each for each in ancestors([densities], through_draws=False) if each.sources and not each.smooth]
    return direct_draws(steps)


def can_be_summed(draw: Node) -> bool:
    family = family_of(draw)
    if family.event_rank or (draw.smooth and (family.implicit or not family.proper)):
        return False
    return draw.smooth or draw.kind < Kind.REAL


def _is_a_state(draw: Node, seen: Array, generator: np.random.Generator) -> bool:
    """Whether a discrete draw has few enough values to be enumerated with all the others."""
    if family_of(draw).implicit:
        return False
    return not can_be_summed(draw) or 0 < len(_values(draw, seen, generator)) <= _MOST_STATES


def _thinned(sample: WeightedSample, generator: np.random.Generator) -> WeightedSample:
    kept = generator.permutation(len(sample.weights))[:_FEW_DRAWS]
    return WeightedSample([each[kept] for each in sample.values], sample.weights[kept], sample.groups[kept])


def summed_sample(query: QueryContext, densities: Node) -> WeightedSample:
    """Draws of the rows' log likelihoods."""
    posterior, report = query.posterior, query.report
    if not (chosen := choices(densities)):
        return query.sample(densities)
    terms = [each for each in query.evidence.terms() if each.sources]
    draws = draws_under([*terms, densities])
    sample = posterior.weighted_sample(posterior.substituted([densities, *draws], report), report)
    seen, generator = dict(zip(draws, sample.values[1:])), posterior.generator(Stream.SUMMED_ROWS)
    listed = filter(can_be_summed, chosen)
    values = {each: own for each in listed if len(own := _values(each, seen[each], generator)) > 1}
    if max(map(len, values.values()), default=0) > _FEW_VALUES:
        sample = _thinned(sample, generator)
    summed, has_two = sample.values[0], False
    try:
        if values:
            summed, has_two = _Sums(values, terms, densities, draws, sample, generator).likelihoods()
    except DeclinedError:
        report.problems.append(
            "the rows rest on too many discrete variables or comparisons to sum them out, and the draws "
            "may lack values that come back when a row is left out; use Mixture"
        )
        return sample
    if has_two:
        report.problems.append(
            "a row all but fixes several discrete variables or comparisons, so the posterior without it has "
            "values that no draw shows; draw them as one, or fit again without each row"
        )
    states = [each for each in draws if not each.smooth and _is_a_state(each, seen[each], generator)]
    given = dict(zip(draws, sample.values[1:]))
    if not report.problems and hides_states(query, densities, states, given, summed, sample.weights):
        report.problems.append(
            "a row all but fixes discrete variables that can change only together, so the posterior without "
            "it may have values that no draw shows; draw them as one, or fit again without each row"
        )
    return WeightedSample([summed], sample.weights, sample.groups)


class _Sums:
    def __init__(
        self,
        values: dict[Node, range],
        terms: list[Node],
        densities: Node,
        draws: list[Node],
        sample: WeightedSample,
        generator: np.random.Generator,
    ) -> None:
        self._plain, self._given = sample.values[0], dict(zip(draws, sample.values[1:]))
        self._weights, readers = sample.weights, _readers([*values], [*terms, *draws])
        parts = [log_prior(each) for each in draws if not readers.isdisjoint([each, *each.args])]
        factors = build.join([build.flatten(each) for each in [*parts, *filter(readers.__contains__, terms)]])
        self._continuous, self._generator = [each for each in values if each.smooth], generator
        self._tape = Tape([factors, densities, *map(log_prior, self._continuous)], draws)
        self._fresh = Tape([apply(each.op, *each.args) for each in self._continuous], draws)
        self._unknowns = list(_unknowns(values, factors, densities))

    def likelihoods(self) -> tuple[Array, bool]:
        """Each row takes the sum that lowers its score most. Also whether a second would lower any."""
        pilot = np.random.default_rng(0).choice(len(self._weights), _PILOT_DRAWS, p=self._weights)
        unknowns = [
            each
            for each, summed in self._summed([u for u in self._unknowns if not self._is_well_shown(u)], pilot)
            if np.any(np.abs(summed - self._plain[np.ix_(pilot, each.rows)]) > _NEGLIGIBLE)
        ]
        best, scores = self._plain.copy(), scores_of(self._plain, self._weights)
        losses, hiding = np.full(len(scores), -np.inf), np.zeros(len(scores), int)
        for each, summed in self._summed(unknowns, np.arange(len(best))):
            loss = scores[each.rows] - scores_of(summed, self._weights)
            is_greater = loss > losses[each.rows]
            best[:, each.rows[is_greater]] = summed[:, is_greater]
            losses[each.rows[is_greater]] = loss[is_greater]
            hiding[each.rows] += loss > HIDDEN
        return best, bool(np.any(hiding > 1))

    def _is_well_shown(self, unknown: _Unknown) -> bool:
        if unknown.draw.smooth:
            return False
        seen = self._given[unknown.draw].reshape(len(self._weights), -1)[:, unknown.element]
        return all(self._weights[seen == value].sum() >= _WELL_SHOWN for value in unknown.values)

    def _summed(self, unknowns: Sequence[_Unknown], chosen: Array) -> Iterator[tuple[_Unknown, Array]]:
        """For the chosen draws, the log likelihoods of each unknown's rows."""
        sets, size = _unconnected(unknowns), self._tape.elements
        if sum(len(each[0].values) for each in sets) * len(chosen) * size > _MOST_WORK:
            raise DeclinedError
        for own in sets:
            batches = np.array_split(chosen, min(len(chosen), len(chosen) * size // _BATCH + 1))
            summed = np.concatenate([self._sum(own, each) for each in batches])
            yield from zip(own, np.split(summed, np.cumsum([len(each.rows) for each in own])[:-1], axis=1))

    def _sum(self, unknowns: Sequence[_Unknown], chosen: Array) -> Array:
        """They share no factor, so all can take each value at once."""
        given = {draw: np.asarray(values[chosen], float) for draw, values in self._given.items()}
        rows, read = (np.concatenate(each) for each in zip(*((u.rows, u.factors) for u in unknowns)))
        owners = np.repeat(np.arange(len(unknowns)), [len(each.rows) for each in unknowns])
        starts = np.cumsum([0, *(len(each.factors) for each in unknowns[:-1])])
        numbers = defaultdict(list)
        for number, each in enumerate(unknowns):
            numbers[each.draw].append(number)
        places = {draw: [unknowns[number].element for number in own] for draw, own in numbers.items()}
        with_row = without_row = np.full((len(chosen), len(rows)), -np.inf)
        with np.errstate(invalid="ignore"):
            for value in unknowns[0].values:
                tick()
                self._move(given, places, value, len(chosen))
                factors, densities, *priors = self._tape.run(len(chosen), list(given.values()))
                joint = np.add.reduceat(factors[:, read], starts, axis=1)
                for draw, prior in zip(self._continuous, priors):  # candidates come from it already
                    joint[:, numbers[draw]] -= prior.reshape(len(chosen), -1)[:, places.get(draw, [])]
                joint = joint[:, owners]
                rest = joint - densities[:, rows]
                is_possible = np.isfinite(rest)
                with_row = np.logaddexp(with_row, np.where(is_possible, joint, -np.inf))
                without_row = np.logaddexp(without_row, np.where(is_possible, rest, -np.inf))
            return np.asarray(with_row - without_row)

    def _move(self, given: dict[Node, Array], places: dict[Node, list[int]], value: int, count: int) -> None:
        """Gives these elements the value, or if they are continuous their next candidate."""
        fresh = {}
        if value and any(draw.smooth for draw in places):
            fresh = dict(zip(self._continuous, self._fresh.run(count, list(given.values()), self._generator)))
        for draw, elements in places.items():
            if not draw.smooth:
                given[draw].reshape(count, -1)[:, elements] = value
            elif value:
                given[draw].reshape(count, -1)[:, elements] = fresh[draw].reshape(count, -1)[:, elements]


def _readers(draws: list[Node], roots: list[Node]) -> set[Node]:
    """The draws, and all under the roots that is computed from them without another draw between."""
    readers = set(draws)
    for node in ancestors(roots):
        if not isinstance(node.op, Draw) and not readers.isdisjoint(node.args):
            readers.add(node)
    return readers


def _unknowns(listed: dict[Node, range], factors: Node, densities: Node) -> Iterator[_Unknown]:
    footprints = Footprints(_readers([*listed], [factors, densities]).__contains__, through_draws=False)
    by_number = []
    for node in (factors, densities):
        elements, numbers = footprints.of(node)
        order, counts = (
            np.argsort(numbers, kind="stable"),
            np.bincount(numbers, minlength=sum(d.size for d in listed)),
        )
        by_number.append(np.split(elements[order], np.cumsum(counts)[:-1]))
    for draw, values in listed.items():
        for element, number in zip(*footprints.of(draw)):
            if by_number[1][number].size:
                yield _Unknown(draw, element, values, by_number[0][number], by_number[1][number])


def _unconnected(unknowns: Sequence[_Unknown]) -> list[list[_Unknown]]:
    """A greedy colouring: sets that have the same values, and share no factor and no row."""
    sets: list[tuple[list[_Unknown], set[int]]] = []
    for each in unknowns:
        factors, values = [*each.factors.tolist(), *(-1 - each.rows).tolist()], each.values
        free = (own for own in sets if own[0][0].values == values and own[1].isdisjoint(factors))
        if (found := next(free, None)) is None:
            sets.append(found := ([], set()))
        found[0].append(each)
        found[1].update(factors)
    return [members for members, _ in sets]
