"""Many Normal observations with one sd reduce to a few, and a sum of squares."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ppl.distributions.family import Family, Parameter
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import MAX_ENTRIES, Affines, DeclinedError, Entries
from ppl.graph.node import CONTINUOUS, Node, as_floats, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.stochastic import Observe, observation, origin_of
from ppl.inference.conjugacy.rewriting import Rewriting, factor
from ppl.inference.conjugacy.rules import HALF_LOG_TAU
from ppl.inference.enumeration.lowering.outcomes import distinct_rows
from ppl.inference.wording import on_line

NORMAL = FAMILIES["Normal"]
_FEWEST_ROWS = 50  # fewer observations are left as they are
_NARROW = 24  # with more columns, a design is kept sparse if it can be
_MOST_COLUMNS = 200  # of a dense factor, by which a sampler multiplies at each step
_BLOCK_ROWS = 4096


class Residuals(Family):
    """The likelihood of an sd from the sum of squares of `count` centred Normal values."""

    name = "Residuals"
    signature = (Parameter("count", NORMAL.parameters[1].domain, 3), NORMAL.parameters[1])

    def log_density(self, x: Array, *parameters: Array) -> Array:
        count, sd = parameters
        return np.asarray(-count * np.log(sd) - x / (2 * sd * sd))

    def gradient(self, position: int, x: Array, *parameters: Array) -> Array:
        count, sd = parameters
        return (
            (x / (sd * sd) - count) / sd if position == 2 else -np.log(sd) if position else -0.5 / (sd * sd)
        )


RESIDUALS = Residuals()


def to_statistics(state: Rewriting) -> Rewriting:
    replaced, steps = dict[Node, list[Node]](), []
    for each in state.terms:
        family = each.op.family if isinstance(each.op, Observe) and each.smooth else None
        if family is None or NORMAL not in (family, family.log_family):
            continue
        (guard, value, mean, sd), normal, jacobian = each.args, each, []
        if family is not NORMAL:
            if value.bounds[0] <= 0:
                continue
            jacobian = [factor(build.where(guard, -build.log(value), 0.0), each)]
            normal = observation(NORMAL, build.log(value), [mean, sd], origin_of(each), guard)
        replaced[each] = [*jacobian, normal]
        if each.size >= _FEWEST_ROWS and each.sources == CONTINUOUS and guard.always(1) and sd.size == 1:
            with suppress(DeclinedError):
                replaced[each] = jacobian + _reduced(normal)
                line = on_line(origin_of(each))
                steps.append(f"the {each.size:,} observations{line} reduce to sufficient statistics")
    return state.replacing(replaced, {}, steps)


def _reduced(observed: Node) -> list[Node]:
    _, value, mean, sd = observed.args
    affines = Affines(lambda node: bool(node.sources))
    offset, (rows, columns, weights) = affines.of(build.broadcast(mean - value, observed.shape))
    used = np.flatnonzero(np.bincount(columns))
    design = Entries(rows, np.searchsorted(used, columns), constant(as_floats(weights.value)))
    count, offsets = observed.size, as_floats(offset.value).ravel()
    few = _by_pattern(design, offsets) if len(used) > _NARROW else None
    if few is None or 2 * len(few.offsets) > count:
        few = _by_dense_qr(design, offsets, len(used))
    origin, sd, left = origin_of(observed), build.reshape(sd, ()), count - len(few.offsets)
    terms = [
        observation(RESIDUALS, constant(few.squares), [constant(left), sd], origin),
        factor(constant(-left * HALF_LOG_TAU), observed),
    ]
    if len(few.offsets):
        leaves = affines.by_column(used, lambda leaf: leaf)
        if len(used) > _NARROW:
            fitted = few.design.times(leaves, len(few.offsets))
        else:
            fitted = build.matvec(few.design.dense(len(used), len(used)), leaves)
        terms.append(observation(NORMAL, constant(-few.offsets), [fitted, sd], origin))
    return terms


class _Compressed(NamedTuple):
    """Rows whose sum of squares, plus `squares`, is that of all the rows."""

    design: Entries
    offsets: Array
    squares: float


def _by_dense_qr(design: Entries, offsets: Array, width: int) -> _Compressed:
    count = len(offsets)
    if width > min(_MOST_COLUMNS, count // 4) or count * width > MAX_ENTRIES:
        raise DeclinedError
    matrix = np.zeros((count, width + 1))
    matrix[design.rows, design.columns], matrix[:, width] = design.weights.value, offsets
    # Tall-skinny QR: blocks that fit in the cache factorise several times faster than the whole does.
    blocks = [np.linalg.qr(block, mode="r") for block in np.array_split(matrix, count // _BLOCK_ROWS + 1)]
    upper = np.asarray(np.linalg.qr(np.concatenate(blocks), mode="r"))
    square = upper[:width, :width]
    rows, columns = np.nonzero(np.abs(square) > 1e-15 * np.linalg.norm(square, axis=0))
    entries = Entries(rows, columns, constant(square[rows, columns]))
    return _Compressed(entries, upper[:width, width], upper[width, width] ** 2)


def _by_pattern(design: Entries, offsets: Array) -> _Compressed | None:
    """Gram-Schmidt within each group of rows that use the same columns, so that a hierarchy stays sparse."""
    counts = np.bincount(design.rows, minlength=len(offsets))
    width = int(counts.max())
    if width > _NARROW:
        return None
    places = np.arange(len(design.rows)) - (np.cumsum(counts) - counts)[design.rows]
    columns, values = np.full((len(offsets), width), -1), np.zeros((width + 1, len(offsets)))
    columns[design.rows, places] = design.columns
    values[places, design.rows], values[width] = design.weights.value, offsets
    patterns, groups = distinct_rows(columns.astype(float), Kind.INT)
    before = [np.bincount(groups, each**2) for each in values[:width]]
    upper = np.zeros((len(patterns), width, width + 1))
    for pivot in range(width):
        squares = np.bincount(groups, values[pivot] ** 2)
        unit = values[pivot] * np.where(squares > 1e-26 * before[pivot], squares**-0.5, 0.0)[groups]
        for later in range(pivot, width + 1):
            upper[:, pivot, later] = np.bincount(groups, unit * values[later])
            values[later] -= unit * upper[groups, pivot, later]
    group, place = np.nonzero(np.diagonal(upper, axis1=1, axis2=2))
    kept = upper[group, place]
    rows, places = np.nonzero(kept[:, :width])
    entries = Entries(rows, patterns[group[rows], places].astype(np.intp), constant(kept[rows, places]))
    return _Compressed(entries, kept[:, width], values[width] @ values[width])
