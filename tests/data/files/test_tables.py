import csv
import datetime
import gzip
import io
import json
import os
import re
import threading
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_scholar.data.corpus import Corpus
from pyro_scholar.errors import InputError

HEADER = ["id", "text", "group"]
ROWS = [["007", 'café, "tea"; and\nmore', "NA"], ["7", "", "EU"], ["NA", "None", ""]]


def delimited(rows=(HEADER, *ROWS), sep=",", end="\n", **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=sep, lineterminator=end, **dialect).writerows(rows)
    return out.getvalue()


def workbook(**sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **options):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return Corpus.read(tmp_path / name, **options)

    return read


FRAME = pd.DataFrame(ROWS, columns=HEADER)
FORMS = {
    "clean.csv": delimited(),
    "UPPER.CSV": delimited(),
    "semicolons.csv": delimited(sep=";"),
    "sep-line.csv": "sep=;\n" + delimited(sep=";"),
    "pipes.txt": delimited(sep="|"),
    "tabs.tsv": delimited(sep="\t"),
    "quoted.csv": delimited(quoting=csv.QUOTE_ALL),
    "unicode.txt": delimited(sep="\t", end="\r\n").encode("utf-16"),
    "big-endian.csv": ("\ufeff" + delimited()).encode("utf-16-be"),
    "array.json": FRAME.to_json(orient="records", indent=2),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "columns.json": FRAME.to_json(),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "wrapped.json": FRAME.to_json(orient="table", index=False),
    "bom.csv": "\ufeff" + delimited(),
    "crlf.csv": delimited().replace("\n", "\r\n"),
    "cr.csv": delimited().replace("\n", "\r"),
    "title.csv": 'Survey, "wave 1"\n\n' + delimited(),
    "padded-title.csv": "Survey;;\n;;\n" + delimited(sep=";"),
    "empty-rows.csv": delimited([[], HEADER, ROWS[0], ["", "", ""], [], *ROWS[1:], [" "]]),
    "empty-column.csv": delimited([[*row, ""] for row in (HEADER, *ROWS)]),
    "headers.csv": delimited([[" ID", "Text ", " group\xa0"], *ROWS]),
    "a.jsonl": FRAME.to_json(orient="records", lines=True) + "\n",
    "a.parquet": FRAME.to_parquet(),
    "index.parquet": FRAME.set_index("id").to_parquet(),
    "a.xlsx": workbook(notes=[["About"]], data=[["Survey"], [], HEADER, *ROWS]),
}


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_clean_result(read, name, suffix):
    corpus = read(FORMS[name], name + suffix)
    assert list(corpus.ids) == ["007", "7", "NA"]
    assert corpus.texts == [row[1] for row in ROWS]
    assert list(corpus.metadata) == [corpus.id_column, "group"]
    assert corpus.metadata["group"].fillna("?").to_dict() == {0: "NA", 1: "EU", 2: "?"}


def test_other_encodings_are_named(read, encoding="cp1252"):
    data = delimited().encode(encoding)
    with pytest.raises(InputError, match=f"encoding='{encoding}'"):
        read(data)
    assert read(data, encoding=encoding).texts[0] == ROWS[0][1]


def test_one_column_is_never_split(read):
    corpus = read('text\none, two; three\n\n""\n"four, five"\n')
    assert (corpus.texts, list(corpus.ids)) == (["one, two; three", "", "four, five"], [0, 1, 2])
    assert read("Title\ntext\none\n", header=2).texts == ["one"]


def test_quotes_in_an_unquoted_tsv_swallow_nothing(read):
    texts = ['"one', "two", 'three"']
    assert read("x\ttext\n" + "".join(f"1\t{text}\n" for text in texts), "a.tsv").texts == texts


def test_long_cells_leave_the_csv_module_as_it_was(read):
    limit = csv.field_size_limit()
    assert len(read("id,text\n1," + "word " * 100_000).texts[0]) == 500_000
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("id,text\n1,a,b\n", "a.csv", "Line 2 .* 3 fields"),
        ('id,text\n1,"a\nb"\n2\n', "a.csv", "Line 4 .* 1 fields"),
        ('id,text\n1,a\n2,"b\n3,c\n', "a.csv", "Line 3 .* unclosed"),
        ('id,text\n1,"a\n2,"b"\n', "a.csv", "Line 2 .* unclosed"),
        ("\nx,text,x \n1,a,2\n", "a.csv", "Line 2 .* repeats the column name 'x'"),
        ("id,text\n1,a\n\n1,b\n", "a.csv", "Line 4 .* repeats the id '1' of line 2"),
        ("id,text\n,a\n", "a.csv", "Line 2 .* no id"),
        ("id;body\n1;a, b, c\n", "a.csv", "no column 'text'.*'id', 'body'.*text="),
        ("kind,body\nimage,a\ntext,b\nvideo,c\n", "a.csv", "'kind', 'body'.*text="),
        ("Title\ntext\none\n", "a.csv", "header=2"),
        ("Text\n\nid,text\n1,a\n", "a.csv", "header=3"),
        ('id,text\n1,"a\n2,b\n3,c "d"\n', "a.csv", "Line 2 .* unclosed"),
        ('id,text\n1,"a\nb\n', "a.csv", "Line 2 .* unclosed"),
        ('id,text\n1,"he said "no, never" to it"\n', "a.csv", "Line 2 .* 3 fields.* twice"),
        ("id\tbody\n1\ta\n2\tb\n", "a.txt", "no column 'text'.*header=0"),
        ("text,n\na,1\nb,2,3\n", "a.txt", "Line 3 .* 3 fields"),
        ("id,text\n1,a,b\n2,c,d\n", "a.csv", "Line 2 .* 3 fields"),
        ("{}", "a.json", "no documents"),
        ('{"columns": 1, "data": 2}', "a.json", "not valid JSON for a table"),
        ('[{"text": "a"}, 3]', "a.json", "array of"),
        ('[{"text": "a"},\n{"text": }]', "a.json", "not valid JSON.*line 2"),
        *(("id,text\n", f"a.{end}", "not a readable") for end in ("xls", "ods", "dta", "sav")),
        ("id,text\n", "a.csv.zip", "Cannot read"),
        ("", "a.csv", "is empty"),
        ("text,text\na,b\n", "a.csv", "Line 1 .* repeats the column name 'text'"),
        ('{"id": 1, "text": ""}\n{"id": "1", "text": ""}', "a.jsonl", "Line 2 .* repeats the id"),
        ('{"body": "a"}\n', "a.jsonl", "no column 'text'.*'body'"),
        ("id,text\n", "a.csv", "no documents"),
        ('{"text": "a"}\n\n{"text": \n', "a.jsonl", "Line 3"),
        ('["a"]\n', "a.ndjson", "Line 1 .* object"),
        ('{"text": "a", "text": "b"}\n', "a.jsonlist", "Line 1 .* repeated"),
        ("id,text\n", "a.xlsx", "not a readable Excel"),
        ("id,text\n", "a.parquet", "not a readable Parquet"),
        ("id,text\n", "a.csv.GZ", "Cannot read"),
        ("id,text\n", "a.docx", "not supported"),
    ],
)
def test_faults_are_named(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        Corpus.read(tmp_path / "absent.csv")


def test_a_quote_that_was_not_doubled_is_read_as_pandas_reads_it(read):
    content = 'id,text,x\n1,"a 5" disk",u\n2,"two\nlines "so" long",v\n3,"plain, ""quoted""",w\n'
    corpus, expected = read(content), pd.read_csv(io.StringIO(content))
    assert (corpus.texts, list(corpus.metadata.x)) == (list(expected.text), ["u", "v", "w"])


def test_sparks_escaped_quotes_and_a_last_backslash(read):
    assert read('id,text\n1,"say \\"no, never\\" now"\n').texts == ['say "no, never" now']
    assert read('"id","text"\n"1","C:\\"\n"2","a\\""b"\n').texts == ["C:\\", 'a\\"b']


def test_the_separator_is_not_a_mark_inside_a_name(read):
    corpus = read("Survey\nid;Age (years, about, or so);text\n1;2;a, b\n")
    assert corpus.texts == ["a, b"]
    assert str(corpus.account) == "Read 1 row (header 2, separator ';')."


def test_advice_does_not_name_the_encoding_that_failed(read):
    with pytest.raises(InputError, match="not WINDOWS-1252") as caught:
        read(b"text\n\x81\n", encoding="windows-1252")
    assert "cp1252" not in str(caught.value)


def test_json_values_keep_their_types(read):
    content = '{"text": "a\u2028b", "n": 1, "tags": ["x"]}\n{"text": null, "tags": []}\n'
    corpus = read(content, "a.jsonl")
    assert corpus.texts == ["a\u2028b", ""]
    assert repr(corpus.metadata.n[0]) == "1"
    assert list(corpus.metadata.tags) == [["x"], []]


def test_workbooks(read):
    rows = [["text", "n", "day"], ["b", 1, datetime.datetime(2024, 2, 1)], [42, 2.5]]
    content = workbook(first=[["text"], ["a"]], second=rows)
    with pytest.raises(InputError, match=r"'first', 'second'.*sheet="):
        read(content, "a.xlsx")
    with pytest.raises(InputError, match="no sheet 'third'"):
        read(content, "a.xlsx", sheet="third")
    corpus = read(content, "a.xlsx", sheet="Second")
    assert corpus.texts == read(content, "a.xlsx", sheet=2).texts == ["b", "42"]
    assert list(corpus.metadata.iloc[0]) == [1, "2024-02-01"]


def test_a_json_text_that_was_cut_inside_an_emoji_is_read(read):
    corpus = read(r'{"text": "a \ud83d\ude00 \ud83d", "by": "\udE00b"}', "a.jsonl")
    assert (corpus.texts, corpus.metadata.by[0]) == (["a 😀 \ufffd"], "\ufffdb")


def test_a_text_key_in_two_spellings_is_refused(read):
    with pytest.raises(InputError, match=r"Line 2 .* 'text', where earlier ones have 'Text'"):
        read('{"Text": "a"}\n{"text": "b"}\n', "a.jsonl")


def test_a_column_of_lists_gives_tokens(read):
    frame = pd.DataFrame({"text": [["a", "b"], None, []]})
    for corpus in (
        read(frame.to_parquet(), "a.parquet"),
        read(frame.to_json(orient="records", lines=True), "a.jsonl"),
    ):
        assert (corpus.tokens, corpus.texts) == ([["a", "b"], [], []], None)
    with pytest.raises(InputError, match="must hold texts"):
        read('{"text": 1}\n{"text": 2}', "a.jsonl")


def test_a_wrong_byte_is_placed_on_its_line(read):
    content = b"x,text\n" + b"1,a plain row\n" * 5000 + b"2,caf\xe9 au lait\n"
    with pytest.raises(InputError, match="on line 5002"):
        read(content)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_text, args=["x\ttext\n1\ta\n"], daemon=True).start()
    assert Corpus.read(path).texts == ["a"]


def test_a_workbooks_texts_may_look_like_formulas(read):
    texts = ["=) a smile", "== Heading ==", "=equal pay", "b"]
    rows = [["text", "note"], ["one_x000B_two_x000D_\nthree"], *([text, "=)"] for text in texts)]
    corpus = read(content := workbook(data=rows), "a.xlsx")
    assert (corpus.texts, corpus.metadata.note[1]) == (["one\vtwo\nthree", *texts], "=)")
    # XlsxWriter saves the result 0, and Excel an error.
    for result in (b"><v>0</v>", b"><v>#NAME?</v>"):
        saved = edited(content, rb"><v ?/>|><v></v>", result)
        saved = edited(saved, rb"(><f>[^<]*</f><v>#)", rb' t="e"\1')
        assert saved != content and read(saved, "a.xlsx").texts[1:] == texts


def edited(content, pattern, replacement):
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(pattern, replacement, old.read(name)))
    return out.getvalue()


@pytest.mark.parametrize("formula", ["=1+1", "=B2*2", "=SUM(B:B)", "='a b'!A1"])
def test_a_true_formula_gives_its_result_or_is_refused(read, formula):
    content = workbook(data=[["text", "n"], ["a", 1], ["b", formula]])
    with pytest.raises(InputError, match=r"B3 .* no saved result"):
        read(content, "a.xlsx")
    saved = edited(content, rb"<v ?/>|<v></v>", b"<v>0</v>")
    assert read(saved, "a.xlsx").metadata.n.tolist() == [1, 0]


def test_a_cell_that_is_merged_down_a_column_holds_for_each_row(tmp_path):
    rows = [["party", "text"], ["left", "a"], [None, "b"], [None, "c"], ["right", "d"], [None, "e"]]
    book, old = openpyxl.Workbook(), xlwt.Workbook()
    for row in rows:
        book.active.append(row)
    book.active.merge_cells("A2:A4")
    book.save(tmp_path / "a.xlsx")
    sheet = old.add_sheet("data", cell_overwrite_ok=True)
    for line, (party, text) in enumerate(rows):
        sheet.write(line, 0, party), sheet.write(line, 1, text)
    sheet.merge(1, 3, 0, 0)
    old.save(tmp_path / "a.xls")
    for name in ("a.xlsx", "a.xls"):
        party = Corpus.read(tmp_path / name).metadata.party
        assert party.fillna("?").tolist() == ["left", "left", "left", "right", "?"]
    path = tmp_path / "a.ods"
    pd.DataFrame(rows[1:], columns=rows[0]).to_excel(path, index=False, engine="odf")
    spanned = rb'table:number-rows-spanned="3" \1'
    path.write_bytes(edited(path.read_bytes(), rb'(office:string-value="left")', spanned))
    with pytest.raises(InputError, match="merged down a column"):
        Corpus.read(tmp_path / "a.ods")


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(
    st.lists(st.text('ab ,;\t"\n\x0c\u2028é', max_size=8), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_whatever_is_written_is_read_back(tmp_path_factory, texts, sep):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(delimited([("id", "text"), *enumerate(texts)], sep).encode())
    assert Corpus.read(path).texts == texts


def test_a_long_column_of_numbers_is_read_as_a_short_one_is(tmp_path):
    cells = ["0.1", "", "-7", "1e3", "1,234.5", "0.30000000000000004", "NA"]
    rows = "".join(f'word,"{cell}"\n' for cell in cells)
    read = []
    for times in (1, 300):
        (tmp_path / "a.csv").write_text("text,x\n" + rows * times)
        read.append(Corpus.read(tmp_path / "a.csv").metadata["x"][: len(cells)])
    assert read[1].equals(read[0])
    assert read[1].dropna().tolist() == [0.1, -7, 1000, 1234.5, 0.30000000000000004]
