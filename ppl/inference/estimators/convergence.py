"""Rank-normalised R-hat, and bulk and tail effective sample sizes (Vehtari et al., 2021).

Draws are laid out [time, chain, column].
"""

import math
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array

_EXAMINED = 24  # columns; ranks and autocorrelations cost too much for thousands
_BATCHES = 4  # of each chain, whose means pick those columns
_COLUMNS_AT_ONCE = 128
_TAILS = np.array([0.05, 0.95])
_SCORES = np.linspace(-6, 6, 1201)
_LEVELS = np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in _SCORES])


class Convergence(NamedTuple):
    """The worst over the columns."""

    rhat: float
    bulk: float
    tail: float
    within: float  # the bulk size if each lineage is taken about its own mean

    @property
    def ess(self) -> float:
        return min(self.bulk, self.tail)


def convergence(draws: Array, lineages: int) -> Convergence:
    """Chain k descends from the start numbered k modulo `lineages`. R-hat compares those starts."""
    times, chains, _ = draws.shape
    draws = np.ascontiguousarray(np.moveaxis(draws[..., _slowest(draws)], 2, 0).mT)
    size = times * chains
    normal, (low, high) = _rank_normalised(draws), _normal_quantiles(_TAILS)
    folded = _rank_normalised(np.abs(draws - np.median(draws, axis=(1, 2), keepdims=True)))
    by_lineage = normal.reshape(len(draws), -1, lineages, times)
    own = (by_lineage - by_lineage.mean(axis=(1, 3), keepdims=True)).reshape(normal.shape)
    return Convergence(
        max(float(split_rhat(each, lineages).max()) for each in (normal, folded)),
        min(float(effective_sizes(normal).min()), size),
        min(float(effective_sizes(np.concatenate([normal < low, normal > high]) * 1.0).min()), size),
        float(effective_sizes(own).min()),
    )


def _slowest(draws: Array) -> Array:
    """The columns whose place or spread varies most between stretches of the chains."""
    times, chains, columns = draws.shape
    if columns <= _EXAMINED:
        return np.arange(columns)
    length, shares = max(1, times // _BATCHES), []
    for start in range(0, columns, _COLUMNS_AT_ONCE):
        part = draws[times % length :, :, start : start + _COLUMNS_AT_ONCE]
        centred = (part - part.mean(axis=(0, 1))).reshape(-1, length, chains, part.shape[2])
        squares = np.square(centred).mean(axis=(0, 1, 2))
        of_place = np.square(centred.mean(axis=1)).mean(axis=(0, 1)) / squares
        spreads = np.abs(centred, out=centred).mean(axis=1)
        of_spread = spreads.var(axis=(0, 1)) / (squares - np.square(spreads.mean(axis=(0, 1))))
        shares.append(np.maximum(of_place, of_spread))
    return np.argsort(-np.nan_to_num(np.concatenate(shares), nan=np.inf))[:_EXAMINED]


def _normal_quantiles(levels: Array) -> Array:
    """To four digits. Importing SciPy's would take as long as sampling a small model."""
    return np.asarray(np.interp(levels, _LEVELS, _SCORES))


def _rank_normalised(x: Array) -> Array:
    """For [column, chain, time]. Ties are ranked as they come, which can only make chains look worse."""
    flat = x.reshape(len(x), -1)
    scores, normal = (
        _normal_quantiles((np.arange(flat.shape[1]) + 5 / 8) / (flat.shape[1] + 1 / 4)),
        np.empty(flat.shape),
    )
    np.put_along_axis(normal, np.argsort(flat, axis=1), scores[None], axis=1)
    return normal.reshape(x.shape)


def split_rhat(x: Array, lineages: int) -> Array:
    """For [column, chain, time]: between the earlier and later halves of each lineage."""
    half = x.shape[2] // 2
    halves = x[..., -2 * half :].reshape(len(x), -1, lineages, 2, half)
    within = halves.var(axis=(1, 4)).mean(axis=(1, 2))
    return np.asarray(np.sqrt(1 + halves.mean(axis=(1, 4)).var(axis=(1, 2), ddof=1) / (within + 1e-300)))


def effective_sizes(x: Array) -> Array:
    """For [column, chain, time], by Geyer's (1992) initial monotone sequence over all the chains."""
    _, chains, times = x.shape
    means, padded = x.mean(axis=2, keepdims=True), 2 ** int(np.ceil(np.log2(1.5 * times)))
    spectra = np.fft.rfft(x - means, padded)
    power = (np.square(spectra.real) + np.square(spectra.imag)).mean(axis=1)
    covariances = np.fft.irfft(power, padded)[:, : times // 4 * 2] / times  # these lags do not wrap round
    between = means.var(axis=1, ddof=1)
    correlations = (covariances + between) / (covariances[:, :1] + between + 1e-300)
    pairs = np.maximum(correlations[:, ::2] + correlations[:, 1::2], 0.0)
    time = 2 * np.minimum.accumulate(pairs, axis=1).sum(axis=1) - 1
    return np.asarray(chains * times / np.maximum(time, 1 / np.log10(chains * times)))
