"""Components read as members of the families that sums, maps and extremes stay in, and drawn anew."""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES
from ppl.distributions.univariate import Univariate
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.monotone import Power
from ppl.graph.analysis.piecewise import assembled
from ppl.graph.node import Node, constant
from ppl.graph.operation import Shape
from ppl.graph.stochastic import Origin, draw
from ppl.inference.symbolic.components import Component
from ppl.inference.symbolic.derived import Mapped, Scaled


def fresh(family: Family | str, parameters: Sequence[Node], shape: Shape) -> Node:
    return draw(FAMILIES[family] if isinstance(family, str) else family, parameters, shape, Origin())


def name_of(component: Component) -> str | None:
    """Of its family, unless it is a point mass or a power."""
    return component.family.name if component.family and component.route.power == 1 else None


def as_gamma(component: Component) -> tuple[Node, Node] | None:
    """The shape and the rate of the powered draw, before its scale and shift."""
    family, parameters, power = component.family, component.parameters, component.route.power
    name = family and family.name
    if (name, power) == ("InverseGamma", -1):
        return parameters[0], parameters[1]
    if (name, power) == ("HalfNormal", 2):
        return constant(0.5), 0.5 / parameters[0] ** 2
    return component.shape_and_rate() if power == 1 else None


def is_continuous(family: Family | None) -> TypeGuard[Univariate]:
    """Whether it has a CDF with no jumps, and only numbers for parameters."""
    return isinstance(family, Univariate) and not (family.discrete or family.mixed or any(family.ranks))


def as_family(component: Component) -> tuple[Univariate, list[Node]]:
    """A continuous component as one family, with its power, scale and shift inside."""
    piece, family, parameters = component
    if not is_continuous(family):
        raise DeclinedError
    if piece.power != 1:
        family = Mapped(family, Power(piece.power))
    if piece.shift.always(0) and piece.scale.always(1):
        return family, list(parameters)
    return Scaled(family), [*parameters, piece.shift, piece.scale]


def by_element(components: Sequence[Component], values: Sequence[Node]) -> Node:
    """A vector, for components that each element has just one of."""
    size = sum(len(each.route.at) for each in components)
    return assembled([each.route for each in components], values, (size,))


def require_unmixed(components: Sequence[Component], size: int) -> None:
    """Each element has just one component, and that is no point mass."""
    at = np.concatenate([each.route.at for each in components])
    if len(at) != size or any(each.family is None for each in components):
        raise DeclinedError


def has_sign(node: Node, sign: int) -> bool:
    return node.bounds[0] > 0 if sign > 0 else node.bounds[1] < 0
