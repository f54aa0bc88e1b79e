"""Conjugate priors with bounds: truncated ones, uniform ones, and the Pareto for the end of a Uniform.

They are updated only by observations that rest on no other continuous draw. A sampler does better with
the plain prior than with an incomplete Beta or Gamma function of its other draws.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import elements_at
from ppl.graph.analysis.components import sources_of
from ppl.graph.analysis.piecewise import Piece, Piecewise
from ppl.graph.node import CONTINUOUS, ONE, ZERO, Node, apply, constant
from ppl.graph.ops import structural
from ppl.graph.stochastic import Draw, FamilyMethod, draw, family_of, origin_of
from ppl.graph.traverse import ancestors
from ppl.inference.conjugacy.priors import BetaPrior, FlatPrior, Prior, prior_from
from ppl.inference.conjugacy.rewriting import Rewriting, factor, is_a
from ppl.inference.conjugacy.updating import absorbed
from ppl.inference.wording import counted, title


def _log_mass(family: Family, parameters: Sequence[Node], lower: Node, upper: Node) -> Node:
    return apply(FamilyMethod(family, "log_between", 2), lower, upper, *parameters)


class BoundedPrior(Prior):
    """Another prior, held between the draw's last two parameters, where it has the log mass `before`."""

    def __init__(self, whole: Prior, before: Node) -> None:
        super().__init__(whole.of, whole.parameters(whole.belief))
        self.name, self.power, self._whole, self._before = whole.name, whole.power, whole, before
        self._ends = [build.maximum(end, 0.0) ** abs(self.power) for end in whole.of.args[-2:]]

    def statistics(self, piece: Piece, exponent: float, given: Sequence[Node]) -> tuple[Node, list[Node]]:
        return self._whole.statistics(piece, exponent, given)

    def log_marginal(self, belief: Node) -> Node:
        marginal = self._whole.log_marginal(belief)
        return marginal + _log_mass(self.family, self.parameters(belief), *self._ends) - self._before

    def distribution(self, belief: Node) -> tuple[Family, list[Node]]:
        return Truncated(self.family), [*self.parameters(belief), *self._ends]


def _bounded_prior(node: Node, wanted: str, power: float) -> Prior | None:
    family, (*inner, lower, upper) = family_of(node), node.args
    if isinstance(family, Truncated):
        whole = prior_from(family.base.name, inner, node, power) if family.proper else None
        return whole and BoundedPrior(whole, _log_mass(family.base, inner, lower, upper))
    if lower.bounds[0] < 0 or (wanted == "Beta" and upper.bounds[1] > 1):
        return None
    flat = BetaPrior(node, [ONE, ONE]) if wanted == "Beta" else FlatPrior(node, power)
    return BoundedPrior(flat, build.log(upper - lower))


def _sole_uses(state: Rewriting, is_prior: Callable[[Node], bool]) -> dict[Node, Node]:
    """The observations that rest on just one continuous draw, each with that draw."""
    targets = {
        each for each in state.replaceable() if is_prior(each) and not sources_of(each.args) & CONTINUOUS
    }
    found = {}
    for each in state.observations() if targets else ():
        if any(arg.sources & CONTINUOUS for arg in each.args[:2]):
            continue
        nodes = ancestors([each], through_draws=False)
        draws = [node for node in nodes if isinstance(node.op, Draw) and node.sources & CONTINUOUS]
        if len(draws) == 1 and draws[0] in targets:
            found[each] = draws[0]
    return found


def update_bounded_priors(state: Rewriting) -> Rewriting:
    uses = _sole_uses(state, lambda node: node.smooth and is_a(node, "Uniform", "Truncated"))
    return absorbed(state, set(uses.values()), list(uses), _bounded_prior)


def update_upper_ends(state: Rewriting) -> Rewriting:
    """Each value from Uniform(0, theta) steepens a power law for theta by one, and bounds it from below."""
    finder, by_prior = Piecewise(lambda node: node.smooth), defaultdict[Node, dict[Node, Piece]](dict)
    for each, prior in _sole_uses(state, lambda node: is_a(node, "Pareto", "Uniform", "Flat")).items():
        if family_of(each).name == "Uniform" and each.args[2].always(0):
            piece, *others = finder.of(build.broadcast(each.args[3], each.shape))
            if not others and piece.source is prior and piece.is_plain:
                by_prior[prior][each] = piece
    terms, replacements, steps = dict[Node, list[Node]](), {}, []
    for prior, uses in by_prior.items():
        count, greatest, possible = _count_and_greatest(prior, uses)
        if (updated := _power_law(prior, count, greatest)) is None:
            continue
        replacements[prior], weight = updated
        terms |= {each: [] for each in uses}
        last = list(uses)[-1]
        terms[last] = [factor(build.where(possible, build.total(weight), -math.inf), last)]
        seen = counted(sum(each.size for each in uses), "Uniform observation")
        steps.append(f"{title(prior)}: a {family_of(prior).name} prior with {seen} gives a Pareto")
    return state.replacing(terms, replacements, steps)


def _count_and_greatest(prior: Node, uses: dict[Node, Piece]) -> tuple[Node, Node, Node]:
    """Of the values observed under each element of the prior; and whether none of them is negative."""

    def joined(position: int) -> Node:
        own = (
            build.broadcast(elements_at(e.args[position], e.shape, p.at), p.at.shape) for e, p in uses.items()
        )
        return build.join(list(own))

    guards, places = joined(0), np.concatenate([piece.places for piece in uses.values()])
    values = build.where(guards, joined(1), 0.0)
    greatest = build.reduce(structural.GREATEST, build.grouped(values, places, prior.size, ZERO))
    count = build.scatter(build.where(guards, 1, 0), places, prior.size)
    possible = build.reduce(structural.ALL, build.at_most(0, values))
    return build.reshape(count, prior.shape), build.reshape(greatest, prior.shape), possible


def _power_law(prior: Node, count: Node, greatest: Node) -> tuple[Node, Node] | None:
    """The posterior draw and the log evidence. None if the posterior is no proper Pareto."""
    if is_a(prior, "Pareto"):
        (index, lower), upper = prior.args, constant(math.inf)
        shape, log_constant = index + count, build.log(index) + index * build.log(lower)
    else:
        lower, upper = prior.args
        if not family_of(prior).proper and upper.bounds[0] < math.inf:
            return None
        shape, log_constant = count - 1, -build.log(upper - lower) if family_of(prior).proper else ZERO
    scale = build.maximum(lower, greatest)
    if shape.bounds[0] <= 0 or scale.bounds[0] <= 0 or lower.bounds[0] < 0:
        return None
    family, parameters = FAMILIES["Pareto"], [shape, scale]
    weight = log_constant - build.log(shape) - shape * build.log(scale)
    if upper.bounds[0] < math.inf:
        weight += _log_mass(family, parameters, ZERO, upper)
        family, parameters = Truncated(family), [*parameters, constant(-math.inf), upper]
    return draw(family, parameters, prior.shape, origin_of(prior)), build.broadcast(weight, prior.shape)
