"""Draws with some elements fixed, at a value or by an affine equation."""

import math
from typing import NamedTuple

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import Entries
from ppl.graph.node import TRUE, Node, apply, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import structural
from ppl.graph.stochastic import Draw, condition_like, draw, family_of, observation, origin_of, parameters_at
from ppl.graph.traverse import Substitution
from ppl.inference.conjugacy.conditioning.equations import Equation
from ppl.inference.conjugacy.rewriting import IsPossible, factor


class Pin(NamedTuple):
    """The term `of` gives these places of a draw a value, where the guard holds."""

    of: Node
    places: Array
    guard: Node
    value: Node


class Alternative(Draw):
    """Stands for a draw in the worlds where it is not fixed. In the others, its value is no point mass."""


def redrawn(source: Node, places: Array, op: type[Draw] = Draw) -> Node:
    """Some elements of a draw, made anew. A vector's are flat, as its density is then observed whole."""
    family, origin = family_of(source), origin_of(source)
    if not len(places):
        return build.zeros((0,))
    if family.event_rank:
        return draw(FAMILIES["Flat"], [constant(-math.inf), constant(math.inf)], places.shape, origin)
    parameters = parameters_at(family, source.args, source.shape, places)
    return apply(op(family, places.shape, origin), *parameters)


def with_elements(source: Node, places: Array, values: Node) -> Node:
    """A draw with these values at distinct places, and the rest made anew."""
    rest = np.setdiff1d(np.arange(source.size), places)
    order = np.argsort(np.concatenate([places, rest])).reshape(source.shape)
    return build.take(build.join([values, redrawn(source, rest)]), order)


def _observed_at(source: Node, pin: Pin, whole: Node) -> Node:
    family, origin = family_of(source), origin_of(pin.of)._replace(name=origin_of(source).name)
    if family.event_rank:
        return observation(family, whole, source.args, origin)
    parameters = parameters_at(family, source.args, source.shape, pin.places)
    return observation(family, pin.value, parameters, origin, TRUE if pin.guard.always(1) else pin.guard)


def pinned(source: Node, pins: list[Pin]) -> tuple[Node, Node]:
    """The draw with values in place of some of its elements, and the observation of those values."""
    every = np.concatenate([pin.places for pin in pins])
    places, numbers = np.unique(every, return_inverse=True)
    guards = build.join([build.broadcast(pin.guard, pin.places.shape) for pin in pins])
    values = build.join([build.broadcast(pin.value, pin.places.shape) for pin in pins])
    if len(places) < len(every):  # these are pieces to one element, and at most one is taken
        values = build.scatter(build.where(guards, values, 0), numbers, len(places))
        guards = build.less(0, build.scatter(guards, numbers, len(places)))
    else:
        places = every
    if source.kind < Kind.REAL and values.value is not None:
        values = constant(values.value, Kind.INT)
    if family_of(source).event_rank and not guards.always(1):
        raise Equation(pins[0].of, guards, values, values).refusal()
    chosen = values if guards.always(1) else build.where(guards, values, redrawn(source, places, Alternative))
    whole = with_elements(source, places, chosen)
    return whole, _observed_at(source, Pin(pins[-1].of, places, guards, values), whole)


def pivot_entries(equation: Equation, own: Entries, is_possible: IsPossible) -> Entries | None:
    """Among one draw's entries, one for each row whose weight is never zero where the equation counts."""
    if equation.x.size > 1:
        candidates = [own]
    elif own.weights.value is None:
        candidates = [own.only(np.array([entry])) for entry in range(len(own.rows))]
    else:
        candidates = [own.only(np.array([np.abs(own.weights.value).argmax()]))]
    for each in candidates:
        vanishes = build.both(equation.guard, build.equal(each.weights, 0))
        event = condition_like(equation.of, TRUE, build.reduce(structural.ANY, vanishes))
        if vanishes.always(0) or not is_possible([event]):
            return each
    return None


def solved_for(pivot: Node, places: Array, coefficients: Node, equation: Equation) -> tuple[Node, list[Node]]:
    """What replaces the draw, and the terms that weigh it."""
    rest = np.setdiff1d(np.arange(pivot.size), places)
    others = build.placed(redrawn(pivot, rest), rest, pivot.size)
    without = Substitution({pivot: build.reshape(others, pivot.shape)})(equation.x - equation.target)
    coefficients = build.where(equation.guard, coefficients, 1.0)
    solved = -without / coefficients
    if not equation.guard.always(1):
        solved = build.where(equation.guard, solved, redrawn(pivot, places, Alternative))
    whole = build.reshape(others + build.placed(solved, places, pivot.size), pivot.shape)
    jacobian = factor(-build.log(build.absolute(coefficients)), equation.of)
    return whole, [_observed_at(pivot, Pin(equation.of, places, equation.guard, solved), whole), jacobian]
