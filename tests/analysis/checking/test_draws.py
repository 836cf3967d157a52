"""Draws, NUTS and per-document latents, against posteriors that are known in closed form."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from planted import exact, plant, quick
from pyro.nn import PyroModule
from scipy import stats
from torch import nn

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.analysis.checking import draws, quantities
from pyro_scholar.inference.diagnostics import diagnose
from pyro_scholar.inference.joint import Joint

SIZE = 8
Y = np.array([0.0, 1, 1, 2, 3, 5, 8, np.nan])
SEEN = np.nan_to_num((Y - np.nanmean(Y)) / np.nanstd(Y))
CORPUS = plant(SIZE, 2, 2, 1, 10).corpus(y=Y, side=list("ab") * 4, kind=list("ccdd") * 2)
NUMBERS = ["mean", "sd", "lower", "upper"]


class Shifted(PyroModule):
    """y = mean + u + noise, where the three have the prior Normal(2, 1), (0, 1) and (0, 1)."""

    def __init__(self, schema):
        super().__init__()
        self.y, self.topics = schema.outcome("y", "real"), nn.Buffer(torch.eye(2, schema.n_words))

    def forward(self, batch):
        topics = pyro.deterministic("topics", self.topics)
        mean = pyro.sample("mean", dist.Normal(2.0, 1.0))
        pyro.deterministic("double", 2 * mean)
        pyro.sample("rate", dist.Gamma(4.0, 2.0))
        with batch.plate:
            u = pyro.sample("u", dist.Normal(0.0, 1.0))
            theta = pyro.deterministic("theta", torch.full([len(batch), 2], 0.5), event_dim=1)
            pyro.sample("words", parts.BagOfWords(theta @ topics, batch.lengths), obs=batch.words)
            y, known = batch[self.y]
            with pyro.poutine.mask(mask=known):
                pyro.sample(self.y.key, dist.Normal(mean + u, 1.0), obs=y)


class Given(PyroModule):
    """mean ~ Normal(1, 0.5), a rate that follows it, and u's exact posterior given both."""

    def __init__(self, model, schema):
        super().__init__(name="guide")
        self.y, self.unused, self.loc = model.y, nn.Parameter(torch.zeros(())), 1.0

    def forward(self, batch):
        mean = pyro.sample("mean", dist.Normal(self.loc + 0 * self.unused, 0.5))
        pyro.sample("rate", self.rate(mean))
        y, known = batch[self.y]
        with batch.plate:
            pyro.sample("u", dist.Normal(known * (y - mean) / 2, (1.0 + known).rsqrt()))

    def rate(self, mean):
        return dist.LogNormal(mean, 0.5)


@pytest.fixture(scope="module")
def given():
    return exact(2, 1, model=Shifted, guide=Given).fit(CORPUS)


@pytest.fixture(scope="module")
def stock():
    settings = {"prevalence": "(1|side)", "missing_covariates": "drop"}
    return exact(2, 2, labels={"y": "normal", "kind": "binary"}, **settings).fit(CORPUS)


def test_draws_are_joint_and_have_the_guides_distribution(given):
    found = given.draws(4000)
    assert list(found) == ["mean", "double", "rate"] and found["mean"].shape == (4000,)
    assert stats.kstest(found["mean"], stats.norm(1, 0.5).cdf).pvalue > 0.001
    assert stats.kstest(np.log(found["rate"]) - found["mean"], "norm", (0, 0.5)).pvalue > 0.001
    assert np.array_equal(found["double"], 2 * found["mean"])
    summary = given.posterior_summary(sites="rate").iloc[0]
    assert summary["method"] == "draws"
    assert summary["mean"] == pytest.approx(given.draws(sites="rate")["rate"].mean())


@pytest.mark.parametrize("vectorised", [True, False])
def test_a_seed_gives_the_same_draws_whichever_sites_are_asked_for(given, vectorised, monkeypatch):
    monkeypatch.setattr(quantities, "SMALL", 0)
    if not vectorised:
        monkeypatch.setattr(Given, "rate", lambda self, mean: dist.Gamma(4.0, float(mean) ** 2))
    whole = copy.deepcopy(given).draws(20, random_state=3)
    with ThreadPoolExecutor(3) as pool:
        each = list(pool.map(lambda site: given.draws(20, site, random_state=3)[site], whole))
    assert np.array_equal(each, list(whole.values())) and len(set(whole["rate"])) == 20
    assert not np.isin(given.draws(20, random_state=4)["mean"], whole["mean"]).any()


def test_kept_draws_are_copies_and_follow_the_fit(given, monkeypatch):
    fit = copy.deepcopy(given)
    fit.draws(20, "mean")["mean"][:] = 0
    with monkeypatch.context() as patch:
        patch.setattr(quantities, "joint_draws", None)
        before = fit.draws(20, ["rate", "mean"])["mean"]
    fit.guide_.loc = 2.0
    assert before.all() and np.allclose(fit.draws(20, "mean")["mean"], before + 1)


def test_saved_and_pickled_fits_give_the_same(stock, tmp_path):
    sites = ["topics", "prevalence.(1|side)"]
    found, table = stock.draws(5, sites), stock.latents("theta")
    assert (found["topics"] == stock.components_).all()
    assert found.dims == {"topics": ["topic", "word"], sites[1]: [f"{sites[1]}_level", "topic"]}
    assert pickle.loads(pickle.dumps(found)).coords[f"{sites[1]}_level"] == ["a", "b"]
    stock.save(tmp_path)
    for other in ps.load(tmp_path), pickle.loads(pickle.dumps(stock)):
        assert np.array_equal(other.draws(5, sites)[sites[1]], found[sites[1]])
        assert other.latents("theta", CORPUS).equals(table)


def test_latents_see_labels_and_integrate_over_global_latents(given):
    known = ~np.isnan(Y)
    truth = stats.norm(known * (SEEN - 1) / 2, np.sqrt(np.where(known, 0.5 + 0.25**2, 1)))
    table = given.latents("u", level=0.9)
    expected = np.stack([truth.mean(), truth.std(), *truth.interval(0.9)], 1)
    assert list(table) == NUMBERS and list(table.index) == list(CORPUS.ids)
    assert np.allclose(table, expected, atol=0.04) and np.allclose(table["sd"], truth.std(), 0.01)
    assert np.allclose(table[~known], expected[~known], atol=1e-6)  # a closed form
    for rows in [2], [7], [7, 3]:
        assert np.allclose(given.latents("u", CORPUS[rows], 0.9), table.iloc[rows], atol=1e-6)
    hidden = ps.Corpus.from_counts(CORPUS.counts, plant(1, 2, 2, 1).words)
    assert np.allclose(given.latents("u", hidden)[["mean", "sd"]], [0, 1], atol=1e-6)


def test_vectors_have_a_row_for_each_topic_and_gaps_are_empty(stock):
    new = plant(3, 2, 2, 1).corpus(side=["a", None, "b"], kind=["d", "c", None])
    table = stock.latents("theta", new)
    assert list(table) == ["topic", *NUMBERS] and list(table["topic"]) == [0, 1] * 3
    assert list(table["mean"].isna()) == [False, False, True, True, False, False]
    assert np.allclose(table["mean"].dropna().groupby("id").sum(), 1)
    columns = quantities.with_labels(stock, new).data.columns
    assert list(columns["label.kind"].known) == [True, False] and not columns["label.y"].known.any()


def test_nuts_finds_the_closed_form(given, capsys):
    fit = copy.deepcopy(given).set_params(verbose=True)
    with pytest.warns(ps.ScholarWarning, match="effective size"):
        found = fit.draws(121, ["mean", "rate", "u"], "nuts", warmup=30)
    precision = 1 + 7 / 2
    truths = {"mean": stats.norm(2 / precision, precision**-0.5), "rate": stats.gamma(4, scale=0.5)}
    for name, truth in truths.items():
        assert found[name].mean() == pytest.approx(truth.mean(), abs=0.35 * truth.std())
        assert found[name].std() == pytest.approx(truth.std(), rel=0.3)
    assert np.allclose(found["u"].mean(0), ~np.isnan(Y) * (SEEN - 2 / precision) / 2, atol=0.35)
    assert found["u"].shape == (121, SIZE) and found.by_chain()["u"].shape == (2, 60, SIZE)
    assert list(found.diagnostics) == ["site", "r_hat", "ess"] and found.divergences == 0
    assert found.diagnostics["r_hat"].max() < 1.2 and "NUTS" in capsys.readouterr().err


@pytest.mark.parametrize("weight", [None, 3.0])
def test_the_joint_drops_the_recipes_weights_and_keeps_the_users(weight):
    fit = quick(2, 1, labels={"y": "normal"}, label_weight=weight).fit(CORPUS)
    pair, batch = fit.state_.pair, quantities.with_labels(fit, None).data.batch()
    sites = pair.read(batch)[0]
    terms = {name: site["fn"].log_prob(site["value"]) for name, site in sites.items()}
    expected = sum(terms[name].sum() for name in ("topics", "r", "words"))
    expected += (weight or 1) * terms["label.y"][:-1].sum()
    with pair.isolated():
        joint = Joint(pair.model, batch, sites, draws.USERS_WEIGHTS)
        assert -joint.potential(joint.flatten(sites)).item() == pytest.approx(expected.item(), 1e-5)


def test_diagnostics_tell_good_chains_from_bad():
    chains = np.random.default_rng(0).normal(size=(2, 500, 3))
    r_hat, ess = diagnose(chains)
    assert r_hat < 1.01 and 700 < ess < 1300 and diagnose(chains.cumsum(1))[1] < 30
    chains[0, :, 1] += 2
    assert diagnose(chains)[0] > 1.3 and np.isnan(diagnose(0 * chains)).all()


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("draws", {"n": 0}, "n= must be a whole number"),
        ("draws", {"n": 10**13}, "GiB is free"),
        ("draws", {"sites": "u"}, "read it with latents"),
        ("draws", {"sites": 3}, "must be a name"),
        ("draws", {"method": "gibbs"}, '"guide" or "nuts"'),
        ("draws", {"data": CORPUS}, "is for NUTS"),
        ("draws", {"method": "nuts", "n": 7}, "8 or more"),
        ("draws", {"method": "nuts", "target_accept": 1}, "between 0 and 1"),
        ("draws", {"method": "nuts"}, "too large for NUTS.*max_words"),
        ("latents", {"site": "mean"}, "All documents share it"),
        ("latents", {"site": "u", "level": 95}, "between 0 and 1"),
    ],
)
def test_refusals(given, method, options, message, monkeypatch):
    monkeypatch.setattr(draws, "MAX_CELLS", 10)
    with pytest.raises(ps.InputError, match=message):
        getattr(given, method)(**options)
