"""Weighted regression of many outcomes on one design, with errors that hold for few clusters.

Errors are CR2 (Bell and McCaffrey 2002), which is HC2 when each document is its own cluster.
Nothing here is quadratic in the documents, in a cluster's size or in the number of clusters.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

# A direction with this much leverage is fitted by one cluster alone, and leaves no residual.
FULL_LEVERAGE = 1 - 1e-6
# A contrast gets no interval if more of its variance than this lies in such directions.
UNSEEN_LIMIT = 0.02
# Beyond this many products for one contrast, terms that are negligible in so many clusters go.
EXACT_WORK, HEAVY = 10**7, 128


class Regression:
    """Least squares on a design, documents x columns. `clusters` numbers the documents from 0.

    A contrast is a vector of weights on the coefficients, and `contrasts` has one in each row.
    The weights are a survey's, which say nothing of a row's variance, unless they are `precisions`.
    """

    def __init__(
        self,
        design: np.ndarray,
        weights: np.ndarray,
        clusters: np.ndarray,
        precisions: bool = False,
    ) -> None:
        self.design, self.weights, self.clusters = design, weights, clusters
        self.is_survey = not precisions and np.ptp(weights) > 0
        self.root = np.sqrt(weights)[:, None]
        self.basis, self.triangle = np.linalg.qr(self.root * design)

    def redundant(self) -> np.ndarray:
        """The columns that earlier columns already determine."""
        sizes = np.linalg.norm(self.triangle, axis=0)
        return np.flatnonzero(np.abs(self.triangle.diagonal()) <= 1e-7 * sizes)

    def solve(self, outcomes: np.ndarray) -> np.ndarray:
        """Coefficients, columns x outcomes."""
        return solve_triangular(self.triangle, self.basis.T @ (self.root * outcomes))

    def variance(self, contrasts: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Contrasts x outcomes."""
        scaled = self.root * residuals
        sums = (self._sum_by_cluster(each) @ scaled for each in self._each_influence(contrasts))
        variances = [np.square(cluster_sums).sum(axis=0) for cluster_sums in sums]
        return np.reshape(variances, (len(contrasts), residuals.shape[1]))

    def covariances(self, contrasts: np.ndarray, residuals: np.ndarray) -> Iterator[np.ndarray]:
        """Contrasts x contrasts, for each outcome."""
        influences = self._influences(contrasts)
        for each in (self.root * residuals).T:
            scores = self._sum_by_cluster(each) @ influences
            yield scores.T @ scores

    def sparse_variance(
        self, contrast: np.ndarray, outcomes: sparse.csr_matrix, basis: np.ndarray, fit: np.ndarray
    ) -> np.ndarray:
        """One contrast's variance for each outcome, whose residuals are `outcomes - basis @ fit`.

        Those residuals are dense, so their squares are expanded and they are never made.
        """
        weighted = self.root[:, 0] * self._influences(contrast[None])[:, 0]
        summed = self._sum_by_cluster(weighted)
        if self._is_large(basis.shape[1]):  # leave out the clusters that hardly count
            order = np.argsort(sizes := np.bincount(self.clusters, weighted**2))
            summed = summed[order[sizes[order].cumsum() > 1e-3 * sizes.sum()]]
        observed, expected = summed @ outcomes, summed @ basis
        squares = np.asarray(observed.multiply(observed).sum(axis=0)).ravel()
        rest = np.linalg.multi_dot([expected.T, expected, fit]) - 2 * (observed.T @ expected).T
        return (squares + (rest * fit).sum(axis=0)).clip(min=0)

    def unseen(self, contrasts: np.ndarray) -> np.ndarray:
        """Which contrasts have errors that no residual shows, as for a level in one cluster."""
        rotated = solve_triangular(self.triangle, contrasts.T, trans="T")
        hidden = (rotated * (self._leverage[1] @ rotated)).sum(axis=0)
        return hidden > UNSEEN_LIMIT * (rotated**2).sum(axis=0)

    def degrees_of_freedom(self, contrasts: np.ndarray, correlation: float) -> np.ndarray:
        """Satterthwaite's, if errors have one variance and this correlation within a cluster.

        That is Imbens and Kolesár's (2016) working model, and Bell and McCaffrey's at 0. The
        clusters' scores then have the covariance diag(own) + U T' + T U', and the result is its
        trace squared over its sum of squares.
        """
        (coloured, middle), result = self._working(correlation), np.ones(len(contrasts))
        for row, influence in enumerate(self._each_influence(contrasts)):
            weighted = self.root[:, 0] * influence
            own = (1 - correlation) * np.bincount(self.clusters, weighted**2)
            own += correlation * np.bincount(self.clusters, weighted) ** 2
            # U and T matter only for clusters that carry much of the variance.
            heavy = np.argsort(-own)[:HEAVY] if self._is_large(len(middle)) else slice(None)
            u = self._sum_by_cluster(influence)[heavy] @ self.basis
            t = u @ middle / 2 - self._sum_by_cluster(weighted)[heavy] @ coloured
            diagonal, cross = 2 * (u * t).sum(axis=1), u.T @ t
            squares = own @ own + 2 * own[heavy] @ diagonal
            squares += 2 * ((u.T @ u) * (t.T @ t) + cross * cross.T).sum()
            if squares > 0:
                result[row] = (own.sum() + diagonal.sum()) ** 2 / squares
        return result.clip(min=1)

    def working_variance(self, contrasts: np.ndarray, correlation: float) -> np.ndarray:
        """Under that working model, for errors of variance 1."""
        rotated = solve_triangular(self.triangle, contrasts.T, trans="T")
        return (rotated * (self._working(correlation)[1] @ rotated)).sum(axis=0)

    def standardise(self, contrasts: np.ndarray, correlation: float) -> np.ndarray:
        """The same hypothesis, as contrasts that are independent under that working model."""
        rotated = solve_triangular(self.triangle, contrasts.T, trans="T")
        factor = np.linalg.cholesky(rotated.T @ self._working(correlation)[1] @ rotated)
        return solve_triangular(factor, contrasts, lower=True)

    def joint_degrees(self, contrasts: np.ndarray, correlation: float) -> float:
        """Those of the sum of some standardised contrasts' variances.

        They are a single contrast's, times how much more evenly the clusters share that sum.
        """
        weighted = self.root * self._influences(contrasts)
        total = self._sum_by_cluster(np.ones(len(weighted)))
        own = (1 - correlation) * (total @ weighted**2) + correlation * (total @ weighted) ** 2
        evenness = own.sum() ** 2 / np.square(own.sum(axis=1)).sum()
        each = own.sum(axis=0) ** 2 / np.square(own).sum(axis=0)
        return float(evenness * np.mean(self.degrees_of_freedom(contrasts, correlation) / each))

    def heaviness(self, residuals: np.ndarray, correlation: float) -> np.ndarray:
        """For each outcome, how many times as noisy its variance is as that of Normal errors.

        That is (kurtosis - 1) / 2, of the clusters' sums, less what chance could give.
        """
        sizes = np.bincount(self.clusters)[:, None]
        sums = self._sum_by_cluster(np.ones(len(residuals))) @ residuals
        squares = sums**2 / (sizes * (1 + (sizes - 1) * correlation))
        kurtosis = np.square(squares).mean(axis=0) / (squares.mean(axis=0) ** 2 + 1e-300)
        return 1 + (kurtosis - 3 - 3 * np.sqrt(24 / len(sizes))).clip(min=0) / 2

    def correlation(self, residuals: np.ndarray) -> float:
        """Of two residuals in one cluster, averaged over the outcomes."""
        sizes = np.bincount(self.clusters).astype(float)
        if not (pairs := sizes @ (sizes - 1)):
            return 0.0
        sums = self._sum_by_cluster(np.ones(len(residuals))) @ residuals
        squares = np.square(residuals).sum(axis=0) + 1e-300
        each = (np.square(sums).sum(axis=0) / squares - 1) * len(residuals) / pairs
        return float(each.clip(0, 1).mean())

    def _influences(self, contrasts: np.ndarray) -> np.ndarray:
        """Documents x contrasts: what each weighted residual adds to its cluster's score."""
        return self._adjusted @ solve_triangular(self.triangle, contrasts.T, trans="T")

    def _each_influence(self, contrasts: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(contrasts), 32):
            yield from np.ascontiguousarray(self._influences(contrasts[start : start + 32]).T)

    def _working(self, correlation: float) -> tuple[np.ndarray, np.ndarray]:
        """The working covariance times the weighted basis, and that basis's own covariance."""
        members, basis = self._sum_by_cluster(self.root[:, 0]), self.root * self.basis
        coloured = (1 - correlation) * basis + correlation * (members @ self.basis)[self.clusters]
        return coloured, basis.T @ coloured

    def _is_large(self, width: int) -> bool:
        return (len(self._starts) - 1) * width**2 > EXACT_WORK

    def _sum_by_cluster(self, factors: np.ndarray) -> sparse.csr_matrix:
        """Clusters x documents: multiplies each row by its factor, and adds up each cluster."""
        return sparse.csr_matrix((factors[self._order], self._order, self._starts))

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.clusters, kind="stable")

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.append(0, np.bincount(self.clusters).cumsum())

    def _blocks(self) -> Iterator[np.ndarray]:
        """Clusters x size: the rows of all the clusters of one size, which go through together."""
        sizes = np.diff(self._starts)
        for size in np.unique(sizes):
            yield self._order[self._starts[:-1][sizes == size, None] + np.arange(size)]

    @cached_property
    def _adjusted(self) -> np.ndarray:
        """The basis, adjusted so that the variance is unbiased if every error has one variance.

        With weights, H = L R' is not symmetric, and a cluster's residuals have the covariance
        I - L R' - R L' + L R'R L'. That differs from I only within the span of its rows of L and R.
        """
        if not self.is_survey:
            return self._leverage[0]
        lefts, rights = self.basis / self.root, self.basis * self.root
        adjusted, middle = np.empty_like(self.basis), rights.T @ rights
        for rows in self._blocks():
            span = np.linalg.qr(np.concatenate([lefts[rows], rights[rows]], -1))[0]
            left, right = (span.swapaxes(1, 2) @ each[rows] for each in (lefts, rights))
            cross = (left @ middle / 2 - right) @ left.swapaxes(1, 2)
            values, vectors = np.linalg.eigh(np.eye(span.shape[2]) + cross + cross.swapaxes(1, 2))
            stretch = np.where(values > (1 - FULL_LEVERAGE) ** 2, values, np.inf) ** -0.5
            adjusted[rows] = span @ (vectors * stretch[:, None] @ vectors.swapaxes(1, 2) @ right)
        return adjusted / self.root

    @cached_property
    def _leverage(self) -> tuple[np.ndarray, np.ndarray]:
        """(I - H)^(-1/2) Q for each cluster's block, and the projection on full leverages.

        A block of the hat matrix H is Q Q', so the SVD of the cluster's rows of Q is enough.
        """
        adjusted, unseen = np.empty_like(self.basis), np.zeros_like(self.triangle)
        for rows in self._blocks():
            left, singular, right = np.linalg.svd(self.basis[rows], full_matrices=False)
            full = singular**2 > FULL_LEVERAGE
            stretched = singular / np.sqrt(np.where(full, np.inf, 1 - singular**2))
            adjusted[rows] = (left * stretched[:, None, :]) @ right
            unseen += right[full].T @ right[full]
        return adjusted, unseen
