"""Flips of an indicator that carry a coordinate along, as reversible jumps do (Green, 1995).

A coefficient that is switched off roams over its prior, and seldom lies where the data would let it be
switched on. So it is mapped from its spread in the one state to its spread in the other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.sampling.metropolis import Site

_FEWEST_PARTICLES = 8  # in each state, to tell a spread by
_LEAST_RATIO = 2.5  # of the two spreads; plain flips do as well below it
_MOST_PARTNERS = 32


class Partner(NamedTuple):
    """A coordinate's mean and sd where the indicator is false, and where it is true."""

    indicator: int
    coordinate: int
    means: Array
    sds: Array

    def flipped(self, position: Array, outcomes: Array) -> tuple[Array, Array, Array]:
        """The new position and outcomes, and the log of the Jacobian."""
        position, outcomes = position.copy(), outcomes.copy()
        old = outcomes[:, self.indicator].astype(np.intp)
        stretch = self.sds[1 - old] / self.sds[old]
        position[:, self.coordinate] -= self.means[old]
        position[:, self.coordinate] = self.means[1 - old] + stretch * position[:, self.coordinate]
        outcomes[:, self.indicator] = 1 - old
        return position, outcomes, np.log(stretch)

    def refitted(self, sides: Sequence[Array]) -> "Partner":
        """To the positions of the commoner state."""
        state, means, sds = int(len(sides[1]) > len(sides[0])), self.means.copy(), self.sds.copy()
        values = sides[state][:, self.coordinate]
        means[state], sds[state] = values.mean(), values.std() or sds[state]
        return self._replace(means=means, sds=sds)


def partners(
    sites: Sequence[Site], position: Array, outcomes: Array, earlier: Sequence[Partner]
) -> list[Partner]:
    """For each indicator, the coordinate whose spread among the particles it changes most.

    A state that few particles are left in keeps the spread that it had earlier.
    """
    found: list[Partner] = []
    known = {each.indicator: each for each in earlier}
    single = [site for site in sites if site.flips and not (site.separate and site.rows > _MOST_PARTNERS)]
    for site in single if position.size else ():
        for indicator in range(site.indices.start, site.indices.stop):
            sides = [position[outcomes[:, indicator] == state] for state in (0, 1)]
            if min(map(len, sides)) >= _FEWEST_PARTICLES:
                means, sds = (np.array([of(side, axis=0) for side in sides]) for of in (np.mean, np.std))
                ratios = np.nan_to_num(sds.max(axis=0) / sds.min(axis=0), posinf=0.0)
                if ratios[best := int(ratios.argmax())] > _LEAST_RATIO:
                    found.append(Partner(indicator, best, means[:, best], sds[:, best]))
            elif indicator in known:
                found.append(known[indicator].refitted(sides))
    return found[:_MOST_PARTNERS]
