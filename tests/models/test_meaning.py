"""Embeddings as a second view of theta: on planted vectors, and from a real model."""

import numpy as np
import pytest
from planted import plant, quick
from sklearn.metrics import adjusted_rand_score

import pyro_scholar as ps
from pyro_scholar.data.text import embedder

SIZE = 600
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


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


def test_a_model_reads_whole_texts_and_is_paid_for_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(embedder.CACHE, str(tmp_path / "cache"))
    model, asked = embedder._load(MODEL, "cpu")[0], []
    encode, filler = model.encode, "the weather was mild today " * 50
    short, long = "the army marched", filler + "tanks and soldiers attack the front " * 40
    vectors = embedder.embed_documents(MODEL, [short, long, " ", filler * 10], "cpu", True)
    assert vectors[0] == pytest.approx(encode([short])[0], abs=1e-5) and not vectors[2].any()
    assert vectors[1] @ vectors[0] > encode([long])[0] @ vectors[0] + 0.05
    assert "1 long texts are embedded by 8 passages each, which hold 80%" in capsys.readouterr().err

    monkeypatch.setattr(
        model, "encode", lambda t, **o: asked.extend(filter(None, t)) or encode(t, **o)
    )
    kinds = [["army", "navy", "soldiers", "tanks"], ["taxes", "banks", "budget", "debt"]]
    texts = [" ".join(np.random.default_rng(row).choice(kinds[row % 2], 6)) for row in range(40)]
    fit = quick(2, steps=100, embeddings=MODEL).fit(texts)
    fit.save(tmp_path / "model")
    quick(2, steps=1, embeddings=MODEL).fit(texts)
    assert sorted(asked) == sorted(set(texts))
    with pytest.warns(ps.ScholarWarning, match="outside the model's vocabulary"):
        new = ps.load(tmp_path / "model").transform(["infantry war", "mortgage loans"])
    assert list(new.idxmax(axis=1)) == list(fit.transform()[:2].idxmax(axis=1))
