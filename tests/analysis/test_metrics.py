"""Measures, against values worked out by hand or by other code."""

import math

import numpy as np
import pytest
from planted import plant, quick
from scipy import sparse

import pyro_scholar as ps
from pyro_scholar.analysis.labels.metrics import calibration_error
from pyro_scholar.analysis.metrics import npmi

PRESENCE = sparse.csr_matrix(
    [[2, 1, 0, 0, 1, 1], [1, 3, 0, 0, 1, 1], [1, 0, 0, 0, 1, 1], [0, 0, 1, 0, 1, 1]]
)


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        ((0, 1), math.log(0.5 / (0.75 * 0.5)) / -math.log(0.5)),
        ((0, 2), 0),  # never together
        ((0, 3), 0),  # one is not in the corpus
        ((0, 4), 0),  # independent
        ((4, 5), 1),  # together in every document
    ],
)
def test_npmi_of_a_pair(pair, expected):
    assert npmi(np.array([pair]), PRESENCE)[0] == pytest.approx(expected)


def test_evaluate_agrees_with_the_public_methods():
    truth = plant(300, length=25)
    fit, test = quick(steps=60).fit(truth.corpus()[:200]), truth.corpus()[200:]
    results = fit.evaluate(test)
    seen = test.counts.copy()
    seen.data = np.random.RandomState(0).binomial(seen.data, 0.5)
    hidden = (test.counts - seen).toarray()
    words = fit.predict_words(ps.Corpus.from_counts(seen, truth.words))
    perplexity = np.exp(-(hidden * np.log(words)).sum() / hidden.sum())
    assert results["completion_perplexity"] == pytest.approx(perplexity, rel=1e-5)
    assert fit.score(test) == pytest.approx(-np.log(perplexity), rel=1e-5)
    assert results["diversity"] == fit.topics()["word"].nunique() / 40
    assert (results["sparsity"], results["n_documents"]) == (0, 100)

    everything = ps.Corpus.from_counts(np.ones((3, 60)), truth.words)
    assert fit.evaluate(test, reference=everything)["npmi"] == 1
    with pytest.warns(ps.ScholarWarning, match="top words are not in the corpus"):
        assert fit.evaluate(test, reference=[truth.words[:1]])["npmi"] == 0


def test_calibration_error():
    confidence, correct = np.repeat([0.95, 0.65], 10), np.r_[[1] * 9, 0, [1] * 5, [0] * 5]
    assert calibration_error(confidence, correct) == pytest.approx((0.05 + 0.15) / 2)
