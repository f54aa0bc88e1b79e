"""Linear-Gaussian networks: Normal draws that are seen through Normal observations become affine in noise."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import Affines, DeclinedError, Entries, elements_at, linear_positions, merged
from ppl.graph.analysis.components import UnionFind, sources_of
from ppl.graph.analysis.linear import Test
from ppl.graph.analysis.piecewise import Piecewise
from ppl.graph.node import CONTINUOUS, DISCRETE, ONE, TRUE, ZERO, Node, apply, constant
from ppl.graph.ops.linear_algebra import Cholesky, Inverse
from ppl.graph.stochastic import Draw, Observe, Origin, draw, family_of, observation, origin_of
from ppl.graph.traverse import ancestors, dependence, direct_draws
from ppl.inference.conjugacy.gaussian import costs
from ppl.inference.conjugacy.gaussian.filtering import filtered
from ppl.inference.conjugacy.gaussian.least_squares import SingularError, SparseQR
from ppl.inference.conjugacy.gaussian.sufficient import NORMAL, RESIDUALS
from ppl.inference.conjugacy.rewriting import Rewriting, factor
from ppl.inference.conjugacy.rules import HALF_LOG_TAU
from ppl.inference.wording import counted, titles
from ppl.inference.working import GaussianUpdate

UNBOUNDED_WEIGHT = 1e250  # the log weight of an improper world: finite, so that a condition can rule it out
_MOST_DENSE = 300  # unknowns, if a sampler has to multiply by their dense factor at each step
_SINGULAR = 1e-12  # a pivot this small beside its column is zero, which only a flat prior allows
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
        reads = dependence(set(own).__contains__)
        others = [each for each in set(state.terms).difference(seen) if reads(each)]
        try:
            system = _system(group, own, Affines(depends))
            solved, terms, how = _cheapest(system, scale, others, bool(state.kept))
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
        replacements.update(solved)
        absorbed.update({each: [] for each in seen} | {seen[-1]: terms})
        size = counted(sum(each.size for each in own), "unknown")
        given = ", given its scales" if any(each.smooth for each in terms) else ""
        summary = f"{titles(own)}: a linear-Gaussian network of {size}, so the posterior is Normal{given}"
        steps.append(f"{summary}; {how}" if how else GaussianUpdate(summary, solved, group, scale))
    return state.replacing(absorbed, replacements, steps)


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


class _System(NamedTuple):
    """A network as the rows `whitened @ unknowns + standard`, each of which is standard Normal noise."""

    unknowns: list[Node]
    starts: list[int]  # of each unknown's columns, and then their end
    design: Entries  # before it is divided by the sds
    whitened: Entries
    standard: Node
    centre: Node  # from which the unknowns are measured
    guards: Node
    sds: Node
    last: Node  # the observation that the new terms are blamed on

    @property
    def width(self) -> int:
        return self.starts[-1]

    @property
    def origin(self) -> Origin:
        return origin_of(self.unknowns[0])._replace(name=titles(self.unknowns))

    @property
    def log_normalisers(self) -> list[Node]:
        own = build.where(self.guards, -build.log(self.sds) - HALF_LOG_TAU, 0.0)
        return [own, constant(self.width * HALF_LOG_TAU)]

    def apart(self, solution: Node) -> dict[Node, Node]:
        solution = solution + self.centre
        places = (start + build.positions(each.shape) for each, start in zip(self.unknowns, self.starts))
        return {each: build.take(solution, at) for each, at in zip(self.unknowns, places)}


class _Solved(NamedTuple):
    replacements: dict[Node, Node]
    terms: list[Node]
    how: str = ""  # if not by QR


def _tolerance(unknowns: Sequence[Node]) -> float:
    return 0.0 if all(family_of(each).proper for each in unknowns) else _SINGULAR


def _system(residuals: list[_Residual], unknowns: list[Node], affines: Affines) -> _System:
    for each in unknowns:
        affines.of(each)
    width = affines.starts[-1]
    whole, guards, sds = _rows(residuals)
    offsets, entries = affines.of(whole)
    if len(affines.leaves) > len(unknowns):
        raise DeclinedError
    weights = entries.weights / elements_at(sds, sds.shape, entries.rows)
    taken = elements_at(guards, guards.shape, entries.rows)
    whitened = merged([Entries(entries.rows, entries.columns, build.where(taken, weights, 0.0))])
    centre = build.zeros((width,))
    standard = build.where(guards, offsets / sds, 0.0)
    if not (standard.sources or whitened.weights.sources) and max(map(abs, standard.bounds)) > _FAR:
        rough = SparseQR(whitened, standard, width, _tolerance(unknowns))
        centre = rough.unknowns(lambda count: build.zeros((count,)))
        moved = entries.times(centre, offsets.size)
        standard = build.where(guards, (offsets + moved) / sds, 0.0)
    design = entries._replace(weights=build.where(taken, entries.weights, 0.0))
    return _System(
        unknowns, affines.starts, design, whitened, standard, centre, guards, sds, residuals[-1].of
    )


def _cheapest(system: _System, scale: Scale | None, others: list[Node], maximised: bool) -> _Solved:
    """By QR or by filtering. It declines if the unknowns are cheaper to sample than to integrate out.

    The `others` are terms that go on reading the unknowns.
    """
    entries, rows = len(system.whitened.rows), [system.whitened.weights, system.standard]
    is_sampled = not maximised and any(isinstance(each.op, Observe) and each.smooth for each in others)
    by_qr = _by_qr(system, scale, max(_MOST_DENSE, 2 * math.sqrt(entries)) if is_sampled else math.inf)
    if maximised or scale or sources_of(by_qr.terms) != CONTINUOUS:
        return by_qr
    parameters = direct_draws(rows)
    count = sum(each.size for each in parameters)
    by_factorising = costs.of_factorising(by_qr.terms, count)
    if by_factorising < costs.NEGLIGIBLE:
        return by_qr
    by_sampling = costs.of_sampling(entries, system.width)
    if not others and all(each.smooth for each in parameters):
        with suppress(DeclinedError):
            return _by_filter(system, parameters, min(by_factorising, by_sampling))
    if by_sampling < by_factorising:
        raise DeclinedError
    return by_qr


def _by_filter(system: _System, parameters: list[Node], most_cost: float) -> _Solved:
    (rows, columns, _), count = system.design, sum(each.size for each in parameters)
    if costs.of_filtering(np.square(np.bincount(rows)).sum(), count) > most_cost:
        raise DeclinedError  # even to form the precision matrix
    from ppl.inference.conjugacy.gaussian.banded import BandedLeastSquares

    solver = BandedLeastSquares(rows, columns, system.standard.size, system.width)
    if costs.of_filtering(solver.cost, count) > most_cost:
        raise DeclinedError
    scales = build.where(system.guards, 1 / system.sds, 0.0)
    solution, log_integral = filtered(
        system.design, scales, system.standard, parameters, solver, system.origin
    )
    terms = [factor(each, system.last) for each in (*system.log_normalisers, log_integral)]
    shape = f"a band of {solver.band + 1} and a border of {solver.border}"
    return _Solved(
        system.apart(solution), terms, f"it is filtered, in {shape}, and drawn once for all queries"
    )


def _by_qr(system: _System, scale: Scale | None, most_dense: float) -> _Solved:
    whitened, last, tolerance = system.whitened, system.last, _tolerance(system.unknowns)
    factors = SparseQR(whitened, system.standard, system.width, tolerance, most_dense)
    sd = scale.node if scale else ONE
    solution = factors.unknowns(lambda count: draw(NORMAL, [ZERO, sd], (count,), system.origin))
    weights_of = system.log_normalisers + [-build.log(pivots) for pivots in factors.pivots]
    weights_of += [] if scale else [each / -2 for each in factors.squares if each.size]
    determined = factors.is_regular() if tolerance and whitened.weights.sources == DISCRETE else TRUE
    terms = [factor(build.where(determined, each, 0.0), last) for each in weights_of]
    if determined is not TRUE:
        terms.append(factor(build.where(determined, 0.0, UNBOUNDED_WEIGHT), last))
    if scale:
        squares = build.where(determined, build.add_all([build.total(each) for each in factors.squares]), 1.0)
        count = build.where(determined, build.total(system.guards) - system.width, 1)
        terms.append(observation(RESIDUALS, squares, [count, sd], origin_of(last)))
    return _Solved(system.apart(solution), terms)
