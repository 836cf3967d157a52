"""The sampler of small global latents, against posteriors on a grid and in closed form.

The topics are fixed and true, so it needs no training: it has to find its way from the start.
"""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from planted import plant, quick
from pyro.nn import PyroModule
from pyro.ops.stats import effective_sample_size
from scipy.linalg import helmert
from scipy.special import softmax
from scipy.stats import norm
from torch import nn

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.fitting.build import build
from pyro_scholar.inference.diagnostics import diagnose, effective_size
from pyro_scholar.inference.reduced import sampler
from pyro_scholar.inference.reduced.split import find_sampled, follow_to_documents

GROUPS, EACH, SCALE = 6, 12, 0.7
RNG = np.random.default_rng(0)
GROUP = np.arange(GROUPS * EACH) % GROUPS
LOGITS = RNG.normal(0, 0.4, (GROUPS, 3))[GROUP] + RNG.normal(0, SCALE, (len(GROUP), 3))
TOPICS = 3.0 * (np.arange(30) // 10 == np.arange(3)[:, None])
# So many words all but show each document's logits.
COUNTS = RNG.multinomial(3000, softmax(softmax(LOGITS, 1) @ TOPICS, 1))
CORPUS = ps.Corpus.from_counts(COUNTS, None, {"group": [f"g{group}" for group in GROUP]})


class Pooled(PyroModule):
    """One model, written in several ways."""

    def __init__(self, schema, way="centred"):
        super().__init__()
        self.group, self.way = schema.category("group"), way
        self.topics = nn.Buffer(torch.tensor(TOPICS).float()[:, list(map(int, schema.vocabulary))])

    def means(self):
        spread = pyro.sample("spread", dist.HalfNormal(1.0))
        zeros = torch.zeros(GROUPS, 3)
        if self.way == "centred":
            return pyro.sample("means", dist.Normal(zeros, spread).to_event(2))
        if self.way == "multivariate":
            prior = dist.MultivariateNormal(zeros.T, spread**2 * torch.eye(GROUPS))
            return pyro.sample("means", prior.to_event(1)).T
        return spread * pyro.sample("noise", dist.Normal(zeros, 1.0).to_event(2))

    def forward(self, batch):
        topics = pyro.deterministic("topics", self.topics)
        mean = self.means()[batch[self.group]]
        with batch.plate:
            if self.way == "whitened":
                r = mean + SCALE * pyro.sample("e", dist.Normal(torch.zeros(3), 1.0).to_event(1))
            else:
                r = pyro.sample("r", dist.Normal(mean, SCALE).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            pyro.sample("words", parts.BagOfWords(theta @ topics, batch.lengths), obs=batch.words)


def started(corpus=CORPUS, **settings):
    state, data = build(ps.Scholar(3, recipe="exact", **settings), corpus)
    state.pair.modules.eval()
    return state.pair, data


@pytest.fixture
def briefly(monkeypatch):
    monkeypatch.setattr(sampler, "MOST_DRAWS", sampler.FEWEST_DRAWS)


@pytest.mark.parametrize("way", ["centred", "multivariate", "whitened"])
def test_a_learned_scale_has_the_grids_posterior_however_it_is_written(way, briefly):
    contrasts = LOGITS.reshape(EACH, GROUPS, 3).mean(0) @ helmert(3).T
    grid = np.linspace(0.002, 3, 1500)
    widths = np.sqrt(grid**2 + SCALE**2 / EACH)
    mass = softmax(norm.logpdf(grid) + norm.logpdf(contrasts.reshape(-1, 1), 0, widths).sum(0))
    expected = np.interp([0.1, 0.5, 0.9], mass.cumsum(), grid)

    sampled = sampler.sample_posterior(*started(model=Pooled, model_options={"way": way}), 500, 0)
    assert not sampled.problem
    found = np.quantile(sampled.draws["spread"], [0.1, 0.5, 0.9])
    assert np.allclose(found, expected, atol=0.15 * np.ptp(expected))


def test_documents_that_vary_more_than_the_model_says_make_no_spread(briefly):
    logits = np.random.default_rng(1).normal(0, 2 * SCALE, (600, 3))
    counts = RNG.multinomial(3000, softmax(softmax(logits, 1) @ TOPICS, 1))
    corpus = ps.Corpus.from_counts(counts, None, {"group": list("abcdef") * 100})
    sampled = sampler.sample_posterior(*started(corpus, model=Pooled), 500, 0)
    assert sampled.diagnostics["dispersion"] == pytest.approx(4, rel=0.2)
    # Taken at its word, the model would find a spread of SCALE x sqrt(3 / 100) = 0.12.
    assert np.quantile(sampled.draws["spread"], 0.025) < 0.02


def split_of(corpus, **settings):
    pair, data = started(corpus, **settings)
    with pair.isolated():
        split = find_sampled(pair, data.batch([0, 1]))
        follow_to_documents(split, data, split.flatten(pair.read(data.batch([0, 1]))[0]))
    return split


def test_what_is_tied_to_the_words_is_held_and_documents_of_a_group_share_a_row():
    split = split_of(CORPUS, model="hierarchical", model_options={"groups": "group"})
    sites = {"prevalence.mean", "stretch", "prevalence.group.spread", "prevalence.group"}
    assert set(split.shapes) == sites
    assert list(split.story.inputs) == [("r", "loc"), ("r", "scale")]
    assert len(split.first_of) == GROUPS and not len(split.direct)


def test_only_a_labels_weights_for_theta_are_read_directly():
    corpus = plant(60, 3).corpus(y=RNG.poisson(3, 60), team=list("abc") * 20)
    split = split_of(corpus, labels={"y": "poisson"}, label_covariates="(1|team)")
    places = split.by_site(torch.arange(sum(split.sizes)))
    assert split.direct.tolist() == places["label.y.weights"].tolist()


class TwoPeaks(Pooled):
    def means(self):
        side = pyro.sample("side", dist.Normal(0.0, 1.0), infer={"start": torch.tensor(0.0)})
        pyro.sample("square", dist.Normal(side**2, 0.05), obs=torch.tensor(1.0))
        return torch.zeros(GROUPS, 3)


def test_a_posterior_that_cannot_be_sampled_has_no_interval(monkeypatch, tmp_path):
    model, problem = TwoPeaks, "did not mix at 'side'"
    monkeypatch.setattr("pyro_scholar.fitting.finishing.FEWEST_STEPS", 1)
    monkeypatch.setattr(sampler, "MAX_GRADIENTS", 0)
    with pytest.warns(ps.ScholarWarning, match=f"no intervals, since .*{problem}"):
        ps.Scholar(3, model=model, recipe={"steps": 1}, verbose=False).fit(CORPUS).save(tmp_path)
    fit = ps.load(tmp_path, model=model)
    with pytest.warns(ps.ScholarWarning, match=problem):
        table = fit.posterior_summary()
    assert table["mean"].notna().all() and table[["sd", "lower", "upper"]].isna().all(axis=None)
    with pytest.raises(ps.InputError, match=problem):
        fit.draws()


class Sticks(PyroModule):
    """Each topic takes nearly all that the ones before it leave, so the last are switched off."""

    def __init__(self, schema):
        super().__init__()
        self.background, self.topics = nn.Buffer(schema.background), parts.Topics(schema)

    def forward(self, batch):
        topics = self.topics()
        with batch.plate:
            prior = dist.Normal(torch.tensor([0.0, 9.0, 9.0]), 1.0).to_event(1)
            theta = torch.distributions.StickBreakingTransform()(pyro.sample("breaks", prior))
            eta = self.background + pyro.deterministic("theta", theta, event_dim=1) @ topics
            pyro.sample("words", parts.BagOfWords(eta, batch.lengths), obs=batch.words)


def test_topics_that_the_prior_switches_off_are_no_fault():
    verdict = quick(4, 100, model=Sticks).fit(plant(200, 2).corpus()).verdict_
    assert verdict.dead_topics == verdict.pruned_topics == [2, 3]
    assert "switched off these topics: 2, 3" in str(verdict) and "fewer" not in str(verdict)


def test_the_effective_size_is_pyros_and_that_of_an_autoregression():
    draws = RNG.normal(size=(4, 20_000, 2))
    for step in range(1, draws.shape[1]):
        draws[:, step] += 0.8 * draws[:, step - 1]
    assert diagnose(draws)[1] == pytest.approx(80_000 * (1 - 0.8) / (1 + 0.8), rel=0.1)
    short = torch.tensor(draws[:, :300])
    assert np.allclose(effective_size(short), effective_sample_size(short), rtol=0.05)
