"""One table, as each program saves it."""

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
    "a.ods": lambda frame, path: frame.to_excel(path, index=False, engine="odf"),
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


def test_one_json_object_gives_its_rows(tmp_path):
    for content in (
        '{"text": ["one", "two"], "source": "web"}',
        '{"text": "query", "errors": [{"a": 1}], "data": [{"text": "one"}, {"text": "two"}]}',
    ):
        assert list(Corpus.read(save(tmp_path, content, "a.json")).texts) == ["one", "two"]
    with pytest.raises(InputError, match="same length"):
        Corpus.read(save(tmp_path, '{"text": ["one", "two"], "age": [1]}', "a.json"))


@pytest.mark.parametrize("title", ["", "Survey\n", '"A title\nof two lines",\n'])
@pytest.mark.parametrize("columns", [["text", "Age\n(years, approx)"], ["Age\n(years)", "text"]])
def test_a_header_may_have_line_breaks(tmp_path, title, columns):
    table = pd.DataFrame([["1", "1"], ["2", "2"]], columns=columns).to_csv(index=False)
    corpus = Corpus.read(save(tmp_path, title + table))
    assert (list(corpus.texts), [*corpus.metadata]) == (["1", "2"], [*{*columns} - {"text"}])
    with pytest.raises(InputError, match=f"Line {5 + title.count(chr(10))} .* 3 fields"):
        Corpus.read(save(tmp_path, title + table + "a,b,c\n"))


def test_a_text_file_has_one_document_on_each_line(tmp_path):
    lines = ["One, and two.", '"Three"', "I like fonts, text, and colour", "four; five"]
    corpus = Corpus.read(save(tmp_path, "\n\n".join(lines), "a.txt"))
    assert list(corpus.texts) == lines and "each line is one document" in str(corpus.account)
    assert list(Corpus.read(save(tmp_path, "text\na,b\n"), header=0).texts) == ["text", "a,b"]


def test_row_names_without_quotes_are_believed_of_tabs(tmp_path):
    corpus = Corpus.read(save(tmp_path, "text\tn\n1\tone\t5\n2\ttwo\t6\n", "a.tsv"))
    assert (list(corpus.texts), list(corpus.metadata["n"])) == (["one", "two"], [5, 6])
    corpus = Corpus.read(save(tmp_path, '"text"\n"1" "one two"\n"2" "three"\n', "a.txt"))
    assert list(corpus.texts) == ["one two", "three"]


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("survey/a.json", '["one"]')
        archive.writestr("__MACOSX/survey/._a.json", "")
    assert list(Corpus.read(tmp_path / "export.zip").texts) == ["one"]
    with zipfile.ZipFile(tmp_path / "export.zip", "a") as archive:
        archive.writestr("b.csv", "text\ntwo")
    with pytest.raises(InputError, match=r"one table.*'b\.csv'"):
        Corpus.read(tmp_path / "export.zip")
