"""Embeddings as a second view of theta, on planted vectors."""

import numpy as np
import pytest
from planted import plant, quick
from sklearn.metrics import adjusted_rand_score

import pyro_scholar as ps

SIZE = 600


@pytest.fixture(scope="module")
def world():
    """The texts have about four words, which say much less than their vectors."""
    rng = np.random.default_rng(0)
    side = rng.integers(0, 2, SIZE)
    truth = plant(SIZE, length=3, shift=np.outer(side, [1, 0, 0, 0]))
    vectors = truth.theta @ rng.normal(size=(4, 24)) + rng.normal(1, 0.15, (SIZE, 24))
    corpus = truth.corpus(side=side, coin=rng.integers(0, 2, SIZE)).with_embeddings(vectors)
    return truth, corpus, quick(embeddings="embedding", prevalence="side").fit(corpus)


def agreement(shares, truth):
    return adjusted_rand_score(np.asarray(shares).argmax(1), truth.theta.argmax(1))


def test_vectors_place_short_texts_and_topics_are_still_words(world):
    truth, corpus, fit = world
    assert agreement(fit.shares(), truth) > agreement(quick().fit(corpus).shares(), truth) + 0.2
    order = truth.order(fit)
    assert (
        np.corrcoef(fit.transform().to_numpy()[:, order].ravel(), truth.theta.ravel())[0, 1] > 0.93
    )
    tops = (
        fit.topics(5).groupby("topic")["word"].agg(lambda words: {int(w[1:]) // 12 for w in words})
    )
    assert list(tops[order]) == [{0}, {1}, {2}, {3}]
    assert "meaning" in set(fit.objective_["term"])
    assert quick(embeddings="embedding", recipe={"steps": 2}).fit(corpus).recipe_.name == "fast"


@pytest.mark.filterwarnings("ignore:.*outside the model's vocabulary")
def test_a_document_with_no_known_word_is_scored_by_its_vector(world, tmp_path):
    truth, corpus, fit = world
    fit.save(tmp_path)
    foreign = ps.Corpus.from_texts(["ganz andere Wörter"] * SIZE, corpus.metadata)
    loaded = ps.load(tmp_path)
    assert set(loaded.documents(foreign)["status"]) == {"ok"}
    assert agreement(loaded.shares(foreign), truth) > 0.7
    assert loaded.shares(corpus).equals(fit.shares())
    assert loaded.effects("side", foreign).table["p_adjusted"][truth.order(fit)[0]] < 0.001
    nothing = foreign[:2].with_embeddings(np.zeros((2, 24)))
    assert set(loaded.documents(nothing)["status"]) == {"no_known_words"}


@pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
def test_everything_else_still_works(world, tmp_path):
    _, corpus, fit = world
    assert fit.effects("coin").table["p_adjusted"].min() > 0.05
    assert "The report has no" not in fit.report(tmp_path / "page.html").read_text("utf-8")
    simulated = fit.simulate()
    refitted = fit.transform(simulated.corpus).to_numpy().ravel()
    assert np.corrcoef(refitted, simulated.latents["theta"].ravel())[0, 1] > 0.8
    for settings in (
        {"labels": "side"},
        {"recipe": ps.Recipe.exact(steps=5), "prevalence": "(1|side)"},
    ):
        other = quick(steps=5, embeddings="embedding", **settings).fit(corpus[:100])
        assert np.isfinite(list(other.evaluate(corpus[100:150]).values())).all()
    search = ps.search(quick(steps=5, embeddings="embedding"), corpus[:100], seeds=1)
    assert search.fits[0].shares(corpus[:3]).notna().all(axis=None)


def test_mistakes_are_named(world):
    corpus = world[1][:50]
    for data, settings, message in [
        (corpus, {"embeddings": np.ones((50, 3))}, "with_embeddings"),
        (corpus, {"embeddings": "side"}, "vector of finite numbers"),
        (corpus.with_embeddings(np.ones((50, 3))), {"embeddings": "embedding"}, "point one way"),
        (corpus, {"embeddings": "embedding", "recipe": "paper"}, "whose encoder"),
        (corpus, {"embeddings": "embedding", "model": "lda"}, "embeddings"),
    ]:
        with pytest.raises(ps.InputError, match=message):
            quick(steps=1, **settings).fit(data)
