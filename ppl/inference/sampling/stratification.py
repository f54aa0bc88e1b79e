"""Stratified sampling (Cochran, 1977), over the branches of a model that a sample has missed.

No diagnostic of a sample can tell what lies where it has never been. So a short SMC run is conditioned on
each branch that few draws took. If that finds much evidence, the two sides are sampled apart, and each counts
by its evidence.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ppl.distributions.numerics.special import logsumexp
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.traverse import draws_under
from ppl.inference.density.branches import Events, Literal, branch_events
from ppl.inference.density.space import Space
from ppl.inference.errors import NoWeightError
from ppl.inference.estimators.weights import GROUPS, resampled, standard_error
from ppl.inference.jobs import Job
from ppl.inference.report import ALGORITHMS
from ppl.inference.sampling.particles import Particles

_FEW_GROUPS = 10  # an event's weight must be spread over this many, effectively, for its share to be believed
_MANY_HITS = 50  # effective draws, which chance would never put into so few groups
_MISSED_HITS = 5  # effective draws that an event should have had, and which chance would seldom deny it
_PILOT_ERROR = 4.0  # the factor by which a pilot run may be out
_LEAST_SHARE = 1e-5  # of the posterior, that is worth a stratum at all
_PLAIN_SHARE = 0.01  # and that is worth one on a pilot's word alone
_JUMP = 4.0  # in mean log likelihood across a branch; chains seldom cross one, and weights vary wildly
_PRIOR_DRAWS, _RARE_SHARE = 512, 0.01
_MOST_PILOTS = 6  # for the events that are rare under the prior; more events than this share them
_MOST_STRATA = 32
_SCAN_ELEMENTS = 2 * 10**7
_PILOTS_COST = 10**4  # a dearer model has fewer pilots, and with fewer than two they do not go first
_ADVICE = "ask about each case separately, by observing its condition, and compare their LogEvidence"
_UNCHECKED = "the time ran out before the branches that few draws took were explored; raise --max-time"
_TOO_MANY = (
    f"branches that few draws took hold much of the posterior, and not all could be sampled; {_ADVICE}"
)

Method = Callable[[Sequence[Node]], Particles]


@dataclass
class _Stratum:
    terms: list[Node]
    known: set[Literal]  # from the events that it has been split on
    rare: Array  # which events the prior seldom reaches
    sample: Particles
    rough: bool  # the sample is only a pilot run
    log_masses: dict[int, float] = field(default_factory=dict)  # of the events that have had a pilot


def stratified(job: Job, terms: Sequence[Node], sample: Method, pilot: Method) -> Particles:
    """Both methods give values for all the terms' draws, in order. The pilot's evidence may be rough."""
    if not (nodes := branch_events(terms)):
        return sample(terms)
    strata, problem = _Stratifier(job, Events(nodes, terms), sample, pilot).strata(list(terms))
    if len(strata) > 1:
        job.steps.append(f"few draws took a branch that matters, so {len(strata)} strata were sampled apart")
    found = _combined(strata, job.generator()) if len(strata) > 1 else strata[0]
    return found._replace(problems=list(dict.fromkeys(found.problems or problem)))


@dataclass
class _Stratifier:
    job: Job
    events: Events
    sample: Method
    pilot: Method

    def strata(self, terms: list[Node]) -> tuple[list[Particles], list[str]]:
        """Samples that cover the posterior between them, and what is wrong if some need splitting still."""
        pending, done = [self._stratum(terms, set())], list[_Stratum]()
        with self.job.overtime.enforced():
            while pending and self.job.has_time() and not pending[0].sample.problems:
                stratum, log_evidences = pending[0], [each.sample.log_evidence[0] for each in pending + done]
                find = self._jump_ahead if stratum.rough else self._missed_event
                if (place := find(stratum, float(logsumexp(np.array(log_evidences), 0)))) is not None:
                    if len(pending) + len(done) == _MOST_STRATA or not (sides := self._split(stratum, place)):
                        break
                    pending = pending[1:] + sides
                elif stratum.rough:
                    stratum.sample, stratum.rough = self.sample(stratum.terms), False
                else:
                    done.append(pending.pop(0))
        problems = [] if not pending else [_TOO_MANY if self.job.has_time() else _UNCHECKED]
        return [each.sample for each in done + pending], problems

    def _stratum(self, terms: list[Node], known: set[Literal]) -> _Stratum:
        space = Space.feasible(terms, draws_under(terms))
        count = int(np.clip(_SCAN_ELEMENTS / 10 / self.events.elements, GROUPS, _PRIOR_DRAWS))
        values = space.values.run(count, space.reference.run(count, generator=np.random.default_rng(0)))
        rare = (self.events.at(values)[0] > 0).mean(axis=0) < _RARE_SHARE
        if rare.any() and 2 * self.events.cost < _PILOTS_COST:
            with self.job.overtime.enforced(), suppress(NoWeightError):
                return _Stratum(terms, known, rare, self.pilot(terms), rough=True)
        return _Stratum(terms, known, rare, self.sample(terms), rough=False)

    def _split(self, stratum: _Stratum, place: int) -> list[_Stratum]:
        """Empty unless both sides could be sampled."""
        with suppress(NoWeightError):
            strata = [
                self._stratum(
                    stratum.terms + self.events.requiring(place, truth),
                    stratum.known | self.events.literals(place, truth),
                )
                for truth in (True, False)
            ]
            return strata if self.job.has_time() else []
        return []

    def _jump_ahead(self, stratum: _Stratum, log_total: float) -> int | None:
        """By pilots alone: a rare event that makes up for its rarity by a far higher likelihood."""
        held, log_likelihoods = self.events.at(stratum.sample.values)
        for places in self._pilot_groups(stratum, stratum.rare & (held.mean(axis=0) < 0.5)):
            place, there = self._explore(stratum, places)
            matters = stratum.log_masses[place] > log_total + math.log(_PLAIN_SHARE)
            if matters and there > log_likelihoods[held[:, place] == 0].mean() + _JUMP:
                return place
        return None

    def _missed_event(self, stratum: _Stratum, log_total: float) -> int | None:
        """An event whose share of the whole posterior the stratum's sample cannot be trusted to show."""
        found = stratum.sample
        count = int(min(_SCAN_ELEMENTS / self.events.elements, 2 * found.ess)) + 8 * GROUPS
        rows, size = resampled(found.weights, count, np.random.default_rng(0)), min(found.ess, count)
        held, log_likelihoods = self.events.at([values[rows] for values in found.values])
        by_group = (found.groups[rows] == np.arange(GROUPS)[:, None]) @ held
        hits = by_group.sum(axis=0)
        seen = hits / count * math.exp(found.log_evidence[0] - log_total)
        doubtful = hits**2 <= _FEW_GROUPS * np.square(by_group).sum(axis=0)
        jumps = log_likelihoods @ held / hits - log_likelihoods @ (1 - held) / (count - hits)
        abrupt = stratum.rare & (jumps > _JUMP) & (hits < 0.95 * count) & (seen * size > _MISSED_HITS)
        if (suspect := abrupt | (doubtful & (seen * size > _MANY_HITS) & (hits < count))).any():
            return int((seen * suspect).argmax())
        # Where the weights are all but equal, the log evidence claims more than the number of draws allows.
        least = min(_MISSED_HITS / size, max(2 * float(standard_error(found.log_evidence)), _LEAST_SHARE))
        unexplored = doubtful.copy()
        unexplored[list(stratum.log_masses)] = False
        for places in self._pilot_groups(stratum, unexplored):
            self._explore(stratum, places)
        excesses = {
            place: np.exp(log_mass - log_total) - _PILOT_ERROR * seen[place]
            for place, log_mass in stratum.log_masses.items()
            if doubtful[place]
        }
        return max(excesses, key=excesses.__getitem__) if max(excesses.values(), default=0) > least else None

    def _pilot_groups(self, stratum: _Stratum, chosen: Array) -> list[Array]:
        """Events share a pilot only with their like, since it goes for those likeliest under the prior."""
        if ruled_out := {(node, index, not truth) for node, index, truth in stratum.known}:
            chosen = chosen.copy()
            chosen[chosen] = [
                ruled_out.isdisjoint(self.events.literals(int(at), True)) for at in np.flatnonzero(chosen)
            ]
        common, rare = np.flatnonzero(chosen & ~stratum.rare), np.flatnonzero(chosen & stratum.rare)
        groups = self.events.by_node(rare)
        most = int(np.clip(_PILOTS_COST / self.events.cost, 1, _MOST_PILOTS))
        if not len(rare) > most >= len(groups):
            groups = np.array_split(rare, most)
        return [group for group in (*groups, common) if len(group)]

    def _explore(self, stratum: _Stratum, places: Array) -> tuple[int, float]:
        """Notes these events' masses. Gives the heaviest event, and the mean log likelihood that was met."""
        stratum.log_masses.update(dict.fromkeys(places.tolist(), -math.inf))
        try:
            run = self.pilot(stratum.terms + self.events.requiring_any(places))
        except NoWeightError:
            return int(places[0]), -math.inf
        held, log_likelihoods = self.events.at(run.values)
        log_masses = run.log_evidence[0] + np.log(run.weights @ held[:, places])
        stratum.log_masses.update(zip(places.tolist(), log_masses.tolist()))
        return int(places[log_masses.argmax()]), float(run.weights @ log_likelihoods)


def _combined(strata: Sequence[Particles], generator: np.random.Generator) -> Particles:
    """Each group of a stratum weighs its jackknife pseudo-value of the evidence, and so carries its error."""
    log_evidences = np.array([_with_error_floor(each, generator) for each in strata])
    log_evidence = logsumexp(log_evidences, 0)
    shares, weights = np.exp(log_evidences - log_evidence[0]), []
    for each, rows in zip(strata, shares):
        pseudo_values = np.maximum(GROUPS * rows[0] - (GROUPS - 1) * rows[1:], rows[0] / GROUPS)
        own = each.weights * (pseudo_values / np.bincount(each.groups, each.weights, GROUPS))[each.groups]
        weights.append(rows[0] * own / own.sum() if rows[0] else each.weights * 0)
    return Particles(
        strata[0].draws,
        [np.concatenate(values) for values in zip(*(each.values for each in strata))],
        np.concatenate(weights),
        np.concatenate([each.groups for each in strata]),
        log_evidence,
        1 / sum(share**2 / each.ess for share, each in zip(shares[:, 0].tolist(), strata)),
        max((each.khat for each in strata if each.khat is not None), default=None),
        [problem for each in strata for problem in each.problems],
        [],
        max((each.algorithm for each in strata), key=ALGORITHMS.index),
        all(each.arrived for each in strata),
    )


def _with_error_floor(sample: Particles, generator: np.random.Generator) -> Array:
    """The log evidence. Even if all draws weighed the same, the next might have left the stratum."""
    floor = 1 / sample.ess
    if standard_error(sample.log_evidence) >= floor:
        return sample.log_evidence
    signs = generator.permutation((-1) ** np.arange(GROUPS))
    return np.asarray(sample.log_evidence[0] + np.append(0.0, signs * floor / math.sqrt(GROUPS - 1)))
