"""Noisy-or and noisy-and: a coin whose chance is a product is heads when a coin for each factor is.

The product has a value for every set of causes, but the trials form a chain of two-state variables.
"""

from ppl.graph import build
from ppl.graph.analysis.linear import like_terms
from ppl.graph.node import DISCRETE, Node
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Draw, Observe, condition_like, draw, family_of, origin_of

_FEWEST_CAUSES = 6
_FEW_STEPS = 4  # enough for 1 - scale * product; a running total is not worth opening


def _is_discrete(node: Node) -> bool:
    return bool(node.sources & DISCRETE)


def _complement_of(chance: Node) -> Node | None:
    offset, terms = like_terms(chance, _is_discrete, _FEW_STEPS)
    if not offset.always(1) or len(terms) != 1:
        return None
    product, weight = terms.popitem()
    return -weight * product


def _pair_of(node: Node) -> tuple[Node, ...] | None:
    """The two factors of `p * g`, or of `p * g if c else p` either way round."""
    if node.op is elementwise.MULTIPLY:
        return node.args
    if node.op is elementwise.SELECT:
        condition, then, otherwise = node.args
        for kept, scaled in ((otherwise, then), (then, otherwise)):
            if scaled.op is elementwise.MULTIPLY and kept in scaled.args:
                factor = scaled.args[scaled.args[0] is kept]
                return kept, build.where(condition, *((factor, 1) if scaled is then else (1, factor)))
    return None


def may_apply(node: Node) -> bool:
    """Whether this is a Bernoulli draw or observation whose chance is a wide product, or 1 less one."""
    if not (isinstance(node.op, Draw | Observe) and node.op.family.name == "Bernoulli"):
        return False
    pending = [_complement_of(node.args[-1]) or node.args[-1]]
    for _ in range(2 * _FEWEST_CAUSES - 1):
        if not pending:
            return False
        factor = pending.pop()
        if factor.sources & DISCRETE:
            if factor.op is structural.PRODUCT or (factor.op is elementwise.EXP and _is_sum(factor.args[0])):
                return True
            pending += _pair_of(factor) or ()
    return True


def _is_sum(node: Node) -> bool:
    terms = like_terms(node, _is_discrete, _FEW_STEPS)[1]
    return len(terms) > 1 or any(each.op is structural.SUM for each in terms)


def _folded(node: Node, reduction: structural.Reduce) -> Node:
    """The array whose last axis reduces to the node."""
    return node.args[0] if node.op is reduction else build.unsqueeze(node)


def _exponent_terms(exponent: Node) -> list[Node]:
    """Terms whose sum, over the list and over a last axis, is the exponent."""
    offset, terms = like_terms(exponent, _is_discrete)
    return [build.unsqueeze(offset), *(build.unsqueeze(terms[x]) * _folded(x, structural.SUM) for x in terms)]


def _factors(product: Node) -> list[Node]:
    """Factors whose product, over the list and over a last axis, is this one."""
    found, pending, opened = list[Node](), [product], set[Node]()
    while pending:
        node = pending.pop()
        parts = _pair_of(node)
        if parts is not None and node not in opened:
            opened.add(node)  # or repeated squaring would double the list each time
            pending += parts
        elif node.op is elementwise.EXP:
            found += map(build.exp, _exponent_terms(node.args[0]))
        else:
            found.append(_folded(node, structural.PRODUCT))
    return found[::-1]


def as_trials(node: Node) -> Node | None:
    """A value with the draw's distribution, or a condition with the observation's weight."""
    complement = _complement_of(node.args[-1])
    factors = _factors(complement or node.args[-1])
    if sum(each.shape[-1] for each in factors if each.sources & DISCRETE) < _FEWEST_CAUSES:
        return None
    if any(each.bounds[0] < 0 or each.bounds[1] > 1 for each in factors):
        return None
    shapes = [(*node.shape, each.shape[-1]) for each in factors]
    trials = [draw(family_of(node), [each], shape, origin_of(node)) for each, shape in zip(factors, shapes)]
    heads = build.reduce(structural.ALL, build.concatenate(trials, -1))
    outcome = heads if complement is None else build.negation(heads)
    if isinstance(node.op, Draw):
        return outcome
    return condition_like(node, node.args[0], build.equal(node.args[1], outcome))
