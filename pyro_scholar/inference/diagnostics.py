"""Whether chains have mixed: split R-hat and the effective size, from normalised ranks."""

from __future__ import annotations

import numpy as np
import torch
from pyro.ops.stats import autocorrelation, split_gelman_rubin
from scipy import stats
from torch import Tensor

MAX_CELLS = 2**20  # draws x numbers that are ranked at once


def diagnose(draws: np.ndarray) -> tuple[float, float]:
    """The worst R-hat and effective size of a site's numbers, given chains x draws x ...

    Numbers that never move are left out. If none does, both are NaN.
    """
    chains, length = draws.shape[:2]
    size = chains * length
    flat = draws.reshape(size, -1)
    flat = flat[:, (flat != flat[0]).any(0)]
    if not flat.size:
        return np.nan, np.nan
    r_hats, sizes = [], []
    for part in np.array_split(flat, min(1 + flat.size // MAX_CELLS, flat.shape[1]), axis=1):
        ranks = torch.from_numpy((stats.rankdata(part, axis=0) - 3 / 8) / (size + 1 / 4))
        scores = torch.special.ndtri(ranks).reshape(chains, length, -1)
        r_hats.append(split_gelman_rubin(scores))
        sizes.append(effective_size(scores))
    return float(torch.cat(r_hats).max()), float(torch.cat(sizes).min())


def effective_size(draws: Tensor) -> Tensor:
    """Of each number in chains x draws x numbers, by Geyer's initial monotone sequence.

    Pyro's own function needs memory that is quadratic in the draws.
    """
    chains, length = draws.shape[:2]
    variances = draws.var(1, correction=0, keepdim=True)
    covariances = (autocorrelation(draws, dim=1) * variances).mean(0)
    within = draws.var(1).mean(0)
    pooled = variances.mean(0)[0]
    if chains > 1:
        pooled = pooled + draws.mean(1).var(0)
    correlations = 1 - (within - covariances) / pooled
    correlations[0] = 1
    pairs = correlations[: length // 2 * 2].unflatten(0, (-1, 2)).sum(1)
    later = pairs[1:].clamp(min=0).cummin(0).values
    size = chains * length / (2 * (pairs[0] + later.sum(0)) - 1)
    # Draws that alternate can give an estimate of any size or sign. This is Stan's cap.
    most = chains * length * np.log10(chains * length)
    size = size.nan_to_num(1.0)
    return size.where(size > 0, most).clamp(max=most)
