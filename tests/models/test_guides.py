"""Every model goes with every guide that can follow it, and a pair is ordinary Pyro."""

import itertools

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.analysis.fitted import scorers, to_score
from pyro_scholar.analysis.metrics import predictive_measures
from pyro_scholar.fitting import definitions
from pyro_scholar.inference.pair import isolated
from pyro_scholar.variational.posteriors import WalkPosterior

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")

TRUTH, RNG = plant(size=40), np.random.default_rng(0)
CORPUS = TRUTH.corpus(
    y=["no", "yes"] * 20,
    party=RNG.choice(["left", "right"], 40),
    speaker=[*RNG.choice(list("abc"), 39), "unseen"],
    year=[*RNG.choice([1990, 1991, 2000], 39), 2005],
).with_embeddings(RNG.normal(size=(40, 6)))
SETTINGS = {
    "scholar": {"labels": "y", "prevalence": "(1|speaker) + rw(year)", "content": "(year|speaker)"},
    "labels": {"labels": "y"},
    "covariates": {"prevalence": "party", "content": "party"},
    "interactions": {"interactions": "party"},
    "hierarchical": {"model_options": {"groups": ["party", "speaker"]}, "labels": "y"},
    "dynamic": {"model_options": {"time": "year"}, "labels": "y"},
    "correlated": {"prevalence": "rw(year)"},
    "seeded": {"model_options": {"keywords": {"first": ["w030", "w031"]}}},
    "ideal_points": {"model_options": {"author": "speaker"}},
    "embeddings": {"word_vectors": dict(zip(TRUTH.words, RNG.normal(size=(60, 5)), strict=True))},
}
# With those settings, these have no latent but `topics` and `r`.
PLAIN = {"unsupervised", "labels", "sparse", "nvdm", "prodlda", "sage", "seeded"}


# The ladder's rungs are the default model with fewer settings, which test_models.py shows.
LADDER = {"unsupervised", "labels", "covariates", "interactions", "sparse"}
MODELS = [name for name in definitions.builtin_names("model") if name not in LADDER]
# Between them, these have every kind of latent and of topic that a guide must follow.
VARIED = ["scholar", "clusters", "correlated", "dirichlet", "lda", "nvdm"]
PAIRS = [
    *itertools.product(definitions.builtin_names("model"), ["amortized", "plain"], ["fast"]),
    *itertools.product(VARIED, ["low_rank", "contextual"], ["fast"]),
    *itertools.product(MODELS, ["amortized"], ["exact"]),
    *itertools.product(["correlated"], ["low_rank", "contextual"], ["exact"]),
    ("seeded", "plain", "exact"),
]


@pytest.mark.parametrize("model, guide, recipe", PAIRS)
def test_a_pair_trains_saves_reloads_and_scores(model, guide, recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("pyro_scholar.analysis.fitted.MANY_DRAWS", 4)  # saving predicts any label
    fit = quick(steps=3, model=model, guide=guide, **SETTINGS.get(model, {}))
    fit.recipe = ps.Recipe.exact(steps=3) if recipe == "exact" else fit.recipe
    train, new = CORPUS[:37], CORPUS[37:]
    if guide == "plain" and model not in PLAIN:
        with pytest.raises(ps.InputError, match=r'does not sample .* guide="amortized"'):
            fit.fit(train)
        return
    fit.fit(train).save(tmp_path)
    loaded, results = ps.load(tmp_path), []
    is_refined = model in VARIED and model != "clusters"  # a sum cannot be refined
    for steps in (0, 2) if is_refined else (0,):
        fit.refine_steps = loaded.refine_steps = steps
        theta = fit.transform(new).to_numpy()
        np.testing.assert_allclose(theta.sum(1), 1, rtol=1e-5)
        np.testing.assert_array_equal(loaded.transform(new), theta)
        np.testing.assert_allclose(loaded.transform(new[2:]), theta[2:], atol=1e-4)
        results.append(theta)
    assert len(np.unique(results, axis=0)) == len(results)
    np.testing.assert_array_equal(loaded.components_, fit.components_)
    (scorer,) = scorers(loaded, to_score(loaded, new).data)
    for traces in scorer.pair.read(scorer.batch, draw=0):
        assert all(s["fn"].log_prob(s["value"]).isfinite().all() for s in traces.values())


def test_the_plain_guide_finds_the_topics():
    truth = plant()
    fit = quick(guide="plain").fit(truth.corpus())
    theta = fit.transform(truth.corpus()).to_numpy()[:, truth.order(fit)]
    assert np.corrcoef(theta.ravel(), truth.theta.ravel())[0, 1] > 0.85


def test_a_covariance_holds_the_direction_that_words_cannot_see():
    """Adding a number to all of r changes nothing, so its dimensions rise and fall together."""
    corpus = plant(length=300).corpus()
    recipe = ps.Recipe(steps=300, batch_size=64, hidden_size=32, kl_weight=1.0, word_dropout=0.0)
    diagonal = quick(recipe=recipe).fit(corpus)
    fit = quick(recipe=recipe, guide="low_rank", guide_options={"rank": 1}).fit(corpus)
    own, other = (predictive_measures(each, to_score(each, None)) for each in (fit, diagonal))
    assert own["perplexity_bound"] < other["perplexity_bound"]
    (scorer,) = scorers(fit, to_score(fit, corpus).data)
    posterior = scorer.pair.read(scorer.batch)[1]["r"]["fn"]
    assert posterior.cov_factor.shape == (400, 4, 1)
    scale = posterior.stddev
    correlation = (posterior.covariance_matrix / scale[:, None] / scale[:, :, None]).mean(0)
    assert correlation.min() > 0.2


def test_the_contextual_guide_reads_its_embeddings():
    """The embeddings tell what the few words that the encoder is left with cannot."""
    truth = plant(length=30)
    corpus = truth.corpus().with_embeddings(truth.theta - 0.25)
    recipe = ps.Recipe(steps=250, batch_size=64, hidden_size=32, word_dropout=0.9)
    fit = quick(recipe=recipe, guide="contextual").fit(corpus)
    scores = []
    for vectors in (truth.theta, truth.theta[::-1]):
        theta = fit.transform(truth.corpus().with_embeddings(vectors - 0.25)).to_numpy()
        scores.append(np.corrcoef(theta[:, truth.order(fit)].ravel(), truth.theta.ravel())[0, 1])
    assert scores[0] > max(0.9, scores[1] + 0.1)
    with pytest.raises(ps.InputError, match="embedding"):
        fit.transform(truth.corpus())


@pytest.mark.parametrize(
    ("guide", "options", "message"),
    [
        ("low_rank", {"rank": 0}, "rank="),
        ("contextual", {"embeddings": np.ones((40, 2))}, "with_embeddings"),
        ("contextual", {"embeddings": "party"}, "with_embeddings"),
    ],
)
def test_a_bad_option_is_named(guide, options, message):
    with pytest.raises(ps.InputError, match=message):
        quick(guide=guide, guide_options=options).fit(CORPUS)


def test_a_walks_posterior_can_equal_its_prior():
    gaps = torch.tensor([0.0, 0.1, 0.6, 0.05, 0.25])
    prior = parts.RandomWalk(torch.tensor(0.7), gaps, [3])
    start = torch.arange(15.0).reshape(5, 3)
    posterior = WalkPosterior(prior, start)
    with isolated(), torch.no_grad():
        shifted = posterior(prior)
        torch.testing.assert_close(
            shifted.transforms[0](shifted.base_dist.mean), start, atol=1e-4, rtol=0
        )
        posterior.loc.zero_()
        posterior.log_share.zero_()
        draws = prior.sample([6])
        found = posterior(prior).log_prob(draws)
    times = 1 + gaps.cumsum(0)
    exact = dist.MultivariateNormal(torch.zeros(5), 0.49 * torch.minimum(times[:, None], times))
    torch.testing.assert_close(found, exact.log_prob(draws.mT).sum(-1), atol=1e-3, rtol=0)
