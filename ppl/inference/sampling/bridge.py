"""The evidence by bridge sampling (Meng and Wong, 1996), with a proposal fitted to the posterior's draws."""

import numpy as np

from ppl.distributions.numerics.special import sigmoid
from ppl.graph.operation import Array
from ppl.inference.density.target import POSTERIOR, Target
from ppl.inference.estimators.weights import GROUPS, log_jackknife_means
from ppl.inference.sampling.proposal import Proposal


class _Fitted:
    """A Student t for the position, and for each outcome alone its frequencies."""

    def __init__(self, states: Array, dimension: int) -> None:
        points, self._outcomes = states[:, :dimension], np.sort(states[:, dimension:], axis=0)
        self._dimension, centred = dimension, points - points.mean(axis=0)
        covariance = centred.T @ centred / len(points)
        ridge = min((dimension / len(points) * 10) ** 2 + 1e-10, 1.0)
        covariance = (1 - ridge) * covariance + np.diag(ridge * np.diagonal(covariance) + 1e-300)
        self._proposal = Proposal.single(points.mean(axis=0), np.linalg.cholesky(covariance))

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        rows = generator.integers(len(self._outcomes), size=(count, self._outcomes.shape[1]))
        outcomes = np.take_along_axis(self._outcomes, rows, axis=0)
        return np.hstack([self._proposal.draw(count, generator), outcomes])

    def log_density(self, states: Array) -> Array:
        total = self._proposal.log_density(states[:, : self._dimension])
        for seen, values in zip(self._outcomes.T, states[:, self._dimension :].T):
            total += np.log((seen.searchsorted(values, "right") - seen.searchsorted(values)) / len(seen))
        return total


def log_evidence(target: Target, snapshots: Array, groups: Array, generator: np.random.Generator) -> Array:
    """The estimate, and the same without each group. Each third of the groups is fitted by the next.

    Two halves that fitted each other would share an error, which the jackknife would understate.
    """
    posterior, proposed, sides = [], [], []
    thirds = 3 * groups // GROUPS
    for third in range(3):
        own = thirds == third
        proposal = _Fitted(snapshots[thirds == (third + 1) % 3, 1:], target.dimension)
        posterior.append(snapshots[own, 0] - proposal.log_density(snapshots[own, 1:]))
        states = proposal.draw(int(own.sum()), generator)
        log_densities = POSTERIOR.log_density(target.parts(*np.hsplit(states, [target.dimension])))
        proposed.append(log_densities - proposal.log_density(states))
        sides.append(groups[own])
    at_posterior, at_proposal, groups = map(np.concatenate, (posterior, proposed, sides))
    low, high = np.quantile(np.nan_to_num(at_posterior, posinf=0.0), 0.5) + np.array([-1e3, 1e3])
    for _ in range(40):
        middle = (low + high) / 2
        rising, falling = sigmoid(middle - at_posterior), sigmoid(at_proposal - middle)
        low, high = (middle, high) if falling.sum() > rising.sum() else (low, middle)
    return np.asarray(middle + log_jackknife_means(falling, groups) - log_jackknife_means(rising, groups))
