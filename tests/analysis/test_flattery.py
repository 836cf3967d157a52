"""No share and no measure is better on the training documents than on new ones."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from planted import plant, quick
from scipy import sparse

import pyro_scholar as ps
from pyro_scholar.analysis.topics.mixing import token_shares
from pyro_scholar.analysis.topics.profiles import Profiles, find_profiles, normalise

TRUTH = plant(400, block=60, spare=200, length=12)
RNG = np.random.default_rng(0)
CORPUS = TRUTH.corpus(
    y=(TRUTH.theta[:, 0] + RNG.normal(0, 0.3, 400) > 0.25).astype(int),
    address=[f"person{row}@example.org" for row in range(400)],
)
TRAIN, NEW = CORPUS[:200], CORPUS[200:]


@pytest.fixture(scope="module")
def fit():
    return quick(labels={"y": "binary"}).fit(TRAIN)


def test_a_training_document_is_read_as_if_the_others_alone_had_made_the_profiles():
    counts = sparse.csr_matrix(TRUTH.counts)
    profiles = find_profiles(counts, TRUTH.theta)
    found = token_shares(counts, profiles)
    for row in range(3):
        others = np.delete(np.arange(400), row)
        leaders = np.eye(4)[TRUTH.theta[others].argmax(axis=1)]
        rates = leaders.T @ normalise(TRUTH.counts[others])
        mixture = (profiles.unmixing @ normalise(rates)).clip(min=0)
        mixture += profiles.background * normalise(rates.sum(axis=0))
        expected = token_shares(counts[row], Profiles.without_documents(rates, mixture))
        assert found[row] == pytest.approx(expected[0], abs=1e-4)


def test_training_documents_look_no_purer_however_they_are_passed(fit, tmp_path):
    fit.save(tmp_path)
    own = fit.shares()
    purity = fit.shares(CORPUS).max(axis=1)
    assert abs(purity[:200].mean() - purity[200:].mean()) < 0.05
    backwards = ps.Corpus.from_counts(TRUTH.counts[199::-1], TRUTH.words)
    np.testing.assert_allclose(ps.load(tmp_path).shares(backwards)[::-1], own, atol=1e-5)


def test_evaluate_predicts_only_documents_that_are_new(fit):
    new, mixed = fit.evaluate(NEW), fit.evaluate(CORPUS)
    assert mixed["n_seen"] > 190 and mixed["n_documents"] == 400 - mixed["n_seen"]
    for measure in ("y.accuracy", "completion_perplexity"):
        assert mixed[measure] == pytest.approx(new[measure], rel=0.05)


def test_with_no_new_document_evaluate_holds_some_out_and_fits_again(fit, tmp_path):
    kept, held_out = TRAIN.split(0.2)
    expected = quick(labels={"y": "binary"}).fit(kept).evaluate(held_out)
    fit.save(tmp_path)
    for found in (fit.evaluate(), ps.load(tmp_path).evaluate(TRAIN)):
        assert (found["n_documents"], found["n_seen"]) == (40, 200)
        for measure in ("y.accuracy", "y.log_loss", "completion_perplexity"):
            assert found[measure] == pytest.approx(expected[measure], rel=0.01)


def test_an_embedding_does_not_show_the_hidden_half():
    corpus = CORPUS.with_embeddings(TRUTH.theta - 0.25)
    fit = quick(steps=30, embeddings="embedding").fit(corpus[:200])
    shuffled = NEW.with_embeddings(TRUTH.theta[:200] - 0.25)
    assert fit.score(corpus[200:]) == fit.score(shuffled)


def test_a_column_that_mostly_equals_a_label_is_tested_only_on_new_documents(fit):
    near = CORPUS.metadata["y"] ^ (np.arange(400) % 10 == 0)
    corpus = CORPUS.with_metadata(CORPUS.metadata.assign(near=near))
    with pytest.raises(ps.InputError, match="'near' is related to that label"):
        fit.effects("near", corpus[:200])
    assert fit.effects("near", corpus[200:]).n_documents == 200


def test_topic_labels_survive_saving_and_pickling_and_the_documents_do_not(fit, tmp_path):
    fit.save(tmp_path)
    pickled = pickle.dumps(fit)
    assert b"@example.org" not in pickled
    for kept in (ps.load(tmp_path), pickle.loads(pickled)):
        assert kept.corpus_ is None
        pd.testing.assert_frame_equal(kept.topic_labels(), fit.topic_labels())
    assert fit.corpus_ is TRAIN and len(deepcopy(fit).corpus_) == 200


def test_a_report_holds_only_the_columns_that_are_used_or_named(fit, tmp_path):
    assert "@example.org" not in fit.report(tmp_path / "plain.html").read_text()
    assert "@example.org" in fit.report(tmp_path / "named.html", columns="Address").read_text()
