"""Families that are given by a central interval, as in `Normal(interval=[-1, 1], mass=0.9)`."""

from functools import partial

from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import ONE, ZERO, Node, apply
from ppl.graph.stochastic import FamilyMethod
from ppl.interpreter.arithmetic import keyed
from ppl.interpreter.context import Context
from ppl.interpreter.pairing import with_keys
from ppl.interpreter.values.arrays import lifted, numbers
from ppl.interpreter.values.types import Tensor, Value, is_keyed, shown_shape

BY_INTERVAL = ("Normal", "LogNormal")
_USUAL_MASS = 0.9


def from_interval(
    context: Context, name: str, arguments: list[Value], keywords: dict[str, Value]
) -> list[Value]:
    """The location and scale of the Normal draw, or of the LogNormal draw's logarithm."""
    if arguments or keywords.keys() - {"interval", "mass"}:
        raise PplError(
            f"{name}'s `interval` takes the place of both its parameters", hint="give only mass= beside it"
        )
    ends = numbers(keywords["interval"], f"{name}'s `interval`")
    mass = numbers(keywords.get("mass", _USUAL_MASS), f"{name}'s `mass`")
    if ends.shape[-1:] != (2,):
        raise PplError(f"{name}'s `interval` must be [lower, upper], but it is {shown_shape(ends.shape)}")
    inside = build.both(build.less(0, mass.node), build.less(mass.node, 1))
    context.require(mass.like(inside), f"{name}'s `mass` must be above 0 and below 1", of=mass)
    if FAMILIES[name].log_family:
        context.require(ends.like(build.less(0, ends.node)), f"{name}'s `interval` must be positive", of=ends)
        ends = ends.like(build.log(ends.node))
    lower, upper = (ends.taken(build.positions(ends.shape)[..., side]) for side in (0, 1))
    context.require(lifted(build.less, lower, upper), f"{name}'s `interval` must have its lower end first")
    reach = mass.like(-apply(FamilyMethod(FAMILIES["Normal"], "quantile", 1), (1 - mass.node) / 2, ZERO, ONE))
    centre = _keyed_as(keywords["interval"], lifted(lambda a, b: a / 2 + b / 2, lower, upper))
    radius = _keyed_as(keywords["interval"], lifted(lambda a, b: b / 2 - a / 2, lower, upper))
    divisor = _keyed_as(keywords.get("mass"), reach)
    return [centre, keyed(partial(lifted, Node.__truediv__), f"{name}'s `interval`", radius, divisor)]


def _keyed_as(written: Value, rows: Tensor) -> Value:
    return with_keys(written, rows) if is_keyed(written) and rows.shape else rows
