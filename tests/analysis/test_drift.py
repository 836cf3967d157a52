"""Noticing that new documents are unlike those that a model was trained on."""

import warnings

import numpy as np
import pytest
from planted import plant, quick

import pyro_scholar as ps

TRUTH = plant(1000)
TOKENS = [list(np.repeat(TRUTH.words, row)) for row in TRUTH.counts]


@pytest.fixture(scope="module")
def fit():
    rare = [[*tokens, "vaccine"] if row < 15 else tokens for row, tokens in enumerate(TOKENS)]
    return quick().fit(rare[:500])


@pytest.mark.parametrize("method", ["documents", "evaluate"])
def test_words_that_have_become_common_are_named_in_or_out_of_the_vocabulary(fit, method):
    new = [[*tokens, "vaccine", "booster"] for tokens in TOKENS[500:600]] + TOKENS[600:700]
    with pytest.warns(ps.ScholarWarning) as caught:
        getattr(fit, method)(new)
    assert (
        "common: 'vaccine' (50% of documents, from 3.0%), 'booster' (50% of documents, outside the "
        "vocabulary). "
    ) in str(caught[0].message)


def test_familiar_words_in_new_company_fit_worse(fit):
    counts = TRUTH.counts[500:][:, np.random.default_rng(0).permutation(len(TRUTH.words))]
    with pytest.warns(ps.ScholarWarning, match=r"perplexity is \d+% higher"):
        fit.documents(ps.Corpus.from_counts(counts, TRUTH.words))


def test_a_sample_of_the_same_corpus_raises_no_alarm(fit):
    with warnings.catch_warnings(action="error"):
        for start, size in [
            (0, 1000),
            (500, 500),
            *((start, 25) for start in range(500, 1000, 25)),
        ]:
            assert len(fit.documents(TOKENS[start : start + size])) == size
