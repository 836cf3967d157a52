"""What any model gets: simulation, checks, a diagram, likelihoods and posterior summaries."""

import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from planted import exact, plant, quick
from pyro.nn import PyroModule
from scipy import stats
from scipy.special import log_softmax, logsumexp, softmax
from torch import nn

import pyro_scholar as ps
from pyro_scholar import parts
from pyro_scholar.models.embeddings import Embeddings

pytestmark = pytest.mark.filterwarnings("ignore:The (fit|loss)")

ROWS = np.arange(200)
PARTY = np.array(["a", "b"])[ROWS % 2]
PLANTED = plant(200, shift=np.outer(ROWS % 2, [1.0, 0, 0, 0]))
CORPUS = PLANTED.corpus(
    id=[f"d{row}" for row in ROWS],
    party=PARTY,
    team=[f"t{row % 5}" for row in ROWS],
    price=100 + 50 * PLANTED.theta[:, 1] + np.random.default_rng(0).normal(0, 5, 200),
)
WEIGHTS, GROUPS, SPREAD = (f"prevalence.{n}" for n in ("party", "(1|team)", "(1|team).spread"))


@pytest.fixture(scope="module")
def fit():
    return quick(prevalence="party + (1|team)", labels="price").fit(CORPUS)


class Shares(PyroModule):
    """Latents that are not Normal, and global sites with no names for their axes."""

    def __init__(self, schema):
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.topics = parts.Topics(schema)

    def forward(self, batch):
        topics = self.topics()
        mix = pyro.sample("mix", dist.Dirichlet(torch.full([2], 5.0)))
        floor = pyro.sample("floor", dist.Uniform(1.0, 3.0))
        pyro.deterministic("double", 2 * floor)
        with batch.plate:
            theta = pyro.sample("theta", dist.Dirichlet(floor * mix))
            eta = pyro.deterministic("eta", self.background + theta @ topics, event_dim=1)
            pyro.sample("words", parts.BagOfWords(eta, batch.lengths), obs=batch.words)


@pytest.fixture(scope="module")
def shares():
    return exact(2, steps=60, model=Shares).fit(plant(100, 2).corpus())


def test_simulated_documents_follow_their_latents_in_every_batch(fit):
    simulated = fit.simulate(
        n_documents=2500, length=40, prior=True, values={"topics": PLANTED.topics}
    )
    truth, metadata = simulated.latents, simulated.corpus.metadata
    party, team = (pd.factorize(metadata[name], sort=True)[0] for name in ("party", "team"))
    noise = (
        truth["r"] - truth[WEIGHTS][party] - truth[GROUPS][team]
    ) / fit.schema_.prior_scale.numpy()
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert np.allclose(truth["theta"], softmax(truth["r"], axis=1), atol=1e-5)
    expected = 40 * softmax(fit.background_ + truth["theta"] @ PLANTED.topics, axis=1)
    leading = np.eye(4)[truth["theta"].argmax(axis=1)].T
    residuals = leading @ (simulated.corpus.counts.toarray() - expected)
    assert np.abs(residuals / np.sqrt(leading @ expected + 1)).max() < 5


def test_simulation_keeps_the_fit_the_metadata_and_the_lengths(fit):
    state, stored = torch.get_rng_state(), list(pyro.get_param_store())
    simulated = fit.simulate()
    corpus = simulated.corpus
    assert torch.equal(state, torch.get_rng_state()) and list(pyro.get_param_store()) == stored
    assert np.array_equal(simulated.latents["topics"], fit.components_)
    assert corpus.ids.equals(CORPUS.ids) and list(corpus.metadata["party"]) == list(PARTY)
    assert np.array_equal(corpus.counts.sum(axis=1).A1, PLANTED.counts.sum(axis=1))
    assert corpus.metadata["price"].mean() == pytest.approx(112.5, abs=5)
    assert not np.isin(corpus.metadata["price"], CORPUS.metadata["price"]).any()
    assert (fit.simulate().corpus.counts != corpus.counts).nnz == 0
    assert (fit.simulate(random_state=1).corpus.counts != corpus.counts).nnz > 0


def test_setting_a_spread_redraws_only_what_depends_on_it(fit):
    before, after = (fit.simulate(values=v).latents for v in ({}, {SPREAD: 30.0}))
    assert np.array_equal(before[WEIGHTS], after[WEIGHTS])
    assert after[SPREAD] == 30 and 15 < after[GROUPS].std() < 45


def test_a_loaded_model_simulates_from_metadata_alone(fit, tmp_path):
    fit.save(tmp_path)
    loaded, frame = ps.load(tmp_path), pd.DataFrame({"party": ["a", "b"], "team": ["t0", "new"]})
    corpus = loaded.simulate(frame, length=[0, 7]).corpus
    assert list(corpus.counts.sum(axis=1).A1) == [0, 7] and "price" in corpus.metadata
    with pytest.raises(ps.InputError, match="holds no metadata"):
        loaded.simulate(n_documents=3)


def test_labels_are_simulated_in_their_own_values_with_no_fit():
    sizes = pd.Categorical.from_codes(ROWS % 3, ["small", "mid", "large"], ordered=True)
    labels = {"size": sizes, "flag": ROWS % 2 == 0, "tags": ["x;y", "z"] * 100, "n": ROWS % 30}
    story = quick(labels=list(labels))
    corpus = story.simulate(PLANTED.corpus(**labels)).corpus
    drawn = corpus.metadata
    assert not hasattr(story, "model_")
    assert drawn["size"].dtype == sizes.dtype and set(drawn["flag"]) == {False, True}
    assert set(drawn["tags"].explode().dropna()) == {"x", "y", "z"} and drawn["n"].dtype == int
    table = (
        quick(steps=2, labels=list(labels)).fit(corpus).predictive_check(replicates=4, level=0.5)
    )
    observed = table.set_index("of")["observed"]
    assert observed["size = mid"] == (drawn["size"] == "mid").mean()
    assert observed["tags = z"] == np.mean(["z" in tags for tags in drawn["tags"]])


def test_simulation_keeps_nothing_as_wide_as_the_vocabulary_for_each_document(shares):
    assert set(shares.simulate().latents) == {"topics", "mix", "floor", "double", "theta"}


def test_checks_pass_on_data_from_the_model(fit):
    corpora = (fit.simulate(random_state=seed).corpus for seed in range(3))
    tables = [fit.predictive_check(c, by="party", latents="prior", replicates=40) for c in corpora]
    assert pd.concat(tables)["misfit"].mean() < 0.2  # one in twenty is expected


@pytest.mark.parametrize("latents", ["posterior", "prior"])
def test_checks_flag_planted_misfit(fit, latents):
    corpus, rng = fit.simulate().corpus, np.random.default_rng(0)
    counts = corpus.counts.toarray()
    counts[ROWS % 2 == 0, 50:54] += 8  # one party's own words
    counts[ROWS, rng.integers(48, 60, 200)] += 25  # a burst in each document
    price = corpus.metadata["price"].where(ROWS % 4 > 0, 0.0).where(ROWS > 9)
    wrong = ps.Corpus.from_counts(counts, PLANTED.words, corpus.metadata.assign(price=price))
    table = fit.predictive_check(wrong, by="party", latents=latents, replicates=40)
    rows = table.set_index("statistic")
    for name in ("most_repeated_share", "mutual_information", "sd", "share_of_zeros"):
        assert rows.loc[name, "misfit"] and rows.loc[name, "observed"] > rows.loc[name, "upper"]
    assert rows.loc["mean", "observed"] == pytest.approx(price.mean())
    assert rows.loc["distinct_words", "observed"] == pytest.approx((counts > 0).sum() / 200)


def test_checks_flag_words_that_do_not_go_together(fit):
    mixed = np.random.default_rng(0).permuted(PLANTED.counts, axis=0)
    corpus = ps.Corpus.from_counts(mixed, PLANTED.words, CORPUS.metadata)
    table = fit.predictive_check(corpus, latents="prior", replicates=40).query(
        "statistic == 'npmi'"
    )
    assert (table["observed"] < table["lower"]).sum() >= 3


def test_the_likelihood_matches_numerical_integration():
    planted = plant(100, 3)
    fit = quick(3, steps=100).fit(planted.corpus())
    counts = np.vstack([planted.counts[:8], 20 * planted.counts[8], np.eye(48, dtype=int)[0]])
    # Theta depends only on two orthonormal contrasts of r, which are independent Normals.
    axis, scale = np.linspace(-7, 7, 351), float(fit.schema_.prior_scale[0])
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    theta = softmax(grid @ (np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])), axis=1)
    joint = counts @ log_softmax(fit.background_ + theta @ fit.components_, axis=1).T
    exact = logsumexp(joint + stats.norm(0, scale).logpdf(grid).sum(1), 1) + 2 * np.log(0.04)
    padded = np.vstack([counts, np.zeros(48)])
    table = fit.log_likelihood(ps.Corpus.from_counts(padded, planted.words), draws=1200)
    assert table.iloc[-1].isna().all()
    table = table[:-1]
    assert (np.abs(table["log_likelihood"] - exact) < 4 * table["std_error"] + 0.005).all()
    assert table["std_error"].max() < 0.07 and table["ess"].min() > 200
    assert list(table["n_tokens"]) == list(counts.sum(axis=1))


def test_the_proposal_widens_a_guide_that_is_far_too_narrow():
    fit = quick(steps=5).fit(CORPUS)
    (head,) = fit.guide_.heads.values()
    head.register_forward_hook(lambda module, inputs, result: (result[0], result[1] / 100))
    assert fit.log_likelihood(CORPUS[:10], draws=100)["ess"].median() > 50


def test_the_likelihood_of_a_dirichlet_latent_matches_too(shares):
    truth, counts = shares.simulate(n_documents=1).latents, shares.corpus_.counts[:6]
    first = stats.beta(*truth["floor"] * truth["mix"]).ppf((np.arange(20_000) + 0.5) / 20_000)
    eta = shares.background_ + np.column_stack([first, 1 - first]) @ shares.components_
    exact = logsumexp(counts @ log_softmax(eta, axis=1).T, 1) - np.log(20_000)
    found = shares.log_likelihood(shares.corpus_[:6])["log_likelihood"]
    assert np.allclose(found, exact, rtol=0, atol=0.1)


def test_a_density_of_word_vectors_is_scored_as_a_probability_of_words():
    vectors = dict(zip(PLANTED.words, np.random.default_rng(0).normal(size=(60, 8)), strict=True))

    class Density(Embeddings):
        def forward(self, batch):
            prior = dist.Normal(0.0, self.point_scale).to_event(2)
            points = pyro.sample("points", prior, infer={"point": True})
            pyro.deterministic("topics", points @ self.vectors.T)
            with batch.plate:
                r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
                mean = pyro.deterministic("theta", r.softmax(-1), event_dim=1) @ points
                words = parts.BagOfVectors(mean, self.vectors, self.background, batch.lengths)
                pyro.sample("words", words, obs=batch.words)

    fit = quick(steps=5, model=Density, word_vectors=vectors).fit(CORPUS)
    each_word = ps.Corpus.from_counts(np.eye(60), PLANTED.words)
    assert np.exp(fit.log_likelihood(each_word, draws=100)["log_likelihood"]).sum() == (
        pytest.approx(1, abs=0.05)
    )


def test_too_few_effective_draws_are_reported(fit):
    with pytest.warns(ps.ScholarWarning, match="effective draws"):
        table = fit.log_likelihood(CORPUS[:5], draws=4)
    assert table["ess"].between(1, 4).all() and list(table.index) == list(CORPUS.ids[:5])


def test_summaries_are_those_of_the_guides_draws():
    fit = exact(steps=30, prevalence="party + (1|team)").fit(CORPUS)
    table, draws = fit.posterior_summary(0.8), fit.draws(4000, random_state=1)
    assert list(table) == ["site", "level", "topic", "mean", "sd", "lower", "upper", "method"]
    assert set(table["site"]) >= {WEIGHTS, GROUPS, SPREAD}
    for where, drawn in (
        ("level == 'b' & topic == 2", draws[WEIGHTS][:, 1, 2]),
        ("site == @SPREAD", draws[SPREAD]),
    ):
        row = table.query(where)[["mean", "sd", "lower", "upper"]].to_numpy()
        known = [drawn.mean(), drawn.std(), *np.quantile(drawn, [0.1, 0.9])]
        assert np.allclose(row, [known], atol=0.15 * drawn.std())


def test_a_point_estimate_has_no_interval(fit):
    table = fit.posterior_summary(sites="topics")
    assert set(table["method"]) == {"point"} and table[["sd", "lower", "upper"]].isna().all(
        axis=None
    )
    assert np.array_equal(
        table.pivot(index="topic", columns="word", values="mean"), fit.components_
    )


def test_other_sites_are_summarised_by_draws(shares):
    table = shares.posterior_summary()
    assert list(table["method"]) == ["draws"] * 4
    assert list(table["axis_0"][:2]) == [0, 1] and table["mean"][:2].sum() == pytest.approx(1)
    floor, double = table[["mean", "sd", "lower", "upper"]].to_numpy()[2:]
    assert np.allclose(double, 2 * floor, rtol=0, atol=0.6 * floor[1])


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_the_diagram_shows_what_depends_on_what_and_keeps_names_as_text():
    odd = '<b>a:b &amp; "c" \\N</b>'
    corpus = replace(CORPUS, metadata=CORPUS.metadata.rename(columns={"price": odd}))
    fit = quick(steps=1, prevalence="party", content="team", labels=odd).fit(corpus)
    groups = ElementTree.fromstring(fit.diagram().pipe("svg")).findall(".//{*}g[@class]")
    titles = {group: group.findtext("{*}title") for group in groups}
    names = {titles[group]: group.findtext("{*}text") for group in groups}
    edges = {tuple(names[end] for end in t.split("->")) for t in titles.values() if "->" in t}
    assert edges == {
        ("party", "r"),
        ("prevalence.party", "r"),
        ("r", "theta"),
        ("theta", "words"),
        ("topics", "words"),
        ("team", "words"),
        ("content.team", "words"),
        ("theta", f"label.{odd}"),
    }
    assert names["cluster_documents"] == "documents"


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("simulate", {"values": {"r": 0}}, "no global site 'r'.*'topics'"),
        ("simulate", {"values": {WEIGHTS: [1, 2, 3]}}, r"shape \(2, 4\)"),
        ("simulate", {"values": {SPREAD: -1}}, "must be finite and in"),
        ("simulate", {"length": 2.5}, "length= must"),
        ("simulate", {"length": [1, 2]}, "each of the 200"),
        ("simulate", {"n_documents": 0}, "n_documents= must"),
        ("predictive_check", {"replicates": 10}, "40 or more"),
        ("predictive_check", {"latents": "both"}, "latents= must"),
        ("predictive_check", {"by": "nothing"}, "nothing"),
        ("log_likelihood", {"draws": 0}, "draws= must"),
        ("posterior_summary", {"level": 95}, "between 0 and 1"),
        ("posterior_summary", {"sites": ["r"]}, "no global site 'r'"),
    ],
)
def test_bad_arguments_are_named(fit, method, options, message):
    with pytest.raises(ps.InputError, match=message):
        getattr(fit, method)(**options)
