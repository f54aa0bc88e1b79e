"""Integrands in which some draws have been integrated in closed form, leaving fewer for the nodes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, elements_at
from ppl.graph.node import Node
from ppl.graph.ops import elementwise
from ppl.inference.symbolic.moments import Moments


class Formulation(NamedTuple):
    """An integrand with the same mean as a node. Its `guards` must have means too, for that one to exist."""

    value: Node
    guards: Sequence[Node] = ()


def has_one_sign(node: Node) -> bool:
    """Or is bounded on one side, so that it can be integrated in any order (Tonelli's theorem)."""
    return bool(np.isfinite(node.bounds).any())


def density_given(point: Node, moments: Moments, x: Node) -> Formulation:
    if any(each.family is None and each.route.shift.smooth for each in moments.laws.of(x)):
        raise DeclinedError
    return continuous_part(point, moments, x)


def continuous_part(point: Node, moments: Moments, x: Node) -> Formulation:
    """It leaves out the worlds in which the value rests on no draw that has a closed form."""
    if x.sources and all(each.family is None and each.route.shift.smooth for each in moments.laws.of(x)):
        raise DeclinedError
    return Formulation(moments.laws.each(x, lambda c: c.density(elements_at(point, (), c.route.at))))


def logarithm(density: Node) -> Node:
    """Without the underflow that would hide the slope towards a narrow peak."""
    op, args = density.op, density.args
    if op is elementwise.EXP:
        return args[0]
    if op is elementwise.DIVIDE and args[1].bounds[0] >= 0:
        return logarithm(args[0]) - build.log(args[1])
    return build.log(density)


def mean_given(moments: Moments, node: Node) -> Formulation:
    """A ratio of Gaussians has mean 0 given its denominator, but no mean. Its conditional sd shows that."""
    mean = moments.mean(node)
    if moments.depends(node) and not has_one_sign(node):
        with suppress(DeclinedError):
            spread = build.sqrt(build.maximum(moments.variance(node), 0.0))
            return Formulation(mean, [build.broadcast(spread, node.shape)])
    return Formulation(mean)
