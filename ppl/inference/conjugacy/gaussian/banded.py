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
_LEAST_PIVOT = 1e-11  # as a share of its diagonal element; a smaller one has under five digits left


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


class BandedLeastSquares:
    """Of the rows `scales * (design @ unknowns) + offsets`, for designs with entries in these places.

    The rows are in order, and no column is empty.
    """

    def __init__(self, rows: Array, columns: Array, height: int, width: int) -> None:
        self._columns, self.height, self.width = columns, height, width
        self._row_starts = np.searchsorted(rows, np.arange(height + 1))
        self._places, self.band, self.border = _order(rows, columns, width)
        self._chain, places = width - self.border, self._places[columns]
        first, second = matches(rows, rows, height)
        self._pairs = np.stack([first, second])[:, places[first] <= places[second]]
        low, high = places[self._pairs]
        # The band comes first, as LAPACK stores a lower one, and then each row of the border.
        self._band_size = self._chain * (self.band + 1)
        self._cells = np.where(
            high < self._chain,
            low * (self.band + 1) + high - low,
            self._band_size + (high - self._chain) * width + low,
        )
        self._pair_starts = np.searchsorted(rows[self._pairs[0]], np.arange(height + 1))

    @property
    def cost(self) -> float:
        """Of one solution, in elements of a tape."""
        return 2 * len(self._cells) + self.width * (60 + (self.band + self.border) ** 2 / 4) + 30_000

    def solve(
        self, weights: Array, scales: Array, offsets: Array, *, fall_back: bool = True
    ) -> tuple[Array, Array, Array]:
        """For each particle: the unknowns, the sum of squares there, and the precision's log determinant.

        Particles are rows, and may share one row of the design's `weights`. Where the normal equations lose
        digits, a slower method is used. All is NaN where that fails too.
        """
        solutions, (squares, log_determinants) = (
            np.empty((len(scales), self.width)),
            np.empty((2, len(scales))),
        )
        for row, (scale, offset) in enumerate(zip(scales, offsets)):
            tick()
            if row < len(weights):
                design, transposed, to_precision = self._matrices(weights[row])
            pull = np.empty(self.width)
            pull[self._places] = -(transposed @ (scale * offset))
            found = self._by_cholesky(to_precision @ (scale * scale), pull)
            if found is None and fall_back:
                found = self._by_pivoting(sparse.diags_array(scale) @ design, offset)
            solutions[row], log_determinants[row] = found or (math.nan, math.nan)
            residuals = scale * (design @ solutions[row]) + offset
            squares[row] = residuals @ residuals
        return solutions, squares, log_determinants

    def _matrices(self, weights: Array) -> tuple[sparse.csr_array, sparse.csc_array, sparse.csc_array]:
        """The design, its transpose, and the map from the rows' precisions to the band and the border."""
        design = sparse.csr_array((weights, self._columns, self._row_starts), (self.height, self.width))
        products = weights[self._pairs[0]] * weights[self._pairs[1]]
        shape = self._band_size + self.border * self.width, self.height
        return design, design.T, sparse.csc_array((products, self._cells, self._pair_starts), shape)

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

    def _by_pivoting(self, matrix: sparse.csr_array, offsets: Array) -> tuple[Array, float] | None:
        """From the augmented system (Björck, 1967), which does not square the matrix."""
        from scipy.sparse.linalg import splu

        weights = matrix.data
        if not (np.isfinite(weights).all() and np.isfinite(offsets).all() and weights.any()):
            return None
        unit = np.abs(weights[weights != 0]).min()  # the best is about the least singular value
        system = sparse.block_array([[unit * sparse.eye_array(self.height), matrix], [matrix.T, None]])
        with suppress(RuntimeError):
            factors = splu(system.tocsc())
            solution = factors.solve(np.concatenate([-offsets, np.zeros(self.width)]))[self.height :]
            surplus = (self.height - self.width) * math.log(unit)
            return solution, np.log(np.abs(factors.U.diagonal())).sum() - surplus
        return None
