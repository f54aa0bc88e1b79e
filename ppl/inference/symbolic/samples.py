"""A sample of like draws that is read only through a few statistics, which are then drawn in its place.

The sample has too many dimensions for quadrature. Its statistics have few, so a range or a t statistic
need not be sampled.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.registry import FAMILIES
from ppl.distributions.univariate import Univariate
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node, constant
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Draw, draw, family_of, origin_of
from ppl.graph.traverse import Substitution, ancestors
from ppl.inference.symbolic.derived import OrderStatistic
from ppl.inference.symbolic.forms import is_continuous

_MOST_RANKS = 3  # as many as quadrature can take

Readers = Mapping[Node, Sequence[Node | None]]  # None stands for the question itself


def by_statistics(nodes: Sequence[Node], is_free: Callable[[Node], bool]) -> list[Node]:
    """Nodes with the same joint distribution. It declines if there is no sample to replace."""
    graph = ancestors(nodes)
    samples = [each for each in graph if _is_sample(each) and is_free(each)]
    readers: dict[Node, list[Node | None]] = defaultdict(list, {each: [None] for each in nodes})
    for node in graph if samples else ():
        for arg in node.args:
            readers[arg].append(node)
    replacements: dict[Node, Node] = {}
    for sample in samples:
        for rule in (_order_statistics, _mean_and_squares):
            with suppress(DeclinedError):
                replacements |= rule(sample, readers)
    if not replacements:
        raise DeclinedError
    return list(map(Substitution(replacements), nodes))


def _is_sample(node: Node) -> bool:
    if not isinstance(node.op, Draw) or node.ndim != 1 or node.size < 2:
        return False
    family = node.op.family
    return is_continuous(family) and family.proper and all(arg.size == 1 for arg in node.args)


def _parameters(sample: Node) -> list[Node]:
    return [build.reshape(arg, ()) for arg in sample.args]


def _order_statistics(sample: Node, readers: Readers) -> dict[Node, Node]:
    """Given one order statistic, the draws below it are a smaller sample, truncated there."""
    ranks: dict[Node, np.ndarray] = {}
    for reader in readers[sample]:
        if reader is not None and reader.op in (structural.LEAST, structural.GREATEST):
            ranks[reader] = np.array(1 if reader.op is structural.LEAST else sample.size)
        elif reader is not None and isinstance(reader.op, structural.Sort):
            for each in readers[reader]:
                if each is None or not isinstance(each.op, structural.Take):
                    raise DeclinedError
                ranks[each] = each.op.index + 1
        else:
            raise DeclinedError
    wanted = np.unique(np.concatenate([each.ravel() for each in ranks.values()]))
    if len(wanted) > min(_MOST_RANKS, sample.size - 1):
        raise DeclinedError
    values, count = list[Node](), sample.size
    for rank in wanted[::-1].tolist():
        values.insert(0, _ranked(sample, rank, count, values[0] if values else None))
        count = rank - 1
    joined = build.join(values)
    return {reader: build.take(joined, np.searchsorted(wanted, own)) for reader, own in ranks.items()}


def _ranked(sample: Node, rank: int, count: int, ceiling: Node | None) -> Node:
    family, parameters, origin = family_of(sample), _parameters(sample), origin_of(sample)
    if family.name == "Uniform":
        lower, upper = parameters[0], ceiling or parameters[1]
        share = draw(FAMILIES["Beta"], [constant(rank), constant(count + 1 - rank)], (), origin)
        return lower + (upper - lower) * share
    if ceiling is not None and family.truncated:
        parameters[-1] = ceiling
    elif ceiling is not None:
        family, parameters = Truncated(family), [*parameters, constant(-math.inf), ceiling]
    assert isinstance(family, Univariate)
    return draw(OrderStatistic(family), [*parameters, constant(rank), constant(count)], (), origin)


def _mean_and_squares(sample: Node, readers: Readers) -> dict[Node, Node]:
    """A Normal sample's total is independent of its squares about the mean, by Cochran's theorem."""
    if family_of(sample).name != "Normal":
        raise DeclinedError
    totals, squares = list[Node](), list[Node]()
    for reader in readers[sample]:
        if reader is not None and reader.op is structural.SUM:
            totals.append(reader)
        elif reader is not None and _is_deviation(reader, sample):
            squares += _sums_of_squares(reader, readers)
        else:
            raise DeclinedError
    (mean, sd), count, origin = _parameters(sample), sample.size, origin_of(sample)
    total = draw(family_of(sample), [count * mean, math.sqrt(count) * sd], (), origin)
    spread = sd**2 * draw(FAMILIES["ChiSquared"], [constant(count - 1)], (), origin)
    return dict.fromkeys(totals, total) | dict.fromkeys(squares, spread)


def _is_deviation(node: Node, sample: Node) -> bool:
    """Whether it is `sample - mean(sample)`."""
    if node.op is not elementwise.SUBTRACT or node.args[0] is not sample or node.shape != sample.shape:
        return False
    mean = node.args[1]
    mean = mean.args[0] if isinstance(mean.op, structural.Reshape) else mean
    if mean.op is not elementwise.DIVIDE or not mean.args[1].always(sample.size):
        return False
    return mean.args[0].op is structural.SUM and mean.args[0].args[0] is sample


def _sums_of_squares(deviations: Node, readers: Readers) -> list[Node]:
    """It declines if anything else reads the deviations."""
    sums = []
    for square in readers[deviations]:
        if square is None or square.op is not elementwise.POWER or square.shape != deviations.shape:
            raise DeclinedError
        for total in readers[square]:
            if total is None or total.op is not structural.SUM or not square.args[1].always(2):
                raise DeclinedError
            sums.append(total)
    return sums
