"""A draw as a function of its standard Normal score, with its digits kept far into the upper tail."""

import numpy as np

from ppl.distributions.family import Family
from ppl.distributions.numerics import special
from ppl.distributions.numerics.calculus import first_real, first_whole
from ppl.graph.operation import ALMOST_ONE, TINY, Array
from ppl.graph.stochastic import FamilyMethod

_FAR = 7.0  # beyond this score, a level near 1 holds fewer than four digits of its tail


class AtScore(FamilyMethod):
    """The quantile at a score's level. Far out, it is searched for by the log of the tail above it."""

    def __init__(self, family: Family) -> None:
        super().__init__(family, "quantile", 1)

    def value(self, *args: Array) -> Array:
        score, *parameters = args
        found = np.array(super().value(np.clip(special.ndtr(score), TINY, ALMOST_ONE), *parameters))
        far = np.broadcast_to(score > _FAR, found.shape)
        if far.any():
            own = [
                np.broadcast_to(each, found.shape + each.shape[each.ndim - rank :])[far]
                for each, rank in zip(args, self.ranks or ())
            ]
            log_above, ends = np.log(special.ndtr(-own[0])), self.family.support(*own[1:])
            found[far] = (first_whole if self.family.whole else first_real)(
                lambda x: self.family.log_sf(x, *own[1:]) <= log_above,
                *np.broadcast_arrays(*ends, log_above)[:2],
            )
        return found
