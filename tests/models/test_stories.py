"""Discrete latents, missing covariates, second views, simplex topics and ideal points."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from planted import exact, plant, quick
from pyro.nn import PyroModule
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp, softmax
from torch import nn

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.inference import nuts

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")


def centred(values, *axes):
    for axis in axes:
        values = values - values.mean(axis, keepdims=True)
    return values


def size(found, true):
    return np.sum(found * true) / np.sum(true**2)


def mean_of(fit, site):
    return fit.draws(300, site)[site].mean(0)


def match(true, found):
    return linear_sum_assignment(-np.corrcoef(true, found)[: len(true), len(true) :])[1]


class Unigrams(PyroModule):
    """Each document has one topic, so its posterior and its likelihood have closed forms."""

    def __init__(self, schema):
        super().__init__()
        self.background, self.topics = nn.Buffer(schema.background), parts.Topics(schema)

    def forward(self, batch):
        topics = self.topics()
        sizes = pyro.sample("sizes", dist.Dirichlet(torch.ones(len(topics))))
        with batch.plate:
            z = pyro.sample("z", dist.Categorical(sizes))
            theta = pyro.deterministic("theta", torch.eye(len(topics))[z], event_dim=1)
            words = parts.BagOfWords(self.background + theta @ topics, batch.lengths)
            pyro.sample("words", words, obs=batch.words)


@pytest.fixture(scope="module")
def unigrams():
    rng = np.random.default_rng(0)
    z = rng.choice(3, 400, p=[0.6, 0.3, 0.1])
    phi = softmax(2.5 * (np.arange(30) // 10 == np.arange(3)[:, None]), axis=1)
    corpus = ps.Corpus.from_counts(rng.multinomial(20, phi[z]), None)
    return exact(3, 300, batch_size=200, model=Unigrams).fit(corpus), np.bincount(z)


def test_a_discrete_latent_has_the_posterior_and_the_likelihood_of_its_sum(unigrams, tmp_path):
    fit, _ = unigrams
    fit.save(tmp_path)
    fit, counts = ps.load(tmp_path, model=Unigrams), np.random.default_rng(0).poisson(0.2, (9, 30))
    short = ps.Corpus.from_counts(counts, None)
    sizes = fit.state_.pair.read(fit.schema_.blank(short.counts).batch())[0]["sizes"]["value"]
    phi = softmax(fit.background_ + fit.components_, axis=1)
    joint = np.log(sizes.numpy()) + counts @ np.log(phi).T
    table = fit.latents("z", short)
    assert table["value"].tolist() == [0, 1, 2] * 9
    np.testing.assert_allclose(table["mean"], softmax(joint, axis=1).ravel(), atol=1e-4)
    found = fit.log_likelihood(short, draws=5)["log_likelihood"]
    np.testing.assert_allclose(found, logsumexp(joint, axis=1), rtol=1e-4)
    np.testing.assert_array_equal(fit.transform(short), np.eye(3)[joint.argmax(1)])


@pytest.mark.parametrize("method", ["guide", "nuts"])
def test_the_parent_of_a_discrete_latent_has_its_conjugate_posterior(unigrams, method, monkeypatch):
    fit, counts = unigrams
    monkeypatch.setattr(nuts, "STAGES", ((0.2, 3, False), (0.4, 3, False)))
    monkeypatch.setattr(nuts, "DEPTH", 4)  # short paths mix the sizes, if not the topics
    options = {"method": "nuts", "chains": 1, "warmup": 40} if method == "nuts" else {}
    draws = fit.draws(80 if options else 1000, "sizes", **options)["sizes"]
    draws, truth = draws[:, np.argsort(-draws.mean(0))], stats.dirichlet(1 + counts)
    np.testing.assert_allclose(draws.mean(0), truth.mean(), atol=0.015)
    np.testing.assert_allclose(draws.std(0), np.sqrt(truth.var()), rtol=0.35)


def test_what_cannot_sum_is_refused_with_a_remedy(unigrams):
    fit, corpus = unigrams[0], unigrams[0].corpus_
    with pytest.raises(ps.InputError, match="Set refine_steps=0"):
        exact(3, 1, batch_size=200, model=Unigrams, refine_steps=2).fit(corpus).transform()
    with pytest.raises(ps.InputError, match='guide="amortized"'):
        exact(3, 1, batch_size=200, model=Unigrams, guide="plain").fit(corpus)
    assert fit.simulate().latents["z"].shape == (400,)


def test_clusters_have_their_means_and_their_members():
    cluster, means = np.arange(400) % 4 == 0, 3.5 * np.eye(2, 4)
    truth = plant(shift=means[cluster * 1], length=100)
    fit = exact(4, 500, batch_size=200, model="clusters", model_options={"n_clusters": 2}).fit(
        truth.corpus()
    )
    found = centred(mean_of(fit, "means")[:, truth.order(fit)], 1)
    order = match(means, found)
    assert size(found[order], centred(means, 1)) == pytest.approx(1, abs=0.2)
    belief = fit.latents("cluster")["mean"].to_numpy().reshape(400, 2)[:, order]
    assert np.mean(belief.argmax(1) == cluster) > 0.92


def test_a_missing_covariate_is_inferred_from_the_words(tmp_path):
    rng, shift = np.random.default_rng(0), np.array([1.5, -1.5, 0, 0])
    is_left, is_hidden = rng.random(500) < 0.3, rng.random(500) < 0.5
    truth = plant(500, shift=np.where(is_left, 1, -1)[:, None] * shift)
    corpus = truth.corpus(party=np.where(is_hidden, None, np.where(is_left, "left", "right")))
    exact(4, 300, batch_size=200, prevalence="party", missing_covariates="latent").fit(corpus).save(
        tmp_path
    )
    fit = ps.load(tmp_path)
    left, right = mean_of(fit, "prevalence.party")[:, truth.order(fit)]
    assert size(left - right, 2 * shift) == pytest.approx(1, abs=0.2)
    belief = fit.latents("missing.party", corpus).query("value == 'left'")["mean"].to_numpy()
    assert np.isnan(belief[~is_hidden]).all()
    assert np.mean((belief > 0.5)[is_hidden] == is_left[is_hidden]) > 0.88
    np.testing.assert_allclose(fit.transform(corpus[:7]), fit.transform(corpus)[:7], atol=1e-4)


def test_latent_cannot_be_chosen_after_the_fit():
    corpus = plant(40).corpus(x=np.arange(40.0))
    fit = quick(steps=1, prevalence="x").fit(corpus).set_params(missing_covariates="latent")
    with pytest.raises(ps.InputError, match="before the fit"):
        fit.transform(corpus)


class Titled(PyroModule):
    def __init__(self, schema):
        super().__init__()
        self.background, self.scale = nn.Buffer(schema.background), nn.Buffer(schema.prior_scale)
        self.topics, self.title = parts.Topics(schema), schema.words("title")

    def forward(self, batch):
        topics = self.topics()
        prior = dist.Normal(0.0, 3.0).expand([4, len(self.title.vocabulary)]).to_event(2)
        title_topics = pyro.sample("title_topics", prior, infer={"point": True})
        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            words = parts.BagOfWords(self.background + theta @ topics, batch.lengths)
            pyro.sample("words", words, obs=batch.words)
            counts, known = batch[self.title]
            title = parts.BagOfWords(self.title.background + theta @ title_topics, counts.sum(-1))
            with pyro.poutine.mask(mask=known):
                pyro.sample(self.title.key, title, obs=counts)


def test_a_second_view_has_its_own_topics_and_sharpens_theta(tmp_path):
    truth, words = plant(600, length=15), np.array([a + b + "x" for a in "bcdf" for b in "aeiou"])
    topics = 3.0 * (np.arange(20) // 5 == np.arange(4)[:, None])
    counts = np.random.default_rng(1).multinomial(30, softmax(truth.theta @ topics, axis=1))
    corpus = truth.corpus(title=[None, *(" ".join(words.repeat(row)) for row in counts[1:])])
    exact(4, 300, batch_size=200, model=Titled).fit(corpus).save(tmp_path)
    fit = ps.load(tmp_path, model=Titled)
    order, places = truth.order(fit), pd.Index(fit.model_.title.vocabulary).get_indexer(words)
    found = mean_of(fit, "title_topics")[order][:, places]
    assert size(centred(found, 0, 1), centred(topics, 0, 1)) == pytest.approx(1, abs=0.2)
    with pytest.warns(ps.ScholarWarning, match="no column 'title'"):
        alone = fit.transform(truth.corpus())
    errors = [(t.to_numpy()[:, order] - truth.theta).std() for t in (fit.transform(corpus), alone)]
    assert errors[0] < 0.85 * errors[1]
    titles = fit.simulate(corpus[1:4]).corpus.metadata["title"].str.split()
    assert all(len(title) == 30 and set(title) <= set(words) for title in titles)


def test_lda_has_its_topics_and_its_shares():
    rng = np.random.default_rng(0)
    phi, theta = rng.dirichlet([0.1] * 80, 4), rng.dirichlet([0.1] * 4, 400)
    counts = rng.multinomial(60, theta @ phi)
    phi, counts = phi[:, counts.any(0)], counts[:, counts.any(0)]
    fit = exact(4, 250, batch_size=200, model="lda").fit(ps.Corpus.from_counts(counts, None))
    order = match(phi, fit.components_)
    np.testing.assert_allclose(fit.components_[order], phi, atol=0.03)
    found = fit.transform().to_numpy()[:, order]
    assert size(found - 0.25, theta - 0.25) == pytest.approx(1, abs=0.12)


def test_ideal_points_have_their_order_and_their_size():
    rng, author = np.random.default_rng(0), np.arange(400) % 20
    position, slant = stats.zscore(rng.normal(size=20)), rng.normal(0, 0.5, (4, 60))
    truth = plant(wording=lambda theta: (position[author, None] * theta) @ slant)
    fit = exact(4, 250, batch_size=200, model="ideal_points").fit(truth.corpus(author=author))
    assert abs(size(mean_of(fit, "position")[:20], position)) > 0.93
    assert mean_of(fit, "spread") == pytest.approx(0.5, rel=0.25)
