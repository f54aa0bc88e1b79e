"""Effective sample sizes of moments, and how well independent chains and runs agree."""

from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.estimators.weights import GROUPS, effective_size

_SURPRISE = 5.0  # standard errors
_COLUMNS_AT_ONCE = 64


class Agreement(NamedTuple):
    size: float  # the least effective sample size of any column's place or spread
    runs_agree: bool
    steady: bool  # the early and the late draws agree


def _features(states: Array) -> Array:
    """Each column, and its distance from its centre, where they vary."""
    rows = tuple(range(states.ndim - 1))
    centred = states - states.mean(axis=rows)
    features = np.concatenate([centred, np.abs(centred)], axis=-1)
    return features[..., np.ptp(features, axis=rows) > 1e-9 * np.abs(features).max(axis=rows)]


def of_chains(states: Array) -> Agreement:
    """From the spread of the chains' means. The states are laid out as [run, time, chain, column]."""
    runs, times, chains, columns = states.shape
    size, runs_agree, steady = float(runs * times * chains), True, True
    for first in range(0, columns, _COLUMNS_AT_ONCE):
        features = _features(states[..., first : first + _COLUMNS_AT_ONCE])
        means = features.mean(axis=1)
        sizes = runs * chains * features.var(axis=(0, 1, 2)) / means.var(axis=(0, 1), ddof=1)
        size = float(sizes.min(initial=size))
        between, within = means.mean(axis=1).var(axis=0, ddof=1), means.var(axis=1).mean(axis=0) / chains
        runs_agree &= not (between > _SURPRISE**2 / 2 * within).any()
        drifts = features[:, : times // 2].mean(axis=1) - features[:, times // 2 :].mean(axis=1)
        errors = drifts.std(axis=(0, 1)) / np.sqrt(runs * chains)
        steady &= not (np.abs(drifts.mean(axis=(0, 1))) > _SURPRISE * errors).any()
    return Agreement(size, runs_agree, steady)


def size_by_groups(states: Array, weights: Array, groups: Array) -> float:
    """The least effective sample size that the differences between groups of weighted rows allow."""
    features = _features(states)
    features -= weights @ features
    membership = (groups == np.arange(GROUPS)[:, None]) * weights
    rest = np.maximum(1 - membership.sum(axis=1, keepdims=True), 1e-12)
    sizes = weights @ np.square(features) / np.square(membership @ features / rest).sum(axis=0)
    return max(float(np.nanmin(sizes, initial=effective_size(weights))), 1.0)


def least_moment_size(points: Array, weights: Array) -> float:
    """The least effective sample size of any coordinate's mean or variance, which a missed tail lowers."""
    squares = np.square(points - weights @ points)
    deviations = np.square(squares - weights @ squares)
    sizes = [weights @ each / (np.square(weights) @ each) for each in (squares, deviations)]
    return float(np.nan_to_num(sizes).min())
