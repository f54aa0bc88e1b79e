"""Rewrites that keep a posterior as it is, and make it easier to sample."""

from __future__ import annotations

from collections.abc import Sequence

from ppl.graph import build, elementwise
from ppl.graph.node import Node, constant
from ppl.graph.stochastic import Condition, Draw, draw, family_of, observation, origin_of
from ppl.graph.traverse import Substitution, ancestors, dependence
from ppl.inference.sampling.constraints import EQUALITIES, elements
from ppl.inference.sampling.transforms import NORMAL

_LEAST_SCALE = 1e-30


def rewritten(terms: Sequence[Node]) -> tuple[list[Node], Substitution]:
    """New terms, and what each old draw has become."""
    fixed: dict[Node, Node] = {}
    for term in terms:
        if isinstance(term.op, Condition) and term.args[0].always(1) and (pair := _equation(term.args[1])):
            fixed.setdefault(*pair)
    masses = [observation(family_of(each), at, each.args, origin_of(each)) for each, at in fixed.items()]
    substitution = Substitution(fixed | _scaled_noise(terms))
    if not substitution.replacements:
        return list(terms), substitution
    return [substitution(term) for term in (*terms, *masses)], substitution


def _equation(truth: Node) -> tuple[Node, Node] | None:
    """A discrete draw that is observed to equal a constant. It is better fixed and weighed than drawn."""
    if truth.op in EQUALITIES:
        drawn, value = sorted(truth.args, key=lambda side: side.value is not None)
    elif truth.op is elementwise.NOT:
        drawn, value = truth.args[0], constant(False)
    else:
        drawn, value = truth, constant(True)
    if not isinstance(drawn.op, Draw) or drawn.smooth or value.value is None or truth.shape != drawn.shape:
        return None
    return drawn, build.broadcast(value, drawn.shape)


def _scaled_noise(terms: Sequence[Node]) -> dict[Node, Node]:
    """In `scale * z`, a hierarchy is written out by hand. Drawing the product brings it to light."""
    scales: dict[Node, Node] = {}
    for node in ancestors(terms):
        if node.op is elementwise.MULTIPLY:
            for factor, scale in (node.args, node.args[::-1]):
                noise, _ = elements(factor)
                fits = not scale.shape or (factor is noise and scale.shape == noise.shape)
                if fits and scale.smooth and scale.bounds[0] >= 0 and _is_noise(noise):
                    scales.setdefault(noise, scale)
    rests_on_noise, replacements = dependence(scales.__contains__), {}
    for noise, scale in scales.items():
        if not rests_on_noise(scale):
            scale = scale + _LEAST_SCALE
            product = draw(NORMAL, [each * scale for each in noise.args], noise.shape, origin_of(noise))
            replacements[noise] = product / scale
    return replacements


def _is_noise(node: Node) -> bool:
    is_normal = isinstance(node.op, Draw) and node.op.family == NORMAL
    return is_normal and node.size > 1 and not any(arg.sources for arg in node.args)
