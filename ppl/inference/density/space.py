"""A model's graph, rewritten as a function of unconstrained coordinates and discrete outcomes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.node import DISCRETE, Node, apply, constant
from ppl.graph.operation import Array, Bounds, Kind, Operand, Operation, Shape
from ppl.graph.stochastic import Condition, Input, Origin, draw, family_of, log_density
from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution
from ppl.inference.density import constraints, transforms
from ppl.inference.density.hierarchies import PseudoObservation, non_centred
from ppl.inference.density.target import Target
from ppl.inference.density.transforms import InitialRegion, Transform

_JOINED_BELOW = 256  # copying a small term costs less than a step of its own


class VectorSlice(Operation):
    """Consecutive elements of a vector, in a given shape."""

    name = "slice"
    ranks = (1,)

    def __init__(self, start: int, shape: Shape, like: Node | None = None) -> None:
        self.indices, self._shape = slice(start, start + math.prod(shape)), shape
        self._kind, self._bounds = (like.kind, like.bounds) if like else (Kind.REAL, (-math.inf, math.inf))

    def core_shape(self, *cores: Shape) -> Shape:
        return self._shape

    def kind(self, args: Sequence[Operand]) -> Kind:
        return self._kind

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return self._bounds

    def value(self, *args: Array) -> Array:
        return args[0][..., self.indices].reshape(args[0].shape[:-1] + self._shape)

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        gradient = np.zeros(args[0].shape)
        gradient[..., self.indices] = cotangent.reshape(*gradient.shape[:-1], -1)
        return gradient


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
        by_sum = cotangent[..., :1]
        return np.where(args[0] == -np.inf, 0.0, by_sum) if result[..., 1].any() else by_sum


class Latent(NamedTuple):
    """One draw: its columns of the coordinates or outcomes, and its parameters in terms of those."""

    draw: Node
    columns: Node
    indices: slice
    parameters: list[Node]
    transform: Transform

    @property
    def bounded(self) -> bool:
        """Whether some coordinate is a logarithm or a log odds."""
        return self.transform.value is not self.columns and not self.transform.location_scale


class Layout(NamedTuple):
    """How the coordinates are laid out. None of it changes the posterior."""

    limits: Mapping[Node, constraints.Limits] = {}
    non_centre: bool = True  # a draw in a hierarchy follows its location and scale
    pseudo_observations: Mapping[Node, PseudoObservation] = {}
    regions: Mapping[Node, InitialRegion] = {}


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


def at_positions(tape: Tape, rows: Array) -> list[Array]:
    """Runs a tape of a space that has no discrete outcomes."""
    return tape.run(len(rows), [rows, rows[:, :0]])


class Space:
    """`draws` are all that the terms depend on, oldest first."""

    def __init__(self, terms: Sequence[Node], draws: Sequence[Node], layout: Layout) -> None:
        self.terms, self.draws, self.layout = terms, draws, layout
        shapes = {each: transforms.free_shape(family_of(each), each.shape) for each in draws if each.smooth}
        self.position = apply(Input((sum(map(math.prod, shapes.values())),)))
        self.outcomes = apply(Input((sum(each.size for each in draws if not each.smooth),), DISCRETE))
        self.continuous: list[Latent] = []
        self.discrete: list[Latent] = []
        self._rewritten = Substitution({})
        for each in draws:
            self._add(each, shapes.get(each))
        self.latents = self.continuous + self.discrete
        self.improper = self.coordinates(lambda latent: not family_of(latent.draw).proper)
        self.bounded = self.coordinates(lambda latent: latent.bounded)
        self.hierarchical = [latent for latent in self.continuous if latent.transform.location_scale]
        rewritten = [self._rewritten(term) for term in terms]
        self.weights = [term for term in rewritten if not isinstance(term.op, Condition)]
        self.shortfalls = [distance for term in rewritten for distance in constraints.shortfalls(term)]

    @staticmethod
    def feasible(terms: Sequence[Node], draws: Sequence[Node], non_centre: bool = True) -> Space:
        """With inequalities as bounds, unless the bounds cross in all but rare draws."""
        space = Space(terms, draws, Layout(constraints.limits(terms), non_centre))
        if space.layout.limits:
            points, _ = space.reference.run(256, generator=np.random.default_rng(0))
            if np.isfinite(points).all(axis=1).mean() < 0.2:
                return Space(terms, draws, Layout({}, non_centre))
        return space

    def _add(self, original: Node, free_shape: Shape | None) -> None:
        family, parameters = family_of(original), [self._rewritten(arg) for arg in original.args]
        latents = self.discrete if free_shape is None else self.continuous
        first = latents[-1].indices.stop if latents else 0
        if free_shape is None:
            columns = apply(VectorSlice(first, original.shape, original), self.outcomes)
            start = draw(family, parameters, original.shape[: original.ndim - family.event_rank], Origin())
            transform = Transform(columns, log_density(family, columns, parameters), start)
        else:
            columns = apply(VectorSlice(first, free_shape), self.position)
            transform = self._transform(original, parameters, columns)
        latents.append(Latent(original, columns, slice(first, first + columns.size), parameters, transform))
        self._rewritten.known[original] = transform.value

    def _transform(self, original: Node, parameters: list[Node], z: Node) -> Transform:
        family, limits, transform = family_of(original), self.layout.limits.get(original), None
        if limits is not None:
            rewritten = [limit._replace(by=self._rewritten(limit.by)) for limit in limits.by_earlier_draws]
            limits = limits._replace(by_earlier_draws=rewritten)
        elif self.layout.non_centre:
            transform = non_centred(family, parameters, z, self.layout.pseudo_observations.get(original))
        transform = transform or transforms.unconstrained(family, parameters, z, limits)
        region = self.layout.regions.get(original, None if family.proper else InitialRegion())
        return transform if region is None else transforms.with_initial_region(region, z, transform)

    def coordinates(self, chosen: Callable[[Latent], bool]) -> Array:
        """Which coordinates belong to the chosen draws."""
        sizes = [latent.columns.size for latent in self.continuous]
        return np.repeat(np.array([chosen(latent) for latent in self.continuous], bool), sizes)

    def tape(self, outputs: Sequence[Node]) -> Tape:
        return Tape(outputs, [self.position, self.outcomes])

    def target(self, log_priors: Sequence[Node]) -> Target:
        return Target(self.tape(self._parts(log_priors)), self.position.size)

    def _parts(self, log_priors: Sequence[Node], log_ratios: Sequence[Node] = ()) -> list[Node]:
        parts = build.add_all([apply(PossiblePart(), vector) for vector in _flattened(self.weights)])
        likelihood, impossible = (build.take(build.broadcast(parts, (2,)), np.array(at)) for at in (0, 1))
        ratio = grand_total(log_ratios)
        reference, violation = grand_total(log_priors) + ratio, impossible + grand_total(self.shortfalls)
        return [reference, likelihood - ratio, violation]

    @cached_property
    def posterior(self) -> Target:
        return self.target([latent.transform.log_prior for latent in self.latents])

    @cached_property
    def tempered_parts(self) -> list[Node]:
        """The posterior, split into the reference and the rest."""
        changes = [latent.transform for latent in self.latents]
        return self._parts([each.log_prior for each in changes], [each.log_ratio for each in changes])

    @cached_property
    def tempered(self) -> Target:
        return Target(self.tape(self.tempered_parts), self.position.size)

    @cached_property
    def reference(self) -> Tape:
        """Draws the coordinates and the outcomes."""
        starts = Substitution({})
        for latent in sorted(self.latents, key=lambda latent: latent.draw.serial):
            starts.known[latent.columns] = starts(latent.transform.start)
        sides = self.continuous, self.discrete
        return Tape([build.join([starts(latent.columns) for latent in side]) for side in sides])

    @cached_property
    def values(self) -> Tape:
        return self.tape([self._rewritten(each) for each in self.draws])
