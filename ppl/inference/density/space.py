"""A model's graph, rewritten as a function of unconstrained coordinates and discrete outcomes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.node import DISCRETE, Node, apply, constant
from ppl.graph.operation import Array, Bounds, Kind, Operation, Shape
from ppl.graph.stochastic import Condition, Input, Origin, draw, family_of, log_density
from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution
from ppl.inference.density import constraints, transforms
from ppl.inference.density.hierarchies import Imitation, standardised
from ppl.inference.density.target import Target
from ppl.inference.density.transforms import Region, Transform

_JOINED_BELOW = 256  # copying a small term costs less than a step of its own


class Columns(Operation):
    """A stretch of a vector, in a given shape."""

    name = "columns"
    ranks = (1,)

    def __init__(self, start: int, shape: Shape, like: Node | None = None) -> None:
        self.stretch, self._shape = slice(start, start + math.prod(shape)), shape
        self._kind, self._bounds = (like.kind, like.bounds) if like else (Kind.REAL, (-math.inf, math.inf))

    def core_shape(self, *cores: Shape) -> Shape:
        return self._shape

    def kind(self, args: Sequence[Node]) -> Kind:
        return self._kind

    def bounds(self, args: Sequence[Node]) -> Bounds:
        return self._bounds

    def value(self, *args: Array) -> Array:
        return args[0][..., self.stretch].reshape(args[0].shape[:-1] + self._shape)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        slope = np.zeros(args[0].shape)
        slope[..., self.stretch] = cotangent.reshape(*slope.shape[:-1], -1)
        return slope


class PossiblePart(Operation):
    """Two numbers: the sum of the log weights above -inf, and how many are not."""

    name = "possible part"
    ranks = (1,)

    def core_shape(self, *cores: Shape) -> Shape:
        return (2,)

    def value(self, *args: Array) -> Array:
        result = np.zeros((*args[0].shape[:-1], 2))
        result[..., 0] = args[0].sum(axis=-1)
        if not np.isfinite(result).all():
            impossible = args[0] == -np.inf
            result[..., 0] = np.where(impossible, 0.0, args[0]).sum(axis=-1)
            result[..., 1] = impossible.sum(axis=-1)
        return result

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return (
            np.where(args[0] == -np.inf, 0.0, cotangent[..., :1])
            if result[..., 1].any()
            else cotangent[..., :1]
        )


class Block(NamedTuple):
    """One draw: its columns of the coordinates or outcomes, and its parameters in terms of those."""

    draw: Node
    columns: Node
    stretch: slice
    parameters: list[Node]
    change: Transform

    @property
    def has_edge(self) -> bool:
        """Whether some coordinate is a logarithm or a log odds."""
        return self.change.value is not self.columns and not self.change.follows


class Choices(NamedTuple):
    """How the coordinates are laid out. None of it changes the posterior."""

    limits: Mapping[Node, constraints.Limits] = {}
    standardise: bool = True  # a draw in a hierarchy follows its location and scale
    imitations: Mapping[Node, Imitation] = {}
    regions: Mapping[Node, Region] = {}


def _folded(term: Node) -> Node:
    return constant(Tape([term]).run(1)[0][0])


def _flattened(nodes: Sequence[Node]) -> list[Node]:
    nodes = [node if node.sources or node.value is not None else _folded(node) for node in nodes]
    nodes = [node for node in nodes if not node.always(0)]
    small = build.join([node for node in nodes if node.size < _JOINED_BELOW])
    large = [build.flatten(node) for node in nodes if node.size >= _JOINED_BELOW]
    return [small, *large] if small.size else large


def grand_total(nodes: Sequence[Node]) -> Node:
    return build.add_all([build.total(vector) for vector in _flattened(nodes)])


class Space:
    """`draws` are all that the terms depend on, oldest first."""

    def __init__(self, terms: Sequence[Node], draws: Sequence[Node], choices: Choices) -> None:
        self.terms, self.draws, self.choices = terms, draws, choices
        shapes = {each: transforms.free_shape(family_of(each), each.shape) for each in draws if each.smooth}
        self.position = apply(Input((sum(map(math.prod, shapes.values())),)))
        self.outcomes = apply(Input((sum(each.size for each in draws if not each.smooth),), DISCRETE))
        self.continuous: list[Block] = []
        self.discrete: list[Block] = []
        self._rewritten = Substitution({})
        for each in draws:
            self._add(each, shapes.get(each))
        self.blocks = self.continuous + self.discrete
        rewritten = [self._rewritten(term) for term in terms]
        self.weights = [term for term in rewritten if not isinstance(term.op, Condition)]
        self.shortfalls = [distance for term in rewritten for distance in constraints.shortfalls(term)]

    @staticmethod
    def feasible(terms: Sequence[Node], draws: Sequence[Node], standardise: bool = True) -> Space:
        """With inequalities as bounds, unless the bounds cross in all but rare draws."""
        space = Space(terms, draws, Choices(constraints.limits(terms), standardise))
        if space.choices.limits:
            points, _ = space.reference.run(256, generator=np.random.default_rng(0))
            if np.isfinite(points).all(axis=1).mean() < 0.2:
                return space.chosen(limits={})
        return space

    def _add(self, original: Node, free_shape: Shape | None) -> None:
        family, parameters = family_of(original), [self._rewritten(arg) for arg in original.args]
        blocks = self.discrete if free_shape is None else self.continuous
        first = blocks[-1].stretch.stop if blocks else 0
        if free_shape is None:
            columns = apply(Columns(first, original.shape, original), self.outcomes)
            start = draw(family, parameters, original.shape[: original.ndim - family.event_rank], Origin())
            change = Transform(columns, log_density(family, columns, parameters), start)
        else:
            columns = apply(Columns(first, free_shape), self.position)
            change = self._change(original, parameters, columns)
        blocks.append(Block(original, columns, slice(first, first + columns.size), parameters, change))
        self._rewritten.known[original] = change.value

    def _change(self, original: Node, parameters: list[Node], z: Node) -> Transform:
        family, limits, change = family_of(original), self.choices.limits.get(original), None
        if limits is not None:
            rewritten = [limit._replace(by=self._rewritten(limit.by)) for limit in limits.by_earlier_draws]
            limits = limits._replace(by_earlier_draws=rewritten)
        elif self.choices.standardise:
            change = standardised(family, parameters, z, self.choices.imitations.get(original))
        change = change or transforms.change(family, parameters, z, limits)
        region = self.choices.regions.get(original, None if family.proper else Region())
        return change if region is None else transforms.started_in(region, z, change)

    def chosen(self, **choices: Any) -> Space:
        return Space(self.terms, self.draws, self.choices._replace(**choices))

    @cached_property
    def improper(self) -> Array:
        """Which coordinates have no proper prior."""
        found = np.zeros(self.position.size, bool)
        for block in self.continuous:
            found[block.stretch] = not family_of(block.draw).proper
        return found

    @cached_property
    def has_edge(self) -> Array:
        return np.concatenate([np.full(block.columns.size, block.has_edge) for block in self.continuous])

    def tape(self, outputs: Sequence[Node]) -> Tape:
        return Tape(outputs, [self.position, self.outcomes])

    def target(self, log_priors: Sequence[Node], log_excesses: Sequence[Node] = ()) -> Target:
        parts = build.add_all([apply(PossiblePart(), vector) for vector in _flattened(self.weights)])
        likelihood, impossible = (build.take(build.broadcast(parts, (2,)), np.array(at)) for at in (0, 1))
        excess = grand_total(log_excesses)
        outputs = (
            grand_total(log_priors) + excess,
            likelihood - excess,
            impossible + grand_total(self.shortfalls),
        )
        return Target(self.tape(outputs), self.position.size)

    @cached_property
    def posterior(self) -> Target:
        return self.target([block.change.log_prior for block in self.blocks])

    @cached_property
    def path(self) -> Target:
        """The posterior, split into the reference and the rest."""
        changes = [block.change for block in self.blocks]
        return self.target([each.log_prior for each in changes], [each.log_excess for each in changes])

    @cached_property
    def reference(self) -> Tape:
        """Draws the coordinates and the outcomes."""
        starts = Substitution({})
        for block in sorted(self.blocks, key=lambda block: block.draw.serial):
            starts.known[block.columns] = starts(block.change.start)
        sides = self.continuous, self.discrete
        return Tape([build.join([starts(block.columns) for block in side]) for side in sides])

    @cached_property
    def values(self) -> Tape:
        return self.tape([self._rewritten(each) for each in self.draws])
