"""The default guide: its plan, its formulas, and its hooks."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from planted import exact, plant, quick
from scipy import stats

import pyro_scholar as ps
from pyro_scholar.fitting.build import build
from pyro_scholar.guides.amortized import Amortized, Head
from pyro_scholar.models.unsupervised import Unsupervised
from pyro_scholar.variational import Encoding

CORPUS = plant(24).corpus(y=range(24), team=list("abc") * 8, year=range(2000, 2024))
POOLED = {"prevalence": "team + rw(year)", "content": "(1|team)"}


class Mixed(Unsupervised):
    def __init__(self, schema):
        super().__init__(schema)
        self.y = schema.outcome("y", "real")

    def forward(self, batch):
        topics = pyro.sample("topics", dist.Normal(0.0, self.topic_scale).to_event(2))
        with batch.plate:
            kind = pyro.sample("kind", dist.Bernoulli(0.5))
            strength = pyro.sample("strength", dist.Uniform(0.5, 2.0))
            r = pyro.sample("r", dist.Normal(kind[:, None], self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + strength[:, None] * theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            u = pyro.sample("u", dist.Normal(0.0, 1.0))
            y, known = batch[self.y]
            with pyro.poutine.mask(mask=known):
                pyro.sample(self.y.key, dist.Normal(u, 1.0), obs=y)


@pytest.mark.parametrize(
    "settings, kinds",
    [
        ({}, "point diagonal"),
        (POOLED | {"recipe": "fast"}, "point normal normal walk normal pooled diagonal"),
        (POOLED, "point correlated correlated correlated correlated pooled logits"),
        ({"model": Mixed}, "point sum independent logits covariance"),
        ({"model": Mixed, "guide": "low_rank"}, "point sum diagonal diagonal covariance"),
    ],
)
def test_the_plan_names_each_posterior_and_all_weights_are_built_at_once(settings, kinds):
    state, data = build(ps.Scholar(4, **settings), CORPUS)
    guide = type(state.guide)(state.model, state.schema)
    assert " ".join(choice.kind for choice in guide.plan.values()) == kinds
    rows = [line.split() for line in str(guide.plan).splitlines()[1:]]
    assert [(row[0], row[3]) for row in rows] == list(zip(guide.plan, kinds.split(), strict=True))
    built = dict(guide.named_parameters())
    with pyro.get_param_store().scope():
        guide(data.batch())
    assert dict(guide.named_parameters()).keys() == built.keys()


def test_a_fit_writes_nothing_to_the_schema_that_its_model_did_not():
    fit = quick(steps=1, labels={"y": "normal"}).fit(CORPUS)
    assert fit.schema_.tensors.keys() == {"word_counts", "document_counts"}
    assert not fit.schema_.start.any() and fit.components_.any()


def test_the_head_is_the_product_of_the_prior_and_the_evidence():
    head = Head(n_hidden=3, n_scores=1, size=1, follows_topics=True).double()
    lengths = torch.tensor([0.0, 40.0]).double()
    encoding = Encoding(torch.ones(2, 3).double(), torch.ones(2, 1).double(), lengths)
    with torch.no_grad():
        loc, scale = head(encoding, torch.tensor(-1.0), torch.tensor(2.0))
        mean, log_precision = (each[1].item() for each in head.read(encoding))
    grid = np.linspace(-10, 10, 20_001)
    evidence = stats.norm.pdf(grid, mean, (40 * np.exp(log_precision)) ** -0.5)
    weights = stats.norm.pdf(grid, -1, 2) * evidence
    centre = np.average(grid, weights=weights)
    spread = np.sqrt(np.average((grid - centre) ** 2, weights=weights))
    np.testing.assert_allclose(torch.cat([loc, scale], 1), [[-1, 2], [centre, spread]], rtol=1e-5)


def test_a_latent_of_some_runs_only_is_refused():
    class Sometimes(Unsupervised):
        def forward(self, batch):
            if batch.progress < 1:
                pyro.sample("early", dist.Normal(0.0, 1.0))
            super().forward(batch)

    with pytest.raises(ps.InputError, match="'early' in some runs only"):
        quick(model=Sometimes).fit(CORPUS)


def test_a_subclass_is_given_the_posterior_that_it_declares():
    class Halved(Amortized):
        def document_posterior(self, key, prior):
            posterior = super().document_posterior(key, prior)
            normal = dist.Normal(posterior.base_dist.loc, posterior.base_dist.scale / 2)
            return normal.to_event(posterior.reinterpreted_batch_ndims)

    with pytest.raises(ps.InputError, match="diagonal = True"):
        exact(steps=1, guide=Halved).fit(CORPUS)
    Halved.diagonal = True
    assert exact(steps=1, guide=Halved).fit(CORPUS).guide_.plan["r"].kind == "diagonal"
