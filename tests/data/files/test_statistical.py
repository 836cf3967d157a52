"""Stata's and SPSS's value labels, dates and durations."""

import pandas as pd
import pyreadstat
import pytest

from pyro_scholar import Corpus, InputError
from pyro_scholar.data.metadata.columns import as_numbers

pytestmark = pytest.mark.filterwarnings("error")


def write(tmp_path, end, values, labels=None, form=None):
    frame = pd.DataFrame({"id": range(7, 7 + len(values)), "text": "a", "x": values})
    options = {
        "variable_value_labels": labels and {"x": labels},
        "variable_format": form and {"x": form},
    }
    getattr(pyreadstat, f"write_{end}")(frame, tmp_path / f"a.{end}", **options)
    return tmp_path / f"a.{end}"


def cells(path, **options):
    return [None if pd.isna(cell) else cell for cell in Corpus.read(path, **options).metadata.x]


@pytest.mark.parametrize("end", ["sav", "dta"])
def test_value_labels_are_levels_in_the_order_of_their_codes(tmp_path, end):
    path = write(tmp_path, end, [3, 1, None], {1: "low", 2: "mid", 3: "high"})
    corpus = Corpus.read(path)
    assert (cells(path), list(corpus.ids)) == (["high", "low", None], [7, 8, 9])
    assert list(corpus.metadata.x.cat.categories) == ["low", "mid", "high"]
    for missing in ("3", "high", {"x": 3}):
        assert cells(path, missing=missing) == [None, "low", None]


@pytest.mark.parametrize("end", ["sav", "dta"])
def test_blank_and_equal_labels_keep_their_answers_apart(tmp_path, end):
    labels = {1: "Agree", 2: " ", 3: " ", 4: "Other", 5: "other"}
    path = write(tmp_path, end, [1, 2, 3, 4, 5], labels)
    assert cells(path) == ["Agree", "2", "3", "Other (4)", "other (5)"]


@pytest.mark.parametrize("label", ["Refused", "-9. Refused", "Don't know", "N/A"])
def test_a_label_for_no_answer_is_missing(tmp_path, label):
    path = write(tmp_path, "sav", [1, 2, 9], {1: "yes", 2: "no", 9: label})
    assert cells(path) == ["yes", "no", None] and label in str(Corpus.read(path).account)
    assert cells(write(tmp_path, "sav", [20, 99, 30], {99: label})) == [20, None, 30]


def test_only_a_labelled_code_that_is_off_the_scale_is_no_number(tmp_path):
    labels = {1: "Disagree", 5: "Agree", 8: "Weiß nicht"}
    assert cells(write(tmp_path, "sav", [1, 2, 4, 5], labels)) == [1, 2, 4, 5]
    warmth = [0, 15, 30, 50, 70, 85, 100]
    assert cells(write(tmp_path, "sav", warmth, {0: "Cold", 100: "Warm"})) == warmth
    path = write(tmp_path, "sav", [1, 2, 3, 4, 5, 8], labels)
    with pytest.raises(InputError, match=r"'Weiß nicht' in .*missing="):
        as_numbers(Corpus.read(path).metadata.x)
    assert cells(path, missing={"x": ["Weiß nicht"]}) == [1, 2, 3, 4, 5, None]


@pytest.mark.parametrize("form", ["td", "tc", "tm", "tq", "th", "tw"])
def test_statas_clocks_agree_with_pandas(tmp_path, form):
    days = pd.to_datetime(["1955-08-20", None, "2020-01-01", "2021-12-31"])
    path = tmp_path / "a.dta"
    pd.DataFrame({"text": "a", "day": days}).to_stata(path, convert_dates={"day": form})
    assert Corpus.read(path).metadata["day"].tolist() == pd.read_stata(path)["day"].tolist()


@pytest.mark.parametrize(
    ("end", "form", "value", "expected"),
    [
        ("dta", "%tdDD/NN/CCYY", 21915, pd.Timestamp("2020-01-01")),
        ("dta", "%td", 21915, pd.Timestamp("2020-01-01")),
        ("sav", "MOYR8", 13797216000, pd.Timestamp("2020-01-01")),
        ("sav", "DATETIME20", 13797216061, pd.Timestamp("2020-01-01 00:01:01")),
        ("sav", "TIME8", 90_000, pd.Timedelta(hours=25)),
        ("sav", "DTIME11", 90_000, pd.Timedelta(hours=25)),
        ("dta", "%tcHH:MM:SS", 90_000_000, pd.Timedelta(hours=25)),
    ],
)
def test_whole_numbers_with_a_blank_are_dates_or_durations(tmp_path, end, form, value, expected):
    values = pd.array([value, None], "Int32" if end == "dta" else "Float64")
    assert cells(write(tmp_path, end, values, form=form)) == [expected, None]
