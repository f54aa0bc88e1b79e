"""A Gaussian's covariance under an InverseWishart prior, or its precision under a Wishart one.

A mean whose own covariance is a multiple of the same matrix is updated with it: the Normal-inverse-Wishart
family (Gelman et al. 2013, section 3.6). Both priors are worked as an InverseWishart on the covariance.
"""

import math
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ppl.distributions.continuous.matrices import WishartForm
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.linear import Test
from ppl.graph.analysis.piecewise import Piecewise
from ppl.graph.node import ONE, ZERO, Node, apply, constant
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise
from ppl.graph.ops.linear_algebra import Cholesky, Inverse
from ppl.graph.stochastic import Draw, Origin, draw, family_of, origin_of
from ppl.graph.traverse import dependence
from ppl.inference.conjugacy.rewriting import Rewriting, factor, is_a
from ppl.inference.wording import counted, title, titles


def is_wishart(node: Node) -> bool:
    return isinstance(node.op, Draw) and isinstance(node.op.family, WishartForm)


def _power_of(matrix: Node) -> int:
    family = family_of(matrix)
    assert isinstance(family, WishartForm)
    return family.power


def _multiple(node: Node) -> tuple[Node, Node, int]:
    """A single Wishart or InverseWishart draw W, a number c and a sign s, if the node is c * W^s."""
    op, args = node.op, node.args
    if is_wishart(node) and node.ndim == 2:
        return node, ONE, 1
    if isinstance(op, Inverse):
        matrix, multiple, sign = _multiple(args[0])
        return matrix, 1 / multiple, -sign
    if op in (elementwise.MULTIPLY, elementwise.DIVIDE):
        inner, number = args[::-1] if op is elementwise.MULTIPLY and not args[0].shape else args
        if not number.shape:
            matrix, multiple, sign = _multiple(inner)
            return matrix, apply(op, multiple, number), sign
    raise DeclinedError


def conjugate_spread(cholesky: Node) -> tuple[Node, Node]:
    """The matrix that a Gaussian's factor rests on, and how many times that one's covariance it has."""
    if not isinstance(cholesky.op, Cholesky):
        raise DeclinedError
    matrix, multiple, sign = _multiple(cholesky.args[0])
    if sign == _power_of(matrix):
        raise DeclinedError
    return matrix, multiple


def _scatter_of(matrix: Node) -> Node:
    """The scale of the covariance's InverseWishart distribution."""
    scale = build.gram(matrix.args[1])
    return apply(Inverse(), scale) if _power_of(matrix) > 0 else scale


def inverted(matrix: Node) -> Node:
    """A fresh draw with the distribution of this one's inverse."""
    family = FAMILIES["InverseWishart" if _power_of(matrix) > 0 else "Wishart"]
    cholesky = apply(Cholesky(), apply(Inverse(), build.gram(matrix.args[1])))
    return draw(family, [matrix.args[0], cholesky], matrix.shape[:-2], Origin())


class _Rows(NamedTuple):
    """Observed vectors, less any known part of their mean, and each one's precision beside the matrix's."""

    values: Node
    weights: Node
    total: Node  # how many are observed
    log_multiples: Node
    mean: Node | None  # the draw that holds their unknown means
    groups: Array  # which of its vectors each row has


def _unknown_mean(mean: Node, matrix: Node, depends: Test) -> tuple[Node, Array, Node]:
    """The draw of which each row is one vector plus a known shift, that vector's place, and the shift."""
    piece, *others = Piecewise(depends).of(mean)
    source, size = piece.source, mean.shape[-1]
    if others or source is None or not is_a(source, "MultivariateNormal") or not piece.guard.always(1):
        raise DeclinedError
    own, multiple = conjugate_spread(source.args[1])
    if own is not matrix or any(map(depends, [source.args[0], multiple, piece.shift])):
        raise DeclinedError
    order = np.argsort(piece.at)
    groups, columns = np.divmod(piece.places[order].reshape(-1, size), size)
    if (
        not piece.scale.always(1)
        or piece.power != 1
        or np.ptp(groups, axis=1).any()
        or (columns != np.arange(size)).any()
    ):
        raise DeclinedError
    return source, groups[:, 0], build.spread(piece.shift, piece.at.shape, order.reshape(-1, size))


def _rows(observed: Node, matrix: Node, multiple: Node, depends: Test) -> _Rows:
    guard, value, mean, _ = observed.args
    if any(map(depends, (guard, value, multiple))):
        raise DeclinedError
    shape, flat = (*observed.shape, matrix.shape[-1]), (observed.size, matrix.shape[-1])
    value, mean = (build.reshape(build.broadcast(each, shape), flat) for each in (value, mean))
    source, groups, shift = (
        _unknown_mean(mean, matrix, depends) if depends(mean) else (None, np.zeros(0), mean)
    )
    taken = build.flatten(build.broadcast(guard, observed.shape))
    residuals, count = build.where(build.unsqueeze(taken), value - shift, 0.0), build.total(taken)
    weights = build.where(taken, 1 / multiple, 0.0)
    return _Rows(
        residuals,
        weights,
        count,
        build.where(build.less(0, count), count * build.log(multiple), 0.0),
        source,
        groups,
    )


def _squares(residuals: Node, weights: Node) -> Node:
    """The weighted sum of the rows' outer products."""
    return build.matmul(build.transpose(residuals * build.unsqueeze(weights), (1, 0)), residuals)


def _updated_mean(mean: Node, parts: list[_Rows], covariance: Node) -> tuple[Node, Node, Node]:
    """Its posterior draw, what it and its rows add to the scatter matrix, and their log weight."""
    size = mean.shape[-1]
    count, copies = mean.size // size, mean.shape[:-1]
    centre = build.reshape(build.broadcast(mean.args[0], mean.shape), (count, size))
    before = build.broadcast(1 / conjugate_spread(mean.args[1])[1], (count,))
    values = build.concatenate([centre, *(part.values for part in parts)])
    weights = build.join([before, *(part.weights for part in parts)])
    groups = np.concatenate([np.arange(count), *(part.groups for part in parts)])
    cells = groups[:, None] * size + np.arange(size)
    after = build.scatter(weights, groups, count)
    totals = build.scatter(values * build.unsqueeze(weights), cells, mean.size)
    location = build.reshape(totals, (count, size)) / build.unsqueeze(after)
    # One covariance for each vector; a single vector keeps the form that `conjugate_spread` reads.
    spread = apply(Cholesky(), covariance / build.reshape(after, (*copies, 1, 1) if copies else ()))
    posterior = draw(family_of(mean), [build.reshape(location, mean.shape), spread], copies, origin_of(mean))
    log_weight = size / 2 * build.total(build.log(before / after))
    return posterior, _squares(values - build.take(location, cells), weights), log_weight


def _log_normaliser(df: Node, scatter: Node) -> Node:
    """Of the InverseWishart density, without the constants that cancel in a ratio."""
    halves = (df - constant(np.arange(scatter.shape[-1]))) / 2
    log_pivots = build.log(build.diagonal(apply(Cholesky(), scatter)))
    return build.total(build.lgamma(halves)) - df * build.total(log_pivots)


def _updated(state: Rewriting, matrix: Node, found: dict[Node, _Rows]) -> Rewriting:
    by_mean: dict[Node | None, list[_Rows]] = defaultdict(list)
    for rows in found.values():
        by_mean[rows.mean].append(rows)
    is_precision, size = _power_of(matrix) > 0, matrix.shape[-1]
    squares = [_squares(rows.values, rows.weights) for rows in by_mean.pop(None, [])]
    covariance = apply(Inverse(), matrix) if is_precision else matrix  # until the matrix is replaced too
    replacements, log_weight = {}, ZERO
    for mean, parts in by_mean.items():
        assert mean is not None
        replacements[mean], gained, own_weight = _updated_mean(mean, parts, covariance)
        squares, log_weight = [*squares, gained], log_weight + own_weight
    count = build.add_all([rows.total for rows in found.values()])
    log_multiples = build.add_all([rows.log_multiples for rows in found.values()])
    before = matrix.args[0], _scatter_of(matrix)
    df, scatter = before[0] + count, build.add_all([before[1], *squares])
    log_weight = log_weight + _log_normaliser(df, scatter) - _log_normaliser(*before)
    log_weight = log_weight - size / 2 * (count * math.log(math.pi) + log_multiples)
    cholesky = apply(Cholesky(), apply(Inverse(), scatter) if is_precision else scatter)
    name, data = family_of(matrix).name, counted(sum(each.size for each in found), "Gaussian vector")
    step = f"{title(matrix)}: {name} with {data} stays {name}"
    step += f", and given it, {titles(replacements)} stays Gaussian" if replacements else ""
    replacements[matrix] = draw(family_of(matrix), [df, cholesky], (), origin_of(matrix))
    last = list(found)[-1]
    terms: dict[Node, list[Node]] = {each: [] for each in found}
    return state.replacing(terms | {last: [factor(log_weight, last)]}, replacements, [step])


def update_wisharts(state: Rewriting) -> Rewriting:
    replaceable = state.replaceable()
    for matrix in filter(is_wishart, replaceable):
        depends, found = dependence({matrix}.__contains__), {}
        for each in state.observations():
            with suppress(DeclinedError):
                if family_of(each).gaussian and (spread := conjugate_spread(each.args[3]))[0] is matrix:
                    rows = _rows(each, *spread, depends)
                    if rows.mean is None or rows.mean in replaceable:
                        found[each] = rows
        if found:
            return update_wisharts(_updated(state, matrix, found))
    return state


def marginal_of_gaussian(vector: Node, depends: Test) -> tuple[Node, Node, Node]:
    """The df, location and scale of the MultivariateStudentT that it is, with its matrix integrated out.

    Its mean may be another such vector.
    """
    mean, (matrix, multiple) = vector.args[0], conjugate_spread(vector.args[1])
    while depends(mean):
        if not is_a(mean, "MultivariateNormal") or (inner := conjugate_spread(mean.args[1]))[0] is not matrix:
            raise DeclinedError
        mean, multiple = mean.args[0], multiple + inner[1]
    if not depends(matrix) or any(map(depends, [multiple, *matrix.args])):
        raise DeclinedError
    df = matrix.args[0] - (matrix.shape[-1] - 1)
    return df, mean, multiple / df * _scatter_of(matrix)


def diagonal_of(matrix: Node) -> Node:
    """Fresh draws with the distributions of its diagonal elements, each in that element's column."""
    df, cholesky = build.reshape(matrix.args[0], (*matrix.args[0].shape, 1, 1)), matrix.args[1]
    scales = build.unsqueeze(build.total(cholesky * cholesky, 1), -2)
    if _power_of(matrix) > 0:
        return draw(FAMILIES["Gamma"], [df / 2, 0.5 / scales], matrix.shape, Origin())
    return draw(
        FAMILIES["InverseGamma"], [(df - (matrix.shape[-1] - 1)) / 2, scales / 2], matrix.shape, Origin()
    )
