"""Linear-Gaussian networks: Normal draws that are seen through Normal observations become affine in noise."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import Affines, DeclinedError, Entries, elements_at, linear_positions, merged
from ppl.graph.analysis.components import UnionFind
from ppl.graph.analysis.linear import Test
from ppl.graph.analysis.piecewise import Piecewise
from ppl.graph.node import DISCRETE, ONE, TRUE, ZERO, Node, apply, constant
from ppl.graph.ops.linear_algebra import Cholesky, Inverse
from ppl.graph.stochastic import Draw, Observe, draw, family_of, observation, origin_of
from ppl.graph.traverse import ancestors, dependence
from ppl.inference.conjugacy.gaussian.least_squares import SingularError, SparseQR
from ppl.inference.conjugacy.gaussian.sufficient import NORMAL, RESIDUALS
from ppl.inference.conjugacy.rewriting import Rewriting, counted, factor, titles
from ppl.inference.conjugacy.rules import HALF_LOG_TAU
from ppl.inference.working import GaussianUpdate

UNBOUNDED_WEIGHT = 1e250  # the log weight of an improper world: finite, so that a condition can rule it out
_MANY_SCALES, _COSTLY_ELEMENTS = 3, 50_000  # from both on, compiled HMC over the unknowns is quicker
_SINGULAR = 1e-12
_FAR = 1e5  # offsets of this many sds cost digits, so the solution is refined


class Scale(NamedTuple):
    """One element of a node, to a power."""

    source: Node
    place: int
    power: float

    @property
    def node(self) -> Node:
        return build.take(self.source, np.asarray(self.place)) ** self.power


class _Residual(NamedTuple):
    """Where the guard holds, value - mean is Normal with this sd or Cholesky factor."""

    of: Node
    guard: Node
    value: Node
    mean: Node
    spread: Node


def is_gaussian(node: Node) -> bool:
    """A flat prior on the whole line counts, as the limit of a wide Gaussian."""
    if not isinstance(node.op, Draw) or node.op.family.proper:
        return isinstance(node.op, Draw) and node.op.family.gaussian
    return node.args[0].always(-math.inf) and node.args[1].always(math.inf)


def common_scale(spread: Node, pieces: Piecewise) -> tuple[Node, Scale] | None:
    """An sd or a Cholesky factor as something that passes no test of the pieces, times one number."""
    if isinstance(spread.op, Cholesky | Inverse):
        inner = common_scale(spread.args[0], pieces)
        power = 0.5 if isinstance(spread.op, Cholesky) else -1.0
        return inner and (apply(spread.op, inner[0]), inner[1]._replace(power=inner[1].power * power))
    piece, *others = pieces.of(spread)
    if others or piece.source is None or not piece.shift.always(0) or np.ptp(piece.places):
        return None
    if piece.source.bounds[0] < 0:
        return None
    rest = build.reshape(build.broadcast(piece.scale, (spread.size,)), spread.shape)
    return rest, Scale(piece.source, int(piece.places[0]), piece.power)


def _unknowns(observed: Collection[Node], candidates: set[Node]) -> list[Node]:
    """The candidates that reach the observations by affine paths alone."""
    nodes = ancestors(observed)
    linear, opaque = set[Node](), set[Node]()
    positions: dict[Node, Sequence[int]] = {}
    for node in nodes:
        if isinstance(node.op, Observe) and node in observed:
            positions[node] = (1, 2)
        elif node in candidates:
            positions[node] = (0,)
            linear.add(node)
        elif not linear.isdisjoint(node.args):
            found = linear_positions(node, linear.__contains__)
            if found is None:  # of a product's factors, the larger stays unknown
                alone = [p for p in range(len(node.args)) if len(node.op.linear_group([p])) == 1]
                found = sorted(alone, key=lambda p: -node.args[p].size)[:1]
            if found:
                positions[node] = found
                linear.add(node)
    for node in reversed(nodes):
        allowed = () if node in opaque else positions.get(node, ())
        opaque.update(arg for position, arg in enumerate(node.args) if position not in allowed)
    return [node for node in nodes if node in candidates and node not in opaque]


def update_gaussians(state: Rewriting) -> Rewriting:
    observed = dict.fromkeys(each for each in state.observations() if family_of(each).gaussian)
    candidates = {each for each in state.replaceable() if is_gaussian(each)} if observed else set()
    unknowns = _unknowns(observed, candidates) if candidates else []
    if not unknowns:
        return state
    members = set(unknowns)
    depends = dependence(members.__contains__, through_draws=False)
    residuals = [_Residual(each, TRUE, each, *each.args) for each in unknowns if family_of(each).proper]
    residuals += [_Residual(each, *each.args) for each in observed if depends(each)]
    replacements: dict[Node, Node] = {}
    absorbed: dict[Node, list[Node]] = {}
    steps = []
    for scale, group, own in _networks(residuals, unknowns, depends):
        seen = [each.of for each in group if each.of not in members]
        try:
            solved, terms = _solved(group, own, scale, Affines(depends))
        except DeclinedError:
            continue
        except SingularError:
            flat = [each for each in own if not family_of(each).proper]
            message = (
                f"the posterior is improper: the data do not determine {titles(flat)}, and the prior is flat"
            )
            hint = "give it a proper prior, or remove a predictor that the others determine"
            if flat and sum(map(depends, state.terms)) == len(seen):
                state = state._replace(improper=PplError(message, origin_of(flat[0]).span, hint))
            continue
        if not (state.kept or scale) and _is_cheaper_to_sample(terms):
            continue
        replacements.update(solved)
        absorbed.update({each: [] for each in seen} | {seen[-1]: terms})
        size = counted(sum(each.size for each in own), "unknown")
        given = ", given its scales" if any(each.smooth for each in terms) else ""
        summary = f"{titles(own)}: a linear-Gaussian network of {size}, so the posterior is Normal{given}"
        steps.append(GaussianUpdate(summary, solved, group, scale))
    return state.replacing(absorbed, replacements, steps)


def _is_cheaper_to_sample(terms: list[Node]) -> bool:
    """Whether a large network would be factorised anew for each draw of more scales than quadrature takes."""
    nodes = [node for node in ancestors(terms) if node.sources]
    if any(node.sources & DISCRETE for node in nodes):
        return False
    scales = sum(node.size for node in nodes if isinstance(node.op, Draw))
    return scales >= _MANY_SCALES and sum(node.size for node in nodes) > _COSTLY_ELEMENTS


def _networks(
    residuals: list[_Residual], unknowns: list[Node], depends: Test
) -> list[tuple[Scale | None, list[_Residual], list[Node]]]:
    """Connected networks, gathered by the unknown scale that all of a network's sds share."""
    parts: UnionFind[Node] = UnionFind()
    for node in ancestors([each.of for each in residuals]):
        for arg in node.args:
            if depends(arg):
                parts.unite(node, arg)
    pieces = Piecewise(lambda node: node.smooth)
    factored = [common_scale(each.spread, pieces) if each.spread.smooth else None for each in residuals]
    scales: dict[Node, set[Scale | None]] = defaultdict(set)
    for each, found in zip(residuals, factored):
        scales[parts.find(each.of)].add(found and found[1])
    shared = {root: next(iter(found)) if len(found) == 1 else None for root, found in scales.items()}
    groups: dict[Scale | None, tuple[list[_Residual], list[Node]]] = defaultdict(lambda: ([], []))
    for each, found in zip(residuals, factored):
        scale = shared[parts.find(each.of)]
        groups[scale][0].append(each._replace(spread=found[0]) if scale and found else each)
    for unknown in unknowns:
        groups[shared[parts.find(unknown)]][1].append(unknown)
    return [(scale, group, own) for scale, (group, own) in groups.items()]


def _rows(residuals: list[_Residual]) -> tuple[Node, Node, Node]:
    """All residuals as one vector, with a guard and an sd for each."""
    values, means, guards, sds = (list[Node]() for _ in range(4))
    for of, guard, value, mean, spread in residuals:
        shape = of.shape
        if family_of(of).event_rank:
            shape += () if isinstance(of.op, Draw) else value.shape[-1:]
            pivots = build.diagonal(spread)
            value = build.matvec(apply(Inverse(), spread), value - mean) * pivots
            guard, mean, spread = build.unsqueeze(guard), ZERO, pivots
        for parts, node in zip((values, means, guards, sds), (value, mean, guard, spread)):
            parts.append(build.broadcast(node, shape))
    return build.join(values) - build.join(means), build.join(guards), build.join(sds)


def _solved(
    residuals: list[_Residual], unknowns: list[Node], scale: Scale | None, affines: Affines
) -> tuple[dict[Node, Node], list[Node]]:
    for each in unknowns:
        affines.of(each)
    width, last = affines.starts[-1], residuals[-1].of
    whole, guards, sds = _rows(residuals)
    offsets, entries = affines.of(whole)
    if len(affines.leaves) > len(unknowns):
        raise DeclinedError
    tolerance = 0.0 if all(family_of(each).proper for each in unknowns) else _SINGULAR
    weights = entries.weights / elements_at(sds, sds.shape, entries.rows)
    taken = elements_at(guards, guards.shape, entries.rows)
    whitened = merged([Entries(entries.rows, entries.columns, build.where(taken, weights, 0.0))])
    centre = build.zeros((width,))
    standard = build.where(guards, offsets / sds, 0.0)
    if not (standard.sources or whitened.weights.sources) and max(map(abs, standard.bounds)) > _FAR:
        rough = SparseQR(whitened, standard, width, tolerance)
        centre = rough.unknowns(lambda count: build.zeros((count,)))
        moved = entries.times(centre, offsets.size)
        standard = build.where(guards, (offsets + moved) / sds, 0.0)
    factors = SparseQR(whitened, standard, width, tolerance)
    sd = scale.node if scale else ONE
    origin = origin_of(unknowns[0])._replace(name=titles(unknowns))
    solution = factors.unknowns(lambda count: draw(NORMAL, [ZERO, sd], (count,), origin))
    solution = solution + centre
    weights_of = [build.where(guards, -build.log(sds) - HALF_LOG_TAU, 0.0), constant(width * HALF_LOG_TAU)]
    weights_of += [-build.log(pivots) for pivots in factors.pivots]
    weights_of += [] if scale else [each / -2 for each in factors.squares if each.size]
    determined = factors.is_regular() if tolerance and whitened.weights.sources == DISCRETE else TRUE
    terms = [factor(build.where(determined, each, 0.0), last) for each in weights_of]
    if determined is not TRUE:
        terms.append(factor(build.where(determined, 0.0, UNBOUNDED_WEIGHT), last))
    if scale:
        squares = build.where(determined, build.add_all([build.total(each) for each in factors.squares]), 1.0)
        count = build.where(determined, build.total(guards) - width, 1)
        terms.append(observation(RESIDUALS, squares, [count, sd], origin_of(last)))
    places = (start + build.positions(each.shape) for each, start in zip(unknowns, affines.starts))
    return {each: build.take(solution, at) for each, at in zip(unknowns, places)}, terms
