"""Two readings of each document's shares whose errors are independent.

Each reads half of the vocabulary. Two random halves of the tokens would not do: a word comes in
bursts, which both halves would share.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pyro_scholar.analysis.effects.study import Study
from pyro_scholar.analysis.topics.mixing import token_shares
from pyro_scholar.analysis.topics.shares import merge

SPLITS = 8  # of the vocabulary. With more, the luck of the splits would hardly shrink further.
MANY_DOCUMENTS = 100_000  # for which one split is precise enough, and eight would fill the memory


def half_shares(study: Study) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each split, both halves' shares. A document with no word in a half has NaN there."""
    profiles = study.fit.state_.profiles
    # Words that are next to each other here are alike, so each half gets as much of every topic.
    order = np.lexsort((profiles.rates.sum(axis=0), profiles.mixture.argmax(axis=0)))
    pairs, places = np.divmod(np.argsort(order), 2)
    generator = np.random.default_rng(0)
    for _ in range(SPLITS if len(study) < MANY_DOCUMENTS else 1):
        is_first = generator.integers(2, size=pairs.max() + 1)[pairs] == places
        first = merge(study.fit, token_shares(study.counts, profiles, is_first))
        second = merge(study.fit, token_shares(study.counts, profiles, ~is_first))
        yield first, second
