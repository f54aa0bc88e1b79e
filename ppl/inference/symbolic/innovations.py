"""Each draw is its mean given its parents, plus an innovation that is uncorrelated with all the others."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import Affine, Affines, DeclinedError, merged
from ppl.graph.analysis.linear import Test
from ppl.graph.node import ONE, ZERO, Node, apply, constant
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import Cholesky
from ppl.graph.stochastic import Draw, FamilyMethod, draw, family_of, origin_of
from ppl.inference.conjugacy import wishart
from ppl.inference.conjugacy.conditioning.isolating import standardised
from ppl.inference.conjugacy.gaussian.sufficient import NORMAL
from ppl.inference.conjugacy.rewriting import is_a, is_normal

# Means and variances as graphs, so that they can be averaged over the parameters in turn.
GIVEN_PARAMETERS: dict[str, Callable[..., tuple[Node, Node]]] = {
    "Normal": lambda mean, sd: (mean, sd**2),
    "Laplace": lambda loc, scale: (loc, 2 * scale**2),
    "Uniform": lambda lower, upper: ((lower + upper) / 2, (upper - lower) ** 2 / 12),
    "Bernoulli": lambda p: (p, p - p**2),
    "Binomial": lambda n, p: (n * p, n * (p - p**2)),
    "Geometric": lambda p: (1 / p, p**-2 - 1 / p),
    "NegativeBinomial": lambda r, p: (r / p - r, r * (p**-2 - 1 / p)),
    "NegativeBinomialMean": lambda r, mean: (mean, mean + mean**2 / r),
    "Poisson": lambda rate: (rate, rate),
    "Exponential": lambda rate: (1 / rate, rate**-2),
    "Gamma": lambda shape, rate: (shape / rate, shape * rate**-2),
}
PRODUCTS = (elementwise.MULTIPLY, elementwise.DIVIDE, elementwise.POWER, elementwise.SQRT, structural.PRODUCT)
LOGARITHMS = (elementwise.LOG, elementwise.LOG2, elementwise.LOG10)


def given_parameters(node: Node) -> tuple[Node, Node]:
    moments = GIVEN_PARAMETERS.get(family_of(node).name)
    if moments is None:
        raise DeclinedError
    mean, variance = moments(*node.args)
    return build.broadcast(mean, node.shape), variance


def own_moment(node: Node, method: str) -> Node:
    """A moment of a draw, from its family's formula."""
    family = family_of(node)
    if not family.closed_moments:
        raise DeclinedError
    event = node.shape[node.ndim - family.event_rank :]
    core = (math.prod(event),) * 2 if method == "covariance" else event
    moment = apply(FamilyMethod(family, method, core=core), *node.args)
    return build.broadcast(moment, node.shape[: node.ndim - len(event)] + core)


class Innovations(Affines):
    """Every leaf is a draw. A Gaussian's own column is its innovation, with its mean in the offset."""

    def __init__(self, depends: Test) -> None:
        super().__init__(depends)
        self._second_order: set[Node] = set()  # noise that has the right covariance but is not Gaussian
        self._logarithms: dict[Node, Node] = {}

    def logarithm(self, node: Node) -> Node:
        """Of a product of powers of lognormals, as an affine function of Gaussians."""
        if node not in self._logarithms:
            self._logarithms[node] = self._logarithm(node)
        return self._logarithms[node]

    def _logarithm(self, node: Node) -> Node:
        op, args = node.op, node.args
        if not self.depends(node) and node.bounds[0] > 0:
            return build.log(node)
        if not self.depends(node):
            raise DeclinedError
        if isinstance(op, Draw) and op.family.log_family:
            if self.depends(logged := draw(op.family.log_family, args, node.shape, op.origin)):
                return logged
        elif op is elementwise.EXP:
            return args[0]
        elif op in (elementwise.MULTIPLY, elementwise.DIVIDE):
            first, second = map(self.logarithm, args)
            return first + second if op is elementwise.MULTIPLY else first - second
        elif op is elementwise.POWER or op is elementwise.SQRT:
            return self.logarithm(args[0]) * (args[1] if op is elementwise.POWER else 0.5)
        elif op is structural.PRODUCT:
            return build.total(self.logarithm(args[0]), 1)
        elif isinstance(op, structural.Join) or (op.moves and len(args) == 1):
            return apply(op, *map(self.logarithm, args))
        raise DeclinedError

    def leaves_of(self, columns: Array) -> dict[Node, int]:
        """Declines a lognormal beside its own logarithm, as those two are correlated."""
        leaves = super().leaves_of(columns)
        if any(self._logarithms.get(leaf) in leaves for leaf in leaves):
            raise DeclinedError
        return leaves

    def is_gaussian(self, leaf: Node) -> bool:
        return is_normal(leaf) and leaf not in self._second_order

    def _opaque(self, node: Node) -> Affine:
        if node.op in LOGARITHMS:
            return self.of(self.logarithm(node.args[0]) * apply(node.op, constant(math.e)))
        if not isinstance(node.op, Draw) or not node.op.family.proper:
            raise DeclinedError
        inherits = any(map(self.depends, node.args))
        if node.op.family.gaussian and node.op.family.event_rank:
            with suppress(DeclinedError):
                return self.of(self._about_its_mean(node))
            return self.of(standardised(node))
        if node.op.family.event_rank:
            if inherits:
                raise DeclinedError
            return self.of(self._by_two_moments(node))
        if not (inherits or is_normal(node)):
            return self.leaf(node)
        mean = self.of(given_parameters(node)[0])
        return Affine(mean.offset, merged([mean.entries, self.leaf(node).entries]))

    def _by_two_moments(self, node: Node) -> Node:
        """An affine function of noise, with the mean and covariance of a vector or a matrix."""
        return own_moment(node, "mean") + self._noise_for(node, own_moment(node, "covariance"))

    def _about_its_mean(self, node: Node) -> Node:
        """The same for a Gaussian vector whose covariance has a conjugate prior."""
        matrix, multiple = wishart.conjugate_spread(node.args[1])
        if not self.depends(matrix) or any(map(self.depends, [multiple, *matrix.args])):
            raise DeclinedError
        of_covariance = matrix if is_a(matrix, "InverseWishart") else wishart.inverted(matrix)
        return node.args[0] + self._noise_for(node, multiple * own_moment(of_covariance, "mean"))

    def _noise_for(self, node: Node, covariance: Node) -> Node:
        family = family_of(node)
        may_diverge = not family.simplex and not family.finite
        if may_diverge and (covariance.value is None or not np.isfinite(covariance.value).all()):
            raise DeclinedError
        shape = (*node.shape[: node.ndim - family.event_rank], covariance.shape[-1])
        noise = draw(NORMAL, [ZERO, ONE], shape, origin_of(node))
        self._second_order.add(noise)
        return build.reshape(build.matvec(apply(Cholesky(), covariance), noise), node.shape)

    def shared(self, a: Node, b: Node) -> tuple[np.ndarray, np.ndarray, Node]:
        """The innovations that like elements share: their rows, columns and products of weights."""
        first, second = self.of(a).entries, self.of(b).entries
        if a is b:
            return first.rows, first.columns, first.weights**2
        self.leaves_of(np.concatenate([first.columns, second.columns]))
        keys = [each.rows * self.starts[-1] + each.columns for each in (first, second)]
        _, mine, theirs = np.intersect1d(keys[0], keys[1], assume_unique=True, return_indices=True)
        products = build.take(first.weights, mine) * build.take(second.weights, theirs)
        return first.rows[mine], first.columns[mine], products
