"""A sampled part of the evidence: its particles, with the discrete draws summed out where they can be."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ppl.graph.analysis.components import sources_of
from ppl.graph.node import CONTINUOUS, DISCRETE, Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import draws_under
from ppl.inference.conjugacy.reasons import why_not_conjugate
from ppl.inference.conjugacy.rewriting import factor, titles
from ppl.inference.enumeration.enumerator import values_at
from ppl.inference.enumeration.lowering.lower import Lowering
from ppl.inference.enumeration.marginalisation import Marginalisation
from ppl.inference.errors import TooLargeError, UnboundedError
from ppl.inference.planner import Sampled
from ppl.inference.sampling.particles import Particles
from ppl.options import Options

_TAIL = 300.0  # no second run checks this cut of an infinite support, so it is deep
_CELLS = 2**23


def reasons(part: Sampled) -> list[str]:
    return list(filter(None, dict.fromkeys([part.reason, *map(why_not_conjugate, part.terms[-20:])])))[:4]


class SampledComponent:
    def __init__(self, part: Sampled, options: Options) -> None:
        from ppl.inference.sampling.sampler import sample

        if part.improper is not None:
            raise part.improper
        self._part, self._options, self._terms = part, options, part.terms
        self.draws = draws_under(part.terms)
        self._summed: list[Node] = []
        self._steps = [] if options.method == "importance" else reasons(part)
        self._lowering = Lowering(_CELLS, _TAIL)
        discrete = [each for each in self.draws if family_of(each).discrete]
        hangs = any(each.sources & DISCRETE for each in self.draws if each.smooth)
        if discrete and sources_of(part.terms) & CONTINUOUS and not hangs:
            with suppress(TooLargeError, UnboundedError):
                mixed = self._mixed_terms()
                weight = Marginalisation(self._lowering, mixed).log_weight
                self._terms = [
                    *(each for each in part.terms if not each.sources & DISCRETE),
                    factor(weight, mixed[-1]),
                ]
                self._summed = discrete
                self._steps.append(f"{titles(discrete)}: summed out exactly for each particle")
        self._sample = sample
        self.particles: Particles = sample(self._terms, options)
        self._extended: Particles | None = None

    def _mixed_terms(self) -> list[Node]:
        return [each for each in self._part.terms if each.sources & DISCRETE]

    @property
    def steps(self) -> list[str]:
        return self._steps + self.particles.steps

    def extended(self) -> Particles:
        """Many more particles, for a rare event."""
        if self._extended is None:
            self._extended = self._sample(self._terms, replace(self._options, ess=25 * self._options.ess))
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
        tree = Marginalisation(self._lowering, self._mixed_terms(), kept)
        tape = Tape(tree.inputs, list(known))
        size = max(1, _CELLS // (tape.elements + tree.op.cells))
        parts = []
        for start in range(0, len(rows), size):
            count = min(size, len(rows) - start)
            tables = tape.run(count, [values[start : start + count] for values in known.values()])
            states = tree.op.upward(*tables).assignments(count, generator)
            parts.append(values_at(tree.tables, tree.network.clamped, states, count))
        return known | {each: np.concatenate(pieces) for each, pieces in zip(kept, zip(*parts))}
