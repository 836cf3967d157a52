"""What `Scholar` promises of rows, seeds, odd corpora and scikit-learn."""

import pickle
import random

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from planted import plant, quick
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import pyro_scholar as ps
from pyro_scholar.analysis.verdict import judge

TRUTH = plant()
NAMES = np.array([f"word{a}{b}" for a in "abcdef" for b in "abcdefghij"])
TEXTS = [" ".join(np.repeat(NAMES, row)) for row in TRUTH.counts]


@pytest.fixture(scope="module")
def fit():
    return quick(steps=200).fit(TEXTS)


@pytest.mark.parametrize(
    "recipe",
    ["fast", ps.Recipe.paper(steps=500, learning_rate=0.02, batch_size=64, hidden_size=32)],
)
def test_planted_topics_are_recovered(recipe):
    fit = quick(recipe=recipe).fit(TRUTH.corpus())
    order, theta = TRUTH.order(fit), fit.transform().to_numpy()
    top = fit.topics(12).groupby("topic")["word"].agg(set)
    for true, found in enumerate(order):
        assert len(top[found] & set(TRUTH.words[12 * true : 12 * true + 12])) >= 11
        assert np.corrcoef(theta[:, found], TRUTH.theta[:, true])[0, 1] > 0.9
    assert fit.verdict_.ok


def test_the_fitted_attributes(fit):
    assert fit.vocabulary_ == list(NAMES) and fit.components_.shape == (4, 60)
    counts = TRUTH.counts.sum(0) + 1
    np.testing.assert_allclose(fit.background_, np.log(counts / counts.sum()), rtol=1e-5)
    table = fit.topics(3)
    assert list(table) == ["topic", "rank", "word", "weight"]
    assert table["word"][0] == NAMES[fit.components_[0].argmax()]
    np.testing.assert_allclose(fit.predict_words(TEXTS[:5]).sum(1), 1, rtol=1e-5)


def test_rows_never_drift():
    texts = [TEXTS[0], "", TEXTS[1], "the and of", "zyzzyva", TEXTS[2]]
    frame = pd.DataFrame({"text": texts, "side": list("abbaab")}, index=[5, 2, 2, 9, 0, 5])
    rest = pd.DataFrame({"text": TEXTS[3:43], "side": ["a", "b"] * 20})
    fit = quick(steps=20, prevalence="side").fit(pd.concat([frame, rest]))
    assert "Left out 3 rows with no known word" in str(fit.account_)
    clean = quick(steps=20, prevalence="side").fit(pd.concat([frame.iloc[[0, 2, 5]], rest]))
    np.testing.assert_array_equal(fit.components_, clean.components_)

    table = fit.documents(frame)
    assert table["id"].tolist() == [5, 2, 2, 9, 0, 5]
    assert table["status"].tolist() == ["ok", "empty", "ok", *["no_known_words"] * 2, "ok"]
    assert table["topic_0"].notna().tolist() == (table["status"] == "ok").tolist()
    with pytest.warns(ps.ScholarWarning, match="come from the prior alone"):
        theta = fit.transform(frame)
    assert theta.index.tolist() == [5, 2, 2, 9, 0, 5] and theta.notna().all(axis=None)
    np.testing.assert_allclose(theta.iloc[[0, 2, 5]], clean.transform()[:3], atol=1e-6)
    np.testing.assert_allclose(table.iloc[[0, 2, 5], 2:], clean.shares()[:3], atol=1e-6)


@pytest.mark.parametrize("recipe", [ps.Recipe(steps=20), ps.Recipe.paper(steps=20)])
def test_a_document_scores_the_same_anywhere(recipe, tmp_path):
    fit = quick(recipe=recipe).fit(TEXTS)
    fit.save(tmp_path)
    for other in (fit, ps.load(tmp_path), pickle.loads(pickle.dumps(fit))):
        for method in ("transform", "predict_words"):
            expected = np.asarray(getattr(fit, method)(TEXTS))[7]
            for texts, row in (
                (TEXTS[7:8], 0),
                (TEXTS[7::-1], 0),
                (TEXTS[:8] * 140, 1111),
            ):
                np.testing.assert_allclose(
                    np.asarray(getattr(other, method)(texts))[row], expected, atol=2e-6
                )


def test_the_seed_decides_the_fit():
    first, again, other = (quick(steps=15, random_state=s).fit(TEXTS) for s in (3, 3, 4))
    np.testing.assert_array_equal(first.components_, again.components_)
    assert first.transform().equals(again.transform())
    assert not np.allclose(first.components_, other.components_)


def test_a_fit_leaves_everything_else_alone(fit, tmp_path):
    def state():
        return (
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            np.random.get_state()[2],
            random.getstate(),
        )

    theta = fit.transform()
    with pyro.get_param_store().scope():
        mine = pyro.param("topics", torch.ones(3))
        before = state()
        other = quick(3, steps=10, refine_steps=2, labels="y").fit(TRUTH.corpus(y=[0, 1] * 200))
        other.evaluate()
        other.save(tmp_path)
        ps.load(tmp_path).documents(TRUTH.corpus())
        assert state() == before
        assert list(pyro.get_param_store()) == ["topics"] and pyro.param("topics") is mine
    assert fit.transform().equals(theta)


@pytest.mark.parametrize("size", [20, 63, 65])
@pytest.mark.parametrize("make", [ps.Recipe, ps.Recipe.paper])
def test_corpora_around_the_size_of_a_batch_train(size, make):
    recipe = make(epochs=60, batch_size=64, start="random", hidden_size=16, learning_rate=0.05)
    corpus = TRUTH.corpus()[:size]
    fit = quick(recipe=recipe).fit(corpus)
    assert len(fit.history_) == 60
    plain = (corpus.counts @ fit.background_).sum()
    assert corpus.counts.multiply(np.log(fit.predict_words())).sum() > plain + size


def _extremes():
    counts, words = TRUTH.counts[:40].copy(), TRUTH.words
    yield (
        "one-word texts",
        ps.Corpus.from_counts(np.eye(60, dtype=int)[np.arange(40) % 9], words),
        {},
    )
    yield "one huge text", ps.Corpus.from_counts(counts * np.r_[2000, [1] * 39][:, None], words), {}
    yield "an unused word", ps.Corpus.from_counts(counts * (np.arange(60) > 0), words), {}
    yield "equal texts", ps.Corpus.from_counts(counts[[0] * 9], words), {}
    yield "more topics than documents", TRUTH.corpus()[:3], {"n_topics": 70}
    stamps = pd.DataFrame({"t": 1.7e18 + 8.64e13 * np.arange(40)})
    yield (
        "timestamps",
        ps.Corpus.from_counts(counts, words, stamps),
        {"prevalence": "t", "content": "t"},
    )


@pytest.mark.filterwarnings("ignore::pyro_scholar.errors.ScholarWarning")
@pytest.mark.parametrize("make", [ps.Recipe, ps.Recipe.paper])
@pytest.mark.parametrize(("name", "corpus", "settings"), list(_extremes()))
def test_extremes_give_finite_results(name, corpus, settings, make):
    fit = quick(**settings, recipe=make(steps=8)).fit(corpus)
    np.testing.assert_allclose(fit.transform().sum(axis=1), 1, rtol=1e-5)
    assert (fit.predict_words() > 0).all()
    if name == "equal texts":  # none of which can be held out
        with pytest.raises(ps.InputError, match="too few different documents"):
            fit.evaluate()
        return
    results = fit.evaluate()
    if name == "one-word texts":  # no document can be split in two
        assert np.isnan(results.pop("completion_perplexity"))
    assert np.isfinite(list(results.values())).all()


def test_new_counts_are_aligned_by_word(fit):
    shuffle = np.random.default_rng(0).permutation(60)
    counts = np.column_stack([TRUTH.counts[:9, shuffle], np.ones(9)])
    corpus = ps.Corpus.from_counts(counts, [*NAMES[shuffle], "novel"])
    np.testing.assert_allclose(fit.transform(corpus), fit.transform(TEXTS[:9]), atol=1e-6)
    assert fit.evaluate(corpus)["unknown_share"] == pytest.approx(9 / counts.sum())
    foreign = [f"{text} {'novel ' * 200}" for text in TEXTS[:3]]
    for method in (fit.transform, fit.documents):
        with pytest.warns(ps.ScholarWarning, match="of the tokens are outside"):
            method(foreign)


def test_no_documents_give_no_rows(fit):
    assert fit.transform([]).shape == (0, 4) and fit.predict_words([]).shape == (0, 60)


def test_it_is_a_step_of_a_pipeline():
    y = TRUTH.theta[:, 0] > 0.25
    for first in ([], [CountVectorizer()]):
        pipeline = make_pipeline(*first, quick(steps=60), LogisticRegression())
        assert pipeline.fit(TEXTS[:300], y[:300]).score(TEXTS[300:], y[300:]) > 0.8
    assert pipeline[:-1].get_feature_names_out().tolist() == [f"topic_{k}" for k in range(4)]


@pytest.mark.parametrize(
    "data", [TRUTH.corpus(), pd.DataFrame({"text": TEXTS}), sparse.csr_matrix(TRUTH.counts)]
)
def test_grid_search_prefers_enough_topics(data):
    search = GridSearchCV(quick(steps=25), {"n_topics": [2, 4]}, cv=2, refit=False).fit(data)
    assert search.best_params_ == {"n_topics": 4}


def test_y_can_be_the_label():
    y = np.where(TRUTH.theta[:, 0] > 0.25, "yes", "no")
    search = GridSearchCV(quick(steps=80, labels="y"), {}, cv=2, scoring="accuracy", refit=False)
    assert search.fit(TEXTS, y).best_score_ > 0.8


def test_an_unfitted_estimator_says_so(fit):
    fresh = clone(fit)
    assert fresh.get_params() == fit.get_params()
    for ask in (fresh.topics, lambda: fresh.transform(TEXTS), lambda: fresh.components_):
        with pytest.raises(NotFittedError, match="Call fit first"):
            ask()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_topics": 1}, "n_topics= must be a whole number, 2 or more"),
        ({"n_topics": "5"}, "n_topics= must be"),
        ({"random_state": -1}, "random_state= must be"),
        ({"recipe": "slow"}, '"paper", a Recipe or a dict'),
        ({"model": "lsa"}, "one of .*'scholar'"),
        ({"model_options": {"depth": 2}}, "depth"),
        ({"sparsity": "l1"}, '"laplace", "horseshoe"'),
        ({"labels": "score"}, "no column 'score'. The columns are 'side'"),
        ({"prevalence": "year"}, "no column 'year'. The columns are 'side'"),
        ({"missing_covariates": "skip"}, "missing_covariates"),
        ({"device": "gpu"}, 'device= must be "cpu"'),
        ({"device": "cuda:99"}, "needs GPU 99"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ps.InputError, match=message):
        quick(**settings).fit(plant(20).corpus(side=["a", "b"] * 10))


def test_the_verdict_finds_each_fault():
    rng = np.random.default_rng(0)
    noise, weights = rng.normal(7, 0.02, 500), rng.normal(size=(4, 200))
    assert judge(noise, TRUTH.theta, weights).ok
    assert not judge(noise - np.arange(500) / 300, TRUTH.theta, weights).converged
    weights[3] = weights[1] + rng.normal(0, 0.1, 200)
    verdict = judge(noise, TRUTH.theta * [1, 1, 0.01, 1], weights)
    assert (verdict.dead_topics, verdict.duplicate_topics) == ([2], [[1, 3]])
    assert "barely used: 2." in str(verdict) and "1 and 3" in str(verdict)
