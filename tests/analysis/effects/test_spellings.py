"""R's spellings in effects, against statsmodels on the same shares."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from planted import plant, quick

import pyro_scholar as ps

SIZE = 500
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"year": RNG.integers(1990, 2021, SIZE), "n": RNG.poisson(3, SIZE)})
FRAME["wave"] = RNG.integers(1, 4, SIZE)
BEND = 1 - ((FRAME["year"] - 2005) / 11) ** 2
TRUTH = plant(SIZE, shift=np.outer(BEND, [1, 0, 0, 0]))
CORPUS = TRUTH.corpus(**FRAME)


@pytest.fixture(scope="module")
def fit():
    return quick().fit(CORPUS)


def regress(result, formula):
    return smf.ols(f"y ~ {formula}", FRAME.assign(y=result.shares.to_numpy()[:, 0])).fit()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("year + I(year^2)", "I(year - 2e3) + I((year - 2e3)**2)"),
        ("poly(year, 2)", "I(year - 2e3) + I((year - 2e3)**2)"),
        ("s(year, 2)", "I(year - 2e3) + I((year - 2e3)**2)"),
        ("poly(year, 3, raw=TRUE)", "bs(year, df=3)"),
        ("~ s(year, df=5) + log(n + 1)", "bs(year, df=5) + np.log1p(n)"),
        ("factor(wave) * (year + I(year^2))", "C(wave) * bs(year, df=2, degree=2)"),
        ("I(year > 2000) + sqrt(n)", "I(year > 2000) + np.sqrt(n)"),
    ],
)
def test_contrasts_and_curves_move_every_term_of_a_column(fit, ours, theirs):
    result = fit.effects(ours, cluster=False)
    model = regress(result, theirs)
    high, low = (model.predict(FRAME.assign(year=year)).mean() for year in (2005, 1995))
    assert result.contrast("year", 2005, 1995)["estimate"][0] == pytest.approx(high - low, abs=1e-6)
    curve = result.curve("year", points=31).query("topic == 0").set_index("year")["estimate"]
    assert curve[[2005, 1995]].tolist() == pytest.approx([high, low], abs=1e-6)


def test_a_parabolas_rows_and_tests(fit):
    result = fit.effects("year + I(year^2) + log(n + 1)", cluster=False)
    model = regress(result, "center(year) + I(center(year)**2) + np.log1p(n)")
    table = result.table.query("topic == 0")
    assert table["term"].tolist() == ["year: per 10", "I(year^2): per 100", "log(n + 1): per 0.1"]
    assert table["estimate"].tolist() == pytest.approx(model.params[1:] * [10, 100, 0.1], abs=1e-6)
    tests = result.test().query("topic == 0")
    assert tests["term"].tolist() == ["year + I(year^2)", "log(n + 1)"]
    assert tests["df"].tolist() == pytest.approx([2, 1], abs=0.05)
    alone = result.test("I(year ^ 2)")
    assert alone["df"][0] == pytest.approx(1) and alone["p_value"][TRUTH.order(fit)[0]] < 1e-6
    for other in ("poly(year, 2)", "s(year, 2)"):
        same = fit.effects(f"{other} + log(n + 1)", cluster=False).test("year")["statistic"]
        assert same.tolist() == pytest.approx(result.test("year")["statistic"].tolist(), rel=1e-4)


def test_an_intercept_alone_gives_the_mean_shares(fit, tmp_path):
    result = fit.effects("~ 1", cluster=False)
    assert set(result.table["term"]) == {"mean"}
    assert result.table["estimate"].tolist() == pytest.approx(result.shares.mean().tolist())
    assert result.table["std_error"].tolist() == pytest.approx(result.shares.sem(), rel=0.02)
    with pytest.raises(ps.InputError, match="no term to test"):
        result.test()
    assert "The report has no" not in fit.report(tmp_path / "page.html", effects="~ 1").read_text(
        "utf-8"
    )


def test_a_model_with_them_is_saved_and_reported(tmp_path):
    formula = "~ factor(wave) + year + I(year^2) + log(n + 1)"
    fit = quick(prevalence=formula, content="poly(n, 2)", interactions="~ 1").fit(CORPUS)
    fit.save(tmp_path)
    assert ps.load(tmp_path).transform(CORPUS).equals(fit.transform(CORPUS))
    page = fit.report(tmp_path / "page.html").read_text("utf-8")
    assert "C(wave) + (year + I(year^2)) + log(n + 1)" in page and "The report has no" not in page
