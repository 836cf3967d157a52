"""The exact recipe, against posteriors that are known in closed form or were planted."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from planted import plant, quick
from pyro.infer import RenyiELBO, Trace_ELBO, TraceMeanField_ELBO
from pyro.infer.autoguide import AutoMultivariateNormal, AutoNormal
from pyro.nn import PyroModule
from torch import nn

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.fitting.build import build
from pyro_scholar.inference.feed import Feed
from pyro_scholar.inference.loop import optimise

SIZE, RNG = 100, np.random.default_rng(0)
X = RNG.normal(size=SIZE)
X = (X - X.mean()) / X.std()
Y = 0.6 * X + RNG.normal(0, 0.8, SIZE)
Y = (Y - Y.mean()) / Y.std()
CORPUS = plant(SIZE, 2, 2, 1, 10).corpus(x=X, y=Y)
TIGHT, FRAILTY, NOISE = 0.1, 0.6, 0.5

DESIGN = np.stack([np.ones(SIZE), X + 2], 1)
COVARIANCE = np.linalg.inv(DESIGN.T @ DESIGN / (FRAILTY**2 + NOISE**2) + np.diag([1, TIGHT**-2]))
MEAN, SD = COVARIANCE @ DESIGN.T @ Y / (FRAILTY**2 + NOISE**2), np.sqrt(np.diag(COVARIANCE))


class Line(PyroModule):
    """y = a + b (x + 2) + u + noise. So a and b are correlated, and b's prior matters."""

    def __init__(self, schema, as_factor=False):
        super().__init__()
        self.x, self.y = schema.number("x"), schema.outcome("y", "real")
        self.topics, self.as_factor = nn.Buffer(torch.eye(2, schema.n_words)), as_factor

    def forward(self, batch):
        topics = pyro.deterministic("topics", self.topics)
        a = pyro.sample("a", dist.Normal(0.0, 1.0))
        b = pyro.sample("b", dist.Normal(0.0, 1.0 if self.as_factor else TIGHT))
        if self.as_factor:
            pyro.factor("tighter", -(b**2) * (TIGHT**-2 - 1) / 2)
        with batch.plate:
            theta = pyro.deterministic("theta", torch.full([len(batch), 2], 0.5), event_dim=1)
            pyro.sample("words", parts.BagOfWords(theta @ topics, batch.lengths), obs=batch.words)
            mean = a + b * (batch[self.x] + 2) + pyro.sample("u", dist.Normal(0.0, FRAILTY))
            y, known = batch[self.y]
            with pyro.poutine.mask(mask=known):
                pyro.sample(self.y.key, dist.Normal(mean, NOISE), obs=y)


def assert_closed_form(fit):
    draws = np.stack(list(fit.draws(2000, ["a", "b"]).values()))
    assert np.allclose(draws.mean(1), MEAN, atol=0.35 * SD)
    assert np.allclose(draws.std(1), SD, rtol=0.25)
    assert np.corrcoef(draws)[0, 1] == pytest.approx(COVARIANCE[0, 1] / SD.prod(), abs=0.1)


@pytest.fixture(scope="module")
def line():
    return ps.Scholar(2, model=Line, verbose=False).fit(CORPUS)


def test_global_latents_have_their_size_width_and_correlation(line, tmp_path):
    assert_closed_form(line)
    assert line.verdict_.sampler["ess"] > 200 and "chains mixed" in str(line.verdict_)
    line.save(tmp_path)
    table = ps.load(tmp_path, model=Line).posterior_summary(sites=["a", "b"])
    assert np.allclose(table["mean"], [line.state_.draws[name].mean() for name in "ab"], atol=1e-5)
    assert line.verdict_.moving == [] and len(line.history_) < 3000
    assert str(line.verdict_).startswith("The latents had stopped moving.")


@pytest.mark.parametrize(
    "options, changes",
    [
        ({"as_factor": True}, {"steps": 200, "tolerance": 0}),
        (
            {},
            {"elbo": TraceMeanField_ELBO, "particles": 3, "vectorize_particles": True, "draws": 0},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:This fit's latents were not sampled")
def test_another_way_to_write_it_or_to_estimate_its_loss_gives_the_same_posterior(options, changes):
    fit = ps.Scholar(2, model=Line, model_options=options, recipe=changes, verbose=False)
    assert_closed_form(fit.fit(CORPUS))


def test_a_documents_latent_reads_its_label_and_without_it_has_its_prior(line):
    share = FRAILTY**2 / (FRAILTY**2 + NOISE**2)
    seen = line.latents("u")
    assert np.sqrt(np.square(seen["mean"] - share * (Y - DESIGN @ MEAN)).mean()) < 0.05
    assert seen["sd"].mean() == pytest.approx(FRAILTY * np.sqrt(1 - share), rel=0.1)
    hidden = line.latents("u", CORPUS.with_metadata(CORPUS.metadata[["x"]]))
    assert np.allclose(hidden[["mean", "sd"]], [0, FRAILTY], atol=1e-3)
    interval = line.predict_interval(level=0.9)
    sd = np.sqrt(FRAILTY**2 + NOISE**2 + np.sum(DESIGN @ COVARIANCE * DESIGN, 1))
    assert np.allclose(interval["upper"] - interval["lower"], 2 * 1.645 * sd, rtol=0.05)


class Distant(Line):
    def forward(self, batch):
        far = pyro.sample("far", dist.Normal(0.0, 100.0))
        pyro.sample("sighting", dist.Normal(far, 1.0), obs=torch.tensor(90.0))
        super().forward(batch)


def test_a_fit_that_reaches_its_cap_names_what_moves():
    with pytest.warns(ps.ScholarWarning, match="had not stopped moving: 'far'"):
        recipe = {"steps": 220, "decay": 0, "draws": 0}
        fit = ps.Scholar(2, model=Distant, recipe=recipe, verbose=False).fit(CORPUS)
    assert not fit.verdict_.converged and len(fit.history_) == 220
    with pytest.warns(ps.ScholarWarning, match="had not stopped moving: 'far'"):
        fit.posterior_summary()


def test_a_creeping_fit_does_not_pass_for_a_still_one():
    creeping = {"steps": 200, "decay": 0, "learning_rate": 0.002, "draws": 0}
    verdict = ps.Scholar(2, model=Line, recipe=creeping, verbose=False).fit(CORPUS).verdict_
    assert not verdict.converged and "too short" in str(verdict)


@pytest.mark.parametrize("ask", ["posterior_summary", "draws", "latents"])
def test_the_fast_recipes_latents_are_refused(ask):
    fit = quick(2, 1, model=Line).fit(CORPUS)
    assert fit.verdict_.moving is None
    with pytest.raises(ps.InputError, match="recipe='exact'"):
        getattr(fit, ask)(*["u"] * (ask == "latents"))


def pooled(**changes):
    truth = plant(40)
    corpus = truth.corpus(y=truth.theta[:, 0] > 0.25, team=list("abcd") * 10)
    return quick(labels="y", prevalence="(1|team)", recipe={"steps": 3} | changes), corpus


def test_the_loss_is_the_models_own_elbo(monkeypatch):
    estimator, corpus = pooled(steps=1)
    (state, data), losses, step = build(estimator, corpus), [], pyro.infer.SVI.step

    def both(svi, batch):
        with torch.random.fork_rng(), monkeypatch.context() as patch:
            patch.setattr("pyro_scholar.core.objective.Weigh._pyro_sample", lambda *_: None)
            plain = Trace_ELBO().loss(state.model, state.guide, batch)
        losses.append((plain, step(svi, batch)))
        return plain

    monkeypatch.setattr(pyro.infer.SVI, "step", both)
    recipe = state.schema.recipe
    optimise(state.pair, Feed(data, recipe.batch_size, 0), data, recipe)
    assert losses[0][0] == pytest.approx(losses[0][1], rel=1e-6)
    terms = estimator.fit(corpus).objective_
    assert set(terms["weight"]) == {1} and set(terms["kind"]) == {"latent", "observed"}
    weighed = estimator.set_params(label_weight=5).fit(corpus).objective_
    assert weighed.loc[weighed["weight"] != 1, "term"].tolist() == ["label.y"]


@pytest.mark.parametrize(
    "changes",
    [
        {"elbo": RenyiELBO, "particles": 2},
        {"elbo": "TraceMeanField_ELBO"},
        {"particles": 2},
        {"optimizer": torch.optim.RMSprop, "learning_rate": 0.02, "network_learning_rate": 0.003},
    ],
    ids=str,
)
def test_the_loss_and_the_optimiser_are_settings(changes, tmp_path):
    estimator, corpus = pooled(steps=30, start="random", **changes)
    estimator.set_params(labels=None).fit(corpus).save(tmp_path)
    loss = estimator.history_["loss"]
    assert loss.iloc[-5:].mean() < loss.iloc[:5].mean()
    assert ps.load(tmp_path).schema_.recipe == ps.Recipe.exact(steps=30, start="random", **changes)


class Automatic(PyroModule):
    """An autoguide for a and b, and u's exact posterior given them."""

    def __init__(self, model, schema):
        super().__init__(name="guide")
        self.x, self.y = model.x, model.y
        self.shared = AutoMultivariateNormal(pyro.poutine.block(model, expose=["a", "b"]))

    def forward(self, batch):
        drawn, (y, known) = self.shared(batch), batch[self.y]
        rest = y - drawn["a"] - drawn["b"] * (batch[self.x] + 2)
        precision = FRAILTY**-2 + known * NOISE**-2
        with batch.plate:
            pyro.sample("u", dist.Normal(known * rest / NOISE**2 / precision, precision**-0.5))


@pytest.mark.filterwarnings("ignore:This fit's latents were not sampled")
def test_an_autoguide_serves_the_global_latents_and_is_refused_as_the_whole(tmp_path):
    with pytest.raises(ps.InputError, match=r"autoguide.*poutine.block"):
        quick(2, model=Line, guide=AutoNormal).fit(CORPUS)
    fit = ps.Scholar(2, model=Line, guide=Automatic, recipe={"draws": 0}, verbose=False).fit(CORPUS)
    fit.save(tmp_path)
    assert_closed_form(ps.load(tmp_path, model=Line, guide=Automatic))


def test_a_prevalence_effect_has_its_size_and_its_shares_come_from_the_text():
    side = np.arange(400) % 2
    truth = plant(400, 3, shift=np.outer(side - 0.5, [1.5, -1.5, 0]), length=100)
    corpus = truth.corpus(side=np.array(["a", "b"])[side])
    alpha = (1 - 1 / 3) / 1.3**2  # the planted documents' variation
    recipe = ps.Recipe.exact(alpha=alpha, steps=300, tolerance=0)
    fit = quick(3, prevalence="side", recipe=recipe).fit(corpus)
    weights = fit.draws(sites="prevalence.side")["prevalence.side"][..., truth.order(fit)]
    gap = (weights[:, 1] - weights[:, 0]) @ [1, -1, 0]
    logits = np.log(truth.theta) @ [1, -1, 0]
    assert gap.mean() == pytest.approx(logits[1::2].mean() - logits[::2].mean(), rel=0.15)
    # About as wide as if theta were known. Over seeds, the ratio is from 0.9 to 1.2.
    assert 0.8 < gap.std() / (1.3 * np.sqrt(8 / 400)) < 1.4
    swapped = corpus.with_metadata(corpus.metadata[::-1].reset_index(drop=True))
    assert np.array_equal(fit.effects("side").shares, fit.effects("side", swapped).shares)
