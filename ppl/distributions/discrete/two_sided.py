"""Trials whose chances of success and of failure are given apart, so that each keeps its digits near 0.

Only their densities are used.
"""

from ppl.distributions.discrete.trials import Bernoulli, Binomial
from ppl.distributions.domains import PROBABILITY
from ppl.distributions.family import Parameter
from ppl.distributions.numerics.arrays import patch
from ppl.distributions.numerics.special import LARGE, log_binomial, log_chance, log_choose, ratio
from ppl.distributions.numerics.types import Array

_CHANCES = (Parameter("p", PROBABILITY, 0.3), Parameter("q", PROBABILITY, 0.7))


class TwoSidedBernoulli(Bernoulli):
    name = "TwoSidedBernoulli"
    signature = _CHANCES

    def _log_density(self, x: Array, *chances: Array) -> Array:
        return log_chance(x, 1 - x, *chances)

    def _gradient(self, position: int, x: Array, *chances: Array) -> Array:
        return ratio(x if position == 1 else 1 - x, chances[position - 1])


class TwoSidedBinomial(Binomial):
    name = "TwoSidedBinomial"
    signature = (Binomial.signature[0], *_CHANCES)

    def _log_density(self, x: Array, n: Array, *chances: Array) -> Array:
        value = log_choose(n, x) + log_chance(x, n - x, *chances)
        return patch(value, n > LARGE, log_binomial, x, n - x, *chances)

    def _gradient(self, position: int, x: Array, n: Array, *chances: Array) -> Array:
        return ratio(x if position == 2 else n - x, chances[position - 2])
