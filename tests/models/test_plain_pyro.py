"""What works on a model and guide in Pyro's docs works on ours, with Pyro's own checks on."""

from copy import deepcopy

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from planted import plant, quick
from pyro import poutine
from pyro.infer import SVI, Predictive, Trace_ELBO, TraceMeanField_ELBO
from pyro.nn import PyroParam
from pyro.optim import Adam
from pyro.poutine.messenger import Messenger
from scipy import stats
from test_guides import CORPUS, LADDER, SETTINGS
from torch import nn

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.core.sites import is_deterministic, is_latent, word_probs
from pyro_scholar.fitting import definitions
from pyro_scholar.fitting.build import build
from pyro_scholar.guides.plain import Plain
from pyro_scholar.inference.optimiser import make_elbo
from pyro_scholar.models.lda import LDA
from pyro_scholar.models.unsupervised import Unsupervised
from pyro_scholar.variational.gaussian import Gaussian

pytestmark = pytest.mark.filterwarnings(
    "ignore::pyro_scholar.ScholarWarning", "error:Ambiguous kl_divergence"
)

DRAWS = 3
LABELLED = CORPUS.with_metadata(
    CORPUS.metadata.assign(
        grade=[1, 2, 3, 4] * 10,
        days=np.arange(1.0, 41),
        open=[True, False] * 20,
        gap=["a", "b", None, "a"] * 10,
    )
)
FAMILIES = {"grade": "ordinal", "party": "categorical", "days": ps.families.Weibull("open")}
CASES = {
    name: {"model": name} | SETTINGS.get(name, {}) for name in definitions.builtin_names("model")
}
CASES |= {
    "families": {"labels": FAMILIES, "label_covariates": "(1|speaker) + rw(year)"},
    "wording": {"content": "embed(speaker, 2)", "interactions": "party", "sparsity": "horseshoe"},
    "meaning": {"embeddings": "embedding", "interactions": "(1|speaker)"},
    "low_rank": {"model": "correlated", "guide": "low_rank"},
    "contextual": {"guide": "contextual"},
    "plain": {"guide": "plain"},
}


@pytest.fixture(autouse=True)
def own_store():
    with pyro.get_param_store().scope(), pyro.validation_enabled(), torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def started(corpus=LABELLED, recipe=ps.Recipe, **settings):
    """A model and guide as the estimator starts them, and their documents."""
    recipe = recipe(hidden_size=8, start="nmf")
    state, data = build(ps.Scholar(4, recipe=recipe, verbose=False, **settings), corpus)
    return state.model, state.guide, data


class OneOf(Messenger):
    """Give a run the latents of one of the draws of a vectorised trace."""

    def __init__(self, trace, draw):
        self.nodes, self.draw = trace.nodes, draw

    def _pyro_sample(self, msg):
        if is_latent(msg):
            site, fn = self.nodes[msg["name"]], msg["fn"]
            msg["value"] = site["value"].expand(site["fn"].shape())[self.draw].reshape(fn.shape())
            if isinstance(fn, Gaussian):  # later sites follow it
                fn.deviation = fn.onto.inv(msg["value"]).reshape(fn.loc.shape) - fn.loc


def assert_each_draw_is_one_run(program, trace, batch):
    for draw in (0, DRAWS - 1):
        for name, site in poutine.trace(OneOf(trace, draw)(program)).get_trace(batch).nodes.items():
            if site["type"] == "sample" and name in trace and name != "documents":
                many = trace.nodes[name]
                if not is_deterministic(site):
                    found = many["fn"].log_prob(many["value"])[draw].flatten()
                    expected = site["fn"].log_prob(site["value"]).flatten()
                    torch.testing.assert_close(found, expected, rtol=2e-3, atol=2e-2, msg=name)


# Each model has the recipe that it gets by default. Cases that change the guide have both.
FAST = [*LADDER, "nvdm", "prodlda", "sage", "plain"]
BOTH = ["scholar", "families", "wording", "meaning", "low_rank", "contextual"]


@pytest.mark.parametrize(
    ("case", "recipe"),
    [(case, ps.Recipe) for case in CASES if case in FAST + BOTH]
    + [(case, ps.Recipe.exact) for case in CASES if case not in FAST],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_many_draws_at_once_are_the_draws_of_single_runs(case, recipe):
    model, guide, data = started(recipe=recipe, **CASES[case])
    batch = data.batch(range(5))
    for elbo in (
        Trace_ELBO(DRAWS, vectorize_particles=True),
        Trace_ELBO(DRAWS, vectorize_particles=True, max_plate_nesting=1),
        Trace_ELBO(DRAWS, vectorize_particles=True, max_plate_nesting=2),
    ):  # these steps also move the weights that start at zero
        svi = SVI(model.train(), guide.train(), Adam({"lr": 0.02}), elbo)
        assert np.isfinite(svi.step(batch))

    model.eval(), guide.eval()
    with torch.no_grad():
        for dim in (-2, -3):
            plate = pyro.plate("draws", DRAWS, dim=dim)
            trace = poutine.trace(plate(guide)).get_trace(batch)
            assert_each_draw_is_one_run(guide, trace, batch)
        trace = Predictive(
            model, guide=guide, num_samples=DRAWS, parallel=True
        ).get_vectorized_trace(batch)
        assert_each_draw_is_one_run(model, trace, batch)

    for parallel in (False, True):
        predictive = Predictive(model, guide=guide, num_samples=DRAWS, parallel=parallel)
        seen = predictive(batch)
        assert seen["theta"].shape == (DRAWS, 5, 4) and (seen["words"] == batch.words).all()
        for source in (predictive, Predictive(model, num_samples=DRAWS, parallel=parallel)):
            words = source(batch.unobserved())["words"]
            assert words.shape == (DRAWS, 5, 60) and (words.sum(-1) == batch.lengths).all()


@pytest.mark.parametrize("settings", [{"model": "clusters"}, {"prevalence": "gap"}], ids=str)
def test_a_vectorised_sum_over_a_discrete_latent_has_the_same_loss(settings):
    model, guide, data = started(recipe=ps.Recipe.exact, missing_covariates="latent", **settings)
    batch = data.batch(range(6))
    losses = [Trace_ELBO().loss(model.train(), guide.train(), batch) for _ in range(40)]
    error = np.std(losses) * np.sqrt(1 / 40 + 1 / 400)
    for kind in (Trace_ELBO, TraceMeanField_ELBO):
        loss = kind(400, vectorize_particles=True).loss(model, guide, batch)
        assert loss == pytest.approx(np.mean(losses), abs=3 * error)
    assert Predictive(model, guide=guide, num_samples=2)(batch)["theta"].shape == (2, 6, 4)


class Gained(Unsupervised):
    """It has weights of its own, of each kind."""

    def __init__(self, schema):
        super().__init__(schema)
        self.gain = PyroParam(torch.ones(()), dist.constraints.positive)
        self.shift = nn.Parameter(torch.zeros(2, schema.n_words).T)
        self.layer = nn.Linear(2, 2)
        self.layer.weight = nn.Parameter(torch.eye(2).flip(0).T)

    def forward(self, batch):
        topics = pyro.sample("topics", dist.Normal(0.0, self.topic_scale).to_event(2))
        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + self.gain * theta @ topics + self.layer(self.shift)[:, 0]
            pyro.sample("words", parts.BagOfWords(eta, batch.lengths), obs=batch.words)


@pytest.mark.parametrize("guide", ["amortized", "plain", "tests/format_2/copies/amortized.py"])
def test_two_pairs_that_share_the_store_each_train_as_if_alone(guide, request):
    guide = request.config.rootpath / guide if "/" in guide else guide
    model, guide, data = started(model=Gained, guide=guide)
    pairs = [nn.ModuleList([model, guide]).train()]
    pairs += [deepcopy(pairs[0]) for _ in range(3)]
    untrained, alone, first, second = pairs

    def loop(pair, rows):
        svi = SVI(*pair, Adam({"lr": 0.02}), Trace_ELBO())
        for step in range(4):
            torch.manual_seed(step)
            yield svi.step(data.batch(rows))

    losses = list(loop(alone, range(10)))
    in_turn = list(zip(loop(first, range(10)), loop(second, range(10, 20)), strict=True))
    assert [own for own, _ in in_turn] == losses
    for name, weights in first.named_parameters():
        assert torch.equal(weights, alone.get_parameter(name))
        assert not torch.equal(second.get_parameter(name), untrained.get_parameter(name)), name


def test_a_transposed_parameter_is_trained_and_saved(tmp_path):
    fit = quick(steps=5, model=Gained).fit(CORPUS)
    fit.save(tmp_path)
    assert ps.load(tmp_path, model=Gained).model_.shift[:, 1].abs().min() > 0


@pytest.mark.parametrize("guide", ["plain", "amortized"])
def test_a_users_own_loop_finds_the_topics(guide):
    truth = plant()
    model, guide, data = started(truth.corpus(), guide=guide)
    svi = SVI(model.train(), guide.train(), Adam({"lr": 0.02}), Trace_ELBO())
    for _ in range(150):
        svi.step(data.batch(torch.randperm(400)[:64]))
    predictive = Predictive(model.eval(), guide=guide.eval(), num_samples=5, parallel=True)
    words = predictive(data.batch().unobserved())["words"].mean(0).numpy()
    blocks = [counts[:, :48].reshape(400, 4, 12).sum(-1) for counts in (words, truth.counts)]
    assert np.corrcoef(blocks[0].ravel(), blocks[1].ravel())[0, 1] > 0.8


def test_a_users_own_loop_weighs_no_latent():
    _, guide, data = started(prevalence="party")
    guide(data.batch(progress=0.5))
    assert {site["scale"] for site in guide.get_traces()[1].nodes.values()} == {1}


class Bursty(Unsupervised):
    def forward(self, batch):
        topics = pyro.sample("topics", dist.Normal(0.0, self.topic_scale).to_event(2))
        evenness = pyro.sample("evenness", dist.LogNormal(4.0, 1.0))
        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            probs = (self.background + theta @ parts.as_matrix(topics)).softmax(-1)
            words = dist.DirichletMultinomial(evenness[..., None] * probs, batch.lengths)
            pyro.sample("words", words, obs=batch.words)


def test_pyros_dirichlet_multinomial_recovers_planted_burstiness(tmp_path):
    truth, rng = plant(300, length=100), np.random.default_rng(0)
    probs = torch.tensor(truth.theta @ truth.topics).softmax(-1).numpy()
    truth.counts = np.array([rng.multinomial(100, rng.dirichlet(15 * each)) for each in probs])
    recipe = ps.Recipe.exact(steps=250, tolerance=0, batch_size=100, hidden_size=16, draws=0)
    quick(model=Bursty, recipe=recipe).fit(truth.corpus()).save(tmp_path)
    fit = ps.load(tmp_path, model=Bursty)
    assert fit.draws(200)["evenness"].mean() == pytest.approx(15, rel=0.15)
    np.testing.assert_allclose(fit.predict_words(truth.corpus()).sum(1), 1, rtol=1e-4)
    simulated = fit.simulate(truth.corpus()[:2], length=[3, 50]).corpus
    assert simulated.counts.sum(1).A1.tolist() == [3, 50]

    batch = fit.schema_.encode(truth.corpus(), truth.corpus().counts).batch(range(3))
    sites = fit.state_.pair.read(batch)[0]
    concentration = sites["evenness"]["value"] * word_probs(sites)
    expected = stats.dirichlet_multinomial.logpmf(truth.counts[:3], concentration, [100] * 3)
    np.testing.assert_allclose(sites["words"]["fn"].log_prob(batch.words), expected, rtol=1e-4)
    assert np.isfinite(Trace_ELBO(2, vectorize_particles=True).loss(fit.model_, fit.guide_, batch))


class OwnDelta(Plain):
    """Points for LDA, with the Jacobian of the logits in Pyro's own Delta."""

    def forward(self, batch):
        topics = (self.topics / 5).softmax(-1)
        pyro.sample("topics", dist.Delta(topics, -topics.log().sum(), event_dim=2))
        with batch.plate:
            theta = self.encoder(batch.counts.to_dense().log1p())[:, :4].softmax(-1)
            pyro.sample("theta", dist.Delta(theta, -theta.log().sum(-1), event_dim=1))


@pytest.mark.parametrize("guide", ["amortized", OwnDelta])
def test_the_mean_field_loss_keeps_the_jacobian_of_a_point_on_a_simplex(guide):
    model, guide, data = started(model=LDA, guide=guide)
    mean_field = make_elbo(ps.Recipe(elbo=TraceMeanField_ELBO), 0)
    found = []
    for elbo in (Trace_ELBO(), mean_field if isinstance(guide, Plain) else TraceMeanField_ELBO()):
        torch.manual_seed(0)
        loss = elbo.differentiable_loss(model, guide, data.batch())
        found.append([loss, *torch.autograd.grad(loss, list(guide.parameters()))])
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-2)
