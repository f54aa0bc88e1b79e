"""Metropolis-Hastings moves (Hastings, 1970) of discrete outcomes: site by site, and with dependants."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from ppl.distributions.family import Family
from ppl.graph import build
from ppl.graph.node import DISCRETE, Node, apply, constant
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Input, family_of, log_density
from ppl.graph.tape import Tape
from ppl.graph.traverse import Fold, Substitution
from ppl.inference.density.constraints import MOVES
from ppl.inference.density.space import Latent, Space, VectorSlice, grand_total
from ppl.inference.density.target import Tempering
from ppl.inference.jobs import interruption_point

_REDRAW = 0.25  # as a mark on an outcome; a whole number is a step to take
_FLIP_CHANCE = 0.9  # flips that were always tried and always accepted would be periodic
_MOST_ROWS, _MOST_REARRANGEMENTS = 64, 12  # in one move of a draw whose elements cannot move at once


class Site(NamedTuple):
    """A discrete draw, with only the densities that depend on it.

    A row is one independent copy. If no density joins two rows, all of them move at once.
    """

    indices: slice
    rows: int
    separate: bool
    walks: bool  # it can also take a step along the whole numbers
    flips: bool  # it is true or false
    fresh: Tape
    densities: Tape  # its own log masses; then vectors of log priors, log ratios, weights and shortfalls
    owners: list[structural.Targets]

    def local(self, position: Array, outcomes: Array, tempering: Tempering) -> tuple[Array, Array]:
        """Each row's own log mass, and the log density that it bears on."""
        interruption_point()
        own, prior, ratio, weight, shortfall = self.densities.run(len(position), [position, outcomes])
        to_prior, to_ratio, to_weight, to_shortfall = (owners.add for owners in self.owners)
        impossible, ratio = weight == -np.inf, to_ratio(ratio)
        likelihood = to_weight(np.where(impossible, 0.0, weight)) - ratio
        violation = to_weight(impossible.astype(float)) + to_shortfall(shortfall)
        parts = np.stack([to_prior(prior) + ratio, likelihood, violation], axis=-1)
        return own.reshape(len(own), -1), tempering.log_density(parts[:, :-1])

    def move(
        self,
        position: Array,
        outcomes: Array,
        tempering: Tempering,
        spreads: Array,
        generator: np.random.Generator,
        skipped: Container[int] = (),
    ) -> None:
        """Changes the outcomes in place. Those at the `skipped` places have another move of their own."""
        count = len(position)
        mass, density = self.local(position, outcomes, tempering)
        for row in self._turns(generator, skipped):
            old = outcomes[:, self.indices].reshape(count, self.rows, -1).copy()
            chosen, redrawn = self.separate | (np.arange(self.rows) == row), False
            if row is None:
                new = self._rearranged(old, spreads[self.indices], generator)
            elif self.flips and not (self.separate and row):
                flipped = chosen[:, None] & (generator.random(old.shape) < _FLIP_CHANCE)
                new = np.where(flipped, 1 - old, old)
            else:
                fresh = self.fresh.run(count, [position, outcomes], generator)[0].reshape(old.shape)
                new, redrawn = np.where(chosen[:, None], fresh, old), True
            outcomes[:, self.indices] = new.reshape(count, -1)
            new_mass, new_density = self.local(position, outcomes, tempering)
            log_odds = new_density - density
            if redrawn:
                ratios = np.where(chosen, mass - new_mass, 0.0)
                log_odds += ratios if self.separate else ratios.sum(axis=1, keepdims=True)
            accepted = -generator.standard_exponential(density.shape) < log_odds
            outcomes[:, self.indices] = np.where(accepted[..., None], new, old).reshape(count, -1)
            mass, density = np.where(accepted, new_mass, mass), np.where(accepted, new_density, density)

    def _turns(self, generator: np.random.Generator, skipped: Container[int]) -> list[int | None]:
        """The rows to change, with None for a rearrangement. Any number stands for all separate rows."""
        if self.separate:
            return [0, None if self.walks and not self.flips else 1]
        rearrangements = min(self.rows // 4 + 2 if self.flips else 3 * self.rows // 2, _MOST_REARRANGEMENTS)
        rows = [
            row
            for row in generator.permutation(self.rows).tolist()
            if self.indices.start + row not in skipped
        ]
        return [*rows[:_MOST_ROWS], *[None] * rearrangements]

    def _rearranged(self, old: Array, spreads: Array, generator: np.random.Generator) -> Array:
        """A symmetric proposal. Rows that are tied together also trade a step, or swap, to keep their sum."""
        count, particles = len(old), np.arange(len(old))
        if self.separate:
            return old + _steps(spreads, (count, self.rows), generator)[..., None]
        (first, second), new = generator.integers(self.rows, size=(2, count)), old.copy()
        kinds = generator.integers(3, size=(count, 1)) * (self.walks and not self.flips)
        steps = _steps(spreads.mean(), (count, 1), generator)
        new[particles, first] = np.where(kinds == 0, old[particles, second], old[particles, first] + steps)
        traded = new[particles, second] - steps * (kinds == 1)
        new[particles, second] = np.where(kinds == 0, old[particles, first], traded)
        return new


def _steps(spreads: float | Array, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
    lengths = generator.standard_normal(shape) * (0.25 + 1.5 * spreads)
    return np.sign(lengths) * np.ceil(np.abs(lengths))


def sites(space: Space) -> list[Site]:
    log_priors = [latent.transform.log_prior for latent in space.latents]
    log_ratios = [latent.transform.log_ratio for latent in space.latents]
    kinds = log_priors, log_ratios, space.weights, space.shortfalls
    columns = {latent.columns for latent in space.discrete}

    def columns_under(node: Node) -> frozenset[Node]:
        inherited = (under.known[arg] for arg in node.args)
        return frozenset([node]) if node in columns else frozenset().union(*inherited)

    under = Fold(columns_under)
    blankets: dict[Node, list[list[Node]]] = defaultdict(lambda: [[] for _ in kinds])
    for kind, nodes in enumerate(kinds):
        for node in nodes:
            for each in under(node):
                blankets[each][kind].append(node)
    return [_site(space, latent, blankets[latent.columns]) for latent in space.discrete]


def _site(space: Space, latent: Latent, blanket: Sequence[Sequence[Node]]) -> Site:
    family, rows = family_of(latent.draw), latent.transform.log_prior.size
    vectors = [build.join(nodes) for nodes in blanket]
    reach = _rows_reached(latent.columns, rows) if rows > 1 else None
    spans = [reach(vector) for vector in vectors] if reach else []
    separate = all(span is None or (span[0] <= -span[1]).all() for span in spans)
    owners = [np.zeros(vector.size, np.intp) for vector in vectors]
    for own, span in zip(owners, spans):
        if separate and span is not None:
            own[:] = np.where(span[0] < 0, rows, span[0])
    fresh = space.tape([latent.transform.start])
    densities = space.tape([latent.transform.log_prior, *vectors])
    targets = [structural.Targets(own, (rows if separate else 1) + 1) for own in owners]
    flips = _walks(family) and latent.draw.bounds == (0, 1)
    return Site(latent.indices, rows, separate, _walks(family), flips, fresh, densities, targets)


def _rows_reached(columns: Node, rows: int) -> Fold[Array | None]:
    """For each element of a node: the last row of the draw that it depends on, and minus the first."""

    def step(node: Node) -> Array | None:
        if node is columns:
            numbers = (np.arange(node.size) // (node.size // rows)).reshape(node.shape)
            return np.stack([numbers, -numbers]).astype(float)
        spans = [fold.known[arg] for arg in node.args]
        if all(span is None for span in spans):
            return None
        if isinstance(node.op, (*MOVES, structural.Join)):
            unreached = (np.full((2, *arg.shape), -np.inf) for arg in node.args)
            return node.op.value(*(none if span is None else span for none, span in zip(unreached, spans)))
        ranks = node.op.ranks or (0,) * len(spans)
        loop = max(arg.ndim - rank for arg, rank in zip(node.args, ranks))
        result = np.full((2, *node.shape), -np.inf)
        for span, rank in zip(spans, ranks):
            if span is not None:
                span = span.max(axis=tuple(range(-rank, 0)))
                padded = (2, *[1] * (loop + 1 - span.ndim), *span.shape[1:], *[1] * (node.ndim - loop))
                result = np.maximum(result, span.reshape(padded))
        return result

    fold = Fold(step)
    return fold


def random_marks(count: int, spreads: Array, changed: int, generator: np.random.Generator) -> Array:
    """Marks this many outcomes of each particle, to take a step or to be drawn again."""
    marks, walked = np.zeros((count, len(spreads))), generator.random(count) < 0.6
    for places in generator.integers(len(spreads), size=(changed, count)):
        steps = _steps(spreads[places], (count,), generator)
        marks[np.arange(count), places] = np.where(walked, steps, _REDRAW)
    return marks


def regeneration(space: Space) -> Tape:
    """From the position, the outcomes and their marks, to new outcomes and the log of the Hastings ratio.

    Every outcome whose parameters change is drawn again, which crosses the ties that hold a single one.
    """
    marks = apply(Input(space.outcomes.shape, DISCRETE))
    after, ratios = Substitution({}), []
    for latent in space.discrete:
        family, rank = family_of(latent.draw), family_of(latent.draw).event_rank
        own = apply(VectorSlice(latent.indices.start, latent.draw.shape), marks)
        unmarked = build.reduce(structural.ALL, build.equal(own, 0), rank)
        kept, parameters = unmarked, [after(each) for each in latent.parameters]
        for old, new, own_rank in zip(latent.parameters, parameters, family.ranks):
            if old is not new:
                kept = build.both(kept, build.reduce(structural.ALL, build.equal(old, new), own_rank))
        value = latent.columns
        if _walks(family):
            kept = build.where(unmarked, kept, build.negation(build.equal(own, _REDRAW)))
            value, (lower, upper) = value + apply(elementwise.ROUND, own), latent.draw.bounds
            if upper - lower < math.inf:  # so that either step flips a boolean
                value = lower + apply(elementwise.REMAINDER, value - lower, constant(upper - lower + 1))
        redrawn, log_prior = after(latent.transform.start), latent.transform.log_prior
        value = build.where(build.reshape(kept, kept.shape + (1,) * rank), value, redrawn)
        after.known[latent.columns] = value
        ratios.append(build.where(kept, 0, log_prior - log_density(family, value, parameters)))
    outcomes = build.join([after.known[latent.columns] for latent in space.discrete])
    return Tape([outcomes, grand_total(ratios)], [space.position, space.outcomes, marks])


def _walks(family: Family) -> bool:
    return family.whole and not family.event_rank
