"""Held-out scores and their comparison, against closed forms and planted truths."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
from planted import plant, quick
from scipy import stats
from scipy.special import softmax

import pyro_scholar as ps
from pyro_scholar import cli, parts
from pyro_scholar.analysis.fitted import scorers, to_score
from pyro_scholar.analysis.labels.scores import rating_step
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.models.unsupervised import Unsupervised

RNG = np.random.default_rng(0)
TRUTH = plant(400, 3)
LEAN = 3 * (TRUTH.theta[:, 0] - TRUTH.theta[:, 1])
CORPUS = TRUTH.corpus(
    replies=RNG.poisson(np.exp(0.5 + LEAN / 4) * RNG.gamma(1, 1, 400)),
    stars=20 * np.clip(np.round(3 + LEAN / 2 + RNG.normal(0, 0.6, 400)), 1, 5),
    tenths=np.round(RNG.uniform(0.1, 0.5, 400), 1),
    town=np.arange(400) // 4,
)
TRAIN, TEST = CORPUS[:250], CORPUS[250:]


@pytest.fixture(scope="module")
def fits():
    wide = {"replies": "negative_binomial", "stars": "ordinal", "tenths": "categorical"}
    narrow = {"replies": "poisson", "stars": "normal", "tenths": "normal"}
    return {
        "narrow": quick(3, steps=60, labels=narrow).fit(TRAIN),
        "wide": quick(3, steps=60, labels=wide).fit(TRAIN),
    }


class Bursty(Unsupervised):
    def likelihood(self, probs):
        return dist.DirichletMultinomial(15 * probs)

    def forward(self, batch):
        topics = pyro.sample("topics", dist.Normal(0.0, self.topic_scale).to_event(2))
        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            probs = (self.background + theta @ parts.as_matrix(topics)).softmax(-1)
            pyro.sample("words", self.likelihood(probs), obs=batch.words)


class Unnormalised(Bursty):
    def likelihood(self, probs):
        return dist.NegativeBinomial(1.0, logits=(50 * probs).log()).to_event(1)


def test_bursty_words_win_by_every_measure_where_words_are_bursty():
    probs = softmax(TRUTH.theta @ TRUTH.topics, axis=1)
    counts = [RNG.multinomial(60, RNG.dirichlet(15 * each)) for each in probs[:300]]
    corpus = ps.Corpus.from_counts(np.array(counts), TRUTH.words)
    train, test = corpus[:250], corpus[250:]
    both = {"even": quick(3, steps=60), "bursty": quick(3, steps=60, model=Bursty)}
    even, bursty = (fit.fit(train).evaluate(test) for fit in both.values())
    table = ps.compare(both, test, draws=60)
    assert list(table.index) == ["bursty", "even"]
    assert table["difference"]["even"] > 5 * table["se"]["even"]
    assert bursty["completion_perplexity"] < even["completion_perplexity"]
    perplexity = np.exp(-table["score"]["bursty"] / test.counts.sum())
    assert perplexity < bursty["perplexity_bound"] < min(1.1 * perplexity, even["perplexity_bound"])
    with pytest.raises(ps.InputError, match="cannot be scored"):
        quick(3, steps=1, model=Unnormalised).fit(train).log_scores(test)


def test_the_true_family_wins_with_a_paired_error(fits):
    table = ps.compare(fits, TEST, "replies")
    scores = {name: fit.log_scores(TEST, "replies") for name, fit in fits.items()}
    gaps = scores["wide"] - scores["narrow"]
    assert list(table.index) == ["wide", "narrow"] and list(gaps.index) == list(TEST.ids)
    assert table.loc["wide"].tolist() == pytest.approx([scores["wide"].sum(), 0, 0])
    assert table.loc["narrow"].tolist()[1:] == pytest.approx([gaps.sum(), 150 * gaps.sem()])
    assert gaps.mean() > 2 * gaps.sem()
    some = TEST[2:-4]  # of whole towns
    by_town = gaps[2:-4].groupby(some.metadata["town"].to_numpy()).sum()
    clustered = ps.compare(fits, some, "replies", cluster="town")
    assert clustered["se"]["narrow"] == pytest.approx(36 * by_town.sem())
    twice = ps.compare(fits, TEST.take(np.tile(np.arange(150), 2)), "replies")
    assert twice["se"]["narrow"] == pytest.approx(2 * table["se"]["narrow"])
    points = ps.plots.compare(table).axes[0].collections[1].get_offsets()
    assert points[:, 0].tolist() == pytest.approx([0, -gaps.sum()])


def test_a_normal_gives_a_rating_its_mass_and_another_number_a_density(fits):
    fit = fits["narrow"]
    (scorer,) = scorers(fit, to_score(fit, TEST).data)
    for label in ("stars", "tenths"):
        outcome, values = fit.schema_.outcomes[label], TEST.metadata[label].to_numpy()
        drawn = scorer.distributions(outcome.key)
        means = outcome.to_units(np.array([each.mean.double().numpy() for each in drawn]))
        normal = stats.norm(means, outcome.sd * float(drawn[0].stddev.flatten()[0]))
        mass = normal.cdf(values + 10) - normal.cdf(values - 10)
        expected = np.log((mass if label == "stars" else normal.pdf(values)).mean(axis=0))
        assert fit.log_scores(TEST, label).to_numpy() == pytest.approx(expected, abs=1e-4)
        assert fit.log_scores(TEST[:1], label).item() == pytest.approx(expected[0], abs=1e-4)
    with pytest.raises(ps.InputError, match="gives a density, and 'wide' gives a probability"):
        ps.compare(fits, TEST, "tenths")


@pytest.mark.parametrize(
    ("values", "step"), [([1, 2, 4], 1), ([0.5, 2, 3], 0.5), ([10, 30, 40], 10), ([1, 2.2], None)]
)
def test_the_step_of_a_rating(values, step):
    assert rating_step(Outcome("y", "real"), np.array(values, float)) == step


def test_every_family_measures_a_rating_in_its_own_units(fits):
    for fit in fits.values():
        measures = fit.evaluate(TEST)
        errors = fit.predict(TEST, "stars").to_numpy() - TEST.metadata["stars"].to_numpy()
        assert measures["stars.mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-4)
        assert measures["stars.log_loss"] == pytest.approx(-fit.log_scores(TEST, "stars").mean())


def test_a_small_count_has_probabilities(fits):
    probs, truth = fits["narrow"].predict_proba(TEST, "replies"), TEST.metadata["replies"]
    assert probs.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    mean = fits["narrow"].predict(TEST, "replies").to_numpy()
    assert probs.to_numpy() @ probs.columns.to_numpy() == pytest.approx(mean, rel=1e-3)
    is_zero = (truth == 0).to_numpy()
    scores = fits["narrow"].log_scores(TEST, "replies")
    assert np.log(probs[0][is_zero]).tolist() == pytest.approx(scores[is_zero].tolist(), abs=1e-5)


def test_a_temperature_counts_only_if_every_family_could_have_one(fits):
    plain = fits["wide"]
    tempered = deepcopy(plain)
    tempered.schema_.outcomes["stars"].temperature = 2.0
    assert ps.compare({"a": plain, "b": tempered}, TEST, "stars")["difference"].max() > 1
    mixed = ps.compare(fits | {"b": tempered}, TEST, "stars")
    assert mixed["score"]["b"] == mixed["score"]["wide"]
    assert "calibration of 'b' is left out" in mixed.attrs["notes"][-1]


def test_a_stray_copy_and_a_missing_label_are_not_scored(fits):
    data = CORPUS[249:]
    data = data.with_metadata(data.metadata.assign(replies=[1, None, *[2] * 149]))
    scores = fits["wide"].log_scores(data, "replies")
    assert scores.isna().tolist()[:3] == [True, True, False]
    assert "Left out as copies of training documents: 1." in scores.attrs["notes"]
    assert ps.compare(fits, data, "replies").attrs["n_documents"] == 149


def test_what_cannot_be_compared_is_refused(fits):
    fewer = ps.Corpus.from_counts(TRUTH.counts[:250, 1:], TRUTH.words[1:])
    others = {"a": fits["wide"], "b": quick(3, steps=1).fit(fewer)}
    for arguments, message in [
        ((fits, CORPUS), "'narrow' was trained on 250 of these 400"),
        ((fits, TRAIN[:10], "stars"), "was trained on 10 of these 10"),
        ((others, TEST), "vocabularies of 'a' and 'b' differ, in 'w000'"),
        ((others, TEST, "stars"), "no label 'stars'"),
        ((fits, TEST.with_metadata(TEST.metadata[["town"]]), "stars"), "no column 'stars'"),
        ((fits, TEST[:1], "stars"), "at least two independent documents"),
        ((list(fits.values()), TEST), "two or more fitted models by name"),
        ((fits | {"c": quick()}, TEST), "'c' is not a fitted model"),
    ]:
        with pytest.raises(ps.InputError, match=message):
            ps.compare(*arguments)


def test_the_command(fits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts = [" ".join(np.repeat(TRUTH.words, row)) for row in TRUTH.counts[250:]]
    TEST.metadata.assign(text=texts).to_csv("test.csv", index=False)
    for name, fit in fits.items():
        fit.save(name)
    assert (
        cli.main(["compare", "narrow", "wide", "test.csv", "--target", "replies", "-o", "out"]) == 0
    )
    written = pd.read_csv("out/comparison.csv", index_col="name")
    pd.testing.assert_frame_equal(written, ps.compare(fits, TEST, "replies"), rtol=1e-4)
    assert (tmp_path / "out/comparison.png").read_bytes().startswith(b"\x89PNG")
    assert cli.main(["compare", "narrow", "./narrow", "test.csv"]) == 2
    assert "each once" in capsys.readouterr().err
