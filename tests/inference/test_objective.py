"""The objective: each site's weight, in the model and the guide alike, and the fit's own list."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from planted import plant, quick
from pyro import poutine
from pyro.nn import PyroModule
from torch import nn

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.guides.plain import Plain
from pyro_scholar.models.unsupervised import Unsupervised

TRUTH = plant(60)
CORPUS = TRUTH.corpus(y=["no", "yes"] * 30, side=["a", "b", "c"] * 20)


class Unseen(Unsupervised):
    """A latent that no data inform, so that its posterior is its prior."""

    def __init__(self, schema, scale=None):
        super().__init__(schema)
        self.weight, self.scale = parts.PriorWeight(schema), scale

    def forward(self, batch):
        with poutine.scale(scale=self.scale) if self.scale else self.weight(batch):
            pyro.sample("free", dist.Normal(0.0, 1.0).expand([200]).to_event(1))
        super().forward(batch)


class ByHand(Plain):
    def __init__(self, model, schema, weighs=False):
        super().__init__(model, schema)
        self.log_scale = nn.Parameter(torch.zeros(200))
        self.weight = parts.PriorWeight(schema) if weighs else lambda batch: poutine.scale(scale=1)

    def forward(self, batch):
        with self.weight(batch):
            pyro.sample("free", dist.Normal(0.0, self.log_scale.exp()).to_event(1))
        super().forward(batch)


@pytest.mark.parametrize("weighs", [False, True])
def test_a_hand_written_guide_gets_the_models_weight_once(weighs):
    fit = quick(steps=80, model=Unseen, guide=ByHand, guide_options={"weighs": weighs}).fit(CORPUS)
    assert fit.guide_.log_scale.exp().mean().item() == pytest.approx(1, abs=0.06)


def test_a_scale_in_the_model_alone_is_refused():
    settings = {"model": Unseen, "model_options": {"scale": 0.3}}
    with pytest.raises(ps.InputError, match="scale or mask 'free' differently"):
        quick(guide=ByHand, **settings).fit(CORPUS)
    terms = quick(steps=1, **settings).fit(CORPUS).objective_.set_index("term")
    assert terms.loc["free"].tolist() == ["latent", 0.3, "poutine.scale"]


def test_a_fit_lists_its_objective(tmp_path):
    fit = quick(steps=1, labels="y", prevalence="side").fit(CORPUS)
    terms = fit.objective_
    assert terms[terms["kind"] != "decay"].to_numpy().tolist() == [
        ["topics", "latent", 1, ""],
        ["prevalence.side", "latent", 0.3, "kl_weight"],
        ["r", "latent", 0.3, "kl_weight"],
        ["words", "observed", 1, ""],
        ["label.y", "observed", pytest.approx(TRUTH.counts.sum() / 60), "label_share"],
        ["guide.encoder.word_dropout", "dropout", 0.4, "word_dropout"],
    ]
    decayed = terms[terms["kind"] == "decay"].set_index("term")["weight"]
    assert decayed["model.labels.labels.0.first.weight"] == 900 / 560
    assert not any("bias" in name or "free" in name for name in decayed.index)
    fit.save(tmp_path)
    assert ps.load(tmp_path).objective_.equals(terms)


def test_the_papers_objective_is_the_elbo_with_dropout_and_batch_norm():
    terms = quick(recipe=ps.Recipe.paper(steps=1), labels="y").fit(CORPUS).objective_
    departures = terms[terms["setting"] != ""].to_numpy().tolist()
    assert departures == [
        ["model.dropout", "dropout", 0.2, "dropout"],
        ["words", "annealing", 0.75, "anneal_logits"],
        ["guide.heads.site r.layers.0", "dropout", 0.2, "dropout"],
        ["guide.heads.site r.layers.2", "batch norm", 1, "batch_norm"],
    ]


def test_another_bound_is_listed():
    recipe = ps.Recipe.exact(steps=1, elbo="RenyiELBO", particles=2)
    terms = quick(recipe=recipe).fit(CORPUS).objective_
    assert terms["kind"].tolist() == ["latent", "latent", "observed", "bound"]


@pytest.mark.parametrize(
    "recipe, idle",
    [
        (ps.Recipe.exact(steps=1, batch_norm=True), "batch_norm"),
        (ps.Recipe.paper(steps=1, label_regressions=True), "label_regressions"),
        (ps.Recipe.paper(steps=1, label_scale=1.0), "label_network"),
        (ps.Recipe(steps=1, optimizer="Adagrad", betas=(0.5, 0.9)), "betas"),
    ],
)
def test_no_setting_switches_another_off_without_a_word(recipe, idle):
    with pytest.warns(ps.ScholarWarning, match=f"{idle} does nothing"):
        quick(recipe=recipe).fit(CORPUS)


def test_label_regressions_carry_what_no_topic_says():
    rng = np.random.default_rng(0)
    truth, y = plant(600, spare=40), rng.integers(2, size=600)
    truth.counts[np.arange(600), rng.integers(48, 68, 600) + 20 * y] += 8
    corpus, accuracy = truth.corpus(y=y), {}
    for wanted in (True, False):
        recipe = ps.Recipe(steps=100, hidden_size=32, label_regressions=wanted, calibrate=False)
        fit = quick(labels="y", recipe=recipe).fit(corpus[:450])
        assert (fit.guide_.encoder.extras.regressions is not None) == wanted
        accuracy[wanted] = fit.evaluate(corpus[450:])["y.accuracy"]
    assert accuracy[True] > 0.8 > 0.7 > accuracy[False]


def hinted(site, **infer):
    class Hinted(Unsupervised):
        def forward(self, batch):
            with poutine.infer_config(config_fn=lambda s: infer if s["name"] == site else {}):
                pyro.sample("extra", dist.Normal(0.0, 1.0))
                super().forward(batch)

    return Hinted


def test_a_mistyped_hint_is_refused():
    with pytest.raises(ps.InputError, match=r"unknown hint 'pointt'.*Did you mean 'point'"):
        quick(model=hinted("extra", pointt=True)).fit(CORPUS)
    with pytest.raises(ps.InputError, match="must be True or False"):
        quick(model=hinted("extra", point="no")).fit(CORPUS)


@pytest.mark.parametrize(
    ("site", "infer", "message"),
    [
        ("extra", {"colour": 1}, "unknown hint 'colour'"),
        ("extra", {"zero_below": 0.1}, "'zero_below' does nothing"),
        ("r", {"spread": "extra"}, "'spread' does nothing"),
        ("r", {"enumerate": "parallel"}, "unknown hint 'enumerate'"),
    ],
)
def test_no_hint_is_ignored_without_a_word(site, infer, message):
    with pytest.warns(ps.ScholarWarning, match=message):
        quick(steps=1, model=hinted(site, **infer)).fit(CORPUS)


def test_a_start_for_no_site_is_named():
    class Started(Unsupervised, PyroModule):
        def start_from(self, topics):
            return {"topics": topics, "topic": topics}

    with pytest.warns(ps.ScholarWarning, match="start for 'topic', which is not a site"):
        quick(steps=1, model=Started).fit(CORPUS)


def test_simulating_from_the_prior_trains_nothing(monkeypatch):
    monkeypatch.setattr(pyro.infer.SVI, "step", None)
    estimator = quick(labels="y")
    assert len(estimator.simulate(CORPUS, n_documents=5).corpus) == 5
    assert not hasattr(estimator, "model_")
