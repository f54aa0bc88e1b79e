"""What could hide between the nodes of a rule, read from the graph.

A switch is a function whose sign picks a branch, so the integrand is split where it is zero. A probe is an
exponent, whose peak may be hidden in the integrand by whatever its exponential is added to.
"""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ppl.distributions.combinators.bounded import WithBounds
from ppl.distributions.combinators.mixture import Mixture
from ppl.distributions.family import Family, Position
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.comparisons import STEPS
from ppl.graph.node import CONTINUOUS, Node, apply, as_floats, as_node, constant
from ppl.graph.operation import Array, Kind, Operation
from ppl.graph.ops import elementwise, linear_algebra, structural
from ppl.graph.stochastic import Draw, FamilyMethod, Input, Observe, Term, log_density
from ppl.graph.traverse import ancestors, dependence, same
from ppl.inference.conjugacy.priors import LOG_BETA
from ppl.inference.enumeration.marginalisation import SumOut
from ppl.inference.prior_sampling import prior_draws
from ppl.inference.quadrature.lookup import Lookup

_MOST_SWITCHES, _MOST_PROBES = 600, 600
_FEW_BENDS = 8  # kinks and steep stretches are seen by the rule too, so many are left to it
_PILOT_DRAWS = 500
_SWITCHING = (elementwise.LESS, elementwise.AT_MOST, elementwise.MINIMUM, elementwise.MAXIMUM)
_WAVES = (elementwise.SIN, elementwise.COS, elementwise.TAN)
_RAMPS = (elementwise.SIGMOID, elementwise.TANH, elementwise.ERF, elementwise.SOFTPLUS)
_ENDING_AT_ZERO = (elementwise.LOG, elementwise.LOG2, elementwise.LOG10, elementwise.SQRT)
_ORDERING = (structural.LEAST, structural.GREATEST)
_TURNING = (elementwise.POWER, elementwise.ABSOLUTE, elementwise.MINIMUM, elementwise.MAXIMUM, *_WAVES)
_TRANSPARENT = (elementwise.Elementwise, structural.Join, structural.Scatter, structural.Reduce, Term, Draw)


class _SupportEnd(Operation):
    name = "support"

    def __init__(self, family: Family, side: int) -> None:
        self.family, self.side, self.ranks = family, side, family.ranks

    def value(self, *args: Array) -> Array:
        return self.family.support(*args)[self.side]


def _end_of_support(family: Family, side: int, parameters: Sequence[Node]) -> Node:
    """Resting on as few of the parameters as can be seen, so that it is often a constant."""
    end = (family.lower_end, family.upper_end)[side]
    if end is not None:
        return parameters[end.at] if isinstance(end, Position) else as_node(end)
    if isinstance(family, WithBounds) and not family.base.discrete:
        *inner, lower, upper = parameters
        return build.minimum(build.maximum(_end_of_support(family.base, side, inner), lower), upper)
    return apply(_SupportEnd(family, side), *parameters)


def _is_transparent(op: Operation) -> bool:
    """Whether all of its branches are known here. A lent function's are not."""
    known = (
        isinstance(op, _TRANSPARENT)
        or op.moves
        or bool(op.linear_in)
        or op is LOG_BETA
        or isinstance(op, Lookup)
    )
    return known or type(op).__module__ == linear_algebra.__name__


def _is_infinite(node: Node, depth: int = 8) -> bool:
    """As the open end of an interval is, however it has been shifted and scaled."""
    if node.value is not None:
        return bool(np.isinf(as_floats(node.value)).all())
    op = node.op
    carriers = node.args[:1] if op.moves or op is elementwise.DIVIDE else node.args if op.signs else ()
    return depth > 0 and any(_is_infinite(arg, depth - 1) for arg in carriers)


def _may_turn(node: Node) -> bool:
    op = node.op
    if op is elementwise.MULTIPLY or op is elementwise.DIVIDE:
        return all(arg.smooth for arg in node.args)
    return node.smooth and (op in _TURNING or isinstance(op, Observe | FamilyMethod))


class Features:
    """Of nodes whose draws are single numbers. It declines an operation that it cannot see into."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.switches: list[Node] = []
        self.probes: list[Node] = []
        self.is_branching = False
        self.is_complete = True  # whether every jump is at a root of a switch
        self.bends: list[Node] = []  # at whose zeros there is a kink, a pole or a steep stretch
        self._turns = dependence(_may_turn, through_draws=False)
        for node in ancestors(nodes):
            if any(arg.smooth for arg in node.args):
                self._read(node)
        self.is_branching |= bool(self.switches)
        if sum(each.size for each in self.bends) <= _FEW_BENDS:
            self.switches += self.bends
        else:
            self.is_complete = False
        for found, most in ((self.switches, _MOST_SWITCHES), (self.probes, _MOST_PROBES)):
            if sum(each.size for each in found) > most:
                raise DeclinedError

    def _read(self, node: Node) -> None:
        op, args = node.op, node.args
        if isinstance(op, Observe):
            self._density(op.family, args[1], args[2:], narrow=False)
        elif isinstance(op, FamilyMethod):
            extra = len(args) - len(op.family.parameters)
            for at in args[:extra] if op.name.startswith("log_") else ():
                self._density(op.family, at, args[extra:], narrow=False)
        elif op in _ORDERING or isinstance(op, structural.Sort | structural.ArgSort):
            self._pairs(args[0])
        elif op is structural.LOG_SUM_EXP or op is elementwise.LOG_ADD_EXP or isinstance(op, SumOut):
            self.probes += [arg for arg in args if self._turns(arg)]
        elif isinstance(op, elementwise.Elementwise):
            self._elementwise(op, args)
        elif not _is_transparent(op):
            raise DeclinedError

    def _elementwise(self, op: elementwise.Elementwise, args: Sequence[Node]) -> None:
        if op in _SWITCHING:
            self._switch(args[0] - args[1])
        elif op is elementwise.ABSOLUTE:
            self._switch(args[0])
        elif op is elementwise.DIVIDE:
            self._bend(args[1])
        elif op in _RAMPS or op in _ENDING_AT_ZERO or (op is elementwise.POWER and not args[1].always(2)):
            self._bend(args[0])
        elif op in STEPS:
            self._staircase(args[0] + STEPS[op])
        elif op is elementwise.REMAINDER:
            self._staircase(args[0] / args[1])
        elif op in _WAVES:
            self._staircase(args[0] / (math.pi / 2))
        elif op is elementwise.EXP and self._turns(args[0]):
            self.probes.append(args[0])
        elif op is elementwise.EQUAL:
            self.is_branching = True

    def _switch(self, node: Node) -> None:
        if node.smooth and node.bounds[0] < 0 < node.bounds[1] and not _is_infinite(node):
            if len(self.switches) > _MOST_SWITCHES:
                raise DeclinedError
            if not any(same(node, other) for other in self.switches):
                self.switches.append(node)

    def _bend(self, node: Node) -> None:
        if node.smooth and node.bounds[0] < 0 < node.bounds[1]:
            self.bends.append(node)

    def _pairs(self, x: Node) -> None:
        if x.size * x.shape[-1] > 2 * _MOST_SWITCHES:
            raise DeclinedError
        places = build.positions(x.shape)
        first, second = (build.take(x, places[..., each]) for each in np.triu_indices(x.shape[-1], 1))
        self._switch(first - second)

    def _staircase(self, x: Node) -> None:
        """A switch at each whole number in its bounds, or in a range well beyond its prior draws."""
        lower, upper = x.bounds
        if upper - lower > _FEW_BENDS:
            if any(isinstance(each.op, Input) for each in ancestors([x])):
                raise DeclinedError
            (seen,) = prior_draws([x], _PILOT_DRAWS, np.random.default_rng(0))
            margin = 2 * np.ptp(seen) + 1
            lower, upper = np.maximum(lower, seen.min() - margin), np.minimum(upper, seen.max() + margin)
            self.is_complete &= (lower, upper) == x.bounds
        if not (upper - lower) * x.size < _MOST_SWITCHES:
            raise DeclinedError
        self.is_branching = True
        steps = np.arange(math.floor(lower) + 1, math.ceil(upper))
        self._switch(build.unsqueeze(x) - constant(steps, Kind.REAL))

    def _density(self, family: Family, at: Node, parameters: Sequence[Node], narrow: bool) -> None:
        """A part of a mixture may be `narrow` beside the others."""
        if isinstance(family, Mixture):
            starts = accumulate((len(part.parameters) for part in family.parts), initial=1)
            for part, start in zip(family.parts, starts):
                self._density(part, at, parameters[start : start + len(part.parameters)], narrow=True)
            return
        if family.event_rank == 0:
            self._ends(family, at, parameters)
        if family.name == "Laplace":
            self._bend(at - parameters[0])
        if family.name == "Triangular":
            self._bend(at - parameters[1])
        if narrow and any(each.smooth for each in (at, *parameters)):
            self.probes.append(log_density(family, at, parameters))

    def _ends(self, family: Family, at: Node, parameters: Sequence[Node]) -> None:
        if at.always(math.inf) or at.always(-math.inf):
            return
        for side in (0, 1):
            edge = _end_of_support(family, side, parameters)
            if edge.sources & CONTINUOUS or np.isfinite(edge.bounds).any() or edge.bounds[0] < edge.bounds[1]:
                gap = edge - at if side else at - edge
                # Among many data, the outermost is where the weight ends.
                many = gap.size > _FEW_BENDS**2 and not at.sources
                self._switch(build.reduce(structural.LEAST, gap, gap.ndim) if many else gap)
