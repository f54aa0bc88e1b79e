"""The support of a model as a discrete model, in which every possible world stays possible."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ppl.distributions.family import Family, Parameter, Position
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.linear import representative
from ppl.graph.node import CONTINUOUS, DISCRETE, TRUE, Node, apply, constant
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import (
    Condition,
    Draw,
    Observe,
    Origin,
    condition_like,
    draw,
    family_of,
    log_density,
)
from ppl.graph.traverse import Fold, rebuilt


def is_finite(log_weight: Node) -> Node:
    return apply(elementwise.LESS, constant(-math.inf), log_weight)


def typical(parameter: Parameter, like: Node) -> Node:
    """A value inside the parameter's domain, where the family's support is at its widest."""
    if parameter.rank == 0:
        return build.broadcast(constant(float(parameter.example)), like.shape)
    width = like.shape[-1]
    return build.broadcast(
        constant(np.full(width, 1 / width) if parameter.rank == 1 else np.eye(width)), like.shape
    )


class Relaxation:
    """A continuous parameter becomes a typical constant, and a test of a continuous value a fair coin.

    It `is_exact` as long as it has admitted no world that the model may rule out.
    """

    def __init__(self) -> None:
        self.is_exact = True
        self._coins: dict[Node, Node] = {}
        self._relaxed: Fold[Node | None] = Fold(self._step)

    def event(self, node: Node) -> Node:
        relaxed = self._relaxed(node)
        assert relaxed is not None
        return relaxed

    def _step(self, node: Node) -> Node | None:
        if not node.sources & CONTINUOUS:
            return node
        if node.smooth:
            return None
        if isinstance(node.op, Draw):
            args = self._parameters(node.op.family, node.args)
        else:
            args = [relaxed for arg in node.args if (relaxed := self._relaxed.known[arg]) is not None]
        if len(args) == len(node.args):
            return rebuilt(node, args)
        if node.kind != Kind.BOOL:
            return None
        if node.bounds[0] == node.bounds[1]:
            return build.broadcast(constant(bool(node.bounds[0])), node.shape)
        self.is_exact = False
        coin = draw(FAMILIES["Bernoulli"], [constant(0.5)], node.shape, Origin())
        return self._coins.setdefault(representative(node, self._coins), coin)

    def _parameters(self, family: Family, args: Sequence[Node]) -> list[Node]:
        """Those that have a discrete counterpart."""
        found = []
        for parameter, arg in zip(family.parameters, args):
            if arg.smooth:
                (lower, upper), domain = arg.bounds, parameter.domain
                inside_below = domain.open_lower or lower > domain.lower
                self.is_exact &= inside_below and (domain.open_upper or upper < domain.upper)
                found.append(typical(parameter, arg))
            elif (relaxed := self._relaxed(arg)) is not None:
                found.append(relaxed)
        return found

    def support(self, observed: Node) -> Node:
        """Whether each element of an observation could have its value."""
        family, (_, value, *args) = family_of(observed), observed.args
        ends = family.lower_end, family.upper_end
        if ends == (-math.inf, math.inf):
            return TRUE
        moving = None in ends or any(isinstance(end, Position) for end in ends)
        at, parameters = self._relaxed(value), self._parameters(family, args)
        if at is None or len(parameters) < len(args) or (moving and not family.discrete and observed.smooth):
            self.is_exact &= not observed.sources & DISCRETE
            return TRUE
        return is_finite(log_density(family, at, parameters))

    def terms(self, terms: Sequence[Node]) -> list[Node]:
        found = []
        for each in terms:
            if isinstance(each.op, Condition):
                guard, holds = map(self.event, each.args)
            elif isinstance(each.op, Observe):
                guard, holds = self.event(each.args[0]), self.support(each)
            elif (weight := self._relaxed(each.args[0])) is not None:
                guard, holds = TRUE, is_finite(weight)
            else:
                self.is_exact &= not each.sources & DISCRETE or each.args[0].bounds[0] > -math.inf
                continue
            if (guard.sources or holds.sources) and not holds.always(1):
                found.append(condition_like(each, guard, holds))
        return found
