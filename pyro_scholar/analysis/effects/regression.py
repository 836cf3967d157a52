"""Weighted regression of many outcomes on one design, with errors that hold for few clusters.

Errors are CR2 (Bell and McCaffrey 2002), which is HC2 when each document is its own cluster.
Nothing here is quadratic in the documents, in a cluster's size or in the number of clusters.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.special import expit, logit

# A direction with this much leverage is fitted by one cluster alone, and leaves no residual.
FULL_LEVERAGE = 1 - 1e-6
# A contrast gets no interval if more of its variance than this lies in such directions.
UNSEEN_LIMIT = 0.02


class Regression:
    """Least squares on a design, documents x columns. `clusters` numbers the documents from 0.

    A contrast is a vector of weights on the coefficients, and `contrasts` has one in each row.
    """

    def __init__(self, design: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> None:
        self.design, self.weights, self.clusters = design, weights, clusters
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
        sums = (self._sum_by_cluster(self._influence(c)) @ scaled for c in contrasts)
        variances = [np.square(cluster_sums).sum(axis=0) for cluster_sums in sums]
        return np.reshape(variances, (len(contrasts), residuals.shape[1]))

    def covariance(self, residuals: np.ndarray) -> np.ndarray:
        """Columns x columns, for one outcome."""
        scores = self._sum_by_cluster(self.root[:, 0] * residuals) @ self._adjusted
        half = solve_triangular(self.triangle, scores.T)
        return half @ half.T

    def sparse_variance(
        self, contrast: np.ndarray, outcomes: sparse.csr_matrix, basis: np.ndarray, fit: np.ndarray
    ) -> np.ndarray:
        """One contrast's variance for each outcome, whose residuals are `outcomes - basis @ fit`.

        Those residuals are dense, so their squares are expanded and they are never made.
        """
        summed = self._sum_by_cluster(self.root[:, 0] * self._influence(contrast))
        observed, expected = summed @ outcomes, summed @ basis
        squares = np.asarray(observed.multiply(observed).sum(axis=0)).ravel()
        rest = (expected.T @ expected) @ fit - 2 * (observed.T @ expected).T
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
        members = self._sum_by_cluster(self.root[:, 0])
        basis = self.root * self.basis
        coloured = (1 - correlation) * basis + correlation * (members @ self.basis)[self.clusters]
        middle, result = basis.T @ coloured, np.ones(len(contrasts))
        for row, contrast in enumerate(contrasts):
            influence = self._influence(contrast)
            weighted = self.root[:, 0] * influence
            own = (1 - correlation) * np.bincount(self.clusters, weighted**2)
            own += correlation * np.bincount(self.clusters, weighted) ** 2
            u = self._sum_by_cluster(influence) @ self.basis
            t = u @ middle / 2 - self._sum_by_cluster(weighted) @ coloured
            diagonal, cross = 2 * (u * t).sum(axis=1), u.T @ t
            squares = own @ (own + 2 * diagonal)
            squares += 2 * ((u.T @ u) * (t.T @ t) + cross * cross.T).sum()
            if squares > 0:
                result[row] = (own.sum() + diagonal.sum()) ** 2 / squares
        return result.clip(min=1)

    def correlation(self, residuals: np.ndarray) -> float:
        """Of two residuals in one cluster, averaged over the outcomes."""
        sizes = np.bincount(self.clusters).astype(float)
        if not (pairs := sizes @ (sizes - 1)):
            return 0.0
        sums = self._sum_by_cluster(np.ones(len(residuals))) @ residuals
        squares = np.square(residuals).sum(axis=0) + 1e-300
        each = (np.square(sums).sum(axis=0) / squares - 1) * len(residuals) / pairs
        return float(each.clip(0, 1).mean())

    def fractional_logit(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of E[share] = expit(design @ b), and their covariance.

        The design's first column is the intercept. Only the mean is modelled, and the errors are
        those of the last weighted least-squares step.
        """
        shares = shares.clip(1e-9, 1 - 1e-9)

        def loss(coefficients: np.ndarray) -> float:
            logits = self.design @ coefficients
            return float(self.weights @ (np.logaddexp(0, logits) - shares * logits))

        coefficients = np.zeros(self.design.shape[1])
        coefficients[0] = logit(np.average(shares, weights=self.weights))
        for _ in range(100):
            means = expit(self.design @ coefficients).clip(1e-12, 1 - 1e-12)
            slopes = means * (1 - means)
            information = self.design.T @ ((self.weights * slopes)[:, None] * self.design)
            step = np.linalg.solve(information, self.design.T @ (self.weights * (shares - means)))
            ceiling = loss(coefficients) * (1 + 1e-12)
            while loss(coefficients + step) > ceiling:  # Newton overshoots where shares are tiny
                step /= 2
            coefficients += step
            if np.abs(self.design @ step).max() < 1e-7:
                break
        working = Regression(self.design, self.weights * slopes, self.clusters)
        return coefficients, working.covariance((shares - means) / slopes)

    def _influence(self, contrast: np.ndarray) -> np.ndarray:
        return self._adjusted @ solve_triangular(self.triangle, contrast, trans="T")

    def _sum_by_cluster(self, factors: np.ndarray) -> sparse.csr_matrix:
        """Clusters x documents: multiplies each row by its factor, and adds up each cluster."""
        return sparse.csr_matrix((factors[self._order], self._order, self._starts))

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.clusters, kind="stable")

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.append(0, np.bincount(self.clusters).cumsum())

    @property
    def _adjusted(self) -> np.ndarray:
        return self._leverage[0]

    @cached_property
    def _leverage(self) -> tuple[np.ndarray, np.ndarray]:
        """(I - H)^(-1/2) Q for each cluster's block, and the projection on full leverages.

        A block of the hat matrix H is Q Q', so the SVD of the cluster's rows of Q is enough.
        Clusters of one size go through it together.
        """
        adjusted, unseen = np.empty_like(self.basis), np.zeros_like(self.triangle)
        sizes = np.diff(self._starts)
        for size in np.unique(sizes):
            rows = self._order[self._starts[:-1][sizes == size, None] + np.arange(size)]
            left, singular, right = np.linalg.svd(self.basis[rows], full_matrices=False)
            full = singular**2 > FULL_LEVERAGE
            stretched = singular / np.sqrt(np.where(full, np.inf, 1 - singular**2))
            adjusted[rows] = (left * stretched[:, None, :]) @ right
            unseen += right[full].T @ right[full]
        return adjusted, unseen


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust along the last axis. It holds under any dependence, as shares that sum to 1 need."""
    order = np.argsort(p_values, axis=-1)
    scaled = np.take_along_axis(p_values, order, -1) * np.arange(p_values.shape[-1], 0, -1)
    adjusted = np.maximum.accumulate(scaled, axis=-1).clip(max=1)
    return np.take_along_axis(adjusted, np.argsort(order, axis=-1), -1)
