"""Labels of every family, planted as functions of the topics."""

import numpy as np
import pandas as pd
import pytest
from planted import plant, quick
from scipy.special import expit
from sklearn import metrics

import pyro_scholar as ps
from pyro_scholar.parts.labels import infer_family

TRUTH, rng = plant(1000, length=100), np.random.default_rng(1)
X = 3 * (TRUTH.theta[:, 0] - TRUTH.theta[:, 1])
GRADES = np.array(["low", "mid", "high"])
LEVELS = {
    "categorical": np.array(list("wxyz"))[TRUTH.theta.argmax(1)],
    "binary": X + 0.2 * rng.logistic(size=1000) > 0,
    "ordinal": pd.Categorical(GRADES[np.digitize(X, [-0.7, 0.7])], GRADES, ordered=True),
    "multilabel": [list(np.array(list("pqrs"))[row > 0.3]) for row in TRUTH.theta],
}
NUMBERS = {  # the true mean, and the label
    "normal": (1000 + 50 * X, rng.normal(1000 + 50 * X, 25)),
    "student_t": (X, X + 0.5 * rng.standard_t(3, 1000)),
    "poisson": (np.exp(2 + X / 2), rng.poisson(np.exp(2 + X / 2))),
    "negative_binomial": (
        np.exp(4 + X / 2),
        rng.poisson(np.exp(4 + X / 2) * rng.gamma(5, 0.2, 1000)),
    ),
    "beta": (expit(X), rng.beta(15 * expit(X), 15 * expit(-X))),
}


def fit_one(family, values, **settings):
    corpus = TRUTH.corpus(y=values)
    return quick(steps=150, labels={"y": family}, **settings).fit(corpus[:700]), corpus[700:]


@pytest.mark.parametrize("family", LEVELS)
def test_planted_levels_are_recovered(family):
    fit, test = fit_one(family, LEVELS[family])
    results, chosen, probs = fit.evaluate(test), fit.predict(test), fit.predict_proba(test)
    assert results["y.accuracy"] > 0.78 and results["y.calibration_error"] < 0.15
    truth = test.metadata["y"]
    if family == "multilabel":
        truth = np.array([[level in cell for level in "pqrs"] for cell in truth])
        assert list(chosen) == list("pqrs") and set(np.unique(chosen)) == {0, 1}
        assert results["y.micro_f1"] == pytest.approx(
            metrics.f1_score(truth, chosen, average="micro")
        )
        assert fit.documents(test)["predicted_y"].tolist() == [
            ";".join(chosen.columns[r > 0]) for r in chosen.to_numpy()
        ]
    else:
        assert results["y.accuracy"] == np.mean(chosen.to_numpy() == truth.to_numpy())
        at_truth = probs.to_numpy()[np.arange(300), probs.columns.get_indexer(truth)]
        assert results["y.log_loss"] == pytest.approx(-np.log(at_truth).mean(), rel=1e-3)
        assert fit.documents(test)["predicted_y"].tolist() == chosen.tolist()
    if family == "ordinal":
        assert list(probs) == list(GRADES) and results["y.mae"] < 0.22


@pytest.mark.parametrize("family", NUMBERS)
def test_planted_numbers_are_recovered(family):
    mean, values = NUMBERS[family]
    fit, test = fit_one(family, values)
    assert metrics.r2_score(mean[700:], fit.predict(test)) > 0.8
    results, interval = fit.evaluate(test), fit.predict_interval(test)
    assert results["y.rmse"] == pytest.approx(
        metrics.root_mean_squared_error(values[700:], interval["mean"])
    )
    covered = (interval["lower"] <= values[700:]) & (values[700:] <= interval["upper"])
    assert 0.85 < covered.mean() == results["y.coverage_90"] < 0.99


@pytest.fixture(scope="module")
def several():
    frame = pd.DataFrame({"kind": LEVELS["categorical"], "size": NUMBERS["normal"][1]})
    frame["site"] = rng.choice(["north", "south"], 1000)
    frame["size"] += 200 * (frame["site"] == "north")
    frame.loc[rng.random(1000) < 0.7, "kind"] = None
    frame.loc[rng.random(1000) < 0.5, "size"] = None
    corpus = TRUTH.corpus(**frame)
    fit = quick(steps=200, labels=["kind", "size"], label_covariates="site").fit(corpus[:700])
    return fit, corpus[700:]


def test_several_labels_with_gaps_and_a_covariate(several):
    fit, test = several
    assert fit.families_ == {"kind": "categorical", "size": "normal"}
    assert np.mean(fit.predict(test, "kind") == LEVELS["categorical"][700:]) > 0.78
    north, south = (
        fit.predict(test.with_metadata(test.metadata.assign(site=s)), "size")
        for s in ("north", "south")
    )
    assert (north - south).mean() == pytest.approx(200, abs=30)
    with pytest.raises(ps.InputError, match=r"Say what to predict.*'kind', 'size'"):
        fit.predict(test)
    with pytest.raises(ps.InputError, match="Use predict_interval"):
        fit.predict_proba(test, "size")


def test_predictions_never_read_the_label(several):
    fit, test = several
    expected = fit.documents(test)
    for metadata in (test.metadata[["site"]], test.metadata.assign(kind="new", size="text")):
        assert fit.documents(test.with_metadata(metadata)).equals(expected)
    np.testing.assert_allclose(
        fit.predict_interval(test[5:6], "size"), expected.iloc[5:6, -3:], rtol=1e-4
    )


def test_a_label_that_is_noise_gets_modest_probabilities():
    wide = plant(400, spare=600)
    corpus = wide.corpus(y=np.random.default_rng(0).choice(["a", "b"], 400))
    fit = quick(steps=300, labels="y").fit(corpus[:300])
    assert fit.predict_proba(corpus[300:]).max(axis=1).mean() < 0.65


def test_the_weight_multiplies_the_labels_term():
    corpus = TRUTH.corpus(y=LEVELS["binary"])
    light, heavy = (
        quick(steps=1, labels="y", label_weight=w).fit(corpus).history_ for w in (1, 10)
    )
    assert heavy["label.y"][0] == pytest.approx(10 * light["label.y"][0], rel=1e-4)


@pytest.mark.parametrize(
    ("values", "family"),
    [
        (["a", "b", None], "binary"),
        (["0", "1", ""], "binary"),
        (["a", "b", "c"], "categorical"),
        (["a|b", "b", "c"], "multilabel"),
        *((LEVELS[name], name) for name in ("ordinal", "multilabel")),
        *((NUMBERS[name][1], name) for name in ("normal", "beta")),
        (np.arange(50), "negative_binomial"),
    ],
)
def test_families_are_inferred(values, family):
    assert infer_family(pd.Series(values, name="y")) == family


def test_an_inferred_family_is_announced(capsys):
    quick(steps=1, labels="y", verbose=True).fit(TRUTH.corpus(y=LEVELS["binary"]))
    assert "Column 'y' is a label, taken to be binary," in capsys.readouterr().err


def test_cells_with_a_separator_match_lists():
    lists = [cell or ["none"] for cell in LEVELS["multilabel"]]
    forms = (lists, ["; ".join(cell) for cell in lists], [str(list(map(str, c))) for c in lists])
    first, *rest = (
        quick(steps=3, labels="y").fit(TRUTH.corpus(y=y)).predict_proba() for y in forms
    )
    assert all(first.equals(other) for other in rest)


@pytest.mark.parametrize(
    ("family", "values", "message"),
    [
        ("poisson", [1, -2, 3, 4], "whole numbers, 0 or more, but has '-2'"),
        ("beta", [0.1, 0.2, 1.5, 0.4], "from 0 to 1, but has '1.5'"),
        ("normal", ["1", "2", "tall", "4"], "'tall'"),
        ("binary", list("abca"), 'Use the family "categorical"'),
        ("ordinal", ["low", "high", "mid", "low"], "order is unknown"),
        (None, ["same"] * 4, "nothing to learn"),
        ("gaussian", [1, 2, 3, 4], "no family 'gaussian'"),
    ],
)
def test_labels_that_do_not_suit_their_family(family, values, message):
    with pytest.raises(ps.InputError, match=message):
        quick(labels={"y": family}).fit(plant(4).corpus(y=values))
