"""A component's discrete draws, summed out for each particle and drawn back afterwards."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from ppl import clock
from ppl.graph.node import DISCRETE, Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import draws_under
from ppl.inference.enumeration.marginalisation import Marginalisation, particle_lowering
from ppl.inference.errors import NoWeightError, TooLargeError
from ppl.inference.estimators.weights import resampled
from ppl.inference.jobs import Job
from ppl.inference.latent.escapes import escapes
from ppl.inference.latent.windows import Window, within
from ppl.inference.sampling.particles import Particles
from ppl.inference.wording import titles
from ppl.options import Options

# A table's cost doubles with each variable in it, so from both of these on they are quicker to sample.
_MANY_JOINED, _COSTLY_CELLS = 8, 30_000
_SEARCHED_PARTICLES, _TYPICAL_PARTICLES = 10_000, 128
_EXTREME_COLUMNS, _DRAWS_AT_AN_EXTREME = 64, 4


class Summation:
    """`terms` rest on the continuous draws alone. Raises IntractableError if the sum is too large."""

    def __init__(self, terms: Sequence[Node], windows: Sequence[Window]) -> None:
        self.windows, self._lowering, self._whole_terms = windows, particle_lowering(), terms
        self.summed = [each for each in draws_under(terms) if family_of(each).discrete]
        self._continuous = [each for each in draws_under(terms) if not family_of(each).discrete]
        terms, self._windowed = within(windows, terms)
        self._mixed = [each for each in terms if each.sources & DISCRETE]
        sums = Marginalisation(self._lowering, self._mixed)
        joined = max((len(batch.ids) for batch in sums.graph.batches), default=0)
        if joined >= _MANY_JOINED and (cells := Tape(sums.inputs).elements) > _COSTLY_CELLS:
            raise TooLargeError(cells)
        self.terms = sums.in_place_of(terms)

    @property
    def step(self) -> str:
        if not self.windows:
            return f"{titles(self.summed)}: summed out exactly for each particle"
        widest = max(each.width for each in self.windows)
        return (
            f"{titles(self.summed)}: summed out for each particle, over up to {widest:,} values of each count"
            " around its posterior"
        )

    def drawn_back(
        self, known: Mapping[Node, Array], wanted: Sequence[Node], count: int, generator: np.random.Generator
    ) -> dict[Node, Array]:
        """The wanted discrete draws and all continuous ones, for each of `count` rows of the known values."""
        rest = [each for each in self._continuous if each not in known]
        found = dict(zip(rest, Tape(rest, list(known)).run(count, list(known.values()), generator)))
        sums = Marginalisation(self._lowering, self._mixed, list(map(self._windowed, wanted)))
        return found | dict(zip(wanted, sums.assignments({**known, **found}, count, generator)))

    def counts_reached(self, particles: Particles, generator: np.random.Generator) -> dict[Node, Array]:
        """Values of the counts: for typical particles, for the furthest each way, and after jumps."""
        rows = generator.permutation(resampled(particles.weights, _SEARCHED_PARTICLES, generator))
        columns = np.hstack(
            [each[rows].reshape(len(rows), -1) for each in sorted(particles.values, key=np.size)]
        )[:, :_EXTREME_COLUMNS]
        extremes = np.unique([columns.argmin(axis=0), columns.argmax(axis=0)])
        rows = np.concatenate([rows[:_TYPICAL_PARTICLES], rows[extremes].repeat(_DRAWS_AT_AN_EXTREME)])
        known = {each: values[rows] for each, values in zip(particles.draws, particles.values)}
        drawn = known | self.drawn_back(known, self.summed, len(rows), generator)
        typical = {each: values[:_TYPICAL_PARTICLES] for each, values in drawn.items()}
        with np.errstate(all="ignore"):
            beyond = escapes(self._whole_terms, self.windows, typical, generator)
        return drawn | {each: np.concatenate([drawn[each], values]) for each, values in beyond.items()}


def pilot_values(terms: Sequence[Node], options: Options) -> dict[Node, Array]:
    """A few rough draws from the posterior, or none if a small run does not reach it."""
    from ppl.inference.sampling.chains import pilot

    draws = draws_under(terms)
    job = Job(options)  # a pilot run starts no workers
    with np.errstate(all="ignore"), clock.stage(""), suppress(NoWeightError), job.deadline.enforced():
        return dict(zip(draws, pilot(job, terms, draws).values))
    return {}
