"""A label's temperature, which refits to fewer documents set."""

import numpy as np
import pytest
from planted import plant, quick
from scipy.special import expit, softmax

import pyro_scholar as ps
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.fitting.calibration import _best_temperature

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
RNG = np.random.default_rng(0)


def recipe(**changes):
    return ps.Recipe(**{"steps": 120, "batch_size": 64, "hidden_size": 32} | changes)


@pytest.mark.parametrize("temperature", [0.6, 2.0])
@pytest.mark.parametrize("kind", ["level", "set"])
def test_a_planted_temperature_is_found(kind, temperature):
    logits = RNG.normal(0, 1.5, (8000, 4))
    if kind == "set":
        stated, true = expit(temperature * logits), RNG.random(logits.shape) < expit(logits)
    else:
        stated, true = softmax(temperature * logits, 1), RNG.multinomial(1, softmax(logits, 1))
    found = _best_temperature(Outcome("y", kind), stated, true)
    assert found == pytest.approx(temperature, rel=0.06)


def test_a_label_learned_by_heart_gets_honest_probabilities_and_the_same_choices(tmp_path):
    corpus = plant(900, spare=300).corpus(y=RNG.choice(["a", "b"], 900))
    train, test = corpus[:150], corpus[150:]
    raw, fit = (
        quick(20, labels="y", recipe=recipe(weight_decay=0, calibrate=asked)).fit(train)
        for asked in (False, None)
    )
    fit.save(tmp_path)
    fit = ps.load(tmp_path)
    before, after = (each.evaluate(test) for each in (raw, fit))
    assert after["y.calibration_error"] < before["y.calibration_error"] / 2
    assert fit.predict(test).equals(raw.predict(test))
    assert fit.transform(test).equals(raw.transform(test))
    probs = fit.predict_proba(test)
    at_truth = probs["a"].where(test.metadata["y"].to_numpy() == "a", probs["b"])
    assert after["y.log_loss"] == pytest.approx(-np.log(at_truth).mean(), rel=1e-4)


def test_refits_bear_rare_levels_gaps_and_several_labels():
    corpus = plant(60).corpus(
        y=["rare", None, *RNG.choice(["a", "b"], 58)],
        tags=[["rare"], *([tag] for tag in RNG.choice(["p", "q"], 59))],
        site=["alone", *RNG.choice(["north", "south"], 59)],
    )
    fit = quick(labels=["y", "tags"], prevalence="site", recipe=recipe(steps=3, calibrate=True))
    assert all(o.temperature != 1 for o in fit.fit(corpus).schema_.outcomes.values())
    assert np.isfinite(fit.evaluate(corpus)["tags.log_loss"])


def test_a_refit_that_fails_is_reported_and_loses_nothing():
    corpus = plant(60).corpus(y=["rare", *["usual"] * 59])
    with pytest.warns(ps.ScholarWarning, match="not calibrated.*nothing to learn"):
        fit = quick(labels="y", recipe=recipe(steps=3, calibrate=True)).fit(corpus)
    assert fit.predict_proba().shape == (60, 2)
