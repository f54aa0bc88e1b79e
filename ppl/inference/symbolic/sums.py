"""Sums of independent draws that stay in a family. The terms are a vector, with a sorted row for each."""

from collections.abc import Callable, Sequence

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.piecewise import shared_by_rows
from ppl.graph.node import ONE, ZERO, Node
from ppl.graph.operation import Array
from ppl.inference.symbolic.components import Component
from ppl.inference.symbolic.derived import IrwinHall
from ppl.inference.symbolic.forms import as_gamma, by_element, fresh, has_sign, name_of

_MOST_UNIFORMS = 100  # the work grows as the square


class _Terms:
    def __init__(self, components: Sequence[Component], weights: Node, rows: Array) -> None:
        self.components, self.rows, self.shape = components, rows, (int(rows[-1]) + 1,)
        self.names = {name_of(each) for each in components}
        self.scales = weights * self.each(lambda c: c.route.scale)
        unshifted = all(each.route.shift.always(0) for each in components)
        self.shift = ZERO if unshifted else self.total(weights * self.each(lambda c: c.route.shift))

    def each(self, function: Callable[[Component], Node]) -> Node:
        return by_element(self.components, [function(each) for each in self.components])

    def total(self, values: Node) -> Node:
        return build.scatter(values, self.rows, self.shape[0])

    def shared(self, values: Node) -> Node:
        return shared_by_rows(values, self.rows)


def summed(components: Sequence[Component], weights: Node, rows: Array) -> Node:
    terms = _Terms(components, weights, rows)
    if terms.scales.value is None and terms.scales.bounds[0] <= 0 <= terms.scales.bounds[1]:
        raise DeclinedError
    if all(map(as_gamma, components)):
        return terms.shift + _gammas(terms)
    for names, rule in _RULES:
        if terms.names <= names:
            return terms.shift + rule(terms)
    raise DeclinedError


def counted_gammas(components: Sequence[Component], counted: Node) -> Node:
    """The sum of those terms that are counted, or 0 if none is."""
    terms = _Terms(components, ONE, np.zeros(counted.size, np.intp))
    sign = 1 if has_sign(terms.scales, 1) else -1
    if not (all(map(as_gamma, components)) and terms.shift is ZERO and has_sign(terms.scales, sign)):
        raise DeclinedError
    shapes, rates = _shapes_and_rates(components)
    shape = terms.total(build.where(counted, shapes, 0.0))
    some = build.less(0, shape)
    rate = terms.shared(rates / (sign * terms.scales))
    return build.where(some, sign * fresh("Gamma", [build.where(some, shape, 1.0), rate], terms.shape), 0.0)


def _shapes_and_rates(components: Sequence[Component]) -> list[Node]:
    pairs = [pair for pair in map(as_gamma, components) if pair]
    return [by_element(components, each) for each in zip(*pairs)]


def _gammas(terms: _Terms) -> Node:
    shapes, rates = _shapes_and_rates(terms.components)
    shape, rate = terms.total(shapes), terms.shared(rates / terms.scales)
    if rate.always(0.5) and not terms.names & {"Gamma", "Exponential"}:
        return fresh("ChiSquared", [2 * shape], terms.shape)
    if terms.scales.bounds[0] > 0:
        return fresh("Gamma", [shape, rate], terms.shape)
    return fresh("Gamma", [shape, ONE], terms.shape) / rate


def _poissons(terms: _Terms) -> Node:
    rates = terms.each(lambda c: c.parameters[0] if name_of(c) == "Poisson" else build.exp(c.parameters[0]))
    return _scaled(terms, fresh("Poisson", [terms.total(rates)], terms.shape))


def _binomials(terms: _Terms) -> Node:
    trials = terms.total(terms.each(lambda c: ONE if name_of(c) == "Bernoulli" else c.parameters[0]))
    p = terms.shared(terms.each(lambda c: c.parameters[-1]))
    return _scaled(terms, fresh("Binomial", [trials, p], terms.shape))


def _waits(terms: _Terms) -> Node:
    """A Geometric draw counts its success too."""
    successes = terms.total(terms.each(lambda c: ONE if name_of(c) == "Geometric" else c.parameters[0]))
    counted = terms.total(terms.each(lambda c: ONE if name_of(c) == "Geometric" else ZERO))
    p = terms.shared(terms.each(lambda c: c.parameters[-1]))
    return _scaled(terms, fresh("NegativeBinomial", [successes, p], terms.shape) + counted)


def _scaled(terms: _Terms, count: Node) -> Node:
    return count if terms.scales.always(1) else terms.shared(terms.scales) * count


def _cauchys(terms: _Terms) -> Node:
    location = terms.total(terms.scales * terms.each(lambda c: c.parameters[0]))
    scale = terms.total(build.absolute(terms.scales) * terms.each(lambda c: c.parameters[1]))
    return fresh("Cauchy", [location, scale], terms.shape)


def _uniforms(terms: _Terms) -> Node:
    counts = np.bincount(terms.rows)
    if counts.min() < counts.max() or counts[0] > _MOST_UNIFORMS:
        raise DeclinedError
    lower, upper = terms.each(lambda c: c.parameters[0]), terms.each(lambda c: c.parameters[1])
    start = terms.total(build.minimum(terms.scales * lower, terms.scales * upper))
    width = terms.shared(build.absolute(terms.scales) * (upper - lower))
    return start + width * fresh(IrwinHall(int(counts[0])), [], terms.shape)


_RULES: list[tuple[set[str], Callable[[_Terms], Node]]] = [
    ({"Poisson", "PoissonLog"}, _poissons),
    ({"Bernoulli", "Binomial"}, _binomials),
    ({"Geometric", "NegativeBinomial"}, _waits),
    ({"Cauchy"}, _cauchys),
    ({"Uniform"}, _uniforms),
]
