"""A probability that rounds to 1 has lost its complement, which its formula may still give."""

import math
from typing import NamedTuple

from ppl.distributions.checked import instance
from ppl.distributions.discrete.two_sided import TwoSidedBernoulli, TwoSidedBinomial
from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES, VARIANTS
from ppl.graph import build
from ppl.graph.analysis.linear import like_terms
from ppl.graph.node import CONTINUOUS, ONE, ZERO, Node, apply
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Draw, FamilyMethod, Observe, family_of, observation, origin_of

_DEPTH = 4  # enough for an element of a choice between complements
_STEPS = 6  # enough for `0.5 * (1 + x)`
_CLEAR_OF_ONE = 1 - 1e-6  # below this, a complement has ten good digits
_TWO_SIDED = {"Bernoulli": TwoSidedBernoulli, "Binomial": TwoSidedBinomial}


class _Chances(NamedTuple):
    success: Node
    failure: Node


def _of_log(log: Node) -> _Chances:
    return _Chances(build.exp(log), -apply(elementwise.EXPM1, log))


def _of_logit(logit: Node) -> _Chances:
    return _Chances(apply(elementwise.SIGMOID, logit), apply(elementwise.SIGMOID, -logit))


def _plain(p: Node) -> _Chances:
    return _Chances(p, 1 - p)


def _of_sum(p: Node, depth: int) -> _Chances | None:
    """Of `1 - q`, `(1 + tanh(x)) / 2` and `(1 + erf(x)) / 2`."""
    offset, terms = like_terms(p, lambda node: bool(node.sources), _STEPS)
    if len(terms) != 1:
        return None
    part, weight = terms.popitem()
    if offset.always(1) and weight.bounds[1] < 0:
        q = part if weight.always(-1) else -weight * part
        q = q if q.bounds[0] >= 0 else build.maximum(q, 0)  # round-off may leave it just below
        failure, success = _chances(q, depth - 1) or _Chances(q, p)
        return _Chances(success, failure)
    if not (offset.always(0.5) and (weight.always(0.5) or weight.always(-0.5))):
        return None
    if part.op is elementwise.TANH:
        return _of_logit(4 * weight * part.args[0])
    if part.op is elementwise.ERF:
        z = math.sqrt(8) * weight * part.args[0]
        return _of_log(apply(FamilyMethod(FAMILIES["Normal"], "log_cdf", 1), z, ZERO, ONE))
    return None


def _chances(p: Node, depth: int = _DEPTH) -> _Chances | None:
    """None if the formula gives nothing better than `p` and `1 - p`."""
    op = p.op
    if not depth or not p.sources or p.missing is not None:
        return None
    if op is elementwise.EXP:
        return _of_log(p.args[0])._replace(success=p)
    if op is elementwise.SIGMOID:
        return _of_logit(p.args[0])._replace(success=p)
    if op.moves:
        inner, *indices = p.args
        whole = _chances(inner, depth - 1)
        return whole and _Chances(*(apply(op, build.broadcast(x, inner.shape), *indices) for x in whole))
    if op is elementwise.SELECT:
        found = [_chances(arg, depth - 1) for arg in p.args[1:]]
        sides = zip(*(own or _plain(arg) for own, arg in zip(found, p.args[1:])))
        return _Chances(*(build.where(p.args[0], *side) for side in sides)) if any(found) else None
    return _of_sum(p, depth)


def with_both_chances(node: Node) -> tuple[Family, list[Node]] | None:
    """For a draw or an observation of trials: the same distribution, in a form that keeps both chances.

    Log odds are one parameter, which keeps tables small, but they have no gradient at a sure outcome.
    """
    if not (isinstance(node.op, Draw | Observe) and node.op.family.name in _TWO_SIDED):
        return None
    *others, p = node.args[2:] if isinstance(node.op, Observe) else node.args
    if p.bounds[0] > 1 - _CLEAR_OF_ONE and p.bounds[1] < _CLEAR_OF_ONE:
        return None
    if (chances := _chances(p)) is None:
        return None
    success, failure = (build.broadcast(each, p.shape) for each in chances)
    name = family_of(node).name
    if p.sources & CONTINUOUS:
        return instance(_TWO_SIDED[name]), [*others, success, failure]
    return VARIANTS[f"{name}Logit"], [*others, build.log(success) - build.log(failure)]


def keeping_digits(term: Node) -> Node:
    """A term of the same weight."""
    found = with_both_chances(term)
    if found is None:
        return term
    return observation(found[0], term.args[1], found[1], origin_of(term), term.args[0])
