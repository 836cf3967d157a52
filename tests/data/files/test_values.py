"""A file's cells as numbers, flags and missing values."""

import json

import pandas as pd
import pytest

from pyro_scholar import Corpus, InputError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(tmp_path):
    def read(sep=",", options=None, **columns):
        pd.DataFrame({"text": "a", **columns}).to_csv(tmp_path / "a.csv", sep=sep, index=False)
        return Corpus.read(tmp_path / "a.csv", **options or {})

    return read


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column.tolist()]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["1.0", " -2", "NA"], [1, -2, None]),
        (["0.5", "1e3", "−.25", "#N/A"], [0.5, 1000.0, -0.25, None]),
        (["1,200.5", "950"], [1200.5, 950.0]),
        (["1.200,5", "1 000"], [1200.5, 1000.0]),
        (["TRUE", "false", ""], [True, False, None]),
        (["007", "12", "NA"], ["007", "12", None]),
        (["S1", "S2", "NA"], ["S1", "S2", None]),
        (["EU", "NA"], ["EU", "NA"]),
        (["1234567890123456789", "1"], ["1234567890123456789", "1"]),
        (["1,5", "2"], ["1,5", "2"]),
        (["1,200", "950"], ["1,200", "950"]),
    ],
)
def test_a_column_is_numbers_only_if_nothing_is_lost(read, typed, expected):
    corpus = read(x=typed, id=range(len(typed)))
    assert list(map(repr, cells(corpus.metadata.x))) == list(map(repr, expected))
    assert corpus.ids[1] == "1"


def test_rs_bare_na_is_missing_and_its_quoted_one_is_not(tmp_path):
    content = '"","text","land","party"\n"1","a","NA",NA\n"2",NA,NA,"D"\n"3","c","ZA","R"\n'
    (tmp_path / "a.csv").write_text(content)
    corpus = Corpus.read(tmp_path / "a.csv")
    assert (corpus.texts, cells(corpus.metadata.land)) == (["a", "", "c"], ["NA", None, "ZA"])
    assert cells(corpus.metadata.party) == [None, "D", "R"]


@pytest.mark.parametrize("sep", [";", "\t"])
def test_points_beside_decimal_commas_mark_thousands(read, sep):
    corpus = read(sep, x=["950", "1.200"], y=["1,5", "2"], z=["1,250", "2"])
    assert corpus.metadata.to_dict("list") == {"x": [950, 1200], "y": [1.5, 2], "z": [1.25, 2]}
    assert corpus.account.read_as["decimal mark"] == ","
    assert cells(read(sep, x=["950", "1.200"], y=["1.5", "2"]).metadata.x) == [950, 1.2]


@pytest.mark.parametrize(
    ("sep", "others"), [(";", {}), (",", {"y": "1,5"}), ("\t", {"y": "1,5", "z": "1.5"})]
)
def test_a_point_that_may_be_either_is_refused(read, sep, others):
    with pytest.raises(InputError, match=r"'x', the point in '1\.200'.*decimal=','"):
        read(sep, x=["950", "1.200"], **others)
    for mark, number in [(",", 1200), (".", 1.2)]:
        assert read(sep, {"decimal": mark}, x=["950", "1.200"], **others).metadata.x[1] == number


def test_a_workbooks_own_numbers_do_not_depend_on_the_decimal_mark(tmp_path):
    pd.DataFrame({"text": ["a"], "x": 1.234, "y": "1,5"}).to_excel(tmp_path / "a.xlsx", index=False)
    assert Corpus.read(tmp_path / "a.xlsx", decimal=",").metadata.loc[0].tolist() == [1.234, 1.5]


@pytest.mark.parametrize("missing", [{"Age": ["960"]}, {"age": 960}, ["-1", {"age": ["960"]}]])
def test_codes_for_one_column_leave_the_others(read, missing):
    columns = {"age": [960, 30], "rent": [960, 500]}
    options = json.loads(json.dumps(read(options={"missing": missing}, **columns).read_options))
    metadata = read(options=options, **columns).metadata
    assert (cells(metadata.age), cells(metadata.rent)) == ([None, 30], [960, 500])


def test_codes_for_a_column_that_is_not_there_are_refused(read):
    with pytest.raises(InputError, match=r"'aeg'.*'age'"):
        read(options={"missing": {"aeg": [960]}}, age=[960])


def test_a_code_is_found_however_its_number_is_written(read, tmp_path):
    for missing in (["-99"], [-99], "-99.0"):
        corpus = read(";", {"missing": missing}, x=["-99", "-99,0", "-99.00", "-990", "1,5"])
        assert cells(corpus.metadata.x) == [None, None, None, -990, 1.5]
    frame = pd.DataFrame({"text": "a", "x": pd.Series([-99.9, 2], dtype="float32")})
    frame.to_parquet(path := tmp_path / "a.parquet")
    assert cells(Corpus.read(path, missing=["-99.9"]).metadata.x) == [None, 2]


def test_codes_apply_to_neither_ids_nor_texts(read):
    corpus = read(options={"missing": ["a"]}, id=["a"], x=["a"])
    assert (corpus.ids[0], corpus.texts[0], cells(corpus.metadata.x)) == ("a", "a", [None])
