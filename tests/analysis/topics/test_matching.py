"""Matching topics by their shares, against NumPy's correlations and known pairs."""

import numpy as np
import pytest

import pyro_scholar as ps
from pyro_scholar.analysis.topics.matching import match_topics

SHARES = np.random.default_rng(0).dirichlet([0.3] * 4, 200)


def test_similarities_are_correlations_and_pairs_undo_a_shuffle():
    other = SHARES[:, [2, 0, 3]] + np.random.default_rng(1).normal(0, 0.1, (200, 3))
    similarities, pairs = match_topics(SHARES, other)
    assert similarities == pytest.approx(np.corrcoef(SHARES.T, other.T)[:4, 4:])
    assert pairs[["topic", "match"]].to_numpy().tolist() == [[0, 1], [2, 0], [3, 2]]
    assert pairs["similarity"].tolist() == similarities[[0, 2, 3], [1, 0, 2]].tolist()


def test_two_copies_of_a_topic_cannot_both_claim_one():
    pairs = match_topics(SHARES[:, [2, 2, 0]], SHARES).pairs
    assert pairs["match"][2] == 0
    assert sorted(pairs["similarity"] == 1) == [False, True, True]


def test_a_constant_topic_is_like_none_and_unscored_documents_are_left_out():
    other = SHARES.copy()
    other[:, 1] = 0.1
    other[:50] = np.nan
    similarities = match_topics(SHARES, other).similarities
    assert similarities.diagonal().tolist() == [1, 0, 1, 1]
    with pytest.raises(ps.InputError, match=r"at least 3 documents .* there are 2"):
        match_topics(SHARES[:52], other[:52])
