"""Evidence that a draw equals a value: the value replaces the draw, and its density is the weight."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build, elementwise, structural
from ppl.graph.node import CONTINUOUS, FALSE, TRUE, Node, apply, constant
from ppl.graph.operation import Array, Kind, Operation
from ppl.graph.stochastic import Condition, Draw, draw, family_of, observation, origin_of, term
from ppl.graph.traverse import Substitution, draws_under
from ppl.inference.conjugacy.affine import Affines, DeclinedError, elements_at
from ppl.inference.conjugacy.gaussians import is_gaussian
from ppl.inference.conjugacy.rewriting import Rewriting, factor, on_line, titles
from ppl.inference.conjugacy.routes import Route, Routes, assembled, placed, without_zero_scales

_ROUND_OFF = 1e-9


class _Equality(NamedTuple):
    """Where the guard holds, x equals the target. All three are vectors."""

    of: Node
    guard: Node
    x: Node
    target: Node

    def condition(self, holds: Node, at: Array = None) -> Node:
        guard = self.guard if at is None else build.take(self.guard, at)
        return term(Condition(origin_of(self.of)), TRUE if guard.always(1) else guard, holds)

    def one_by_one(self) -> list[Node]:
        sides = ((build.take(self.x, at), build.take(self.target, at), at) for at in np.arange(self.x.size))
        return [self.condition(apply(elementwise.EQUAL, x, target), at) for x, target, at in sides]

    def refusal(self) -> PplError:
        return PplError(
            "this equality on a continuous value has probability zero, and no density that ppl can weigh by",
            origin_of(self.of).span,
            "allow for an error of measurement: observe 1.5 ~ Normal(expr, sd)",
        )


class _Pin(NamedTuple):
    of: Node
    places: Array
    guard: Node
    value: Node


def _equality(each: Node) -> _Equality | None:
    if not isinstance(each.op, Condition) or not each.args[1].sources & CONTINUOUS:
        return None
    guard, holds = each.args
    while holds.op is structural.ALL:
        guard, holds = build.unsqueeze(guard), holds.args[0]
    inner, moves = holds, list[Operation]()
    while inner.op.moves and len(inner.args) == 1:
        inner, moves = inner.args[0], [inner.op, *moves]
    if inner.op is elementwise.EQUAL:
        sides = sorted(inner.args, key=lambda side: (not side.smooth, not side.sources))
    else:
        sides = [inner.args[0], FALSE] if inner.op is elementwise.NOT else [inner, TRUE]
    sides = [build.broadcast(side, inner.shape) for side in sides]
    for move in moves:
        sides = [apply(move, side) for side in sides]
    if sides[1].smooth:
        sides = [sides[0] - sides[1], constant(0.0)]
    shape = np.broadcast_shapes(guard.shape, holds.shape)
    nodes = [build.flatten(build.broadcast(node, shape)) for node in (guard, *sides)]
    if guard.value is not None and not guard.always(0):
        nodes = [build.take(node, np.flatnonzero(nodes[0].value)) for node in nodes]
    return _Equality(each, *nodes)


def _as_choice(node: Node) -> Node | None:
    if node.op not in (elementwise.MINIMUM, elementwise.MAXIMUM):
        return None
    low, high = node.args if node.op is elementwise.MINIMUM else node.args[::-1]
    return build.where(build.less(*node.args), low, high)


def _hits(routes: Sequence[Route], target: Node) -> list[Node]:
    """For each route, whether it is a point mass at the target."""
    return [
        FALSE if r.source else build.equal(r.shift, elements_at(target, target.shape, r.at)) for r in routes
    ]


def _has_no_mass(condition: Node) -> bool:
    op, args = condition.op, condition.args
    if op is elementwise.OR or op is structural.ANY or isinstance(op, structural.Join | structural.Reshape):
        return all(map(_has_no_mass, args))
    if op is not elementwise.EQUAL or args[0].smooth == args[1].smooth:
        return False
    routes = Routes(lambda node: node.smooth).of(args[args[1].smooth])
    return all(route.source and isinstance(route.source.op, Draw) for route in without_zero_scales(routes))


def is_continuous_equality(each: Node) -> bool:
    found = _equality(each)
    return found is not None and found.x.smooth


def resolve_equalities(state: Rewriting, is_possible: Callable[[Sequence[Node]], bool]) -> Rewriting:
    while True:
        batch = _Round(state, is_possible)
        terms = [new for position in range(len(state.terms)) for new in batch.visit(position)]
        if not batch.changed:
            return state
        for source, pins in batch.pins.items():
            batch.replacements[source], observed = _pinned(source, pins)
            terms.append(observed)
        state = state.then(batch.replacements, terms, batch.steps)


class _Round:
    """Resolves as many equalities as do not interfere with each other."""

    def __init__(self, state: Rewriting, is_possible: Callable[[Sequence[Node]], bool]) -> None:
        self._terms, self._is_possible = state.terms, is_possible
        self._frozen = set(draws_under(state.kept))
        self._smooth, self._random = (
            Routes(lambda node: node.smooth, _as_choice),
            Routes(lambda node: bool(node.sources)),
        )
        self._claimed: dict[Node, set[int]] = defaultdict(set)
        self._closed = self.changed = False
        self.pins: dict[Node, list[_Pin]] = defaultdict(list)
        self.replacements: dict[Node, Node] = {}
        self.steps: list[str] = []

    def visit(self, position: int) -> list[Node]:
        each = self._terms[position]
        equality = None if self._closed else _equality(each)
        if equality is None:
            return [each]
        if not equality.x.smooth and equality.guard.always(1) and _has_no_mass(each.args[1]):
            raise equality.refusal()
        if equality.x.smooth:
            found = self._continuous(equality, position)
        else:
            found = self._inequality(each) or self._discrete(equality)
        self.changed |= found is not None
        return [each] if found is None else found

    def _inequality(self, each: Node) -> list[Node] | None:
        """Only a point mass can fail to differ from a value."""
        guard, holds = each.args
        sides = (
            holds.args[0].args
            if holds.op is elementwise.NOT and holds.args[0].op is elementwise.EQUAL
            else ()
        )
        if not sides or sides[0].smooth == sides[1].smooth:
            return None
        x, target = (
            build.broadcast(side, holds.shape) for side in sorted(sides, key=lambda side: not side.smooth)
        )
        routes = without_zero_scales(self._smooth.of(x))
        if not all(route.source is None or isinstance(route.source.op, Draw) for route in routes):
            return None
        differs = [build.negation(hit) for hit in _hits(routes, target)]
        return [term(Condition(origin_of(each)), guard, assembled(routes, differs, holds.shape))]

    def _discrete(self, equality: _Equality) -> list[Node] | None:
        routes = self._random.of(equality.x)
        if equality.guard.sources or equality.target.sources or not all(map(self._can_pin, routes)):
            return None
        return (
            self._pin(equality, routes)
            if all(r.source and r.source.sources & CONTINUOUS for r in routes)
            else None
        )

    def _can_pin(self, route: Route) -> bool:
        source = route.source
        if source is None or not isinstance(source.op, Draw) or not route.is_plain or source in self._frozen:
            return False
        return not source.op.family.event_rank or (len(route.at) == source.size and route.guard.always(1))

    def _continuous(self, equality: _Equality, position: int) -> list[Node] | None:
        routes = without_zero_scales(self._smooth.of(equality.x))
        size = equality.x.size
        hits = _hits(routes, equality.target)
        if not all(each.always(0) for each in hits):
            if self.changed:
                return None
            if size > 1:
                return equality.one_by_one()
            ways = (build.both(route.guard, hit) for route, hit in zip(routes, hits))
            by_mass = equality.condition(reduce(build.either, ways, FALSE))
            later = [each for each in self._terms[position + 1 :] if not is_continuous_equality(each)]
            sure = all(route.source is None for route in routes)
            if sure or self._is_possible([*self._terms[:position], *later, _in_force(by_mass)]):
                self._closed = True
                self.steps.append(
                    f"the value{on_line(origin_of(equality.of))} has positive mass, "
                    "which outweighs any density"
                )
                return [by_mass]
        dense = [route for route in routes if route.source is not None]
        if all(map(self._can_pin, dense)):
            has_density = assembled(routes, [TRUE if route.source else FALSE for route in routes], (size,))
            if sum(len(route.at) for route in dense) == len(
                {at for route in dense for at in route.at.tolist()}
            ):
                # The only way to the value must be taken, so its guard may rest on the draw itself.
                dense = [route._replace(guard=TRUE) for route in dense]
            found = self._pin(equality, dense)
            return found if found is None or found else [equality.condition(has_density)]
        if self.changed:
            return None
        try:
            return self._solve(equality)
        except DeclinedError:
            raise equality.refusal() from None

    def _pin(self, equality: _Equality, routes: Sequence[Route]) -> list[Node] | None:
        shape, pins = equality.x.shape, []
        users: dict[tuple[Node, int], int] = {}
        for route in routes:
            assert route.source is not None
            for place, at in zip(route.places.tolist(), route.at.tolist()):
                if users.setdefault((route.source, place), at) != at:
                    return equality.one_by_one()
            guard = build.both(route.guard, elements_at(equality.guard, shape, route.at))
            pins.append(
                (
                    route.source,
                    _Pin(equality.of, route.places, guard, elements_at(equality.target, shape, route.at)),
                )
            )
        inputs = [node for _, pin in pins for node in (pin.guard, pin.value) if node.sources]
        if any(place in self._claimed[source] for source, place in users):
            return None
        if any(node.sources & CONTINUOUS for node in inputs):
            if self.changed:
                return None
            if not {source for source, _ in pins}.isdisjoint(draws_under(inputs)):
                raise equality.refusal()
            self._closed = True
        for source, pin in pins:
            self._claimed[source].update(pin.places.tolist())
            self.pins[source].append(pin)
        if equality.x.smooth and pins:
            self.steps.append(
                f"{titles(s for s, _ in pins)}: fixed{on_line(origin_of(equality.of))}, "
                "and weighed by its density there"
            )
        return []

    def _solve(self, equality: _Equality) -> list[Node]:
        """An affine function of Gaussians is solved for the latest of them."""
        affines = Affines(lambda node: node.smooth)
        offset, entries = affines.of(equality.x - equality.target)
        leaves = {
            affines.leaves[number]: affines.starts[number] for number in affines.owners(entries.columns)
        }
        if not leaves:
            sizes = apply(elementwise.ABSOLUTE, offset), apply(elementwise.ABSOLUTE, equality.target)
            return [equality.condition(apply(elementwise.AT_MOST, sizes[0], _ROUND_OFF * (1 + sizes[1])))]
        pivot = max(leaves, key=lambda leaf: leaf.serial)
        if not all(map(is_gaussian, leaves)) or pivot in self._frozen:
            raise DeclinedError
        own = entries.only(
            np.flatnonzero(
                (entries.columns >= leaves[pivot]) & (entries.columns < leaves[pivot] + pivot.size)
            )
        )
        size = equality.x.size
        if size > 1 and not (
            np.array_equal(own.rows, np.arange(size)) and len(np.unique(own.columns)) == size
        ):
            return equality.one_by_one()
        if size == 1:
            own = own.only(np.array([0 if own.weights.value is None else np.abs(own.weights.value).argmax()]))
        slope = apply(elementwise.ABSOLUTE, own.weights)
        if (slope.value is None and slope.bounds[0] <= 0) or pivot in draws_under(
            [equality.guard, offset, entries.weights]
        ):
            raise DeclinedError
        places = own.columns - leaves[pivot]
        rest = np.setdiff1d(np.arange(pivot.size), places)
        others = placed(_redrawn(pivot, rest), rest, pivot.size)
        without = Substitution({pivot: build.reshape(others, pivot.shape)})(equality.x - equality.target)
        solved = -without / own.weights
        if not equality.guard.always(1):
            if family_of(pivot).event_rank:
                raise DeclinedError
            solved = build.where(equality.guard, solved, _redrawn(pivot, places))
        whole = build.reshape(others + placed(solved, places, pivot.size), pivot.shape)
        self.replacements[pivot], self._closed = whole, True
        self.steps.append(f"the equality{on_line(origin_of(equality.of))} is solved for {titles([pivot])}")
        observed = _observed(pivot, _Pin(equality.of, places, equality.guard, solved), whole)
        return [observed, factor(build.where(equality.guard, -build.log(slope), 0.0), equality.of)]


def _in_force(condition: Node) -> Node:
    """The same condition, in the worlds that reach it alone."""
    return term(condition.op, TRUE, build.both(*condition.args))  # type: ignore[arg-type]


def _redrawn(source: Node, places: Array) -> Node:
    """Some elements of a draw, made anew. A vector's are flat, as its density is then observed whole."""
    assert isinstance(source.op, Draw)
    family, origin = source.op.family, source.op.origin
    if not len(places):
        return build.zeros((0,))
    if family.event_rank:
        return draw(FAMILIES["Flat"], [constant(-math.inf), constant(math.inf)], places.shape, origin)
    parameters = [
        build.spread_rows(arg, rank, source.shape, places) for arg, rank in zip(source.args, family.ranks)
    ]
    return draw(family, parameters, places.shape, origin)


def _observed(source: Node, pin: _Pin, whole: Node) -> Node:
    family, origin = family_of(source), origin_of(pin.of)._replace(name=origin_of(source).name)
    if family.event_rank:
        return observation(family, whole, source.args, origin)
    parameters = [
        build.spread_rows(arg, rank, source.shape, pin.places) for arg, rank in zip(source.args, family.ranks)
    ]
    return observation(family, pin.value, parameters, origin, TRUE if pin.guard.always(1) else pin.guard)


def _pinned(source: Node, pins: list[_Pin]) -> tuple[Node, Node]:
    """The draw with values in place of some of its elements, and the observation of those values."""
    every = np.concatenate([pin.places for pin in pins])
    places, numbers = np.unique(every, return_inverse=True)
    guards = build.join([build.broadcast(pin.guard, pin.places.shape) for pin in pins])
    values = build.join([build.broadcast(pin.value, pin.places.shape) for pin in pins])
    if len(places) < len(every):  # these are routes to one element, and at most one is taken
        values = build.scatter(build.where(guards, values, 0), numbers, len(places))
        guards = build.less(0, build.scatter(guards, numbers, len(places)))
    else:
        places = every
    if source.kind < Kind.REAL and values.value is not None:
        values = constant(values.value, Kind.INT)
    rest = np.setdiff1d(np.arange(source.size), places)
    if family_of(source).event_rank and not guards.always(1):
        raise _Equality(pins[0].of, guards, values, values).refusal()
    chosen = values if guards.always(1) else build.where(guards, values, _redrawn(source, places))
    order = np.argsort(np.concatenate([places, rest])).reshape(source.shape)
    whole = build.take(build.join([chosen, _redrawn(source, rest)]), order)
    return whole, _observed(source, _Pin(pins[-1].of, places, guards, values), whole)
