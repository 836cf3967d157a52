import csv
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from pyro_scholar.errors import InputError
from pyro_scholar.report import export
from pyro_scholar.report.export import to_csv
from pyro_scholar.report.typeset import to_latex

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "＝1+1", "-1e5+A1"]
HARMLESS = ["007", "-3", "+1.5", "-1e-5", "-3,5", "-", "a=b", "NA", 'say "a, b"', "a\r=1", "a\nb"]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_formulas_become_text_and_nothing_else_changes(tmp_path, dtype):
    cells = pd.Series(FORMULAS + HARMLESS, dtype=dtype)
    table = pd.DataFrame({"=head": cells, "-3": -0.5}).set_index(pd.Index(cells, name="@id"))
    to_csv(table, tmp_path / "t.csv")
    expected = ["'" + text for text in FORMULAS] + HARMLESS
    assert rows_of(tmp_path / "t.csv") == [
        ["'@id", "'=head", "-3"],
        *([text, text, "-0.5"] for text in expected),
    ]


@pytest.mark.parametrize(("word", "marked"), [("plain", False), ("café 北京", True)])
def test_pandas_reads_it_back_and_excel_is_told_the_encoding(tmp_path, word, marked):
    table = pd.DataFrame({"id": [word, None], "n": [1, -2], "x": [1 / 3, np.nan]})
    to_csv(table, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.csv"), table)
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf") == marked


def test_only_an_index_that_holds_data_is_written(tmp_path):
    table = pd.DataFrame({"a": [1, 2, 3]})
    nested = table.set_index([["x", "y", "z"], pd.Index([7, 8, 9], name="n")])
    for given, expected in [
        (table[table.a > 2], [["a"], ["3"]]),
        (table.rename_axis("id")["a"][:1], [["id", "a"], ["0", "1"]]),
        (nested[:1], [["index", "n", "a"], ["x", "7", "1"]]),
        (table[:0], [["a"]]),
        (pd.concat([table, table], axis=1)[:1], [["a", "a"], ["1", "1"]]),
    ]:
        to_csv(given, tmp_path / "t.csv")
        assert rows_of(tmp_path / "t.csv") == expected


def test_a_long_table_is_written_without_a_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_CELLS_AT_ONCE", 1000)
    texts = pd.Series([f"{row:0400}" for row in range(20_000)], dtype=object)
    table = pd.DataFrame({"text": texts, "n": range(20_000)})
    tracemalloc.start()
    to_csv(table, tmp_path / "t.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "t.csv").stat().st_size / 3
    assert rows_of(tmp_path / "t.csv")[1:] == [[text, str(n)] for n, text in enumerate(texts)]


def test_a_fault_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "t.csv").write_text("earlier")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        to_csv(pd.DataFrame({"a": [1]}), tmp_path / "t.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_latex(tmp_path):
    table = pd.DataFrame(
        {
            "a_b": [r"\input{x}", "[1] 5% & $2 #3", "*a--b\n\n~^<|>", None],
            "n": [1, -2, 3, 4],
            "p": [0.25, -1.23456, 3.21e-12, np.nan],
        }
    )
    text = to_latex(table, tmp_path / "t.tex")
    assert text == (tmp_path / "t.tex").read_text()
    assert text.splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"a\_b & n & p \\",
        r"\midrule",
        r"\textbackslash{}input\{x\} & 1 & 0.250 \\",
        r"{[}1{]} 5\% \& \$2 \#3 & $-$2 & $-$1.235 \\",
        r"{*}a-{}-b  \textasciitilde{}\textasciicircum{}\textless{}\textbar{}\textgreater{}"
        r" & 3 & $3.2 \times 10^{-12}$ \\",
        r" & 4 &  \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_latex_has_what_the_default_fonts_and_a_narrow_column_need():
    table = pd.DataFrame({"name": ["α ≥ 5 in 'λόγος'", "ab" * 40], "n": [1, 2]})
    text = to_latex(table, caption="Names")
    assert r"$\alpha$ $\geq$ 5 in ‘λόγος' & 1" in text and r"abab\-abab" in text
    assert "ab" * 40 in to_latex(table)


def test_what_is_not_a_table_is_refused():
    with pytest.raises(InputError, match="not dict"):
        to_latex({"a": 1})
