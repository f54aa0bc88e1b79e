"""Monotone maps and absolute values of one component, and ratios of two. They are named where they can be."""

from collections.abc import Sequence

import numpy as np

from ppl.distributions.numerics.arrays import leading
from ppl.distributions.registry import VARIANTS
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.monotone import Increasing, Monotone
from ppl.graph.node import ONE, ZERO, Node, apply, as_floats, constant
from ppl.graph.operation import Operation
from ppl.graph.ops import elementwise
from ppl.inference.symbolic.components import Component
from ppl.inference.symbolic.derived import Folded, Mapped
from ppl.inference.symbolic.forms import as_family, as_gamma, fresh, has_sign, name_of
from ppl.inference.symbolic.innovations import LOGARITHMS

_LEVELS, _ROUND_OFF = np.array([1e-3, 0.5, 1 - 1e-3]), 1e-10
_HALVES = {"Normal": "HalfNormal", "Cauchy": "HalfCauchy"}


def mapped(component: Component, function: Monotone) -> Node:
    if isinstance(function, Increasing) and (named := _named(component, function.op)) is not None:
        return named
    family, parameters = as_family(component)
    image = Mapped(family, function)
    if name_of(component) != "Normal" and not _keeps_digits(image, parameters):
        raise DeclinedError
    return fresh(image, parameters, component.route.at.shape)


def _keeps_digits(family: Mapped, parameters: Sequence[Node]) -> bool:
    """Whether its CDF undoes its quantiles, which fails where a step underflows or saturates."""
    if any(each.value is None for each in parameters):
        return False
    numbers = [as_floats(each.value) for each in parameters]
    levels = leading(_LEVELS, *numbers)
    found = np.exp(family.log_cdf(family.quantile(levels, *numbers), *numbers))
    return bool(np.all(np.abs(found - levels) < _ROUND_OFF))


def _named(component: Component, op: Operation) -> Node | None:
    piece, name, parameters = component.route, name_of(component), component.parameters
    if op in LOGARITHMS:
        natural = _logarithm(component)
        return natural and natural * apply(op, build.exp(ONE))
    if op is elementwise.LOGIT and name == "Uniform" and piece.is_plain:
        is_unit = parameters[0].always(0) and parameters[1].always(1)
        return fresh("Logistic", [ZERO, ONE], piece.at.shape) if is_unit else None
    if name != "Exponential" or op not in (elementwise.EXP, elementwise.EXPM1):
        return None
    rate = parameters[0] / build.absolute(piece.scale)
    if op is elementwise.EXPM1:
        is_share = has_sign(piece.scale, -1) and piece.shift.always(0)
        return -fresh("Beta", [ONE, rate], piece.at.shape) if is_share else None
    if has_sign(piece.scale, 1):
        return fresh("Pareto", [rate, build.exp(piece.shift)], piece.at.shape)
    if has_sign(piece.scale, -1):
        return build.exp(piece.shift) * fresh("Beta", [rate, ONE], piece.at.shape)
    return None


def _logarithm(component: Component) -> Node | None:
    """The logarithm of a power law is a scaled Exponential draw."""
    piece, family, parameters = component
    name, shape = family and family.name, piece.at.shape
    if name == "Uniform" and piece.power == 1:
        ends = [piece.shift + piece.scale * end for end in parameters]
        if not build.minimum(*ends).always(0):
            return None
        return build.log(build.maximum(*ends)) - fresh("Exponential", [ONE], shape)
    if not (piece.shift.always(0) and has_sign(piece.scale, 1)):
        return None
    if name == "Pareto":
        own = build.log(parameters[1]) + fresh("Exponential", parameters[:1], shape)
    elif name == "Beta" and parameters[1].always(1):
        own = -fresh("Exponential", parameters[:1], shape)
    else:
        return None
    return build.log(piece.scale) + piece.power * own


def _centred_scale(component: Component) -> Node | None:
    """The scale of a Normal, Cauchy or Laplace component whose centre is zero."""
    piece, parameters = component.route, component.parameters
    if name_of(component) not in (*_HALVES, "Laplace"):
        return None
    centre = piece.shift + piece.scale * parameters[0]
    return build.absolute(piece.scale) * parameters[1] if centre.always(0) else None


def folded(component: Component, squared: bool) -> Node:
    """The absolute value, or its square."""
    shape, name, scale = component.route.at.shape, name_of(component), _centred_scale(component)
    if scale is not None and name == "Normal" and squared:
        return scale**2 * fresh("ChiSquared", [ONE], shape)
    if scale is None:
        family, parameters = as_family(component)
        size = fresh(Folded(family), parameters, shape)
    else:
        size = (
            fresh(_HALVES[name], [scale], shape)
            if name in _HALVES
            else fresh("Exponential", [1 / scale], shape)
        )
    return size**2 if squared else size


def ratio(top: Component, bottom: Component) -> Node:
    """Of independent Gammas, or of independent Normals about zero."""
    shape, scales = top.route.at.shape, (_centred_scale(top), _centred_scale(bottom))
    if name_of(top) == name_of(bottom) == "Normal" and scales[0] and scales[1]:
        return fresh("Cauchy", [constant(0.0), scales[0] / scales[1]], shape)
    above, below = as_gamma(top), as_gamma(bottom)
    if not (above and below and top.route.shift.always(0) and bottom.route.shift.always(0)):
        raise DeclinedError
    odds = fresh(VARIANTS["BetaPrime"], [above[0], below[0], below[1] / above[1]], shape)
    return top.route.scale / bottom.route.scale * odds
