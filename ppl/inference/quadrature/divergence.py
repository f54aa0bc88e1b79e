"""Means that do not exist because of a place too remote for any draw or node to weigh it.

The mean of exp(x) for a lognormal x is infinite, though the integrand overflows only where the weight has
underflowed. In logarithms neither happens, so the growth shows at a pole and at the ends of a draw's range.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node, apply
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.identities import chosen_from
from ppl.graph.traverse import Fold, ancestors, draws_under
from ppl.inference.quadrature.nested import Integral
from ppl.inference.quadrature.roots import Scan
from ppl.inference.quadrature.work import Function, Meter

_USUAL = 0.0137  # a coordinate in the bulk, at which nothing is likely to cancel
_ASIDE = np.linspace(-6, 6, 24) + _USUAL  # where a parent is tried, such as the index of a Pareto tail
_SCAN = np.linspace(-8, 8, 81) + _USUAL
_NEARNESS = np.array([1e-5, 1e-7, 1e-9])  # to a pole
_POINTS = 600  # about, in all
_SLACK = 1e-3  # nats
_UNREACHED = 150.0  # nats below the bulk; a scale that far out would put the draw's own bulk among its tails
_REMOTE_POLE = 70.0  # nats; beyond this, even the nearest floats to a pole change no digit of the mean
_KEEPING_ZEROS = (elementwise.ABSOLUTE, elementwise.NEGATE, elementwise.SQRT, elementwise.MULTIPLY)


def diverges(terms: Sequence[Node], value: Node, power: int, meter: Meter) -> bool:
    """Whether the mean of this power of the value is seen not to exist. Every draw is a single number."""
    size = power * build.reduce(structural.GREATEST, _log_size(value), value.ndim)
    integral = Integral(terms, [size], with_features=False)
    meter.require(_POINTS * integral.cost_of_point * integral.worlds)
    growth = Function([size], integral.inputs)

    def heights(points: Array) -> Array:
        """The log weight and the log integrand, each [world, *points]."""
        values, logs = integral.at(meter, points.reshape(-1, points.shape[-1]))
        both = np.stack([logs, logs + growth(meter, len(logs), values)[:, 0]])
        return both.reshape(2, -1, *points.shape[:-1])

    dimension = len(integral.continuous)
    scans = np.stack([_along(np.full(dimension, _USUAL), depth, _SCAN) for depth in range(dimension)])
    bulk = np.fmax.reduce(heights(scans)[0], axis=None)
    for depth in range(dimension):
        starts = _starts(integral.continuous, depth)
        is_reached = heights(starts)[0] > bulk - _UNREACHED
        for places, log_slopes in integral.far_places(meter, starts, depth):
            weights, integrand = heights(_along(starts, depth, places)) - log_slopes
            if np.any(is_reached & (weights[..., -1] < weights[..., -2] - 1) & _persists(integrand)):
                return True
    for beside in _beside_poles(integral, value, meter):
        weights, integrand = np.logaddexp.reduce(heights(beside), axis=-2)
        if np.any((weights[..., -1] > bulk - _REMOTE_POLE) & _persists(integrand + np.log(_NEARNESS))):
            return True
    return False


def _persists(logs: Array) -> Array:
    """For three evenly spaced places: whether a curve neither falls nor bends down."""
    first, second = np.moveaxis(np.diff(logs), -1, 0)
    return np.asarray(np.isfinite(first) & (second > -_SLACK) & (second > first - _SLACK))


def _starts(draws: Sequence[Node], depth: int) -> Array:
    """The bulk, and the points at which one of this draw's parents has left it."""
    bulk, parents = np.full(len(draws), _USUAL), draws_under(draws[depth].args)
    return np.vstack(
        [bulk, *(_along(bulk, other, _ASIDE) for other in range(depth) if draws[other] in parents)]
    )


def _along(starts: Array, depth: int, places: Array) -> Array:
    """Each start, with one of its coordinates at each of the places."""
    points = np.repeat(starts[..., None, :], places.shape[-1], axis=-2)
    points[..., depth] = places
    return points


def _beside_poles(integral: Integral, value: Node, meter: Meter) -> Iterator[Array]:
    """Points [pole, side, nearness, draw] on the lines through the bulk."""
    divisors = [each for node in ancestors([value], through_draws=False) for each in _divisors(node)]
    if not divisors:
        return
    function, bulk = Function(divisors, integral.inputs), np.full(len(integral.continuous), _USUAL)

    def on_line(depth: int, _: Array, t: Array) -> Array:
        values = integral.at(meter, _along(bulk, depth, t))[0]
        found = function(meter, len(values[0]), values).reshape(-1, len(t), function.size)
        return np.hstack(list(found))

    for depth in range(len(bulk)):
        roots = Scan(partial(on_line, depth), _SCAN[None]).roots().points
        if len(roots):
            places = roots[:, None, None] + np.multiply.outer([-1, 1], _NEARNESS)
            yield _along(np.broadcast_to(bulk, (len(roots), 2, len(bulk))), depth, places)


def _divisors(node: Node) -> list[Node]:
    """Functions that change sign where the node has a pole."""
    if node.op is elementwise.DIVIDE:
        return _factors(node.args[1])
    return _factors(node.args[0]) if node.op is elementwise.POWER and node.args[1].bounds[0] < 0 else []


def _factors(node: Node) -> list[Node]:
    lower, upper = node.bounds
    if not node.smooth or lower > 0 or upper < 0:
        return []
    if node.op is elementwise.POWER:
        return _factors(node.args[0])
    return [each for arg in node.args for each in _factors(arg)] if node.op in _KEEPING_ZEROS else [node]


def _log_size(value: Node) -> Node:
    """The log of the absolute value, found without the overflow of an exponential on the way."""

    def step(node: Node) -> Node:
        op, plain = node.op, build.log(build.absolute(node))
        sizes = [fold.known[arg] for arg in node.args]
        if op is elementwise.EXP:
            return node.args[0]
        if op.moves or op is elementwise.SELECT or isinstance(op, structural.Join):
            chosen = chosen_from(node)
            return apply(op, *(sizes[at] if at in chosen else arg for at, arg in enumerate(node.args)))
        if op is structural.SUM and node.args[0].bounds[0] >= 0:
            return apply(structural.LOG_SUM_EXP, sizes[0])
        if op is elementwise.POWER:
            return build.where(build.less(-math.inf, sizes[0]), node.args[1] * sizes[0], plain)
        if op is elementwise.MULTIPLY or op is elementwise.DIVIDE:
            return sizes[0] + sizes[1] if op is elementwise.MULTIPLY else sizes[0] - sizes[1]
        if op is elementwise.NEGATE or op is elementwise.ABSOLUTE:
            return sizes[0]
        if op is elementwise.ADD or op is elementwise.SUBTRACT:
            is_apart = build.less(1, build.absolute(sizes[0] - sizes[1]))
            greater = build.where(is_apart, build.maximum(*sizes), math.nan)
            return build.where(build.less(plain, math.inf), plain, greater)
        return build.where(build.less(plain, math.inf), plain, math.nan)

    fold = Fold(step)
    return fold(value)
