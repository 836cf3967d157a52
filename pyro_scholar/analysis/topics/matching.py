"""Which topics of two fits are the same: those that describe the same documents.

Word weights are a poor guide to that. Most of a topic's weights are noise about words that it
seldom uses, and two fits to different samples do not share their noise.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.preprocessing import normalize

from pyro_scholar.errors import InputError

FEWEST_DOCUMENTS = 3  # over two, every correlation is 1 or -1
DIGITS = 12  # of a correlation, so that a topic has exactly 1 with itself


class Matching(NamedTuple):
    """Two sets of topics, set side by side.

    Attributes:
        similarities: The first's topics x the second's: the correlation of their shares.
        pairs: The one-to-one pairs whose similarities have the largest sum, in the order of the
            first's topics: `topic`, the second's `match`, and `similarity`. If one set is larger,
            some of its topics are in no pair.
    """

    similarities: np.ndarray
    pairs: pd.DataFrame


def match_topics(first: ArrayLike, second: ArrayLike) -> Matching:
    """Match by two arrays of shares, each documents x topics, with the same documents in order.

    A document that has NaN in either is left out. A topic whose share never varies has a
    similarity of 0 with every other.
    """
    first = np.asarray(first, dtype=float)
    second = np.asarray(second, dtype=float)
    is_scored = ~np.isnan(first).any(axis=1) & ~np.isnan(second).any(axis=1)
    if is_scored.sum() < FEWEST_DOCUMENTS:
        raise InputError(
            f"Matching topics takes at least {FEWEST_DOCUMENTS} documents with words that both "
            f"fits know, and there are {is_scored.sum()}. Pass more documents."
        )
    products = _standardise(first[is_scored]).T @ _standardise(second[is_scored])
    similarities = products.round(DIGITS)
    topics, matches = linear_sum_assignment(similarities, maximize=True)
    pairs = {"topic": topics, "match": matches, "similarity": similarities[topics, matches]}
    return Matching(similarities, pd.DataFrame(pairs))


def _standardise(shares: np.ndarray) -> np.ndarray:
    """Each column with a mean of 0 and a length of 1, or all zeros if it is constant."""
    varies = np.ptp(shares, axis=0) > 0
    centred = np.where(varies, shares - shares.mean(axis=0), 0)
    return normalize(centred, axis=0)
