"""The likelihood, the ELBO and the training loop, against closed forms."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from planted import plant, quick
from pyro.infer import Trace_ELBO
from scipy import sparse, stats
from scipy.special import gammaln, log_softmax, softmax

import pyro_scholar as ps
from pyro_scholar.analysis.fitted import scorers, to_score
from pyro_scholar.analysis.likelihood import elbo
from pyro_scholar.analysis.metrics import predictive_measures
from pyro_scholar.core.noise import fixed_draw
from pyro_scholar.data.text.counts import SparseCounts
from pyro_scholar.inference.pair import isolated
from pyro_scholar.models.scholar import Scholar
from pyro_scholar.parts import BagOfWords

COUNTS = np.array([[3, 0, 1, 0, 2], [0, 0, 0, 0, 0], [0, 7, 0, 0, 0], [1, 1, 1, 1, 1]])


@pytest.mark.parametrize("spread", [1, 200])
def test_the_likelihood_is_a_multinomials_without_its_coefficient(spread):
    logits = spread * np.random.default_rng(0).normal(size=COUNTS.shape)
    counts = SparseCounts.from_scipy(sparse.csr_matrix(COUNTS))
    expected = (COUNTS * log_softmax(logits, axis=1)).sum(1)
    if spread == 1:
        coefficient = gammaln(COUNTS.sum(1) + 1) - gammaln(COUNTS + 1).sum(1)
        each = [
            stats.multinomial.logpmf(c, c.sum(), softmax(x))
            for c, x in zip(COUNTS, logits, strict=True)
        ]
        np.testing.assert_allclose(expected + coefficient, each, atol=1e-9)
    for observed in (counts.to_observation(), counts.to_dense()):
        x = torch.tensor(logits, dtype=torch.float32, requires_grad=True)
        log_prob = BagOfWords(x).log_prob(observed)
        np.testing.assert_allclose(log_prob.detach(), expected, rtol=1e-5, atol=1e-5)
        (log_prob * torch.arange(1.0, 5)).sum().backward()
        gradient = COUNTS - COUNTS.sum(1, keepdims=True) * softmax(logits, axis=1)
        np.testing.assert_allclose(x.grad, gradient * np.arange(1, 5)[:, None], atol=1e-4)


def test_the_sparse_product_matches_the_dense_one():
    counts = SparseCounts.from_scipy(sparse.csr_matrix(COUNTS))
    weights = torch.linspace(-1, 1, 15).reshape(5, 3).requires_grad_()
    results = [counts @ weights, counts.to_dense() @ weights]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(r.square().sum(), weights) for r in results))


def test_the_prior_is_the_laplace_approximation_to_a_dirichlet():
    schema = quick(5, steps=1).fit(plant(20).corpus()).schema_
    alpha = np.full(5, schema.recipe.alpha)
    variance = (1 - 2 / 5) / alpha + (1 / alpha).sum() / 25
    np.testing.assert_allclose(schema.prior_scale**2, variance, rtol=1e-6)


@pytest.mark.parametrize("recipe", [ps.Recipe(steps=40), ps.Recipe.paper(steps=40)])
def test_the_elbo_agrees_with_quadrature(recipe):
    truth = plant(30, n_topics=2, length=12)
    fit = quick(2, recipe=recipe).fit(truth.corpus())
    data = to_score(fit, None).data
    (scorer,) = scorers(fit, data)
    posterior = scorer.pair.read(scorer.batch)[1]["r"]["fn"]
    mean, sd = posterior.mean.numpy(), posterior.stddev.numpy()
    prior_sd = fit.schema_.prior_scale.numpy()
    kl = (np.log(prior_sd / sd) + (sd**2 + mean**2) / (2 * prior_sd**2) - 0.5).sum(1)
    # With two topics, theta depends on r[0] - r[1] alone.
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    gap = (mean[:, 0] - mean[:, 1])[:, None] + np.hypot(*sd.T)[:, None] * nodes
    theta = softmax(np.stack([gap, 0 * gap], -1), axis=-1)
    words = log_softmax(fit.background_ + theta @ fit.components_, axis=-1)
    expected = (truth.counts[:, None] * words).sum(-1) @ weights / weights.sum() - kl
    np.testing.assert_allclose(elbo(fit, data, 600), expected, atol=0.25)

    # What SVI minimises is the same, with the topics' prior.
    topics = stats.norm.logpdf(fit.components_, 0, fit.schema_.topic_scale).sum()
    with isolated():
        loss = Trace_ELBO(num_particles=300, vectorize_particles=True, max_plate_nesting=1).loss(
            fit.model_, fit.guide_, scorer.batch
        )
    assert -loss == pytest.approx(expected.sum() + topics, abs=2.5)
    bound = np.exp(-expected.sum() / truth.counts.sum())
    assert predictive_measures(fit, to_score(fit, None))["perplexity_bound"] == pytest.approx(
        bound, rel=0.04
    )


def gradients(fit, batch):
    weights = [*fit.model_.parameters(), *fit.guide_.parameters()]
    with isolated(), fixed_draw(0):
        loss = Trace_ELBO().differentiable_loss(fit.model_, fit.guide_, batch)
    return torch.cat([gradient.flatten() for gradient in torch.autograd.grad(loss, weights)])


def test_minibatch_gradients_average_to_the_full_batchs():
    corpus = plant(24).corpus(y=[0.5, None, 2.5] * 8, side=["a", "b"] * 12)
    fit = quick(steps=5, labels={"y": "normal"}, content="side").fit(corpus)
    data = fit.schema_.encode(corpus, corpus.counts, observe=True)
    whole = gradients(fit, data.batch())
    parts = [gradients(fit, data.batch(rows)) for rows in np.arange(24).reshape(4, 6)]
    assert (parts[0] - whole).abs().max() > 1
    torch.testing.assert_close(torch.stack(parts).mean(0), whole, rtol=1e-3, atol=2e-2)


def test_the_history_has_each_term_apart():
    fit = quick(steps=40, labels="y").fit(plant(100).corpus(y=[0, 1] * 50))
    history = fit.history_
    assert list(history) == ["loss", "topics", "r", "words", "label.y"] and len(history) == 40
    np.testing.assert_allclose(history["loss"], history.drop(columns="loss").sum(axis=1))
    assert 3 < history["words"].iloc[-1] < np.log(len(fit.vocabulary_))


def test_the_progress_bar_shows_the_time_left(capsys):
    quick(steps=3, verbose=True).fit(plant(20).corpus())
    out, err = capsys.readouterr()
    assert not out and "3/3 [00:0" in err and "<00:00" in err


def test_a_loss_that_is_not_finite_stops_the_fit():
    class Unstable(Scholar):
        def forward(self, batch):
            super().forward(batch)
            scale = torch.tensor(-1.0 if 0.5 <= batch.progress < 1 else 1.0)
            pyro.sample("noise", dist.Normal(0.0, scale), obs=torch.tensor(0.0))

    estimator = quick(steps=10, model=Unstable)
    with pytest.raises(ps.TrainingError, match=r"step 5, at the sites 'noise'\. Lower"):
        estimator.fit(plant(20).corpus())
    assert not hasattr(estimator, "components_")


def test_refining_raises_the_elbo_and_leaves_the_weights_alone():
    corpus = plant(60).corpus()
    fit = quick(steps=20).fit(corpus)
    data, topics = to_score(fit, None).data, fit.components_
    before = elbo(fit, data, 20)
    after = elbo(fit.set_params(refine_steps=30), data, 20)
    assert after.mean() > before.mean() + 0.5
    np.testing.assert_array_equal(fit.components_, topics)
    np.testing.assert_allclose(fit.transform(corpus[7:8]), fit.transform(corpus)[7:8], atol=1e-4)
