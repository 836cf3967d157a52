"""How many degrees of freedom a spline needs to follow the shares, by cross-validation."""

from __future__ import annotations

import numpy as np

from pyro_scholar.analysis.effects.regressors import Regressors
from pyro_scholar.data.metadata.factors import DEFAULT_DF

DEGREES_OF_FREEDOM = (8, 13, 19, 29, 44)
FOLDS = 10
CLEARLY = 3.0  # standard errors
MAX_CELLS = 5 * 10**7


def widen_splines(regressors: Regressors, shares: np.ndarray, clusters: np.ndarray) -> Regressors:
    """Give each open spline the fewest columns that no more would clearly beat for any topic.

    An event shows in one topic of many, so their average would not find it. Clusters are left out
    whole, so a curve does not bend to follow one speaker.
    """
    n_clusters = clusters.max() + 1
    folds = np.random.default_rng(0).permutation(n_clusters)[clusters] % FOLDS
    for spline in regressors.open_splines:
        distinct, (size, others) = (
            len(np.unique(regressors.cells[spline.key])),
            regressors.matrix.shape,
        )
        most = min(distinct / 2, n_clusters / 5, size / 20, MAX_CELLS / size - others + DEFAULT_DF)
        if most <= DEGREES_OF_FREEDOM[0]:
            continue
        allowed = [df for df in DEGREES_OF_FREEDOM if df + 1 <= most]
        tried = [regressors, *(regressors.widened(spline, df) for df in allowed)]
        losses = [_losses(each, shares, clusters, folds) for each in tried]
        for place, loss in enumerate(losses):
            if not any(_beats(wider, loss) for wider in losses[place + 1 :]):
                regressors = tried[place]
                break
    return regressors


def _losses(
    regressors: Regressors, shares: np.ndarray, clusters: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Clusters x topics: the weighted squared errors of predictions from the other folds."""
    root = np.sqrt(regressors.weights)[:, None]
    design, errors = root * regressors.matrix, root * shares
    square, cross = design.T @ design, design.T @ errors
    for fold in np.unique(folds):
        x, y = design[folds == fold], errors[folds == fold]
        errors[folds == fold] = y - x @ np.linalg.lstsq(square - x.T @ x, cross - x.T @ y, 1e-10)[0]
    return np.column_stack([np.bincount(clusters, each**2) for each in errors.T])


def _beats(wider: np.ndarray, loss: np.ndarray) -> bool:
    gain = loss - wider
    return bool((gain.sum(axis=0) > CLEARLY * np.sqrt(len(gain) * gain.var(axis=0)) + 1e-9).any())
