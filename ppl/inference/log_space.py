"""Draws that would underflow or round to 1 are made as logarithms or log odds, and are used as such."""

import math
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ppl.distributions.family import Family
from ppl.distributions.numerics import special
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.node import ONE, Node, apply
from ppl.graph.operation import ALMOST_ONE, TINY, Array, Bounds, Operand, Operation, Shape
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.identities import chosen_from
from ppl.graph.stochastic import Draw, draw, family_of, origin_of
from ppl.graph.traverse import ancestors, rebuilt, same

_SMALL_SHAPE = 0.5  # from here up, fewer than 1 in 10^7 Beta draws round to 1, and no draw underflows
_AGREEMENT = 1e-12  # the exponential of a logarithm near 700 is no more accurate than this
_LOGARITHMS = (elementwise.LOG, elementwise.LOG2, elementwise.LOG10)


class _LogOf(Family):
    """It can only be drawn from."""

    def __init__(self, family: Family) -> None:
        self.family, self.name, self.signature = family, f"log {family.name}", family.signature

    def sample(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        return self.family.sample_log(generator, shape, *parameters)


_log_family = cache(_LogOf)


class _Inside(Operation):
    """Keeps a rounded value inside its open support, as a family keeps its draws."""

    name = "inside"

    def __init__(self, upper: float) -> None:
        self.upper = self.settings = upper

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return TINY, self.upper

    def value(self, *args: Array) -> Array:
        return np.clip(args[0], TINY, self.upper)


class _LogOdds(Operation):
    """Of each weight against all of the others, from the logs of the weights."""

    name = "log odds"
    ranks = (1,)

    def core_shape(self, *cores: Shape) -> Shape:
        return cores[0]

    def value(self, *args: Array) -> Array:
        (logs,) = args
        greatest = np.arange(logs.shape[-1]) == logs.argmax(axis=-1)[..., None]
        shares = logs - special.logsumexp(logs, -1)[..., None]
        others = special.logsumexp(np.where(greatest, -np.inf, logs), -1)[..., None]
        return np.where(greatest, logs - others, shares - np.log1p(-np.exp(shares)))


class _Form(NamedTuple):
    """A positive value by its logarithm and, if it is below 1, by its log odds."""

    log: Node
    logit: Node | None = None

    def value(self) -> Node:
        if self.logit is None:
            return apply(_Inside(np.finfo(float).max.item()), build.exp(self.log))
        return apply(_Inside(ALMOST_ONE), apply(elementwise.SIGMOID, self.logit))

    def corrected(self, direct: Node) -> Node:
        """Direct arithmetic rounds better, so it stands wherever it has kept its digits."""
        value = self.value()
        if self.logit is not None:
            return build.broadcast(value, direct.shape)
        return build.where(build.less(build.absolute(direct - value), _AGREEMENT * value), direct, value)


def _of_logit(logit: Node) -> _Form:
    return _Form(-apply(elementwise.SOFTPLUS, -logit), logit)


def _has_small_shape(node: Node) -> bool:
    if not isinstance(node.op, Draw) or not node.op.family.log_space:
        return False
    scales = (node.op.family.scale_at, node.op.family.rate_at)
    return any(arg.bounds[0] < _SMALL_SHAPE for place, arg in enumerate(node.args) if place not in scales)


def _drawn(node: Node, parameters: Sequence[Node]) -> _Form:
    """A Beta or Dirichlet draw is a ratio of Gamma draws."""
    family, origin = family_of(node), origin_of(node)

    def log_gamma(shape: Node) -> Node:
        return draw(_log_family(FAMILIES["Gamma"]), [shape, ONE], node.shape, origin)

    if family.simplex:
        return _of_logit(apply(_LogOdds(), log_gamma(parameters[0])))
    if family is FAMILIES["Beta"]:
        return _of_logit(log_gamma(parameters[0]) - log_gamma(parameters[1]))
    return _Form(draw(_log_family(family), parameters, node.shape, origin))


class _Rewriter:
    """Gives each node a new value, and a form if it is a positive function of draws that have one."""

    def __init__(self) -> None:
        self.values: dict[Node, Node] = {}
        self.forms: dict[Node, _Form] = {}

    def visit(self, node: Node) -> None:
        value = rebuilt(node, map(self.values.__getitem__, node.args))
        if (
            any(arg in self.forms for arg in node.args)
            or node.op in elementwise.COMPARISONS
            or self._negates(node)
        ):
            if (form := self._selected(node)) is not None:
                self.forms[node] = form
            elif (form := self._computed(node)) is not None:
                self.forms[node], value = form, form.corrected(value)
            else:
                value = self._used(node) or value
        self.values[node] = value

    def _negates(self, node: Node) -> bool:
        return any(arg.op is elementwise.NEGATE and arg.args[0] in self.forms for arg in node.args)

    def _own_forms(self, nodes: Sequence[Node]) -> list[_Form]:
        """Empty unless all have one. A constant must not be chosen or absorbed by way of its logarithm."""
        return [self.forms[each] for each in nodes] if all(each in self.forms for each in nodes) else []

    def _all_forms(self, nodes: Sequence[Node]) -> list[_Form]:
        """Empty unless some have a form, and the others are positive."""
        if not any(each in self.forms for each in nodes):
            return []
        if not all(each in self.forms or each.bounds[0] > 0 for each in nodes):
            return []
        return [self.forms.get(each) or _plain_form(self.values[each]) for each in nodes]

    def _selected(self, node: Node) -> _Form | None:
        places = chosen_from(node)
        forms = self._own_forms([node.args[place] for place in places])

        def among(choices: Sequence[Node]) -> Node:
            chosen = dict(zip(places, choices))
            return apply(node.op, *(chosen.get(place, self.values[a]) for place, a in enumerate(node.args)))

        if not forms:
            return None
        logits = [form.logit for form in forms if form.logit is not None]
        return _of_logit(among(logits)) if len(logits) == len(forms) else _Form(among([f.log for f in forms]))

    def _computed(self, node: Node) -> _Form | None:
        op, first = node.op, self.forms.get(node.args[0])
        if op is elementwise.SUBTRACT and node.args[0].always(1) and node.args[1] in self.forms:
            logit = self.forms[node.args[1]].logit
            return _of_logit(build.broadcast(-logit, node.shape)) if logit else None
        if first and op is elementwise.POWER:
            return _Form(first.log * self.values[node.args[1]])
        if first and op is elementwise.SQRT:
            return _Form(first.log / 2)
        if first and op in (structural.SUM, structural.PRODUCT):
            return _Form(apply(structural.LOG_SUM_EXP if op is structural.SUM else structural.SUM, first.log))
        if op is elementwise.DIVIDE and (share := self._share(*node.args)) is not None:
            return share
        forms = self._own_forms(node.args) if op is elementwise.ADD else self._all_forms(node.args)
        if op in _ON_LOGS and forms:
            return _Form(apply(_ON_LOGS[op], *(form.log for form in forms)))
        return None

    def _share(self, part: Node, whole: Node) -> _Form | None:
        """Of `a / (a + b)`, or of `x / sum(x)`."""
        for own, other in (whole.args, whole.args[::-1]) if whole.op is elementwise.ADD else ():
            if same(own, part) and (forms := self._all_forms([part, other])):
                return _of_logit(forms[0].log - forms[1].log)
        if whole.op is structural.SUM and whole.args[0] is part and part.ndim == 1 and part in self.forms:
            return _of_logit(apply(_LogOdds(), self.forms[part].log))
        return None

    def _used(self, node: Node) -> Node | None:
        op, arg = node.op, node.args[0]
        if op in elementwise.COMPARISONS:
            keys = self._keys(_compared(*node.args))
            return build.broadcast(apply(op, *keys), node.shape) if keys else None
        negated = arg.op is elementwise.NEGATE
        form = self.forms.get(arg.args[0] if negated else arg)
        if form is None:
            return None
        if isinstance(op, structural.ArgSort):
            key = form.logit or form.log
            return apply(op, -key if negated else key)
        if negated:
            return _of_logit(-form.logit).log if op is elementwise.LOG1P and form.logit else None
        if op in _LOGARITHMS:
            return form.log * float(op.value(np.array(math.e)))
        if op is elementwise.LOG1P:
            return apply(elementwise.SOFTPLUS, form.log)
        if op is elementwise.LOGIT:
            return form.logit or form.log - build.log(-apply(elementwise.EXPM1, form.log))
        return None

    def _keys(self, nodes: Sequence[Node]) -> list[Node]:
        """Numbers in the same order as the nodes."""
        forms = self._all_forms(nodes)
        logits = [form.logit for form in forms if form.logit is not None]
        return logits if len(logits) == len(forms) else [form.log for form in forms]


_ON_LOGS: dict[Operation, Operation] = {
    elementwise.MULTIPLY: elementwise.ADD,
    elementwise.DIVIDE: elementwise.SUBTRACT,
    elementwise.ADD: elementwise.LOG_ADD_EXP,
}


def _plain_form(x: Node) -> _Form:
    return _Form(build.log(x), apply(elementwise.LOGIT, x) if x.bounds[1] <= 1 else None)


def _compared(a: Node, b: Node) -> tuple[Node, Node]:
    """Two sides in the same order, without a difference from 0 or a common positive factor."""
    if a.op is elementwise.SUBTRACT and b.always(0):
        return _compared(a.args[0], a.args[1])
    if b.op is elementwise.SUBTRACT and a.always(0):
        return _compared(b.args[1], b.args[0])
    if a.op is b.op is elementwise.MULTIPLY or a.op is b.op is elementwise.DIVIDE:
        for i, j in ((1, 1), (0, 0), (0, 1), (1, 0))[: 4 if a.op is elementwise.MULTIPLY else 1]:
            if a.args[i].bounds[0] > 0 and same(a.args[i], b.args[j]):
                return _compared(a.args[1 - i], b.args[1 - j])
    return a, b


def in_log_space(nodes: Sequence[Node], known: Collection[Node]) -> list[Node]:
    """The same nodes, for a tape that is given the known draws and makes the others."""
    steps = ancestors(nodes, known)
    small = set(filter(_has_small_shape, steps))
    if not small:
        return list(nodes)
    rewriter = _Rewriter()
    rewriter.values.update({each: each for each in known})
    for node in steps:
        if node in small:
            form = rewriter.forms[node] = _drawn(node, [rewriter.values[arg] for arg in node.args])
            rewriter.values[node] = form.value()
        else:
            rewriter.visit(node)
    return [rewriter.values[node] for node in nodes]
