"""Which documents a fit was trained on. It knows them by their words, however they come back."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.data.repeats import DISTINCTIVE
from pyro_scholar.data.text.blocks import word_counts

ENOUGH_SHORT = 20  # different texts of two words or more, which would not all recur by chance


def is_seen(fit: Fitted, counts: sparse.csr_matrix) -> np.ndarray:
    """For each document, whether training had one with the same words.

    A short answer such as "jobs" recurs by chance. It counts only among documents that are mostly
    the training corpus.
    """
    if np.allclose(word_counts(counts), fit.schema_.word_counts.cpu().numpy(), rtol=1e-6):
        return np.ones(counts.shape[0], bool)
    *earlier, hashes = fit.state_.profiles.fingerprints(counts)
    n_words = np.diff(counts.indptr)
    is_matched = np.isin([*earlier, hashes], fit.state_.seen).sum(axis=0) > 0
    is_long = n_words >= DISTINCTIVE
    if is_long.any():
        is_training = is_matched[is_long].mean() > 0.5
    else:
        is_training = is_matched.all() and len(np.unique(hashes[n_words > 1])) >= ENOUGH_SHORT
    return is_matched if is_training else is_matched & is_long
