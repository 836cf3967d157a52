"""Prevalence, content, interactions, sparsity and word vectors, against planted effects."""

import numpy as np
import pandas as pd
import pytest
import torch
from planted import plant, quick
from scipy.special import softmax

import pyro_scholar as ps
from pyro_scholar.analysis.fitted import global_sites, scorers, to_score
from pyro_scholar.parts.roles import Draw, _interact

SIDE = np.array(["left", "right"] * 400)
RIGHT = (SIDE == "right")[:, None]
WORDS = np.arange(60)


def words(table):
    return sorted(int(word[1:]) for word in table["word"])


def test_prevalence_moves_the_prior():
    truth = plant(800, shift=RIGHT * np.array([1.5, 0, 0, 0]))
    fit = quick(steps=150, prevalence="side").fit(truth.corpus(side=SIDE))
    left, right = global_sites(fit)[0]["prevalence.side"]["value"].detach().numpy()
    shift = (right - left)[truth.order(fit)]
    assert 0.7 < shift[0] - shift[1:].mean() < 2.2 and np.ptp(shift[1:]) < 0.6


@pytest.fixture(scope="module")
def worded():
    truth = plant(800, wording=lambda theta: 1.5 * RIGHT * np.isin(WORDS, [50, 51, 52]))
    corpus = truth.corpus(side=SIDE)
    return quick(steps=200, content="side").fit(corpus[:600]), corpus[600:]


def test_content_words_are_recovered(worded):
    fit, _ = worded
    assert words(fit.covariate_words(3).query("level == 'right'")) == [50, 51, 52]
    weights = fit.covariate_words(60).pivot(index="word", columns="level", values="weight")
    gap = (weights["right"] - weights["left"]).to_numpy()
    np.testing.assert_allclose(gap[50:53] - np.median(gap), 1.5, atol=0.35)


def test_classifying_by_trying_each_value(worded):
    fit, test = worded
    predicted = fit.predict(test.with_metadata(pd.DataFrame(index=range(200))), label="side")
    assert np.mean(predicted == SIDE[600:]) > 0.8
    assert fit.predict(test, label="side").equals(predicted)


@pytest.mark.parametrize("sparsity", [None, {"interactions": "laplace"}])
def test_interactions_are_recovered(sparsity):
    def wording(theta):
        return (
            5
            * RIGHT
            * (theta[:, :1] * np.isin(WORDS, [50, 51]) + theta[:, 1:2] * np.isin(WORDS, [56, 57]))
        )

    truth = plant(800, length=100, wording=wording)
    fit = quick(steps=200, interactions="side", sparsity=sparsity).fit(truth.corpus(side=SIDE))
    table, order = fit.interaction_words(2).query("level == 'right'"), truth.order(fit)
    assert words(table[table["topic"] == order[0]]) == [50, 51]
    assert words(table[table["topic"] == order[1]]) == [56, 57]
    zeros = (fit.interaction_words(60)["weight"] == 0).mean()
    assert (fit.components_ != 0).all() and (zeros > 0.3 if sparsity else zeros == 0)


@pytest.mark.parametrize("levels", [2, 300])
def test_the_sparse_interaction_equals_the_dense_product(levels):
    generator = torch.Generator().manual_seed(0)
    weights = torch.randn(levels, 3, 7, generator=generator)
    theta, value = torch.rand(5, 3, generator=generator), torch.rand(5, 1, generator=generator)
    columns = torch.randint(levels, (5, 1), generator=generator)
    design = torch.zeros(5, levels).scatter(1, columns, value)
    expected = torch.einsum("dk,dl,lkv->dv", theta, design, weights)
    torch.testing.assert_close(_interact(Draw(columns, value, weights), theta), expected)


def test_embeddings_put_similar_levels_together():
    year = np.arange(800) % 8
    truth = plant(
        800, wording=lambda theta: (year[:, None] - 3.5) / 3 * np.isin(WORDS, [50, 51, 52])
    )
    fit = quick(steps=150, content="embed(year, 1)").fit(truth.corpus(year=2000 + year))
    table = fit.covariate_embeddings()
    assert table["level"].tolist() == [str(2000 + y) for y in range(8)]
    assert abs(np.corrcoef(table["value"], range(8))[0, 1]) > 0.95
    assert words(fit.covariate_words(3).query("level == '2007'")) == [50, 51, 52]


def test_missing_and_unseen_values(worded):
    fit, test = worded
    odd = test[:3].with_metadata(pd.DataFrame({"side": ["left", "green", "right"]}))
    with pytest.raises(ps.InputError, match="not seen in training: 'green' in row '601'"):
        fit.transform(odd)

    corpus = plant(40).corpus(side=["left", None, "right", "left"] * 10, x=np.arange(40.0) ** 2)
    with pytest.raises(ps.InputError, match="'side' is missing in rows '1', '5'"):
        quick(prevalence="side").fit(corpus)
    settings = {"steps": 5, "prevalence": "side + x", "missing_covariates": "drop"}
    dropped = quick(**settings).fit(corpus)
    assert "Left out 10 rows with a missing covariate" in str(dropped.account_)
    complete = quick(**settings).fit(corpus[corpus.metadata["side"].notna()])
    np.testing.assert_array_equal(dropped.components_, complete.components_)
    assert dropped.documents()["status"].tolist() == ["ok", "missing_covariate", "ok", "ok"] * 10
    np.testing.assert_allclose(dropped.transform().dropna(), complete.transform(), atol=1e-6)


def test_a_column_has_one_role():
    with pytest.raises(ps.InputError, match="'side' is both a label and a covariate"):
        quick(labels="side", content="SIDE").fit(plant(800).corpus(side=SIDE))


def test_a_model_too_large_for_memory_is_refused():
    counts = np.eye(1500, 4000, dtype=np.int8)
    metadata = pd.DataFrame({"a": np.arange(1500) % 300, "b": np.arange(1500) // 5})
    corpus = ps.Corpus.from_counts(counts, map(str, range(4000)), metadata)
    with pytest.raises(ps.InputError, match=r"GiB of memory.*Merge rare levels"):
        quick(500, interactions="C(a):C(b)").fit(corpus)


@pytest.mark.parametrize("prior", ["laplace", "horseshoe"])
def test_sparse_topics_have_exact_zeros_in_the_model_that_scores(prior):
    truth = plant(spare=100)
    fit = quick(steps=200, sparsity=prior).fit(truth.corpus())
    weights = fit.components_[truth.order(fit)]
    assert (weights[truth.topics > 0] > 0).mean() > 0.95
    assert (weights[truth.topics == 0] == 0).mean() > 0.4
    assert fit.evaluate(plant(20, spare=100, seed=1).corpus())["sparsity"] == (weights == 0).mean()
    sites = next(scorers(fit, to_score(fit, None).data)).centre()
    expected = softmax(fit.background_ + fit.transform().to_numpy() @ fit.components_, axis=1)
    np.testing.assert_allclose(sites["words"]["fn"].probs, expected, rtol=1e-4)
    assert ("topics.local_scale" in sites) == (prior == "horseshoe")


def test_the_background_can_be_switched_off():
    truth = plant()
    fit = quick(background=False).fit(truth.corpus())
    assert not fit.background_.any()
    frequencies = truth.counts.sum(0) / truth.counts.sum()
    assert np.corrcoef(fit.predict_words().mean(0), frequencies)[0, 1] > 0.97


@pytest.mark.parametrize("make", [ps.Recipe, ps.Recipe.paper])
@pytest.mark.parametrize("tuned", [False, True])
def test_word_vectors(make, tuned, tmp_path):
    truth = plant(100)
    vectors = dict(zip(truth.words[:45], truth.topics.T, strict=False))
    settings = {"word_vectors": vectors, "tune_word_vectors": tuned, "recipe": make(steps=10)}
    fit = quick(**settings).fit(truth.corpus())
    encoder = fit.guide_.encoder
    used = (encoder.extras.vectors if make is ps.Recipe else encoder.embeddings).detach().numpy()
    assert np.array_equal(used[:45], truth.topics.T[:45]) != tuned
    fit.save(tmp_path)
    loaded = ps.load(tmp_path)
    assert loaded.word_vector_coverage_ == 0.75
    assert loaded.transform(truth.corpus()).equals(fit.transform())


def test_without_a_background_the_topics_carry_it_and_still_differ():
    steep = np.random.default_rng(0).permutation(-np.log(1 + np.arange(60)))
    corpus = plant(wording=lambda theta: steep).corpus()
    usual, without = (quick(steps=30, background=b).fit(corpus) for b in (True, False))
    assert without.score(corpus) == pytest.approx(usual.score(corpus), abs=0.01)
