"""Going on from a saved fit with new documents alone."""

import numpy as np
import pandas as pd
import pytest
import torch
from planted import exact, plant, quick

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.analysis.fitted import global_sites
from pyro_scholar.fitting import anchors
from pyro_scholar.fitting.anchors import Anchor, find_anchors
from pyro_scholar.fitting.inheritance import Axis, index_in
from pyro_scholar.fitting.update import _prepare

pytestmark = pytest.mark.filterwarnings("ignore:.*become common")


def wave(seed, size=400, theme=-50.0, **metadata):
    """The fifth topic is absent unless `theme` lets it in, and the first wave lacks its words."""
    rng = np.random.default_rng(seed)
    truth = plant(size, n_topics=5, shift=np.array([0, 0, 0, 0, theme]), seed=seed)
    # `plant` draws a background for each seed, and the waves must share one.
    chances = np.exp(truth.theta @ truth.topics)
    chances[:, 48:60] *= truth.theta[:, 4:] > 0.01
    truth.counts = rng.multinomial(60, chances / chances.sum(1, keepdims=True))
    tokens = [list(np.repeat(truth.words, row)) for row in truth.counts]
    return ps.Corpus.from_tokens(tokens, pd.DataFrame(metadata) if metadata else None), truth.theta


OLD, _ = wave(0)
SAME, _ = wave(1, 200)
THEMED, THETA = wave(2, 300, theme=1.0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    fit = quick().fit(OLD)
    fit.name_topics({0: "first"})
    fit.merge_topics({"both": [2, 3]})
    fit.save(folder := tmp_path_factory.mktemp("update") / "model")
    return folder


@pytest.fixture(scope="module")
def fit(saved):
    return ps.load(saved)


@pytest.fixture(scope="module")
def updated(fit):
    return fit.update(THEMED, new_topics=1)


def test_a_new_theme_gets_the_new_topic_and_its_words(fit, updated):
    assert updated.vocabulary_ == fit.vocabulary_ + [f"w0{column}" for column in range(48, 60)]
    assert set(updated.topics().query("topic == 4")["word"]) <= set(updated.vocabulary_[-12:])
    assert np.corrcoef(updated.shares(THEMED)["topic_4"], THETA[:, 4])[0, 1] > 0.9
    assert updated.movement_["moved"].isna().tolist() == [False] * 4 + [True]


def test_the_earlier_topics_keep_their_numbers_names_and_documents(saved, fit, updated):
    before, after = fit.shares(OLD), updated.shares(OLD)
    assert list(after) == ["first", "topic_1", "topic_4", "both"]
    assert (before.idxmax(axis=1) == after.idxmax(axis=1)).mean() > 0.95
    assert before.equals(ps.load(saved).shares(OLD)) and fit.n_topics == 4


def test_a_new_topic_stays_out_of_the_earlier_documents_though_every_new_one_has_it(fit):
    new = fit.update(wave(3, 200, theme=3.0)[0], new_topics=1)
    assert new.transform(OLD)["topic_4"].mean() < 0.06
    assert new.score(wave(4)[0]) > fit.score(wave(4)[0]) - 0.1


def test_it_is_saved_and_still_knows_both_waves(updated, tmp_path):
    updated.save(tmp_path / "model")
    loaded = ps.load(tmp_path / "model")
    assert loaded.transform(THEMED).equals(updated.transform(THEMED))
    assert loaded.movement_.equals(updated.movement_)
    measures = loaded.evaluate(ps.Corpus.join([OLD, THEMED, SAME]))
    assert (measures["n_seen"], measures["n_documents"]) == (700, 200)
    loaded.report(tmp_path / "report.html", THEMED)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "300 came in a later update, which added 1 topic and 12 words" in page


def test_with_no_new_theme_little_moves_and_small_updates_end_where_a_large_one_does(fit):
    large = fit.update(ps.Corpus.join([OLD[:50], SAME]))
    assert "Left out 50 rows that the model had already seen." in str(large.account_)
    small = fit.update(SAME[:100]).update(SAME[100:])
    for read in ("shares", "transform"):
        first, second, third = (getattr(f, read)(OLD).to_numpy() for f in (fit, large, small))
        assert abs(first - second).mean() < 0.02
        assert abs(second - third).mean() < 0.01


def test_many_new_documents_mend_the_topics_of_a_few():
    few = quick().fit(OLD[:30])
    test = wave(3)[0]
    scores = [f.evaluate(test)["completion_perplexity"] for f in (few, few.update(OLD[30:]))]
    assert scores[1] < 0.97 * scores[0]


def test_the_information_is_fishers(fit):
    """For a weight of topic k and word v, it is the sum of length x theta_k^2 x p_v (1 - p_v)."""
    run = _prepare(fit, SAME, 0)
    anchor = find_anchors(fit.state_, run._state, run._data, [])["topics"]
    truth = fit.simulate(SAME, n_documents=20_000).latents
    chances = np.exp(fit.background_ + truth["theta"] @ truth["topics"])
    chances /= chances.sum(1, keepdims=True)
    expected = 400 * 60 * truth["theta"].T ** 2 @ (chances * (1 - chances)) / len(chances)
    expected = np.maximum(expected, expected.mean(axis=0))
    assert np.median(anchor.information.numpy() / expected) == pytest.approx(1, abs=0.1)
    assert isinstance(anchor, Anchor) and anchor.log_likelihood(anchor.value) == 0


def test_levels_and_times_grow_and_a_new_group_is_learned():
    def groups(names, years, seed):
        rows = np.arange(240)
        shift = 3.0 * np.outer(rows % len(names) == 0, [1, 0, 0, 0])
        truth = plant(240, shift=shift, length=60 + seed)
        return truth.corpus(group=np.resize(names, 240), year=np.resize(years, 240))

    fit = exact(prevalence="(1|group) + rw(year)").fit(groups(["a", "b", "c"], [2, 3, 4, 5], 0))
    new = fit.update(groups(["d", "c"], [1, 5, 6], 1))
    [design] = (column.design for column in new.schema_.columns.values())
    assert [term.names for term in design.terms] == [list("abcd"), list("123456")]
    blank = pd.DataFrame({"text": "", "group": list("abcd"), "year": 5})
    with pytest.warns(ps.ScholarWarning, match="prior alone"):
        before, after = fit.transform(blank[:3]).to_numpy(), new.transform(blank).to_numpy()
    assert after[3].argmax() == before[0].argmax() and after[3].max() > 0.6
    assert abs(after[:3] - before).max() < 0.15
    with pytest.raises(ps.InputError, match="Join the corpora"):
        new.posterior_summary()


def test_a_label_is_predicted_as_well_after_documents_that_lack_it():
    corpus, theta = wave(0)
    leads = theta[:, 0] > 0.25
    fit = quick(labels="leads").fit(corpus.with_metadata({"leads": leads}))
    right = [
        (f.predict(OLD).to_numpy().ravel() == leads).mean() for f in (fit, fit.update(THEMED, 1))
    ]
    assert right[1] > right[0] - 0.05 > 0.8


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "lda"},
        {"model": "correlated"},
        {"model": "hierarchical", "model_options": {"groups": "group"}},
        {"model": "dynamic", "model_options": {"time": "year"}},
        {"model": "seeded", "model_options": {"keywords": [["w001"]]}},
        {"model": "unsupervised", "guide": "plain"},
        {"content": "group", "interactions": "C(year)", "sparsity": "horseshoe"},
        {"recipe": ps.Recipe.paper(steps=3, hidden_size=8), "content": "group"},
    ],
    ids=str,
)
def test_any_story_goes_on_with_more_of_everything(settings, monkeypatch):
    monkeypatch.setattr(anchors, "BATCHES", 10)
    old = wave(0, 60, group=["a", "b"] * 30, year=[1, 2, 3] * 20)[0]
    more = wave(1, 60, 1.0, group=["c", "b"] * 30, year=[3, 4, 5] * 20)[0]
    recipe = {"steps": 3, "hidden_size": 8, "tolerance": 0}
    fit = ps.Scholar(3, **{"recipe": recipe, "verbose": False} | settings).fit(old)
    new = fit.update(more, new_topics=2)
    assert np.isfinite(new.transform(more)).all(axis=None) and len(new.topic_names_) == 5
    kept = new.components_[:3, : len(fit.vocabulary_)]
    assert np.corrcoef(kept.ravel(), fit.components_.ravel())[0, 1] > 0.9


def test_authors_who_are_absent_from_an_update_keep_their_positions():
    options = {"model": "ideal_points", "steps": 3}
    fit = exact(**options).fit(wave(0, 60, author=list("abcdef") * 10)[0])
    new = fit.update(wave(1, 30, author=["g"] * 30)[0])
    before, after = (global_sites(each)[0]["raw"]["value"][:6] for each in (fit, new))
    assert abs(after - before).max() < 0.3 < before.std()


def test_weights_are_placed_by_the_axes_that_grew():
    topics, levels = Axis(np.arange(2), 3), Axis.of("bc", "abcd")

    def places(earlier, now):
        index = index_in(torch.Size([earlier]), torch.Size([now]), [topics, levels])
        return index and index[0].tolist()

    assert places(3, 4) == [0, 1, 3]  # K scores and the length
    assert places(4, 6) == [0, 1, 3, 4]  # K means and K scales
    assert places(2, 4) == [1, 2]
    assert places(7, 8) is None


def test_bad_input_is_refused(fit):
    with pytest.raises(ps.InputError, match="has not seen, and has 0"):
        fit.update(OLD)
    with pytest.raises(ps.InputError, match="new_topics"):
        fit.update(SAME, new_topics=-1)


def test_the_command_leaves_the_earlier_model_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    speeches = ps.datasets.state_of_the_union()
    quick(steps=5).fit(speeches[:4000:40]).save("first/model")
    pd.DataFrame({"text": list(speeches[-100:].texts)}).to_csv("more.csv", index=False)
    assert cli.main(["update", "first/model", "more.csv", "-o", "first", "--overwrite"]) == 2
    assert cli.main(["update", "first/model", "more.csv", "--new-topics", "1", "-o", "second"]) == 0
    assert "moved most" in capsys.readouterr().out
    assert pd.read_csv("second/documents.csv").shape == (100, 7)
    assert [ps.load(f"{name}/model").n_topics for name in ("first", "second")] == [4, 5]
