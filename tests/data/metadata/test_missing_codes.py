"""Codes for missing values are refused wherever a column is a number, and real tails are not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.data.metadata.missing_codes import find_codes, tails_of
from pyro_scholar.families import Binomial

SIZE = 210
ROWS = np.arange(SIZE)
SCALE = ROWS % 7 + 1
TRUTH = plant(SIZE)
REFUSAL = r"""'x' has '-99' in rows.*missing={"x": \["-99"\]}.*DataFrame.*If the value is real"""


def coded(values=SCALE, code=-99, rows=10):
    return np.where(rows > ROWS, code, values)


@pytest.mark.parametrize("rows", [1, 10, 70, 150])
@pytest.mark.parametrize(
    ("usual", "codes"),
    [
        (SCALE, [-99]),
        (SCALE, [-9, -8]),
        (SCALE, [98, 99]),
        (SCALE, [-99, 999]),
        (ROWS % 5 + 1, [8, 9]),
        (ROWS % 2, [9]),
        (ROWS % 7 / 6, [9]),
        (ROWS % 11, [77, 88, 99]),
        (ROWS % 50 + 18, [-1]),
        (ROWS % 30 + 1990, [9999]),
        (np.linspace(-3, 3, SIZE), [float(np.float32(-99.9))]),
        (np.random.default_rng(0).lognormal(10, 1, SIZE).round(), [-99, 99_999_999]),
    ],
)
def test_codes_are_found_in_any_number_of_rows(usual, codes, rows):
    assert find_codes(np.r_[usual, np.repeat(codes, rows), np.nan]) == codes


@pytest.mark.parametrize(
    "values",
    [
        range(1, 10),
        range(-9, 10),
        range(100),
        [-1, 0, 1],
        [-1, 1],
        [0, 99],
        [1, 2, 4, 8],
        [5, 6, 9],
    ],
)
def test_scales_and_designs_pass(values):
    assert find_codes(np.repeat(np.array(values, float), 30)) == []


def test_heavy_tails_pass_even_when_they_end_on_a_code():
    rng = np.random.default_rng(0)
    columns = [*rng.lognormal(0, 1.5, (100, 300)), *rng.pareto(1.2, (100, 300))]
    # Each is scaled to end on 999, which by chance hardly one column in a thousand does.
    refused = [bool(find_codes(np.round(999 * values / values.max()))) for values in columns]
    assert np.mean(refused) <= 0.02


def test_new_values_are_judged_by_the_training_tails():
    assert find_codes(np.array([9.0]), tails_of(ROWS % 5 + 1)) == [9]
    assert find_codes(np.array([8.0, 9.0]), tails_of(SCALE)) == []
    counts = np.random.default_rng(0).geometric(0.1, 300).clip(max=60)
    assert find_codes(np.array([-9.0, -9, -9, 77, 9999]), tails_of(counts)) == [-9, 9999]


def test_a_date_that_stands_for_none_is_refused():
    days = [*pd.date_range("2020-01-01", periods=50).astype(str), "9999-12-31", "1900-01-01"]
    with pytest.raises(ps.InputError, match="'9999-12-31', '1900-01-01' in rows"):
        Design.fit("day", pd.DataFrame({"day": days}))


@pytest.mark.parametrize(
    "settings",
    [
        {"prevalence": "x"},
        {"content": "s(x)"},
        {"prevalence": "log(x)"},
        {"prevalence": "I(x^2)"},
        {"labels": "x"},
        {"labels": {"x": "normal"}},
        {"labels": {"x": "ordinal"}},
        {"labels": {"y": Binomial("x")}},
    ],
)
def test_a_fit_refuses_them(settings):
    with pytest.raises(ps.InputError, match=REFUSAL):
        quick(steps=1, **settings).fit(TRUTH.corpus(x=coded(), y=ROWS % 2))


def test_findings_and_splits_refuse_them():
    corpus = TRUTH.corpus(x=coded(), side=ROWS % 2)
    fit = quick(steps=1).fit(corpus)
    for ask in (
        lambda: fit.effects("x"),
        lambda: fit.effects("side", weights="x"),
        lambda: fit.outcome_effects("x"),
        lambda: corpus.split(date="x"),
    ):
        with pytest.raises(ps.InputError, match=REFUSAL):
            ask()


def test_a_saved_model_refuses_them_in_a_single_document(tmp_path):
    corpus = TRUTH.corpus(x=SCALE, y=SCALE[::-1] / 2, n=SCALE + 1, k=ROWS % 2)
    labels = {"y": "normal", "k": Binomial("n")}
    quick(steps=1, prevalence="x", labels=labels).fit(corpus).save(tmp_path)
    fit = ps.load(tmp_path)
    for name, ask in (("x", fit.transform), ("n", fit.predict_interval), ("y", fit.evaluate)):
        new = plant(1, seed=5).corpus(**dict(corpus.metadata[:1].assign(**{name: 99})))
        with pytest.raises(ps.InputError, match=f"'{name}' has '99' in row"):
            ask(new, "k") if name == "n" else ask(new)


def test_a_model_of_format_2_refuses_them():
    folder = Path(__file__).parents[2] / "format_2"
    fit, corpus = ps.load(folder / "fast"), ps.Corpus.read(folder / "documents.csv")[:1]
    name = next(name for name, reading in fit.account_.columns.items() if "has numbers" in reading)
    with pytest.raises(ps.InputError, match="'-999' in id 'd0'"):
        fit.transform(corpus.with_metadata(corpus.metadata.assign(**{name: -999})))


def test_a_real_value_and_a_level_can_be_kept():
    corpus = TRUTH.corpus(x=coded(), y=coded(ROWS % 3))
    fit = quick(steps=1, prevalence="I(x) + I(x^2)", labels={"y": "categorical"}).fit(corpus)
    assert fit.transform(corpus[:3]).notna().all(axis=None)
    columns = fit.account_.columns
    assert "from -99 to 7" in columns["x"] and "levels: '-99'" in columns["y"]


def test_the_command_line_names_its_flag_and_the_remedy_works(tmp_path, capsys):
    texts = np.where(ROWS % 2, "army navy war", "tax bank debt")
    pd.DataFrame({"text": texts, "x": coded()}).to_csv(tmp_path / "a.csv", index=False)
    command = ["fit", str(tmp_path / "a.csv"), "-k", "2", "--steps", "1", "--prevalence", "x"]
    command += ["-o", str(tmp_path / "out")]
    assert cli.main(command) != 0
    assert "--missing x=-99" in capsys.readouterr().err
    assert cli.main([*command, "--missing", "x=-99", "--missing-covariates", "drop"]) == 0
    assert "from 1 to 7" in ps.load(tmp_path / "out/model").account_.columns["x"]
