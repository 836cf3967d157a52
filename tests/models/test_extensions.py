"""Each extension, as a model file and as a formula, recovers what was planted."""

import numpy as np
import pandas as pd
import pytest
from planted import Planted, plant, quick
from scipy.special import softmax

import pyro_scholar as ps
from pyro_scholar.analysis.fitted import global_sites, scorers, to_score

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")


def correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def centred(values, *axes):
    for axis in axes:
        values = values - values.mean(axis, keepdims=True)
    return values


def site(fit, name):
    return global_sites(fit)[0][name]["value"].detach().numpy()


def unit(fit, truth):
    """The fit's r for one planted unit. Larger topics with a smaller r give much the same words."""
    theta = fit.transform(fit.corpus_).to_numpy()[:, truth.order(fit)]
    planted, found = (centred(np.log(t), 1).ravel() for t in (truth.theta[: len(theta)], theta))
    return np.polyfit(planted, found, 1)[0]


def before_reading(fit, truth, **metadata):
    """For documents with no words: r's prior mean (in planted units) and variance, and wording."""
    frame = pd.DataFrame(metadata)
    corpus = ps.Corpus.from_counts(
        np.zeros((len(frame), len(truth.words)), int), truth.words, frame
    )
    (scorer,) = scorers(fit, to_score(fit, corpus).data)
    sites, order = scorer.centre(), truth.order(fit)
    prior, logits = sites["r"]["fn"], sites["words"]["fn"].logits
    wording = logits - sites["theta"]["value"] @ sites["topics"]["value"].detach()
    mean, variance = prior.mean.numpy()[:, order], prior.variance.numpy()[:, order]
    return centred(mean, 1) / unit(fit, truth), variance, wording.numpy() - fit.background_


class SmallGroups:
    """Sixty groups of five training documents, in a population that favours topic 0."""

    def __init__(self):
        rng = np.random.default_rng(1)
        self.shifts = np.array([0.9, -0.3, -0.3, -0.3]) + rng.normal(0, 0.6, (60, 4))
        self.wording = rng.normal(0, 0.25, (60, 60))
        group = np.arange(600) % 60
        self.truth = plant(600, shift=self.shifts[group], wording=lambda _: self.wording[group])
        self.names = [f"g{number:02}" for number in range(60)]
        corpus = self.truth.corpus(group=np.array(self.names)[group])
        self.train, self.test = corpus[:300], corpus[300:]

    def fit(self, **settings):
        return quick(steps=200, **settings).fit(self.train)

    def errors(self, fit):
        mean, _, wording = before_reading(fit, self.truth, group=self.names)
        return [
            np.square(mean - centred(self.shifts, 1)).mean(),
            np.square(centred(wording - self.wording, 0, 1)).mean(),
            fit.evaluate(self.test)["completion_perplexity"],
        ]


@pytest.fixture(scope="module")
def groups():
    groups = SmallGroups()
    groups.pooled = groups.errors(groups.fit())
    groups.apart = groups.errors(groups.fit(prevalence="group", content="group"))
    return groups


@pytest.mark.parametrize(
    ("settings", "term"),
    [
        ({"model": "hierarchical", "model_options": {"groups": "group"}}, "group"),
        ({"prevalence": "(1|group)", "content": "(1|group)"}, "(1|group)"),
    ],
    ids=["model", "formula"],
)
def test_partial_pooling_beats_none_and_full_on_small_groups(groups, settings, term):
    fit = groups.fit(**settings)
    assert (np.array(groups.errors(fit)) < np.minimum(groups.pooled, groups.apart)).all()
    assert site(fit, f"content.{term}.spread") == pytest.approx(0.25, rel=0.4)
    spread = site(fit, f"prevalence.{term}.spread")
    assert spread / unit(fit, groups.truth) == pytest.approx(0.6, rel=0.5)

    mean, variance, wording = before_reading(fit, groups.truth, group=["new", *groups.names])
    np.testing.assert_allclose(mean[0], mean[1:].mean(0), atol=0.15)
    assert mean[0, 0] > 0.2
    np.testing.assert_allclose(variance[0] - variance[1], spread**2, rtol=1e-3)
    np.testing.assert_allclose(wording[0], 0, atol=1e-4)


def test_an_unseen_group_follows_its_parent():
    rng, speaker = np.random.default_rng(2), np.arange(400) % 20
    side = np.where(speaker < 10, 1, -1)[:, None]
    leaning, wording = np.array([1.0, -1, 0, 0]), rng.normal(0, 0.4, 60)
    shift = side * leaning + rng.normal(0, 0.3, (20, 4))[speaker]
    truth = plant(shift=shift, wording=lambda _: side * wording)
    corpus = truth.corpus(party=np.where(speaker < 10, "a", "b"), speaker=speaker % 10)
    options = {"groups": ["party", "speaker"]}
    fit = quick(steps=150, model="hierarchical", model_options=options).fit(corpus)
    mean, variance, found = before_reading(fit, truth, party=["a", "b", "c"], speaker=[99] * 3)
    np.testing.assert_allclose((mean[0] - mean[1]) / 2, leaning, atol=0.6)
    assert correlation(found[0] - found[1], wording) > 0.8
    assert (variance[2] > variance[0]).all()
    assert site(fit, "content.party.spread") > site(fit, "content.speaker.spread")


def test_slopes_vary_by_group():
    rng, group = np.random.default_rng(3), np.arange(600) % 10
    x, slopes, wording = (
        rng.normal(size=600),
        rng.normal(0, 1, (10, 4)),
        rng.normal(0, 0.3, (10, 60)),
    )
    truth = plant(
        600, shift=x[:, None] * slopes[group], wording=lambda _: x[:, None] * wording[group]
    )
    fit = quick(steps=150, prevalence="(x|group)", content="(x|group)")
    fit.fit(truth.corpus(x=x, group=group))
    found = site(fit, "prevalence.(x|group)")[:, truth.order(fit)]
    assert correlation(centred(found, 1), centred(slopes, 1)) > 0.8
    assert correlation(site(fit, "content.(x|group)"), wording) > 0.7
    _, variance, _ = before_reading(
        fit, truth, group=[99, 99], x=x.mean() + x.std() * np.array([0, 2])
    )
    spread = site(fit, "prevalence.(x|group).spread")
    np.testing.assert_allclose(variance[1] - variance[0], 4 * spread**2, rtol=1e-3)


@pytest.mark.parametrize(
    ("settings", "term"),
    [
        ({"model": "dynamic", "model_options": {"time": "year"}}, "year"),
        ({"prevalence": "rw(year)", "content": "rw(year)"}, "rw(year)"),
    ],
    ids=["model", "formula"],
)
def test_a_walk_is_recovered_and_forecast(settings, term):
    rng = np.random.default_rng(4)
    years = np.sort([1900, 2000, *rng.choice(np.arange(1901, 2000), 38, replace=False)])
    steps = np.sqrt(np.diff(years, prepend=1900) / 100)[:, None]
    shifts, wording = (
        (s * steps * rng.normal(size=(40, n))).cumsum(0) for s, n in [(2, 4), (0.7, 60)]
    )
    when = np.arange(600) % 40
    truth = plant(600, shift=shifts[when], wording=lambda _: wording[when])
    fit = quick(steps=200, **settings).fit(truth.corpus(year=years[when]))
    mean, variance, found = before_reading(fit, truth, year=[*years, 2050])
    assert correlation(centred(mean[:40], 0), centred(shifts, 0, 1)) > 0.7
    assert correlation(centred(found[:40], 0, 1), centred(wording, 0, 1)) > 0.7
    assert site(fit, f"content.{term}.spread") == pytest.approx(0.7, rel=0.35)
    spread = site(fit, f"prevalence.{term}.spread")
    assert spread / unit(fit, truth) == pytest.approx(2, rel=0.6)
    np.testing.assert_allclose(mean[-1], mean[-2], atol=1e-5)
    np.testing.assert_allclose(found[-1], found[-2], atol=1e-4)
    np.testing.assert_allclose(variance[-1] - variance[-2], spread**2 / 2, rtol=1e-3)


def test_one_topics_words_drift():
    """Over the years, topic 0 takes up the spare word 50 and topic 1 drops it."""
    year = np.array([1900, 1910, 1960, 2000])[np.arange(600) % 4]
    late = (year[:, None] - 1950) / 50 * (np.arange(60) == 50)
    truth = plant(
        600, length=150, wording=lambda theta: 2.5 * late * (theta[:, :1] - theta[:, 1:2])
    )
    fit = quick(steps=200, model="dynamic", model_options={"time": "year"})
    drift = site(fit.fit(truth.corpus(year=year)), "interactions.year")[:, truth.order(fit)]
    change = drift[-1] - drift[0]
    assert np.unravel_index(change.argmax(), change.shape) == (0, 50)
    assert np.unravel_index(change.argmin(), change.shape) == (1, 50)
    words = fit.interaction_words(1).set_index(["level", "topic"])["word"]
    assert words["2000", truth.order(fit)[0]] == "w050"


def test_correlated_topics_are_found():
    shift = np.random.default_rng(5).normal(0, 1.5, (600, 3)).repeat(2, axis=1)
    truth = plant(600, n_topics=6, length=150, shift=shift)
    fit = quick(6, steps=150, model="correlated").fit(truth.corpus())
    found = site(fit, "correlation")[np.ix_(truth.order(fit), truth.order(fit))]
    expected, pairs = np.corrcoef(centred(np.log(truth.theta), 1).T), np.triu_indices(6, 1)
    planted = expected[pairs] > 0
    assert found[pairs][planted].min() > found[pairs][~planted].max()
    assert correlation(found[pairs], expected[pairs]) > 0.9


def drawn_with(weights, rng):
    topics = plant(1).topics
    counts = rng.multinomial(150, softmax(weights @ topics, axis=1))
    return Planted(counts, topics, weights / weights.sum(1, keepdims=True))


def test_dirichlet_shares_are_found():
    rng = np.random.default_rng(6)
    truth = drawn_with(rng.dirichlet([0.5] * 4, 400), rng)
    recipe = ps.Recipe(steps=150, batch_size=64, hidden_size=32, alpha=0.5)
    fit = quick(model="dirichlet", recipe=recipe).fit(truth.corpus())
    assert (
        correlation(fit.transform(truth.corpus()).to_numpy()[:, truth.order(fit)], truth.theta)
        > 0.9
    )


def test_gamma_intensities_are_found():
    rng = np.random.default_rng(7)
    intensities = rng.gamma(1.5, 1 / 1.5, (400, 4))
    truth = drawn_with(intensities / 4, rng)
    fit = quick(steps=150, model="gamma").fit(truth.corpus())
    (scorer,) = scorers(fit, to_score(fit, None).data)
    found = scorer.centre()["intensities"]["value"].numpy()[:, truth.order(fit)]
    assert correlation(found, intensities) > 0.8
    assert correlation(found.sum(1), intensities.sum(1)) > 0.25  # which shares cannot tell


def test_vectors_bring_a_word_that_is_never_used_into_its_topic():
    truth = plant()
    truth.counts[:, 0] = 0
    vectors = np.c_[truth.topics.T, np.zeros((60, 4))] + np.random.default_rng(8).normal(
        0, 0.4, (60, 8)
    )
    fit = quick(model="embeddings", word_vectors=dict(zip(truth.words, vectors, strict=True)))
    top = np.argsort(-fit.fit(truth.corpus()).components_[truth.order(fit)])[:, :12]
    np.testing.assert_array_equal(np.sort(top).ravel(), np.arange(48))
    assert (
        correlation(fit.transform(truth.corpus()).to_numpy()[:, truth.order(fit)], truth.theta)
        > 0.85
    )


@pytest.mark.parametrize(
    ("blocks", "settings"),
    [
        ((3, 1), {}),
        ((0, 2), {"guide": "plain"}),
        ((2, 0), {"recipe": ps.Recipe(steps=200, start="random")}),
    ],
)
def test_seeds_hold_their_topics_position(blocks, settings):
    truth = plant()
    keywords = [truth.words[12 * block : 12 * block + 2] for block in blocks]
    fit = quick(model="seeded", model_options={"keywords": keywords}, **settings).fit(
        truth.corpus()
    )
    order, top = truth.order(fit), np.argsort(-fit.components_)[:, :8]
    assert order[list(blocks)].tolist() == [0, 1]
    assert (top[:2] // 12 == np.array(blocks)[:, None]).mean() > 0.9
