"""One table, as each program saves it, and the rows that survey tools and people add."""

import datetime
import warnings
import zipfile
from functools import partial

import pandas as pd
import pyreadstat
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_scholar import Corpus, InputError, ScholarWarning


def write_table_of_r(frame, path, sep=" ", row_names=True):
    def cell(value):
        is_text = isinstance(value, str)
        return '"' + value.replace('"', '\\"') + '"' if is_text else str(value).split()[0]

    rows = [[str(n)] * row_names + list(row) for n, row in enumerate(frame.to_numpy(object), 1)]
    lines = (sep.join(map(cell, row)) + "\n" for row in [list(frame), *rows])
    path.write_bytes("".join(lines).encode())


def write_xls(frame, path):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    day = xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for line, row in enumerate([list(frame), *frame.to_numpy(object).tolist()]):
        for place, value in enumerate(row):
            sheet.write(line, place, value, *[day] * isinstance(value, datetime.date))
    book.save(path)


def write_json(frame, path, orient="records", **options):
    frame.to_json(path, orient=orient, date_format="iso", **options)


def write_csv(**options):
    return lambda frame, path: frame.to_csv(path, index=False, **options)


WRITERS = {
    "a.csv": write_csv(),
    "a.csv.zip": write_csv(),
    "a.tsv.bz2": write_csv(sep="\t"),
    "european.csv": write_csv(sep=";", decimal=",", date_format="%d %b %Y"),
    "compact.csv": write_csv(date_format="%Y%m%d"),
    "unicode.txt": write_csv(sep="\t", encoding="utf-16", lineterminator="\r\n"),
    "r.txt": write_table_of_r,
    "r.tsv": lambda frame, path: write_table_of_r(frame, path, "\t"),
    "r-without-names.txt": lambda frame, path: write_table_of_r(frame, path, row_names=False),
    "r-without-names.tsv": lambda frame, path: write_table_of_r(frame, path, "\t", False),
    "r-without-names.csv": lambda frame, path: write_table_of_r(frame, path, ",", False),
    "a.json": write_json,
    **{f"{o}.json": partial(write_json, orient=o) for o in ("columns", "index", "split", "table")},
    "a.jsonl": lambda frame, path: write_json(frame, path, lines=True),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "a.ods": lambda frame, path: frame.to_excel(path, index=False),
    "a.xls": write_xls,
    "a.dta": lambda frame, path: frame.to_stata(
        path, write_index=False, version=118, convert_dates={"day": "td"}
    ),
    "a.sav": pyreadstat.write_sav,
}
WORDS = st.lists(st.sampled_from(["café", "北京", "a,b;c", '"so"', "NA", "x\ny", "7"]), min_size=1)
ROWS = st.tuples(
    WORDS.map(" ".join),
    st.sampled_from(["left", "far right", "Ünïon"]),
    st.integers(-4000, 4000).map(lambda quarters: quarters / 4),
    st.dates(datetime.date(1950, 1, 1), datetime.date(2040, 1, 1)),
)


@pytest.mark.parametrize("name", WRITERS)
@settings(derandomize=True, max_examples=6, deadline=None, database=None)
@given(st.lists(ROWS, min_size=2, max_size=6, unique_by=lambda row: row[3]))
def test_a_random_table_is_read_back_from_every_format(tmp_path_factory, name, rows):
    frame = pd.DataFrame(rows, columns=["text", "level", "number", "day"])
    frame.insert(0, "id", [f"{row:03}" for row in range(len(frame))])
    frame["day"] = pd.to_datetime(frame["day"]).dt.as_unit("us")
    WRITERS[name](frame, path := tmp_path_factory.getbasetemp() / name)
    with warnings.catch_warnings(action="error", category=ScholarWarning):
        corpus = Corpus.read(path)
        typed = corpus.typed_metadata()
    assert (list(corpus.ids), list(corpus.texts)) == (list(frame["id"]), list(frame["text"]))
    for column in ("level", "number", "day"):
        assert typed[column].tolist() == frame[column].tolist()


def save(tmp_path, content, name="a.csv"):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return tmp_path / name


ANSWERS = [["2024-01-01", "R_1", "one", "a"], ["2024-01-02", "R_2", "two", "b"]]
QUALTRICS = [
    ["StartDate", "ResponseId", "Q1", "Q2"],
    ["Start Date", "Response ID", "What matters?\nSay why.", "Your group"],
    ['{"ImportId":"startDate"}', '{"ImportId":"_recordId"}', *['{"ImportId":"QID1"}'] * 2],
]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("a.csv", QUALTRICS + ANSWERS),
        ("unicode.txt", QUALTRICS + ANSWERS),
        ("a.xlsx", QUALTRICS[:2] + ANSWERS),
        ("a.csv", [QUALTRICS[0], ["", "", "Open-Ended Response", "Response"], *ANSWERS]),
        ("a.xlsx", [QUALTRICS[0], ["Startdatum", "Antwort-ID", "Warum?", "Gruppe"], *ANSWERS]),
        ("a.csv", [["V8", "V1", "Q1", "Q2"], ["StartDate", "ResponseID", "Why?", "Who"], *ANSWERS]),
        ("a.csv", [["Respondent ID", "Collector ID", "Q1", "Q2"], ["", "", "A", "B"], *ANSWERS]),
        ("a.csv", [QUALTRICS[0], ANSWERS[0], QUALTRICS[0], ANSWERS[1]]),
    ],
)
def test_further_headings_are_left_out_with_a_note(tmp_path, name, rows):
    WRITERS[name](pd.DataFrame(rows[1:], columns=rows[0]), tmp_path / name)
    with pytest.warns(ScholarWarning, match="more headings"):
        corpus = Corpus.read(tmp_path / name, text="Q1")
    assert (list(corpus.texts), list(corpus.metadata["Q2"])) == (["one", "two"], ["a", "b"])


def test_a_frame_with_a_surveys_headings_is_pointed_out():
    with pytest.warns(ScholarWarning, match=r"data\[2:\]"):
        Corpus.from_frame(pd.DataFrame(QUALTRICS[1:] + ANSWERS, columns=QUALTRICS[0]), "Q1")


def test_words_above_a_column_of_figures_are_pointed_out(tmp_path):
    rows = "a,1,2024-01-01\nb,2,2024-01-02\nc,3,\n"
    with pytest.warns(ScholarWarning, match="Row 1 of the 4 .*'Your age' .* headings"):
        Corpus.read(save(tmp_path, "text,Q2,Q3\nWhy?,Your age,When?\n" + rows))
    with warnings.catch_warnings(action="error"):
        Corpus.read(save(tmp_path, "text,Q2,Q3\nd,NA,\n" + rows))


@pytest.mark.parametrize("row", ["Total (6),", "Total responses:,", "Yhteensä,135", ",135"])
def test_totals_are_known_by_their_words_or_their_sum(tmp_path, row):
    rows = "".join(f"answer,{age}\n" for age in range(20, 26))
    for content, place in [(rows + row, 7), (f"{row}\n{rows}", 1)]:
        with pytest.warns(ScholarWarning, match=f"Row {place} of the 7 .* totals"):
            Corpus.read(save(tmp_path, "text,age\n" + content))


def test_a_missing_code_is_found_however_its_number_is_written(tmp_path):
    path = save(tmp_path, "text;x\na;-99\nb;-99,0\nc;-99.00\nd;-990\ne;1,5\n")
    for missing in (["-99"], [-99], ["-99.0"]):
        found = Corpus.read(path, missing=missing).typed_metadata()["x"]
        assert found.fillna(0).tolist() == [0, 0, 0, -990, 1.5]
    frame = pd.DataFrame({"text": "a", "x": pd.Series([-99.9, 2], dtype="float32")})
    frame.to_parquet(path := tmp_path / "a.parquet")
    assert Corpus.read(path, missing=["-99.9"]).metadata["x"].isna().tolist() == [True, False]


def test_points_that_may_mark_thousands_are_pointed_out(tmp_path):
    path = save(tmp_path, "text\tx\ty\na\t950\t1,5\nb\t1.200\t2\n")
    with pytest.warns(ScholarWarning, match=r"'x', the point in '1\.200'.*decimal=','"):
        Corpus.read(path)
    assert Corpus.read(path, decimal=",").typed_metadata()["x"].tolist() == [950, 1200]
    with warnings.catch_warnings(action="error"):
        Corpus.read(save(tmp_path, "text\tx\na\t3.142\n"))


def test_one_json_object_gives_its_rows(tmp_path):
    for content in (
        '{"text": ["one", "two"], "source": "web"}',
        '{"text": "query", "errors": [{"a": 1}], "data": [{"text": "one"}, {"text": "two"}]}',
    ):
        assert list(Corpus.read(save(tmp_path, content, "a.json")).texts) == ["one", "two"]
    with pytest.raises(InputError, match="differ in length"):
        Corpus.read(save(tmp_path, '{"text": ["one", "two"], "age": [1]}', "a.json"))


@pytest.mark.parametrize("title", ["", "Survey\n", '"A title\nof two lines",\n'])
@pytest.mark.parametrize("columns", [["text", "Age\n(years, approx)"], ["Age\n(years)", "text"]])
def test_a_header_may_have_line_breaks(tmp_path, title, columns):
    table = pd.DataFrame([["1", "1"], ["2", "2"]], columns=columns).to_csv(index=False)
    corpus = Corpus.read(save(tmp_path, title + table))
    assert (list(corpus.texts), [*corpus.metadata]) == (["1", "2"], [*{*columns} - {"text"}])
    with pytest.raises(InputError, match=f"Line {5 + title.count(chr(10))} .* 3 fields"):
        Corpus.read(save(tmp_path, title + table + "a,b,c\n"))


@pytest.mark.parametrize("last", ["x,Total,60", "Grand total:,,60", "x,SUMME,60"])
def test_a_row_of_totals_is_pointed_out(tmp_path, last):
    rows = "group,text,age\na,one,10\nb,two,20\nTotal,three,30\nTotal,total war,1\n"
    with warnings.catch_warnings(action="error"):
        Corpus.read(save(tmp_path, rows))
    with pytest.warns(ScholarWarning, match="Row 5 of the 5 .* totals"):
        assert len(Corpus.read(save(tmp_path, rows + last))) == 5


@pytest.mark.parametrize(
    "lines",
    [
        ["One, and two.", '"Three', "I like fonts, text, and colour", "four; five"],
        ["Well, that is so.", "No, it is not.", "Yes, it is."],
    ],
)
def test_a_text_file_has_one_document_on_each_line(tmp_path, lines):
    path = save(tmp_path, "\n\n".join(lines), "a.txt")
    with pytest.warns(ScholarWarning, match="each line is one document"):
        assert list(Corpus.read(path).texts) == lines
    assert list(Corpus.read(save(tmp_path, "text\na,b\n"), header=0).texts) == ["text", "a,b"]


def test_row_names_without_quotes_are_believed_of_tabs(tmp_path):
    corpus = Corpus.read(save(tmp_path, "text\tn\n1\tone\t5\n2\ttwo\t6\n", "a.tsv"))
    assert (list(corpus.texts), list(corpus.metadata["n"])) == (["one", "two"], ["5", "6"])
    corpus = Corpus.read(save(tmp_path, '"text"\n"1" "one two"\n"2" "three"\n', "a.txt"))
    assert list(corpus.texts) == ["one two", "three"]


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_value_labels_are_levels_in_the_order_of_their_codes(tmp_path, write):
    frame = pd.DataFrame({"id": [7, 8, 9], "text": list("abc"), "mood": [3, 1, None]})
    labels = {"mood": {1: "low", 2: "mid", 3: "high"}, "age": {99: "Refused"}}
    path = tmp_path / f"a.{write.__name__[-3:]}"
    write(frame.assign(age=[20, 99, 30]), path, variable_value_labels=labels)
    with pytest.warns(ScholarWarning, match="'age' have labels .'99 = Refused'"):
        Corpus.read(path)
    for missing in ("3", "high"):
        mood = Corpus.read(path, missing=["Refused", missing]).metadata["mood"]
        assert (list(mood.dropna()), list(mood.cat.categories)) == (["low"], ["low", "mid"])
    corpus = Corpus.read(path, missing=["99"])
    mood, age = (corpus.typed_metadata()[name] for name in ("mood", "age"))
    assert (list(mood[:2]), list(mood.cat.categories)) == (["high", "low"], ["low", "mid", "high"])
    assert (age.fillna(0).tolist(), list(map(str, corpus.ids))) == ([20, 0, 30], ["7", "8", "9"])


@pytest.mark.parametrize("form", ["tm", "tq", "th", "tw"])
def test_statas_other_clocks_agree_with_pandas(tmp_path, form):
    days = pd.to_datetime(["1955-08-20", None, "2020-01-01", "2021-12-31"])
    path = tmp_path / "a.dta"
    pd.DataFrame({"text": "a", "day": days}).to_stata(path, convert_dates={"day": form})
    assert Corpus.read(path).metadata["day"].tolist() == pd.read_stata(path)["day"].tolist()


@pytest.mark.parametrize(
    ("name", "form", "value"), [("a.dta", "%tdDD/NN/CCYY", 21915), ("a.sav", "MOYR8", 13797216000)]
)
def test_a_date_is_a_date_however_it_is_shown(tmp_path, name, form, value):
    write = getattr(pyreadstat, f"write_{name[-3:]}")
    frame = pd.DataFrame({"text": ["a"], "day": float(value)})
    write(frame, tmp_path / name, variable_format={"day": form})
    assert Corpus.read(tmp_path / name).metadata["day"][0] == pd.Timestamp("2020-01-01")


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("survey/a.json", '["one"]')
        archive.writestr("__MACOSX/survey/._a.json", "")
    assert list(Corpus.read(tmp_path / "export.zip").texts) == ["one"]
    with zipfile.ZipFile(tmp_path / "export.zip", "a") as archive:
        archive.writestr("b.csv", "text\ntwo")
    with pytest.raises(InputError, match=r"one table.*'b\.csv'"):
        Corpus.read(tmp_path / "export.zip")


def typed(values, name="x"):
    return Corpus.from_frame(pd.DataFrame({"text": "a", name: values})).typed_metadata()[name]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([20190101, 20191231], ["2019-01-01", "2019-12-31"]),
        (["201901011230", "201912312359"], ["2019-01-01 12:30", "2019-12-31 23:59"]),
        (
            ["2024/01/15 3:04:05 PM EST", "2024/07/15 9:00:00 AM EDT"],
            ["2024-01-15 20:04:05", "2024-07-15 13:00"],
        ),
        (
            ["2024/01/15 3:04:05 PM GMT+1", "2024/01/15 9:00 CET"],
            ["2024-01-15 14:04:05", "2024-01-15 08:00"],
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_dates_without_marks_and_with_zones(values, expected):
    assert typed(values).tolist() == list(map(pd.Timestamp, expected))


@pytest.mark.parametrize(
    ("values", "name", "message"),
    [
        (range(43466, 43800, 9), "x", "Excel's day numbers"),
        ([31000, 35000.5], "Start date", "Excel's day numbers"),
        (range(201901, 201913), "x", "YYYYMM"),
        (range(190101, 190131), "x", "YYMMDD"),
        ([f"{day:02}012019" for day in range(1, 30)], "x", "DDMMYYYY"),
        ([2019.01, 2019.02, 2019.1, 2019.12, 2020.01], "x", "years and months"),
        ([1546300800, 1577836800], "created_utc", "from 1970"),
        ([*range(20190101, 20190110), 20190500], "x", "cannot be read as dates: '20190500'"),
        ([f"{month:02}.2019" for month in range(1, 13)], "x", "months and years"),
        ([f"{day}. März 2024" for day in range(1, 9)], "x", "spelling that is not read"),
        ([f"2024年3月{day}日" for day in range(1, 9)], "x", "spelling that is not read"),
        (["Mar 5, 24", "Apr 6, 24"], "date", "spelling that is not read"),
        (["Jan-19", "Feb-19", "Mar-19"], "x", "lack a part"),
        (["2024-01-15 10:00 CST", "2024-01-16 10:00 CST"], "x", "US Central"),
        (["08", *map(str, range(18, 80))], "x", "leading zeros in '08', and is read as levels"),
    ],
)
def test_a_column_that_may_be_misread_gets_a_warning(values, name, message):
    with pytest.warns(ScholarWarning, match=message):
        typed(list(values), name)


@pytest.mark.filterwarnings("error")
def test_ordinary_columns_get_none():
    for values in (range(1990, 2020), range(20_000, 90_000, 1234), range(40_500, 47_000, 100)):
        assert typed(list(map(str, values))).tolist() == list(values)
    for codes in ([f"{month:02}" for month in range(1, 13)], [str(10**18 + n) for n in range(9)]):
        assert typed(codes).tolist() == codes
    for form in ("Spring {}", "{}-19"):
        levels = [form.format(year) for year in range(2010, 2018)]
        assert typed(levels).tolist() == levels
    ids = [f"1900-{letter * 3}-1" for letter in "abcdefghijklmnopqrstuvwxyz"]
    assert typed(ids).tolist() == ids


def test_one_leading_zero_among_ages_is_a_number():
    with pytest.warns(ScholarWarning, match="'018', and is read as numbers"):
        assert typed(["018", *map(str, range(19, 80))]).tolist() == list(range(18, 80))
