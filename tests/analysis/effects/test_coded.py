"""Effects on categories that are known for a sample. The coders are simulated, and never wrong."""

import numpy as np
import pandas as pd
import pytest
from planted import plant, quick

import pyro_scholar as ps

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.errors.VerdictWarning")

SIZE = 900
NAMES = np.array(["farm", "war", "trade"], object)


@pytest.fixture(scope="module")
def world():
    """In arm 1, a third of the documents about farms are coded "war", which no word shows."""
    truth, rng = plant(SIZE, n_topics=3), np.random.default_rng(0)
    arm, kinds = rng.integers(0, 2, SIZE), truth.theta.argmax(axis=1)
    kinds[(kinds == 0) & (arm == 1) & (rng.random(SIZE) < 1 / 3)] = 1
    member = np.eye(3)[kinds]
    effect = pd.Series(member[arm == 1].mean(0) - member[arm == 0].mean(0), NAMES).sort_index()
    return truth, quick(3, steps=100).fit(truth.corpus()), arm, NAMES[kinds], effect


def estimate(world, known, **options):
    truth, fit, arm, codes, _ = world
    corpus = truth.corpus(arm=arm, code=np.where(known, codes, None))
    return fit.effects("arm", corpus, coded="code", **options)


def test_with_every_document_coded_it_is_the_regression_of_the_codes(world):
    found, effect = estimate(world, True), world[-1]
    assert list(found.table["topic"]) == list(found.shares) == list(effect.index)
    assert found.table["estimate"].to_numpy() == pytest.approx(effect.to_numpy())
    assert found.scale == "coded" and "coded categories" in repr(found)


def test_the_sample_corrects_what_the_topics_miss_and_the_topics_narrow_the_interval(world):
    rng, (_, _, arm, codes, effect) = np.random.default_rng(1), world
    # Documents about war are coded four times as often, which only their probabilities undo.
    chance = np.where(world[0].theta.argmax(axis=1) == 1, 0.48, 0.12)
    tables = [
        estimate(world, rng.random(SIZE) < chance, probability=chance).table for _ in range(16)
    ]
    estimates = np.array([table["estimate"] for table in tables])
    assert estimates.mean(axis=0) == pytest.approx(effect.to_numpy(), abs=0.03)
    assert effect["farm"] < -0.08
    covered = [(t["lower"] < effect.to_numpy()) & (effect.to_numpy() < t["upper"]) for t in tables]
    assert np.mean(covered) > 0.9

    known = np.arange(SIZE) < 200
    alone = sum((codes[known & (arm == a)] == "trade").var() / 100 for a in (0, 1)) ** 0.5
    assert estimate(world, known).table.set_index("topic")["std_error"]["trade"] < 0.75 * alone


def test_no_code_predicts_itself_or_its_cluster(world):
    truth, fit, arm, *_ = world
    group, known = np.arange(SIZE) // 10, np.arange(SIZE) % 10 < 3
    codes, predicted = np.where(known, world[3], None), []
    for first in NAMES[:2]:
        codes[:3] = first
        corpus = truth.corpus(arm=arm, code=codes, group=group)
        predicted.append(fit.effects("arm", corpus, "group", coded="code").shares.to_numpy())
    assert predicted[0][3:10] == pytest.approx(predicted[1][3:10], abs=1e-9)
    assert abs(predicted[0] - predicted[1])[10:].max() > 1e-3


def test_a_sample_that_is_not_as_declared_is_refused(world):
    known = np.random.default_rng(0).random(SIZE) < np.where(world[2], 0.4, 0.1)
    with pytest.raises(ps.InputError, match=r"coded more often than others.*probability="):
        estimate(world, known)
    with pytest.raises(ps.InputError, match="coded more often than others"):
        estimate(world, world[0].theta[:, 0] > np.random.default_rng(0).random(SIZE))
    assert estimate(world, known, probability=np.where(world[2], 0.4, 0.1)).notes == []


def test_figures_and_the_report_name_the_categories(world, tmp_path):
    truth, fit, _, codes, _ = world
    corpus = truth.corpus(x=np.arange(SIZE) % 37, code=np.where(np.arange(SIZE) < 200, codes, " "))
    found = fit.effects("x", corpus, coded="code")
    assert {t.get_text() for t in ps.plots.effects(fit, found).axes[0].get_yticklabels()} == {
        *NAMES
    }
    assert ps.plots.trends(fit, found, "x", topics="War").axes[0].get_title("left") == "war"
    assert "<bdi>trade</bdi>" in fit.report(tmp_path / "p.html", effects=found).read_text("utf-8")


def test_mistakes_are_named(world):
    truth, fit, arm, codes, _ = world
    some = np.arange(SIZE) < 100
    for known, options, message in [
        (np.arange(SIZE) < 8, {}, "20 rows or more"),
        (arm == 1, {}, "do not reach every level"),
        (some, {"probability": np.full(SIZE, 20)}, "at most 1"),
        (some, {"probability": some * 0.5}, "above 0"),
    ]:
        with pytest.raises(ps.InputError, match=message):
            estimate(world, known, **options)
    with pytest.raises(ps.InputError, match="that of being coded"):
        fit.effects("arm", truth.corpus(arm=arm), probability=some)
    corpus = truth.corpus(arm=arm, code=np.where(some, codes, None))
    with pytest.raises(ps.InputError, match="trained to predict 'code'"):
        quick(3, steps=5, labels="code").fit(corpus).effects("arm", coded="code")


def test_a_fit_with_another_label_takes_codes_by_id():
    truth = plant(200)
    corpus = truth.corpus(arm=[0, 1] * 100, y=truth.theta[:, 1] > 0.25)
    fit = quick(steps=30, labels="y").fit(corpus)
    codes = pd.Series(np.where(truth.theta[:, 0] > 0.25, "first", "other"), corpus.ids)[:100]
    found = fit.effects("arm", coded=codes)
    assert found.n_coded == 100 and list(found.table["topic"]) == ["first", "other"]
