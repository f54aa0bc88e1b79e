"""Changes of variables after which a bounded quantity is one draw with fixed parameters."""

from collections.abc import Mapping

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import Affines, DeclinedError
from ppl.graph.analysis.comparisons import Interval
from ppl.graph.analysis.piecewise import Piecewise
from ppl.graph.node import CONTINUOUS, ONE, ZERO, Node, apply
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Draw, condition_like, draw, family_of, origin_of
from ppl.graph.traverse import Substitution
from ppl.inference.conjugacy.gaussian.networks import Scale, common_scale
from ppl.inference.conjugacy.gaussian.sufficient import NORMAL
from ppl.inference.conjugacy.predicting import Predictions
from ppl.inference.conjugacy.rewriting import Rewriting, is_a, is_normal


def standardised(node: Node, spread: Node | None = None, sd: Node = ONE) -> Node:
    """A Gaussian draw as its mean plus scaled noise. Its own spread is `spread` times `sd`."""
    assert isinstance(node.op, Draw)
    spread, noise = spread or node.args[1], draw(NORMAL, [ZERO, sd], node.shape, node.op.origin)
    return node.args[0] + (build.matvec(spread, noise) if node.op.family.event_rank else spread * noise)


def isolated(state: Rewriting, bounds: Mapping[Node, Interval]) -> Rewriting:
    """For terms that all bound the same single number."""
    piece, *others = Piecewise(lambda node: node.smooth).of(next(iter(bounds.values())).x)
    if others or piece.source is None:
        return _along_one_direction(state, bounds)
    if is_a(piece.source, "Dirichlet") and piece.source.ndim == 1:
        return state.then({piece.source: _broken_off(piece.source, int(piece.places[0]))}, state.terms)
    if is_a(piece.source, "Exponential", "Gamma", "InverseGamma"):
        return _predicted(state, piece.source)
    return _along_one_direction(state, bounds)


def _broken_off(simplex: Node, place: int) -> Node:
    """One share is a Beta draw, and the others divide the rest."""
    alpha, origin = simplex.args[0], origin_of(simplex)
    others = np.delete(np.arange(simplex.size), place)
    rest = build.take(alpha, others)
    share = draw(FAMILIES["Beta"], [build.take(alpha, np.asarray(place)), build.total(rest)], (), origin)
    shares = (1 - share) * (draw(FAMILIES["Dirichlet"], [rest], (), origin) if len(others) > 1 else ONE)
    return build.take(build.join([share, shares]), np.argsort(np.concatenate([[place], others])))


def _predicted(state: Rewriting, child: Node) -> Rewriting:
    if not any(arg.sources & CONTINUOUS for arg in child.args):
        return state
    predictions = Predictions(lambda node: node.smooth)
    return state.then({child: predictions.joint(child)} | predictions.posteriors(), state.terms)


def _with_standard_noise(state: Rewriting) -> Rewriting:
    pieces, sds, replacements = Piecewise(lambda node: node.smooth), dict[Scale, Node](), {}
    for each in state.replaceable():
        if family_of(each).gaussian:
            found = common_scale(each.args[1], pieces) if each.args[1].smooth else None
            parts = (found[0], sds.setdefault(found[1], found[1].node)) if found else ()
            replacements[each] = standardised(each, *parts)
    return state.then(replacements, state.terms)


def _along_one_direction(state: Rewriting, bounds: Mapping[Node, Interval]) -> Rewriting:
    """The bounded combination of Gaussians becomes a draw of its own, and they are drawn given it."""
    before, state = state.terms, _with_standard_noise(state)
    standard = state.stages[-1] if state.stages and state.terms != before else Substitution({})
    affines = Affines(lambda node: node.smooth)
    _, (_, columns, weights) = affines.of(standard(next(iter(bounds.values())).x))
    leaves = affines.leaves_of(columns)
    if weights.value is None or not all(is_normal(leaf) for leaf in leaves):
        raise DeclinedError
    if len({leaf.args[1] for leaf in leaves}) != 1:
        raise DeclinedError
    last = list(leaves)[-1]
    unit = weights / float(np.linalg.norm(weights.value))
    fresh = {leaf: draw(NORMAL, last.args, leaf.shape, origin_of(leaf)) for leaf in leaves}
    along = draw(NORMAL, last.args, (), origin_of(last)._replace(name="the bounded combination"))
    change = along - build.total(unit * affines.by_column(columns, fresh.__getitem__))
    direction = build.placed(unit, columns, affines.starts[-1])
    replacements = {
        leaf: fresh[leaf] + build.take(direction, start + build.positions(leaf.shape)) * change
        for leaf, start in leaves.items()
    }
    turned, after, terms = Substitution(replacements), Affines(lambda node: node.smooth), []
    for old, each in zip(before, state.terms):
        if old not in bounds:
            terms.append(each)
            continue
        offset, (_, columns, weights) = after.of(turned(standard(bounds[old].x)))
        if list(after.leaves_of(columns)) != [along]:
            raise DeclinedError
        x = offset + build.reshape(weights, ()) * along
        for low, high in ((standard(bounds[old].lower), x), (x, standard(bounds[old].upper))):
            terms.append(condition_like(each, each.args[0], apply(elementwise.AT_MOST, low, high)))
    return _predicted(state.then(replacements, terms), along)
