"""A sampled component: its particles, Rao-Blackwellised over the discrete draws that can be summed out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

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
from ppl.inference.sampling.particles import Particles
from ppl.inference.strategy import Component
from ppl.options import Options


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

    def _sample(self, options: Options) -> Particles:
        from ppl.inference.sampling.sampler import sample

        with clock.stage(""):
            return sample(self._terms, options)

    @property
    def steps(self) -> list[str]:
        return self._steps + self.particles.steps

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
        drawn = Marginalisation(self._lowering, self._mixed, kept).assignments(known, len(rows), generator)
        return known | dict(zip(kept, drawn))
