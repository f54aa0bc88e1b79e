"""Entropy, mutual information and divergence."""

import math
from collections.abc import Callable

import numpy as np

from ppl.distributions.divergence import kl
from ppl.distributions.numerics import calculus, special
from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import Node, apply, as_floats, constant
from ppl.graph.operation import Array
from ppl.graph.ops import structural
from ppl.graph.ops.linear_algebra import Cholesky
from ppl.inference.enumeration.lowering.outcomes import outcome_codes
from ppl.inference.estimators.weights import standard_error, with_least_error
from ppl.inference.marginals import Marginals
from ppl.interpreter.pairing import aligned_by_key
from ppl.interpreter.values.arrays import members, values_of, with_common_labels
from ppl.interpreter.values.types import NUMBERS, Map, Value, simplified
from ppl.queries.context import QueryContext, leaves, number
from ppl.queries.forms import gaussian, independent_blocks

_MOST_CLASSES, _MOST_PARTS = 200, 5000
_DRAWS_PER_OUTCOME = 20
_SINGULAR = 1e-13


def _refusal() -> PplError:
    return PplError(
        "this has no closed form, and an information measure of a continuous value cannot be "
        "estimated reliably from draws",
        hint="group the value into bins, as with floor(x / width)",
    )


def _in_base(query: QueryContext, nats: Array, base: Value) -> Value:
    if base is not None and not (isinstance(base, NUMBERS) and 0 < base < math.inf and base != 1):
        raise PplError("the base must be a positive constant other than 1")
    if len(nats) > 1 and np.isfinite(nats).all() and (ess := query.report.ess):
        nats = with_least_error(nats, (1 + math.log1p(ess)) / ess)  # what one draw of a new outcome would add
    return simplified(number(query.as_decimal(nats) / (1 if base is None else math.log(base)) + 0.0))


def _table(query: QueryContext, node: Node) -> tuple[Array, Array, float]:
    """Outcomes, rows of probabilities, and how far an entropy from those falls short."""
    outcomes, rows = query.table(node)
    if len(rows) == 1:
        return as_floats(outcomes), as_floats(rows), 0.0
    ess = query.report.ess or 1.0
    if len(outcomes) * _DRAWS_PER_OUTCOME > ess:
        query.report.problems.append(
            "there are too many outcomes for this many draws, which biases it; raise --ess"
        )
    # Miller's (1955) correction, from the table's own errors, which summing out may have made small.
    seen = rows[:, rows[0] > 0]
    return outcomes, rows, float(np.sum(standard_error(seen) ** 2 / (2 * seen[0])))


def _density(query: QueryContext, node: Node) -> Marginals:
    marginals = query.marginal(node)
    if marginals is None or marginals.rows > _MOST_PARTS:
        raise _refusal()
    if marginals.has_atoms:
        raise PplError("this value has both point masses and a density, so it has neither kind of entropy")
    return marginals


def _expected(
    query: QueryContext, under: Marginals, function: Callable[[Array, Array], Array], points: Array
) -> Array:
    def integrand(x: Array) -> Array:
        log_density = under.log_density(x)
        return np.where(
            np.isfinite(log_density) & (log_density > -700),
            np.exp(log_density) * function(x, log_density),
            0.0,
        )

    own = under.breakpoints()
    value, error = calculus.integrate(integrand, np.concatenate([own, np.clip(points, own.min(), own.max())]))
    if math.isfinite(value) and not error <= 1e-7 * max(1.0, abs(value)):
        query.report.problems.append("the integral does not converge, so this may be infinite")
    return np.array([value])


def _joint_entropy(query: QueryContext, *values: Value) -> Array:
    nodes = list(dict.fromkeys(leaf.node for leaf in leaves(values) if leaf.node.sources))
    if not nodes:
        return np.zeros(1)
    whole = build.join(nodes)
    blocks = independent_blocks(query, whole)
    if blocks is not None:
        total = sum(block.spread(block.family.entropy(*block.parameters)).sum() for block in blocks)
        if not np.isnan(total):
            return np.array([total])
    discrete, smooth = (build.join([node for node in nodes if node.smooth == kind]) for kind in (False, True))
    if not discrete.size:
        return _differential_entropy(query, smooth)
    outcomes, rows, shortfall = _table(query, discrete)
    total = shortfall - special.xlogy(rows, rows).sum(axis=1)
    if smooth.size and len(outcomes) > _MOST_CLASSES:
        raise _refusal()
    for outcome, chance in zip(outcomes, rows.T) if smooth.size else ():
        event = build.reduce(structural.ALL, build.equal(discrete, constant(outcome)))
        total = total + chance * _differential_entropy(query.given(event), smooth)
    return np.asarray(total)


def _differential_entropy(query: QueryContext, node: Node) -> Array:
    moments = gaussian(query, node)
    if moments is None:
        return _expected(query, _density(query, node), lambda x, log_density: -log_density, np.zeros(0))
    sds = np.sqrt(np.diagonal(moments[1]))
    spectrum = np.linalg.eigvalsh(np.nan_to_num(moments[1] / np.outer(sds, sds)))
    log_determinant = np.log(np.where(spectrum > _SINGULAR, spectrum, 0.0)).sum() + 2 * np.log(sds).sum()
    return np.array([(node.size * math.log(math.tau * math.e) + log_determinant) / 2])


def entropy(query: QueryContext, x: Value, *more: Value, base: Value = None, given: Value = None) -> Value:
    """The joint entropy, in nats unless base= is given."""
    if given is not None:
        return conditional_entropy(query, (x, *more), given, base=base)
    return _in_base(query, _joint_entropy(query, x, *more), base)


def _snapped(difference: Array, size: Array) -> Array:
    if np.isnan(difference[0]):
        raise PplError(
            "one of these values determines another, so they have no joint density", hint="leave that one out"
        )
    return np.where(np.abs(difference) < 1e-14 * np.minimum(np.abs(size), 1e6), 0.0, difference)


def _is_same_density(x: Value, y: Value) -> bool:
    return not {leaf.node for leaf in leaves(x) if leaf.node.smooth}.isdisjoint(
        leaf.node for leaf in leaves(y)
    )


def conditional_entropy(query: QueryContext, x: Value, y: Value, *, base: Value = None) -> Value:
    """The entropy of x that remains once y is known."""
    if _is_same_density(x, y):
        return -math.inf
    joint = _joint_entropy(query, x, y)
    return _in_base(query, _snapped(joint - _joint_entropy(query, y), joint), base)


def mutual_information(
    query: QueryContext, x: Value, y: Value, *, base: Value = None, given: Value = None
) -> Value:
    """How much x tells about y."""
    known = () if given is None else given
    told = {leaf.node for leaf in leaves(known)}
    x, y = (tuple(leaf for leaf in leaves(each) if leaf.node not in told) for each in (x, y))
    if _is_same_density(x, y):
        return math.inf
    joint = _joint_entropy(query, x, y, known)
    shared = _joint_entropy(query, x, known) + _joint_entropy(query, y, known) - joint
    return _in_base(query, _snapped(shared - _joint_entropy(query, known), joint), base)


def _paired_by_key(p: Value, q: Value) -> tuple[Value, Value]:
    """Both with their parts in one order, however deep their maps lie."""
    p, q = aligned_by_key("KL", p, q)
    if not (isinstance(p, tuple | list | Map) and isinstance(q, tuple | list | Map)) or len(p) != len(q):
        return p, q
    if all(type(each) is Map and members(each) is not None for each in (p, q)):
        return p, q
    pairs = list(map(_paired_by_key, *(values_of(each) if type(each) is Map else each for each in (p, q))))
    return tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)


def divergence(query: QueryContext, p: Value, q: Value, *, base: Value = None) -> Value:
    """The Kullback-Leibler divergence of p from q."""
    mine, theirs = map(leaves, _paired_by_key(p, q))
    if [leaf.shape for leaf in mine] != [leaf.shape for leaf in theirs]:
        raise PplError("KL needs two distributions over values of the same shape")
    pairs = [with_common_labels(pair) for pair in zip(mine, theirs)]
    if any(pair is None or pair[0].node.smooth != pair[1].node.smooth for pair in pairs):
        return math.inf
    first, second = (build.join([pair[side].node for pair in pairs if pair]) for side in (0, 1))
    return _in_base(query, _divergence(query, first, second), base)


def _divergence(query: QueryContext, p: Node, q: Node) -> Array:
    mine, theirs = independent_blocks(query, p), independent_blocks(query, q)
    if (
        mine
        and theirs
        and len(mine) == len(theirs)
        and all(np.array_equal(a.at, b.at) for a, b in zip(mine, theirs))
    ):
        parts = [kl(a.family, a.parameters, b.family, b.parameters) for a, b in zip(mine, theirs)]
        totals = [block.spread(part).sum() for block, part in zip(mine, parts) if part is not None]
        if len(totals) == len(parts):
            return np.array([sum(totals)])
    if p.smooth:
        return _continuous_divergence(query, p, q)
    outcomes, rows, shortfall = _table(query, p)
    if theirs and len(theirs) == 1 and p.size == 1:
        log_masses = theirs[0].family.log_density(outcomes[:, 0], *theirs[0].parameters)
    else:
        others, other_rows, _ = _table(query, q)
        known, codes = outcome_codes(np.concatenate([outcomes, others]))
        masses = np.zeros((len(other_rows), len(known)))
        masses[:, codes[len(outcomes) :]] = other_rows
        log_masses = np.log(masses[:, codes[: len(outcomes)]])
        if np.isinf(log_masses).any() and (len(other_rows) > 1 or q.bounds[1] == math.inf):
            query.report.problems.append("some outcome of p lies beyond the draws, or the table, of q")
    totals = np.where(rows > 0, rows * (np.log(rows) - log_masses), 0.0).sum(axis=1)
    return np.asarray(totals - min(shortfall, totals[0]))  # no divergence is negative


def _continuous_divergence(query: QueryContext, p: Node, q: Node) -> Array:
    first, second = gaussian(query, p), gaussian(query, q)
    if first and second:
        family = FAMILIES["MultivariateNormal"]
        forms = [
            [mean, apply(Cholesky(), constant(covariance)).value] for mean, covariance in (first, second)
        ]
        return np.array([kl(family, forms[0], family, forms[1])])
    mine, theirs = _density(query, p), _density(query, q)
    ends = [each.quantiles(np.array([[0.0], [1.0]])).ravel() for each in (mine, theirs)]
    if ends[0][0] < ends[1][0] or ends[0][1] > ends[1][1]:
        return np.array([math.inf])
    return _expected(
        query, mine, lambda x, log_density: log_density - theirs.log_density(x), theirs.breakpoints()
    )
