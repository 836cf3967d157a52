"""The three scales, the default ranking, and merged topics, on documents drawn from LDA."""

from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import quick
from scipy import optimize, sparse

import pyro_scholar as ps
from pyro_scholar.analysis.topics.mixing import token_shares
from pyro_scholar.analysis.topics.profiles import Profiles, find_profiles

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.errors.VerdictWarning")

SIZE, LENGTH = 600, 80
WORDS = [f"w{column:03}" for column in range(100)]
# Topic k has the k-th twenty words, and the last twenty are common to all.
TOPICS = np.where(
    np.arange(100) // 20 == np.arange(4)[:, None], 0.04, 0.01 * (np.arange(100) >= 80)
)


def write(tokens, seed=0, **metadata):
    counts = np.random.default_rng(seed).multinomial(tokens, TOPICS).sum(axis=1)
    return ps.Corpus.from_counts(counts, WORDS, pd.DataFrame(metadata) if metadata else None)


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    side = rng.integers(0, 2, SIZE)
    theta = np.array([rng.dirichlet([0.3 + 0.5 * each, 0.3, 0.3, 0.3]) for each in side])
    tokens = rng.multinomial(LENGTH, theta)
    fit = quick().fit(write(tokens, side=side, year=rng.integers(0, 50, SIZE)))
    return fit, fit.components_[:, [0, 20, 40, 60]].argmax(axis=0), tokens / LENGTH, side


@pytest.fixture
def fit(world):
    return copy(world[0])


def test_shares_of_tokens_are_the_true_ones_and_so_is_an_effect(world):
    fit, order, truth, side = world
    shares = fit.shares()
    assert shares.index.equals(fit.transform().index) and list(shares) == fit.topic_names_
    assert abs(shares.to_numpy()[:, order] - truth).mean() < 0.025
    found, effect = fit.effects("side"), truth[side == 1].mean(0) - truth[side == 0].mean(0)
    assert found.table["estimate"][order].to_numpy() == pytest.approx(effect, abs=0.01)
    assert found.scale == "tokens" and "scale: tokens" in repr(found)
    assert fit.effects("side", scale="theta").table["estimate"][order[0]] < 0.8 * effect[0]


def test_an_untouched_topic_gets_nothing_and_joined_documents_get_the_mean(world):
    fit, order, *_ = world
    counts = write(np.array([[300, 0, 0, 0], [0, 50, 50, 0]])).counts.toarray()
    shares = fit.shares(ps.Corpus.from_counts(np.vstack([counts, counts.sum(0)]), WORDS))
    first, second, joined = shares.to_numpy()[:, order]
    assert first[1:].max() < 0.01 and second[[0, 3]].max() < 0.01
    assert joined == pytest.approx(0.75 * first + 0.25 * second, abs=0.03)


def test_the_shares_maximise_the_likelihood_in_any_batch():
    rng = np.random.default_rng(0)
    mixture, counts = rng.dirichlet([0.3] * 30, 3), rng.poisson(rng.gamma(0.5, 4, (6, 30)))
    profiles = Profiles.without_documents(mixture, mixture)
    found = token_shares(sparse.csr_matrix(counts), profiles)
    for row, shares in zip(counts, found, strict=True):
        best = optimize.minimize(
            lambda p, row=row: -row @ np.log(p @ mixture) / row.sum(),
            np.ones(3) / 3,
            bounds=[(1e-9, 1)] * 3,
            constraints=optimize.LinearConstraint(np.ones(3), 1, 1),
        )
        assert shares == pytest.approx(best.x, abs=0.005)
        assert token_shares(sparse.csr_matrix(row), profiles)[0] == pytest.approx(shares, abs=1e-5)


def test_topics_that_lead_nothing_or_are_twins_still_have_distributions():
    counts = write(np.eye(4, dtype=int)[np.arange(40) % 2] * 50).counts
    theta = np.array([[0.7, 0.1, 0.1, 0.1], [0.1, 0.7, 0.1, 0.1]] * 20)
    profiles = find_profiles(counts, theta)
    assert profiles.mixture.min() >= 0 and profiles.mixture.sum(1) == pytest.approx(1, abs=1e-5)
    assert token_shares(counts, profiles).sum(1) == pytest.approx(1, abs=1e-5)


def test_main_is_a_probability_and_theta_is_transform(world):
    fit, order, *_ = world
    documents = write(np.array([[0, 0, 80, 0], [4, 4, 0, 0]]))
    main = fit.shares(documents, "main").to_numpy()[:, order]
    assert main[0, 2] == 1 and main.sum(1) == pytest.approx(1) and main[1].max() < 1
    theta = fit.transform(documents).rename_axis(columns="theta")
    pd.testing.assert_frame_equal(fit.shares(documents, "theta"), theta)
    with pytest.raises(ps.InputError, match="scale= must be one of"):
        fit.shares(scale="words")


@pytest.mark.parametrize("scale", [None, "theta"])
def test_every_table_has_the_share_that_effects_tests(world, scale):
    fit = quick(steps=30, prevalence="side").fit(world[0].corpus_)
    tested = fit.effects("side", scale=scale).shares
    pd.testing.assert_frame_equal(fit.shares(scale=scale), tested, check_dtype=False)
    table = fit.documents(scale=scale).iloc[:, 2:]
    np.testing.assert_allclose(table, tested)
    assert list(table) == [f"theta_{name}" if scale else name for name in fit.topic_names_]
    top = fit.top_documents(2, scale=scale)
    np.testing.assert_allclose(top[scale or "share"], tested["topic_2"][top["id"]])


def test_a_document_with_no_word_has_no_tokens_to_share(fit):
    shares = fit.shares(write(np.array([[0, 0, 0, 0], [9, 0, 0, 0]])))
    assert shares.iloc[0].isna().all() and shares.iloc[1].sum() == pytest.approx(1)


def test_typical_words_are_neither_rare_nor_common_to_all():
    rng, kinds = np.random.default_rng(0), np.arange(300) % 2
    rates = np.array([[3, 1, 0.2, 0.1, 0, 0], [3, 0.2, 1, 0, 0.1, 0]])[kinds]
    noise = rng.poisson(np.repeat(np.eye(2)[kinds], 15, axis=1) * 0.2 + 0.01)
    words = ["all", "left", "right", "rare", "rarer", "never", *WORDS[:30]]
    fit = quick(2).fit(ps.Corpus.from_counts(np.hstack([rng.poisson(rates), noise]), words))
    assert set(fit.topics(1)["word"]) == {"left", "right"}
    assert fit.topics(1, by="weight")["weight"].to_numpy() == pytest.approx(fit.components_.max(1))


def test_copies_are_shown_once(world):
    fit = world[0]
    twice = ps.Corpus.from_counts(sparse.vstack([fit.corpus_.counts] * 2), WORDS)
    assert list(fit.top_documents(data=twice)["id"]) == list(fit.top_documents()["id"])


def test_merged_topics_add_up_and_junk_is_left_out(fit, world, tmp_path):
    order, before, theta = world[1], fit.shares().to_numpy(), fit.transform()
    stale = fit.effects("side")
    fit.merge_topics({"both": order[:2]}, junk=[order[2]])
    shares = fit.shares().dropna()
    assert list(shares) == [f"topic_{order[3]}", "both"] and fit.transform().equals(theta)
    kept = before[shares.index][:, order]
    assert shares["both"].to_numpy() == pytest.approx(
        kept[:, :2].sum(1) / (1 - kept[:, 2]), abs=1e-4
    )
    with pytest.warns(ps.ScholarWarning, match="nothing but junk"):
        table = fit.effects("side").table
    assert list(table["topic"]) == [order[3], 4] and table["name"][1] == "both"
    assert set(fit.topics(40).query("topic == 4")["word"]) == set(WORDS[:40])
    assert list(fit.top_documents(["both", order[2]], 1)["topic"]) == [4, order[2]]
    assert fit.shares(write(np.array([[0, 70, 0, 10]])), "main")["both"].item() == 1
    with pytest.raises(ps.InputError, match="merged after"):
        stale.curve("side")

    fit.save(tmp_path)
    loaded = ps.load(tmp_path)
    for scale in ("tokens", "theta"):
        sample = fit.corpus_[shares.index[:9].to_numpy()]
        pd.testing.assert_frame_equal(loaded.shares(sample, scale), fit.shares(sample, scale))
    fit.merge_topics()
    assert (fit.shares().to_numpy() == before).all()


@pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
def test_figures_and_the_report_show_merged_topics_on_any_scale(fit, tmp_path):
    fit.merge_topics({"<both>": [0, 1]})
    found = fit.effects("side * year", scale="main")
    figures = [
        ps.plots.topics(fit, scale="main", ranking="frex"),
        ps.plots.correlations(fit, scale="main"),
        ps.plots.effects(fit, found.contrast("side", 1, 0), ranking="weight"),
        ps.plots.effects(fit, fit.outcome_effects("year", scale="main")),
        ps.plots.trends(fit, found, "year", "side"),
        ps.plots.trends(fit, found, "year", contrast=("side", 1, 0), topics="<both>"),
    ]
    for figure in figures:
        text = " ".join(
            each.get_text() for each in figure.findobj(lambda a: hasattr(a, "get_text"))
        )
        assert "<both> (4)" in text and "(0)" not in text and "of being main" in text
    page = fit.report(tmp_path / "page.html", effects=found).read_text(encoding="utf-8")
    assert "&lt;both&gt;" in page and "Merged into 4" in page and "<code>main</code>" in page
    assert page.split('id="trends"')[1].count('r="2"') == 3 * 2 * 20


@pytest.mark.parametrize(
    ("merged", "junk", "message"),
    [
        ({"a": [0, 1], "b": [1, 2]}, (), "Topic 1 is given twice"),
        ({"a": [0, 1]}, 1, "Topic 1 is given twice"),
        ({"a": [0]}, (), "two topics or more"),
        ({"a": [0, 9]}, (), "no topic 9"),
        ({"Topic_3": [0, 1]}, (), "would stand for both"),
        ({" ": [0, 1]}, (), "not blank"),
        ({"a": [0, 1, 2]}, [3], "two topics must be left"),
        ([[0, 1]], (), "a dict such as"),
    ],
)
def test_mistakes_in_merging_are_named(fit, merged, junk, message):
    with pytest.raises(ps.InputError, match=message):
        fit.merge_topics(merged, junk)
    assert fit.shares().shape[1] == 4


def test_a_model_of_the_first_release_keeps_its_scale_and_its_words(tmp_path):
    ps.load(Path(__file__).parents[2] / "format_1/unsupervised").save(tmp_path)
    fit = ps.load(tmp_path)
    counts = np.random.default_rng(0).poisson(2, (30, len(fit.vocabulary_)))
    data = ps.Corpus.from_counts(counts, fit.vocabulary_, pd.DataFrame({"x": [0, 1] * 15}))
    assert fit.topics().equals(fit.topics(by="weight"))
    assert fit.effects("x", data).shares.to_numpy() == pytest.approx(fit.transform(data).to_numpy())
    assert fit.shares(data, "tokens").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
