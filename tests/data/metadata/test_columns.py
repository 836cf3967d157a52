import io
import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_scholar.data.metadata.columns import (
    as_dates,
    as_numbers,
    column_kind,
    find_column,
    has_column,
    typed,
)
from pyro_scholar.data.metadata.levels import MISSING, UNSEEN, Levels
from pyro_scholar.errors import InputError, ScholarWarning

pytestmark = pytest.mark.filterwarnings("error")
seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
MARCH_4 = (date(2019, 3, 4) - date(1970, 1, 1)).days


def column(values, dtype=None):
    return pd.Series(values, index=[f"d{i}" for i in range(len(values))], name="x", dtype=dtype)


def through_csv(series):
    text = io.StringIO(series.to_csv())
    return pd.read_csv(text, dtype=str, keep_default_na=False, index_col=0)["x"]


def test_columns_are_found_despite_case_and_spaces():
    frame = pd.DataFrame([[1, 2, 3, 4]], columns=[" Party ", "a", "A", 2019])
    assert [find_column(frame, name).item() for name in ("party", "a", "A", "2019")] == [1, 2, 3, 4]
    assert has_column(frame, "PARTY") and not has_column(frame, "year")
    with pytest.raises(InputError, match=r"no column 'year'.*' Party '"):
        find_column(frame, "year")
    with pytest.raises(InputError, match="Several columns"):
        find_column(frame, "a ")


@pytest.mark.parametrize(
    ("series", "kind"),
    [
        (column([1, None], "Int64"), "number"),
        (column([1, None], "int64[pyarrow]"), "number"),
        (column(["1", " 2.5", "NA", ".", "", "null", "-1e3"]), "number"),
        (column([1, "2", None]), "number"),
        (column(["007", "12"]), "category"),
        (column([True, None], "boolean"), "category"),
        (column(["TRUE", "FALSE"]), "category"),
        (column([1, 2], "category"), "category"),
        (column(["May", "June"]), "category"),
        (column(["a", "b", "3"]), "category"),
        (column(["2019-03-04", "NA"]), "date"),
        (column(["03.04.2019"]), "date"),
        (column([date(2019, 3, 4)]), "date"),
    ],
)
def test_kinds(series, kind):
    assert column_kind(series) == kind


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "ten"], r"'ten' in row 'd2'.*C\(x\)"),
        (["1,200", "3,400"], r"decimals or thousands: '1,200'.*C\(x\)"),
        (["1,5", "2.5"], "'1,5'"),
        (["5%", "7%"], "'5%'"),
        (["2019-03-04", "2019-03-05", "soon"], "not dates: 'soon'"),
        ([["a"], ["b", "c"]], "several values"),
    ],
)
def test_doubtful_columns_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        column_kind(column(cells))


def test_numbers():
    np.testing.assert_equal(as_numbers(column(["1,5", "2,125", "NA"])), [1.5, 2.125, np.nan])
    np.testing.assert_equal(as_numbers(column(["1,200", "1,000,000", "−2"])), [1200, 1e6, -2])
    for cells in (["1", "inf"], [1, np.inf], ["1", "1_0"], [1, True]):
        with pytest.raises(InputError, match="row 'd1'"):
            as_numbers(column(cells))


@pytest.mark.parametrize(
    ("text", "days"),
    [
        *[
            (t, 0)
            for t in ("2019-03-04", "2019/3/4", "4 March 2019", "Mar. 4th, 2019", "04mar2019")
        ],
        ("2019-03-04T14:00:00+02:00", 0.5),
        ("2019/03/04 6:00 PM", 0.75),
        ("2019-03-04 12:00:00 UTC", 0.5),
        ("Mon, 04 Mar 2019 07:00:00 -0500", 0.5),
        ("Mon Mar 04 12:00:00 +0000 2019", 0.5),
        ("2019-03-04 15:00 GMT+3", 0.5),
        ("March 2019", -3),
        ("2019-03", -3),
        ("2019Q2", 28),
        ("3/3/2019", -1),
        ("1600-01-01", (date(1600, 1, 1) - date(2019, 3, 4)).days),
    ],
)
def test_date_spellings(text, days):
    assert as_dates(column([text])) == [MARCH_4 + days]


def test_day_and_month_are_never_guessed():
    assert as_dates(column(["04/03/2019", "25/03/2019"]))[0] == MARCH_4
    assert as_dates(column(["03/04/2019", "03/25/2019"]))[0] == MARCH_4
    assert as_dates(column(["04/03/2019"]), dayfirst=True) == [MARCH_4]
    with pytest.raises(InputError, match="swapped: '04/03/2019'"):
        as_dates(column(["04/03/2019"]))
    with pytest.raises(InputError, match=r"day first and .* month first"):
        as_dates(column(["25/03/2019", "03/25/2019"]))
    for text in ("03/25/2019", "2019-25-03", "2019-02-30", "2019", "2019-03-04 10:00 XYZ"):
        with pytest.raises(InputError, match="cannot be read as dates"):
            as_dates(column([text]), dayfirst=True)


def test_two_digit_years_are_in_the_past_or_refused():
    assert as_dates(column(["3/4/19", "3/25/19", "4-Mar-19"]))[::2].tolist() == [MARCH_4] * 2
    years = range(1955, 2021, 5)
    expected = [pd.Timestamp(year, 1, 25) for year in years]
    assert typed(column([f"1/25/{year % 100:02}" for year in years])).tolist() == expected
    assert typed(column(["1/25/68"])).tolist() == [pd.Timestamp(1968, 1, 25)]
    now = date.today().year % 100
    through_today = [f"1/25/{year}" for year in range(now - 5, now + 5)]
    every_year = [f"1/25/{year:02}" for year in range(100)]
    for cells in (through_today, every_year, ["19/03/04", "19/04/11", "20/01/02"]):
        with pytest.raises(InputError, match=r"two-digit years.*YYYY-MM-DD"):
            as_dates(column(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([201912, 202001], ["2019-12", "2020-01"]),
        ([201912.0, None, 202001.0], ["2019-12", None, "2020-01"]),
        (["2019m12", "Q2 2020"], ["2019-12", "2020-04"]),
        ([20190101, 20191231], ["2019-01-01", "2019-12-31"]),
        (["201901011230", "20191231T235901"], ["2019-01-01 12:30", "2019-12-31 23:59:01"]),
        (
            ["2024/01/15 3:04 PM EST", "2024/01/15 9:00 CET"],
            ["2024-01-15 20:04", "2024-01-15 8:00"],
        ),
    ],
)
def test_dates_without_marks_and_with_zones(cells, expected):
    assert typed(column(cells)).tolist() == list(map(pd.Timestamp, expected))


DAYS = pd.date_range("2018-11-03", periods=30, freq="17D")


@pytest.mark.parametrize(
    "cells",
    [
        *(DAYS.strftime(form).astype(int) for form in ("%y%m%d", "%d%m%y", "%m%d%y", "%m%d%Y")),
        *(DAYS.strftime(form).astype(int) for form in ("%Y%W", "%Y%j", "%m%Y")),
        *(DAYS.strftime(form).astype(float) for form in ("%Y.%m", "%m.%Y")),
        *(DAYS.strftime(form) for form in ("%d%m%Y", "%b-%y", "%d%b%y", "%b %d, %y", "%G-W%V")),
        *(DAYS.strftime(form) for form in ("%d. März %Y", "%Y年%m月%d日")),
        DAYS.year * 10 + DAYS.quarter,
    ],
    ids=lambda cells: str(cells[0]),
)
def test_dates_in_an_unclear_spelling_are_refused(cells):
    with pytest.raises(InputError, match=r"seems to hold dates.*YYYY-MM-DD.*[IC]\(x\)"):
        column_kind(column(list(cells)))
    assert column_kind(column(list(cells)), as_given=True) != "date"


def test_a_slip_among_compact_dates_is_named():
    with pytest.raises(InputError, match="cannot be read as dates: '201913' in row 'd12'"):
        as_dates(column(range(201901, 201914)))


def test_ordinary_columns_are_not_taken_for_dates():
    incomes, day_numbers = range(12_500, 99_000, 10_000), range(42_103, 43_100, 7)
    for values in (range(1990, 2020), range(20_000, 90_000, 1234), incomes, day_numbers):
        assert typed(column(list(map(str, values)))).tolist() == list(values)
    assert column_kind(column(np.arange(2010, 2020, 0.25))) == "number"
    assert typed(column(["018", *map(str, range(19, 80))])).tolist() == list(range(18, 80))
    for levels in (
        [f"{month:02}" for month in range(1, 13)],
        [str(10**18 + n) for n in range(9)],
        [f"Spring {year}" for year in range(2010, 2018)],
        [f"{year}-19" for year in range(2010, 2018)],
        [f"1900-{letter * 3}-1" for letter in "abcdefgh"],
    ):
        assert typed(column(levels)).tolist() == levels


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "Etc/GMT-3"])
def test_datetimes_match_their_file(unit, zone):
    series = column(["2019-03-04 12:00", None], f"datetime64[{unit}]").dt.tz_localize(zone)
    for form in (series, series.astype(object), through_csv(series)):
        np.testing.assert_equal(as_dates(form), [MARCH_4 + (0.375 if zone else 0.5), np.nan])
        assert Levels.fit(series).codes(form).tolist() == [0, MISSING]


def test_a_level_is_the_same_in_any_type():
    levels = Levels.fit(column([10, 1, 2]))
    assert levels.values == [1, 2, 10]
    codes = levels.codes(column(["1", 1.0, "10.0", "01", True, "NA", None, " "]))
    assert codes.tolist() == [0, 0, 2, UNSEEN, UNSEEN, MISSING, MISSING, MISSING]
    assert Levels.fit(column(["007", "7", "NA"])).values == ["7", "007"]
    assert Levels.fit(column([True, False])).codes(column(["TRUE", "false"])).tolist() == [1, 0]
    assert Levels.fit(column(["2", "1,5", "1"])).codes(column([1, 1.5, 2])).tolist() == [0, 1, 2]
    assert Levels.fit(column([0.1], "float32")).codes(column(["0.1"])) == [0]
    assert len(Levels.fit(column([str(2**60), str(2**60 + 1)])).values) == 2


def test_spellings_merge():
    series = column(["Café", " cafe\u0301", "bar"])
    levels = Levels.fit(series)
    assert (levels.values, levels.merged) == (["bar", "Café"], [" cafe\u0301"])
    assert levels.codes(series).tolist() == [1, 1, 0]


def test_full_width_characters_are_the_plain_ones():
    assert Levels.fit(pd.Series(["Ｇｒｅｅｎ", "Green", "x²", "x2"])).values[1:] == ["x2", "x²"]
    assert as_numbers(pd.Series(["０．５", "－２"])).tolist() == [0.5, -2]


def test_a_stray_full_stop_is_pointed_out():
    with pytest.warns(ScholarWarning, match="last mark.*'Green.'"):
        assert len(Levels.fit(pd.Series(["Green", "Green.", "U.S."])).values) == 3


@pytest.mark.parametrize("negative", ["(0.5)", "0.5-"])
def test_book_keeping_negatives_do_not_turn_numbers_into_levels(negative):
    with pytest.raises(InputError, match="not plain numbers"):
        column_kind(pd.Series(["0.25", negative, negative]))


def test_na_among_words_is_a_level():
    with pytest.warns(ScholarWarning, match=r'missing={"x": \["NA"\]}'):
        levels = Levels.fit(column(["NA", "DE"]))
    assert levels.codes(column(["NA"])) == [1]


def test_a_categorical_keeps_its_order():
    series = column(["high", None, "low"], pd.CategoricalDtype(["low", "unused", "high"]))
    assert Levels.fit(series).values == ["low", "high"]
    assert Levels.fit(series).codes(series).tolist() == [1, MISSING, 0]


@seeded
@given(
    st.one_of(
        st.lists(cell | st.none(), min_size=1, max_size=8)
        for cell in (
            st.integers(-(10**9), 10**9),
            st.floats(0.001, 1e30),
            st.booleans(),
            st.dates(date(1700, 1, 1), date(2200, 1, 1)),
            st.text("abé,", min_size=1, max_size=3),
        )
    )
)
def test_a_file_gives_the_levels_of_its_frame(cells):
    series = column(cells)
    levels = Levels(json.loads(json.dumps(Levels.fit(series).values)))
    text = through_csv(series)
    assert Levels.fit(text).names == levels.names
    assert levels.codes(text).tolist() == levels.codes(series).tolist()
    assert (levels.codes(series) >= 0).tolist() == [cell is not None for cell in cells]
    assert column_kind(text) == column_kind(series)
