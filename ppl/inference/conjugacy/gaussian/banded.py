"""Least squares for unknowns that form a chain, beside a few that bear on all of it.

In a good order the precision matrix is a band with a dense border. Its Cholesky factorisation is the Kalman
filter in information form, and the back substitution is the smoother (Rue, 2001).
"""

import math
from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ppl.clock import tick
from ppl.graph.analysis.affine import matches
from ppl.graph.operation import Array

_BORDERS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # the sizes that are tried
_LEAST_PIVOT = 1e-9  # as a share of its diagonal element; a smaller one has lost too many digits
_CACHED_PRODUCTS = 2**18


def _order(rows: Array, columns: Array, width: int) -> tuple[Array, int, int]:
    """Each unknown's place, the band's width and the border's, which holds the most widely linked."""
    pattern = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    links = (pattern.T @ pattern).tocsr()
    by_degree, tried = np.argsort(np.diff(links.indptr), kind="stable"), []
    for border in (each for each in _BORDERS if each < width):
        chain = by_degree[: width - border]
        own = links[chain][:, chain]
        order = reverse_cuthill_mckee(own, symmetric_mode=True)
        band = int(np.abs(np.subtract(*np.argsort(order)[np.array(own.nonzero())])).max())
        tried.append((np.argsort(np.concatenate([chain[order], by_degree[width - border :]])), band, border))
    return min(tried, key=lambda each: each[1] + each[2])


def _summing(targets: Array, size: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(targets)), (targets, np.arange(len(targets)))), (size, len(targets)))


class BandedLeastSquares:
    """For matrices with entries at these rows and columns. The rows are in order, and no column is empty."""

    def __init__(self, rows: Array, columns: Array, height: int, width: int) -> None:
        self._rows, self._columns, self.height, self.width = rows, columns, height, width
        self._places, self.band, self.border = _order(rows, columns, width)
        self._chain, places = width - self.border, self._places[columns]
        first, second = matches(rows, rows, height)
        self._pairs = np.stack([first, second])[:, places[first] <= places[second]]
        low, high = places[self._pairs]
        # The band comes first, as LAPACK stores a lower one, and then each row of the border.
        self._band_size = self._chain * (self.band + 1)
        cells = np.where(
            high < self._chain,
            low * (self.band + 1) + high - low,
            self._band_size + (high - self._chain) * width + low,
        )
        self._to_precision = _summing(cells, self._band_size + self.border * width)
        self._to_rows, self._to_places = _summing(rows, height), _summing(places, width)

    @property
    def cost(self) -> float:
        """Of one solution, in elements of a tape."""
        return 3 * len(self._pairs[0]) + self.width * (60 + (self.band + self.border) ** 2 / 4) + 10_000

    def solve(self, weights: Array, offsets: Array, *, fall_back: bool = True) -> tuple[Array, Array, Array]:
        """For each row of both: the unknowns, their sum of squares, and the precision's log determinant.

        Where the normal equations lose digits, a slower method is used. All is NaN where that fails too.
        """
        solutions, log_determinants = np.empty((len(weights), self.width)), np.empty(len(weights))
        squares, size = np.empty(len(weights)), max(1, _CACHED_PRODUCTS // self._pairs.shape[1])
        for start in range(0, len(weights), size):
            tick()
            part = slice(start, start + size)
            entries, constants = np.ascontiguousarray(weights[part].T), offsets[part].T
            precisions = (self._to_precision @ (entries[self._pairs[0]] * entries[self._pairs[1]])).T.copy()
            pulls = -(self._to_places @ (entries * constants[self._rows])).T
            for row, (precision, pull) in enumerate(zip(precisions, pulls), start):
                found = self._by_cholesky(precision, pull)
                found = found or (self._by_pivoting(weights[row], offsets[row]) if fall_back else None)
                solutions[row], log_determinants[row] = found or (math.nan, math.nan)
            residuals = self._to_rows @ (entries * solutions[part].T[self._columns]) + constants
            squares[part] = np.square(residuals).sum(axis=0)
        return solutions, squares, log_determinants

    def _by_cholesky(self, precision: Array, pull: Array) -> tuple[Array, float] | None:
        chain, band = self._chain, precision[: self._band_size].reshape(self._chain, -1).T
        factor, failed = lapack.dpbtrf(band, lower=1)
        if failed or not (factor[0] * factor[0] > _LEAST_PIVOT * band[0]).all():
            return None
        sides = np.vstack([precision[self._band_size :].reshape(-1, self.width), pull])
        filtered, _ = lapack.dtbtrs(factor, sides[:, :chain].T, uplo="L")
        last, log_root = np.zeros(0), np.log(factor[0]).sum()
        if self.border:
            left = sides[:, chain:] - filtered.T @ filtered[:, :-1]
            corner, last, failed = lapack.dposv(left[:-1], left[-1], lower=1)
            if failed or not (corner.diagonal() ** 2 > _LEAST_PIVOT * sides[:, chain:].diagonal()).all():
                return None
            log_root += np.log(corner.diagonal()).sum()
        smoothed, _ = lapack.dtbtrs(factor, filtered[:, -1] - filtered[:, :-1] @ last, uplo="L", trans="T")
        return np.concatenate([smoothed, last])[self._places], 2 * log_root

    def _by_pivoting(self, weights: Array, offsets: Array) -> tuple[Array, float] | None:
        """From the augmented system (Björck, 1967), which does not square the matrix."""
        from scipy.sparse.linalg import splu

        if not (np.isfinite(weights).all() and np.isfinite(offsets).all() and weights.any()):
            return None
        matrix = sparse.csr_array((weights, (self._rows, self._columns)), (self.height, self.width))
        unit = np.abs(weights[weights != 0]).min()  # the best is about the least singular value
        system = sparse.block_array([[unit * sparse.eye_array(self.height), matrix], [matrix.T, None]])
        with suppress(RuntimeError):
            factors = splu(system.tocsc())
            solution = factors.solve(np.concatenate([-offsets, np.zeros(self.width)]))[self.height :]
            surplus = (self.height - self.width) * math.log(unit)
            return solution, np.log(np.abs(factors.U.diagonal())).sum() - surplus
        return None
