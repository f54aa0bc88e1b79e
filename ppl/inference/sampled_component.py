"""A sampled component: its particles, Rao-Blackwellised over the discrete draws that can be summed out."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from ppl import clock
from ppl.graph.analysis.components import sources_of
from ppl.graph.node import CONTINUOUS, DISCRETE, Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import draws_under
from ppl.inference.conjugacy.gaussian.filtering import Smoothed
from ppl.inference.conjugacy.reasons import why_not_conjugate
from ppl.inference.errors import IntractableError
from ppl.inference.estimators.weights import resampled, standard_error
from ppl.inference.latent.summation import Summation, pilot_values
from ppl.inference.latent.windows import Window, needs_window, widened
from ppl.inference.sampling.particles import Particles
from ppl.inference.saturation import losses_in_evidence
from ppl.inference.strategy import Component
from ppl.inference.streams import Stream, generator_of
from ppl.options import Options

_EVIDENCE_ERROR = 0.08  # a standard error of the log evidence that is worth annealing to lower
_UNTRUSTED_ERROR = 0.3  # one that rests on so few draws that it is itself in doubt
_NO_EVIDENCE = "the posterior is too far from a Gaussian for its evidence to be estimated; raise --max-time"
_MOST_KEPT = 3e7  # elements of a filtered chain's draws
_PILOT_SHARE, _LEAST_TIME_TO_WIDEN = 0.2, 0.25  # of the time
_PRESSED = (
    "a latent count reaches the end of the values that it was summed over;"
    " raise --max-time, or give it a prior with a lighter tail"
)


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
        self._steps = [] if options.method == "importance" else reasons(part)
        self._summation = self._first_summation(clock.allotted(options, share * _PILOT_SHARE))
        self.particles = self._sample(options, share)
        self._extended: Particles | None = None
        self._drawn_back: tuple[object, dict[Node, Array]] = None, {}  # for a next query that is the same
        self._chains: dict[Node, tuple[object, Array]] = {}
        self._streams: dict[Node | None, int] = {None: 0}  # for the summed draws, and then for each chain
        self.particles.problems.extend(self._lost_digits(part.terms))

    def _lost_digits(self, terms: Sequence[Node]) -> list[str]:
        if self.particles.problems:
            return []
        generator = generator_of(self._options.seed, Stream.LOST_DIGITS)

        def draws(wanted: list[Node], count: int) -> dict[Node, Array]:
            rows = resampled(self.particles.weights, count, generator)
            return self.values(self.particles, rows, wanted)

        return losses_in_evidence(terms, draws, generator)

    def _summed(self, windows: Sequence[Window] = ()) -> Summation | None:
        with suppress(IntractableError, MemoryError):
            return Summation(self._terms, windows)
        return None

    def _first_summation(self, options: Options) -> Summation | None:
        """Over all values if that can be done, and else over those around a pilot run's."""
        discrete = [each for each in self.draws if family_of(each).discrete]
        hangs = any(each.sources & DISCRETE for each in self.draws if each.smooth)
        if not discrete or not sources_of(self._terms) & CONTINUOUS or hangs:
            return None
        counts = list(filter(needs_window, discrete))
        if (whole := self._summed()) or not counts:
            return whole
        seen = pilot_values(self._terms, options)
        return self._summed([Window.around(each, seen[each]) for each in counts]) if seen else None

    def _sample(self, options: Options, share: float, for_evidence: bool = False) -> Particles:
        """Again in wider windows for as long as the counts press on their ends, and at last without any."""
        from ppl.inference.sampling.sampler import sample

        summation, generator, room = self._summation, generator_of(options.seed, Stream.WINDOWS), 1.0
        while True:
            allotted = clock.allotted(options, share)
            with clock.stage(""):
                found = sample(summation.terms if summation else self._terms, allotted, for_evidence)
            if summation is None:
                return found
            self._summation, found = summation, found._replace(steps=[summation.step, *found.steps])
            if not (summation.windows and found.arrived):
                return found
            wider = widened(summation.windows, summation.counts_reached(found, generator), room)
            if wider is None:
                return found
            if clock.remaining() < _LEAST_TIME_TO_WIDEN * options.max_time:
                return found._replace(problems=[*found.problems, _PRESSED])
            summation, room = self._summed(wider), 2 * room

    @property
    def steps(self) -> list[str]:
        return self._steps + self.particles.steps

    @cached_property
    def weighed(self) -> Particles:
        """Particles with a log evidence, which costs more time if they came from HMC."""
        found = self.particles.with_evidence()
        if self.particles.deferred_evidence is None or found.problems or _error(found) < _EVIDENCE_ERROR:
            return found
        other = self._sample(self._options, 0.5, for_evidence=True)
        found = found if other.problems else min(found, other, key=_error)
        return found if _error(found) < _UNTRUSTED_ERROR else found._replace(problems=[_NO_EVIDENCE])

    def extended(self) -> Particles:
        """Many more particles for a rare event, if half of the time that is left gives more sound ones."""
        if self._extended is None:
            more = self._sample(self._options.aiming_at(25 * self._options.ess), 0.5)
            self._extended = more if more.ess > self.particles.ess and not more.problems else self.particles
        return self._extended

    def values(self, particles: Particles, rows: Array, wanted: Sequence[Node]) -> dict[Node, Array]:
        """The draws' values for some of the particles. Those that were summed out are drawn back."""
        known = {each: values[rows] for each, values in zip(particles.draws, particles.values)}
        for each in wanted:
            if isinstance(family_of(each), Smoothed) and each.size * len(rows) <= _MOST_KEPT:
                known[each] = self._chain(each, known, (id(particles), rows.tobytes()))
        summed = set(self._summation.summed if self._summation else ()).difference(known)
        kept = [each for each in wanted if each in summed]
        if not (kept and self._summation):
            return known
        key = id(particles), rows.tobytes(), tuple(kept)
        if self._drawn_back[0] != key:
            self._drawn_back = key, self._summation.drawn_back(known, kept, len(rows), self._stream(None))
        return known | self._drawn_back[1]

    def _stream(self, chain: Node | None) -> np.random.Generator:
        """Draws that are kept for later queries must not share random numbers with any that those make."""
        number = self._streams.setdefault(chain, len(self._streams))
        return generator_of(self._options.seed, Stream.DRAWN_BACK, number)

    def _chain(self, chain: Node, known: dict[Node, Array], key: object) -> Array:
        """A filtered chain is drawn once for all the queries that use the same particles."""
        if chain not in self._chains or self._chains[chain][0] != key:
            inputs, own = list(known.values()), self._stream(chain)
            self._chains[chain] = key, Tape([chain], list(known)).run(len(inputs[0]), inputs, own)[0]
        return self._chains[chain][1]
