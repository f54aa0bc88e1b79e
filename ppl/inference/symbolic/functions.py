"""Stand-ins for sums, monotone maps, ratios and order statistics of draws.

A stand-in has the right distribution element by element, but is tied to nothing. So independence is
always judged on the original node.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import Affines, DeclinedError, linear_positions
from ppl.graph.analysis.footprints import Footprints
from ppl.graph.analysis.linear import Test
from ppl.graph.analysis.monotone import monotone, number
from ppl.graph.analysis.piecewise import assembled
from ppl.graph.node import TRUE, ZERO, Node, as_floats, constant
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise, structural
from ppl.graph.traverse import operands, same
from ppl.inference.symbolic import maps
from ppl.inference.symbolic.components import Component
from ppl.inference.symbolic.forms import require_unmixed
from ppl.inference.symbolic.orders import order_statistics
from ppl.inference.symbolic.sums import counted_gammas, summed


class Functions:
    """`law` gives the components of any node, or declines."""

    def __init__(self, depends: Test, law: Callable[[Node], list[Component]]) -> None:
        self._depends, self._law = depends, law
        self._affines, self._footprints = Affines(depends), Footprints(depends)

    def stand_in(self, node: Node) -> Node:
        return build.reshape(self._by_operation(node), node.shape)

    def _by_operation(self, node: Node) -> Node:
        op, args = node.op, node.args
        if linear_positions(node, self._depends) is not None:
            with suppress(DeclinedError):
                return self._sum(node)
            return self.random_sum(node)
        if not node.smooth:
            raise DeclinedError
        if op in (elementwise.MINIMUM, elementwise.MAXIMUM):
            return self._extreme(build.stack(operands(node), -1), op is elementwise.MINIMUM)
        if op in (structural.LEAST, structural.GREATEST):
            return self._extreme(args[0], op is structural.LEAST)
        if isinstance(op, structural.Sort):
            return self._ranked(args[0], np.arange(node.shape[-1]) + 1)
        if (found := monotone(node, self._depends)) is not None:
            function, inner = found
            return self._each(inner, lambda c: maps.mapped(c, function), function.forward)
        if op is elementwise.DIVIDE:
            return self._ratio(*args) if self._depends(args[0]) else args[0] * args[1] ** -1.0
        if op is elementwise.ABSOLUTE:
            return self._each(args[0], lambda c: maps.folded(c, squared=False), np.abs)
        return self._even_power(node)

    def _each(self, x: Node, of: Callable[[Component], Node], of_point: Callable[[Array], Array]) -> Node:
        components, values = self._law(x), []
        for each in components:
            point = each.route.shift.value
            if each.family is None and point is None:
                raise DeclinedError
            values.append(of(each) if each.family else constant(of_point(as_floats(point))))
        return assembled([each.route for each in components], values, x.shape)

    def _independent(self, x: Node, rows: Array) -> list[Component]:
        """The components of terms, of which those in one row must be independent."""
        components = self._law(x)
        require_unmixed(components, x.size)
        if not self._footprints.are_independent(x, rows):
            raise DeclinedError
        return components

    def _sum(self, node: Node) -> Node:
        offset, (rows, columns, weights) = self._affines.of(node)
        if len(np.unique(rows)) < node.size or len(rows) == node.size:
            raise DeclinedError
        terms = self._affines.by_column(columns, lambda leaf: leaf)
        total = build.reshape(summed(self._independent(terms, rows), weights, rows), node.shape)
        return total if offset.always(0) else offset + total

    def random_sum(self, node: Node) -> Node:
        if node.shape:
            raise DeclinedError
        offset, counted, terms = self._guarded_terms(node)
        if counted.value is not None or self._depends(counted):
            raise DeclinedError
        total = counted_gammas(self._independent(terms, np.zeros(terms.size, np.intp)), counted)
        return offset + build.reshape(total, ())

    def _guarded_terms(self, node: Node) -> tuple[Node, Node, Node]:
        """A masked sum or a loop's running total, as an offset, which terms count, and the terms."""
        if node.op is structural.SUM and (masked := node.args[0]).op is elementwise.SELECT:
            counted, terms, padding = (build.broadcast(arg, masked.shape) for arg in masked.args)
            if padding.always(0):
                return ZERO, counted, terms
        guards, added = [], []
        while self._depends(node):
            guard, step = TRUE, node
            if node.op is elementwise.SELECT:
                guard, step = node.args[:2]
            if step.op is not elementwise.ADD or (step is not node and step.args[0] is not node.args[2]):
                raise DeclinedError
            guards.append(guard)
            node, term = step.args
            added.append(term)
        return node, build.join(guards), build.join(added)

    def _extreme(self, x: Node, least: bool) -> Node:
        return self._ranked(x, np.array([1 if least else x.shape[-1]]))

    def _ranked(self, x: Node, ranks: Array) -> Node:
        count = x.shape[-1]
        return order_statistics(self._independent(x, np.arange(x.size) // count), count, ranks)

    def _ratio(self, top: Node, bottom: Node) -> Node:
        pair = build.stack([top, bottom], -1)
        self._independent(pair, np.arange(pair.size) // 2)
        (above, *more), (below, *others) = (
            self._law(build.broadcast(x, pair.shape[:-1])) for x in (top, bottom)
        )
        if more or others or not np.array_equal(above.route.at, below.route.at):
            raise DeclinedError
        return assembled([above.route], [maps.ratio(above, below)], pair.shape[:-1])

    def _even_power(self, node: Node) -> Node:
        if node.op is elementwise.MULTIPLY and same(node.args[0], node.args[1]):
            power = 2.0
        elif node.op is not elementwise.POWER or not (power := number(node.args[1]) or 0.0) or power % 2:
            raise DeclinedError
        x = build.broadcast(node.args[0], node.shape)
        return self._each(x, lambda c: maps.folded(c, squared=True), np.square) ** (power / 2)
