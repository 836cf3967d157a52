"""Labels with further columns, a regression whose coefficients are latents, and wild values."""

import numpy as np
import pytest
from planted import plant, quick
from scipy.special import expit

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.families import Binomial, LogNormal, Weibull

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")

TRUTH, RNG = plant(1200, length=150), np.random.default_rng(2)
WEIGHTS = np.linspace(-1.5, 1.5, 4)
X = TRUTH.theta @ WEIGHTS
EXACT = ps.Recipe.exact(steps=200, tolerance=0.0, batch_size=256, hidden_size=32, draws=0)


def covered(table, values):
    return np.mean((table["lower"] <= values) & (values <= table["upper"]))


def size_of_weights(fit):
    found = fit.draws(200, "label.y.weights")["label.y.weights"].mean(0)[TRUTH.order(fit)]
    return found @ WEIGHTS / (WEIGHTS @ WEIGHTS)


@pytest.mark.parametrize(
    ("family", "noise", "recipe"),
    [(Weibull, RNG.weibull(2, 1200), EXACT), (LogNormal, RNG.lognormal(0, 0.5, 1200), None)],
)
def test_intervals_cover_the_true_times_when_a_third_are_censored(family, noise, recipe, tmp_path):
    true, limit = 300 * np.exp(X) * noise, np.random.default_rng(0).lognormal(0, 1, 1200)
    limit *= np.quantile(true / limit, 2 / 3)
    corpus = TRUTH.corpus(y=np.minimum(true, limit), open=np.where(true > limit, "yes", "no"))
    fit = quick(steps=150, labels={"y": family(censored="open")})
    fit.set_params(recipe=recipe or fit.recipe).fit(corpus[:700]).save(tmp_path)
    table = ps.load(tmp_path).predict_interval(TRUTH.corpus()[700:])
    assert 0.86 < covered(table, true[700:]) < 0.94 and (table["lower"] > 0).all()
    assert table["mean"].mean() == pytest.approx(true[700:].mean(), rel=0.1)
    results = fit.evaluate(corpus[700:])
    assert results["y.concordance"] > 0.65 and "y.rmse" not in results
    assert not fit.simulate(n_documents=20).corpus.metadata["open"].any()
    if recipe:
        assert size_of_weights(fit) == pytest.approx(1, abs=0.15)


def test_a_binomial_with_pooled_schools_has_its_weights_and_its_spread():
    rng = np.random.default_rng(0)
    school, trials, effects = np.arange(1200) % 30, rng.integers(5, 200, 1200), rng.normal(size=30)
    effects *= 0.6 / effects.std()
    right = rng.binomial(trials, expit(X + effects[school] - 1))
    corpus = TRUTH.corpus(y=right, n=trials, school=school)
    fit = quick(labels={"y": Binomial("n")}, label_covariates="(1|school)", recipe=EXACT)
    fit.fit(corpus[:900])
    assert size_of_weights(fit) == pytest.approx(1, abs=0.15)
    (spread,) = fit.posterior_summary(sites="label.y.by.(1|school).spread")["mean"]
    assert spread == pytest.approx(0.6, abs=0.15)
    test = corpus[900:]
    known = fit.predict_interval(test)
    assert 0.86 < covered(known, right[900:]) < 0.97 and (known["upper"] <= trials[900:]).all()
    unseen = fit.predict_interval(test.with_metadata(test.metadata.assign(school=99)))
    assert 0.85 < covered(unseen, right[900:]) < 0.97
    with pytest.raises(ps.InputError, match="no column 'n'"):
        fit.predict(test.with_metadata(test.metadata[["school"]]))


def test_a_labels_pooling_chooses_the_exact_recipe_and_under_fast_is_doubted():
    corpus = TRUTH.corpus(y=X, school=np.arange(1200) % 30)[:60]
    settings = {"labels": "y", "label_covariates": "(1|school)"}
    assert quick(recipe={"steps": 2}, **settings).fit(corpus).recipe_.name == "exact"
    assert "pools nothing" in str(quick(steps=2, **settings).fit(corpus).verdict_)


def test_label_scale_is_the_priors_scale():
    fit = quick(labels="y", recipe=ps.Recipe.exact(steps=1, label_scale=0.25))
    fit.fit(TRUTH.corpus(y=X)[:60])
    model, _ = fit.state_.pair.read(fit.schema_.blank(fit.corpus_.counts).batch())
    assert model["label.y.intercept"]["fn"].stddev == 0.25


@pytest.mark.parametrize("family", [None, "student_t"])
def test_one_wild_value_leaves_a_heavy_tailed_family_unharmed(family):
    values = X + np.random.default_rng(0).normal(0, 0.3, 1200)
    values[5] = 54321
    corpus = TRUTH.corpus(y=values)
    fit = quick(labels={"y": family}).fit(corpus[:700])
    table = fit.predict_interval(corpus[700:])
    assert fit.evaluate(corpus[700:])["y.r2"] > 0.7
    assert (table["upper"] - table["lower"]).mean() < 1.4 * 2 * 1.645 * 0.3


@pytest.mark.parametrize(
    ("family", "columns", "message"),
    [
        (Weibull(), {"y": [1, 0, 2, 3]}, "must lie above 0, but has '0'"),
        (Weibull("c"), {"c": [1, 1, 1, 1]}, "Every value of 'y' is censored"),
        (Weibull("c"), {"c": [1, 0, None, 0]}, "'c' is missing in.*'y' needs it"),
        (Weibull("c"), {"c": [1, 2, 1, 2]}, "'c'.*'2'"),
        (Binomial("c"), {"c": [9, 9, 1, 9]}, "cannot give the label 'y' with those values of 'c'"),
        (Binomial("c"), {"c": [9, 9, 8.5, 9]}, "cannot give the label 'y'"),
        ("binomial", {}, "needs a column of trials"),
    ],
)
def test_columns_that_do_not_suit_their_family(family, columns, message):
    with pytest.raises(ps.InputError, match=message):
        quick(labels={"y": family}).fit(plant(4).corpus(**{"y": [1, 2, 3, 4]} | columns))


def test_the_command_line_names_the_further_column(tmp_path):
    rows = [
        f"{' '.join(RNG.choice(['army', 'navy', 'tax', 'bank'], 9))},{1 + i % 7},{i % 2}"
        for i in range(40)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["text,days,open", *rows]))
    flags = ["-k", "2", "--steps", "2", "--label", "days:Weibull=open", "-o", str(tmp_path / "out")]
    assert cli.main(["fit", str(tmp_path / "a.csv"), *flags]) == 0
    assert ps.load(tmp_path / "out/model").schema_.outcomes["days"].censored == "open"
