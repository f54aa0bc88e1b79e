"""A sampled component: its particles, Rao-Blackwellised over the discrete draws that can be summed out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from ppl import clock
from ppl.graph.node import CONTINUOUS, DISCRETE, Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import draws_under
from ppl.inference.conjugacy.reasons import why_not_conjugate
from ppl.inference.conjugacy.rewriting import titles
from ppl.inference.enumeration.marginalisation import Marginalisation, particle_lowering
from ppl.inference.errors import IntractableError
from ppl.inference.estimators.weights import resampled, standard_error
from ppl.inference.sampling.particles import Particles
from ppl.inference.saturation import losses_in_evidence
from ppl.inference.strategy import Component
from ppl.options import Options

_EVIDENCE_ERROR = 0.08  # a standard error of the log evidence that is worth annealing to lower
_UNTRUSTED_ERROR = 0.3  # one that rests on so few draws that it is itself in doubt
_NO_EVIDENCE = "the posterior is too far from a Gaussian for its evidence to be estimated; raise --max-time"


def _error(particles: Particles) -> float:
    return float(np.nan_to_num(standard_error(particles.log_evidence), nan=np.inf))


def reasons(part: Component) -> list[str]:
    own = [f"{reason}, so it is sampled" for reason in part.reasons]
    return list(filter(None, dict.fromkeys([*own, *map(why_not_conjugate, part.terms[-20:])])))[:4]


class SampledComponent:
    """It may take the given share of the time that is left."""

    def __init__(self, part: Component, options: Options, share: float) -> None:
        if part.improper is not None:
            raise part.improper
        self._options, self._terms = options, part.terms
        self.draws = draws_under(part.terms)
        self._mixed = [each for each in part.terms if each.sources & DISCRETE]
        self._summed: list[Node] = []
        self._steps = [] if options.method == "importance" else reasons(part)
        self._lowering = particle_lowering()
        discrete = [each for each in self.draws if family_of(each).discrete]
        hangs = any(each.sources & DISCRETE for each in self.draws if each.smooth)
        if discrete and part.sources & CONTINUOUS and not hangs:
            with suppress(IntractableError, MemoryError):
                self._terms = Marginalisation(self._lowering, self._mixed).in_place_of(part.terms)
                self._summed = discrete
                self._steps.append(f"{titles(discrete)}: summed out exactly for each particle")
        self.particles = self._sample(clock.allotted(options, share))
        self._extended: Particles | None = None
        self._drawn_back: tuple[object, list[Array]] = None, []  # for the next query, which may be the same
        self.particles.problems.extend(self._lost_digits(part.terms))

    def _lost_digits(self, terms: Sequence[Node]) -> list[str]:
        if self.particles.problems:
            return []
        generator = np.random.default_rng(self._options.seed)

        def draws(wanted: list[Node], count: int) -> dict[Node, Array]:
            rows = resampled(self.particles.weights, count, generator)
            return self.values(self.particles, rows, wanted, generator)

        return losses_in_evidence(terms, draws, generator)

    def _sample(self, options: Options, for_evidence: bool = False) -> Particles:
        from ppl.inference.sampling.sampler import sample

        with clock.stage(""):
            return sample(self._terms, options, for_evidence)

    @property
    def steps(self) -> list[str]:
        return self._steps + self.particles.steps

    @cached_property
    def weighed(self) -> Particles:
        """Particles with a log evidence, which costs more time if they came from HMC."""
        found = self.particles.with_evidence()
        if self.particles.deferred_evidence is None or found.problems or _error(found) < _EVIDENCE_ERROR:
            return found
        other = self._sample(clock.allotted(self._options, 0.5), for_evidence=True)
        found = found if other.problems else min(found, other, key=_error)
        return found if _error(found) < _UNTRUSTED_ERROR else found._replace(problems=[_NO_EVIDENCE])

    def extended(self) -> Particles:
        """Many more particles for a rare event, if half of the time that is left gives more."""
        if self._extended is None:
            more = self._sample(clock.allotted(replace(self._options, ess=25 * self._options.ess), 0.5))
            self._extended = more if more.ess > self.particles.ess else self.particles
        return self._extended

    def values(
        self, particles: Particles, rows: Array, wanted: Sequence[Node], generator: np.random.Generator
    ) -> dict[Node, Array]:
        """The draws' values for some of the particles. Those that were summed out are drawn back."""
        known = {each: values[rows] for each, values in zip(particles.draws, particles.values)}
        summed = set(self._summed)
        kept = [each for each in wanted if each in summed]
        if not kept:
            return known
        rest = [each for each in self.draws if each not in known and each not in summed]
        known.update(zip(rest, Tape(rest, list(known)).run(len(rows), list(known.values()), generator)))
        key = id(particles), rows.tobytes(), tuple(kept)
        if self._drawn_back[0] != key:
            sums = Marginalisation(self._lowering, self._mixed, kept)
            self._drawn_back = key, sums.assignments(known, len(rows), generator)
        return known | dict(zip(kept, self._drawn_back[1]))
