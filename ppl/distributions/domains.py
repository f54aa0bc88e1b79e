"""The domains and requirements that several families share."""

import numpy as np

from ppl.distributions.family import Domain, Requirement

REAL = Domain("a finite number")
EXTENDED = Domain("a number", open_lower=False, open_upper=False)
LOGARITHM = Domain("less than infinity", open_lower=False)
POSITIVE = Domain("positive and finite", 0.0)
NON_NEGATIVE = Domain("finite and not negative", 0.0, open_lower=False)
PROBABILITY = Domain("a probability between 0 and 1", 0.0, 1.0, open_lower=False, open_upper=False)
POSITIVE_PROBABILITY = Domain("a probability above 0 and at most 1", 0.0, 1.0, open_upper=False)
INTEGER = Domain("a whole number", whole=True)
COUNT = Domain("a whole number that is not negative", 0.0, open_lower=False, whole=True)
# The sum bounds each share from above, with room for round-off.
SHARE = Domain("probabilities between 0 and 1", 0.0, 1 + 1e-6, open_lower=False, open_upper=False)

SUMS_TO_ONE = Requirement("p must sum to 1", ("p",), lambda p: np.abs(np.sum(p, axis=-1) - 1) <= 1.000001e-6)
SOME_WEIGHT = Requirement("weights must not all be 0", ("weights",), lambda w: np.sum(w, axis=-1) > 0)
INCREASING = Requirement("lower must be less than upper", ("lower", "upper"), np.less)
NOT_DECREASING = Requirement("lower must be at most upper", ("lower", "upper"), np.less_equal)
