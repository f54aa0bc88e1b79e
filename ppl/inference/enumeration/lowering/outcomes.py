"""The distinct values in a table."""

import numpy as np

from ppl.clock import tick
from ppl.distributions.numerics.special import nearly_equal
from ppl.graph.operation import Array, Kind

_BETWEEN_TICKS = 50_000  # fractions, which take about 0.1 s to look up


def distinct(values: Array, kind: Kind) -> tuple[Array, Array]:
    """The sorted outcomes, and which of them each value is. Round-off does not part outcomes."""
    flat = values.reshape(-1)
    if flat.dtype == object:
        return _distinct_exact(flat)
    lower, upper = flat.min(), flat.max()
    if kind == Kind.REAL and float(upper).is_integer() and (flat == np.floor(flat)).all():
        kind = Kind.INT
    if np.isnan(lower):
        flat = np.where(np.isnan(flat), 0.0, flat)  # met only in worlds that checks show to be impossible
    elif kind < Kind.REAL and upper - lower <= 4 * len(flat) and max(-lower, upper) < 2**53:
        offsets = flat.astype(np.intp)
        offsets -= int(lower)
        seen = np.zeros(int(upper - lower) + 1, bool)
        seen[offsets] = True
        return np.flatnonzero(seen) + lower, offsets if seen.all() else (np.cumsum(seen) - 1)[offsets]
    outcomes, codes = np.unique(flat, return_inverse=True)
    if kind < Kind.REAL:
        return outcomes, codes
    starts = np.concatenate([[True], ~nearly_equal(outcomes[1:], outcomes[:-1])])
    return _tidied(outcomes[starts]), codes if starts.all() else (np.cumsum(starts) - 1)[codes]


def _distinct_exact(flat: Array) -> tuple[Array, Array]:
    """Fractions are slow to compare, so only the different ones are sorted."""
    numbers: dict[object, int] = {}
    seen = np.empty(len(flat), np.intp)
    for start in range(0, len(flat), _BETWEEN_TICKS):
        tick()
        part = slice(start, start + _BETWEEN_TICKS)
        seen[part] = [numbers.setdefault(each, len(numbers)) for each in flat[part]]
    outcomes, codes = np.unique(np.fromiter(numbers, object, len(numbers)), return_inverse=True)
    return outcomes, codes[seen]


def _tidied(outcomes: Array) -> Array:
    """A value that is a short decimal but for round-off becomes that decimal, so errors do not add up."""
    scale = 10.0 ** np.clip(11 - np.floor(np.log10(np.abs(outcomes))), 0, 22)
    short = np.round(outcomes * scale) / scale
    return np.where(nearly_equal(outcomes, short), short, outcomes)


def distinct_rows(rows: Array, kind: Kind) -> tuple[Array, Array]:
    """The same for whole rows of a matrix, in lexical order."""
    outcomes, codes = distinct(rows, kind)
    codes = codes.reshape(rows.shape)
    if rows.shape[1] == 1:
        return outcomes[:, None], codes[:, 0]
    keys, room = np.zeros(len(rows), np.int64), 1
    for part in codes.T:
        if room * len(outcomes) >= 2**62:
            found, keys = np.unique(keys, return_inverse=True)
            room = len(found)
        keys, room = keys * len(outcomes) + part, room * len(outcomes)
    _, firsts, row_codes = np.unique(keys, return_index=True, return_inverse=True)
    return outcomes[codes[firsts]], row_codes


def ranked(codes: Array) -> tuple[Array, Array]:
    """Number each column's codes from 0. Gives those ranks, and the code that each rank stands for."""
    kinds, columns = int(codes.max()) + 1, np.arange(codes.shape[1])
    if kinds <= 2 * len(codes):
        seen = np.zeros((kinds, len(columns)), bool)
        seen[codes, columns] = True
        if seen.all():
            return codes, np.broadcast_to(np.arange(kinds)[:, None], seen.shape)
    order = np.argsort(codes, axis=0)
    ordered = np.take_along_axis(codes, order, axis=0)
    steps = np.concatenate(
        [np.zeros((1, codes.shape[1]), int), np.cumsum(ordered[1:] != ordered[:-1], axis=0)]
    )
    ranks = np.empty_like(steps)
    np.put_along_axis(ranks, order, steps, axis=0)
    meanings = np.repeat(ordered[-1:], steps.max() + 1, axis=0)
    np.put_along_axis(meanings, steps, ordered, axis=0)
    return ranks, meanings


def outcome_codes(values: Array) -> tuple[Array, Array]:
    """As `distinct_rows`, but round-off is judged within each column."""
    if not values.shape[1]:
        return values[:1], np.zeros(len(values), np.intp)
    columns = [distinct(column, Kind.REAL) for column in values.T]
    codes = columns[0][1]
    if len(columns) == 1:
        return columns[0][0][:, None], codes
    for outcomes, own in columns[1:]:
        codes = np.unique(codes * len(outcomes) + own, return_inverse=True)[1]
    firsts = np.unique(codes, return_index=True)[1]
    return np.stack([outcomes[own[firsts]] for outcomes, own in columns], axis=1), codes
