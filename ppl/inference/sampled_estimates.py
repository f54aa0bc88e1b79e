"""Means and densities of substituted nodes from draws, flagged where too few of the draws bear on them."""

import math

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.patterns import zeros_of
from ppl.graph.node import Node
from ppl.graph.operation import Array, Kind
from ppl.graph.ops.elementwise import MAXIMUM, MINIMUM
from ppl.graph.traverse import ancestors
from ppl.inference.estimators.weighted_sample import WeightedSample
from ppl.inference.estimators.weights import with_least_error
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.report import Report

_FEWEST_HITS = 10  # effective draws that must show a jump, for its error to be known
_RARE, _HITS_IF_RARE = 0.005, 100  # a smaller probability needs this many, which make its error a tenth of it
_FEWEST_NEAR = 20  # effective draws within a kernel's width, at a point and on each side of it
_MOST_INSPECTED = 1000  # elements that are examined one by one for being constant


def _can_jump(node: Node) -> bool:
    steps = ancestors([node], through_draws=False)
    return any(each.sources and (not each.smooth or each.op in (MINIMUM, MAXIMUM)) for each in steps)


def _unseen(node: Node, sample: WeightedSample) -> Array:
    """Which elements can jump, but did so in too few draws to tell how often."""
    if not _can_jump(node):
        return np.zeros(node.shape, bool)
    (x,) = sample.values
    unseen = np.array(
        np.tensordot(sample.weights, x != np.median(x[:1000], axis=0), 1) * sample.ess < _FEWEST_HITS
    )
    if unseen.any():
        unseen &= ~zeros_of(node)
    for place in np.flatnonzero(unseen)[:_MOST_INSPECTED] if node.shape else ():
        element = build.take(node, np.asarray(place))
        unseen.flat[place] = element.bounds[0] < element.bounds[1] and _can_jump(element)
    return unseen


def _flag_unseen(node: Node, report: Report) -> None:
    report.problems.append(
        f"{'an element' if node.size > 1 else 'the quantity'} is the same in nearly every draw, "
        "so too few draws show what else it can be; raise --ess"
    )


def sampled_mean(posterior: FactoredPosterior, node: Node, report: Report, relative: bool) -> Array:
    """A value that hardly varies in the draws may yet jump, and its error allows for that.

    It is flagged if that error is large beside it, except in an array where no `relative` error matters.
    """
    lower, upper = node.bounds
    if lower == upper:
        return np.full((1, *node.shape), lower)
    sample = posterior.weighted_sample([node], report)
    if node.kind == Kind.BOOL and not node.shape:
        return _chance(posterior, node, sample, report)

    def is_doubtful(unseen: Array) -> bool:
        large = (upper - lower) * _FEWEST_HITS > np.abs(sample.values[0].mean(axis=0)) * sample.ess / 10
        return bool(np.any(unseen & large)) and (relative or not node.shape or upper - lower == math.inf)

    unseen = _unseen(node, sample)
    if unseen.any() and is_doubtful(unseen) and not posterior.is_sampled(node):
        sample = posterior.weighted_sample([node], report, rare=True)
        unseen = _unseen(node, sample)
    if unseen.any() and is_doubtful(unseen):
        _flag_unseen(node, report)
    if upper - lower == math.inf or node.smooth:
        sample.check_tail(sample.values[0], report)
    rows = sample.mean(sample.values[0])
    return with_least_error(rows, unseen * (upper - lower) / sample.ess) if upper - lower < math.inf else rows


def summary_mean(node: Node, sample: WeightedSample, report: Report) -> Array:
    """An element that hardly varies in the draws may yet jump: across its range, or else by its own size."""
    rows, reach = sample.mean(sample.values[0]), node.bounds[1] - node.bounds[0]
    jump = reach if reach < math.inf else np.maximum(np.abs(rows[0]), node.kind < Kind.REAL)
    unseen = _unseen(node, sample)
    if node.size == 1 and reach and unseen.all() and not np.any(jump):  # nothing tells how far it may jump
        _flag_unseen(node, report)
    return with_least_error(rows, unseen * jump / sample.ess)


def _chance(posterior: FactoredPosterior, event: Node, sample: WeightedSample, report: Report) -> Array:
    """A small probability needs enough hits. One near 1 is right whatever it is short by."""

    def is_too_rare(chance: float) -> bool:
        return chance * sample.ess < (_HITS_IF_RARE if chance < _RARE else _FEWEST_HITS) and chance < 0.5

    rows = sample.mean(sample.values[0])
    if is_too_rare(rows[0]) and (rows[0] > 0 or not posterior.is_sampled(event)):
        sample = posterior.weighted_sample([event], report, rare=True)
        report.ess, rows = sample.ess, sample.mean(sample.values[0])
    if is_too_rare(rows[0]):
        report.problems.append(
            f"this probability rests on too few draws: about {max(rows[0], 0) * sample.ess:.0f} of "
            f"{sample.ess:,.0f} fell on its rarer side; raise --ess"
        )
    rows = np.clip(rows, 0, 1)
    misses = (1 - rows[0]) * sample.ess
    return with_least_error(rows, math.sqrt(1 + misses) / sample.ess) if misses < _FEWEST_HITS else rows


def sampled_density(posterior: FactoredPosterior, node: Node, at: Array, report: Report) -> Array:
    """A kernel estimate of fourth order, narrow enough for its bias to lie well within its error."""
    sample = posterior.weighted_sample([node], report)
    x = sample.values[0]
    quartiles = np.quantile(x, [0.25, 0.75], axis=0)
    width = np.minimum(x.std(axis=0), (quartiles[1] - quartiles[0]) / 1.35) * sample.ess**-0.2 / 2
    z = (x - at) / width
    near = [(np.abs(z - centre) < 1).mean(axis=0) * sample.ess for centre in (-2.5, 0, 2.5)]
    is_bent = np.abs(near[0] + near[2] - 2 * near[1]) > near[1] / 2
    if not np.all(np.minimum.reduce(near) >= _FEWEST_NEAR) or np.any(is_bent):
        report.problems.append(
            "this density is estimated where the draws are few, or near an edge or a spike; "
            "ask for the probability of an interval"
        )
    rows = sample.mean((3 - z * z) / 2 * np.exp(-z * z / 2) / (width * math.sqrt(math.tau)))
    return np.asarray(rows - np.minimum(rows[0], 0))  # the kernel has negative lobes
