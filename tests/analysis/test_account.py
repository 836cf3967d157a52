"""One account of the input, from the file to the saved model."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar.families import Binomial, Weibull

pytestmark = pytest.mark.filterwarnings(
    "error::pyro_scholar.ScholarWarning", "ignore::pyro_scholar.errors.VerdictWarning"
)
TEXTS = ["the army and the navy at war", "the tax and the bank in debt"]


@pytest.fixture
def frame():
    """Its third row has no word and no age, its fourth no age, and its last is a total."""
    ages = pd.array([20, 21, None, None, *range(24, 32)], "Int64")
    texts = [*TEXTS, "", *TEXTS * 4, TEXTS[0]]
    rows = pd.DataFrame({"text": texts, "age": ages, "side": ["a", "b", "b"] * 4})
    rows.loc[12] = ["Total", ages.sum(), None]
    return rows


@pytest.fixture
def corpus(frame, tmp_path):
    (tmp_path / "a.csv").write_text("A title\n" + frame.to_csv(index=False, sep=";"))
    return ps.Corpus.read(tmp_path / "a.csv")


def estimator(**settings):
    return quick(2, steps=1, prevalence="age", missing_covariates="drop", **settings)


def test_a_fit_prints_it_once_and_keeps_it(corpus, capsys):
    fit = estimator(verbose=True, labels="side").set_params(recipe={"steps": 1, "calibrate": True})
    before = str(corpus.account)
    fit.fit(corpus)
    assert str(fit.account_).splitlines() == [
        "Read 13 rows (header 2, separator ';').",
        "Left out 1 row of totals (line 15).",
        "Left out 1 row with no known word (line 5).",
        "Left out 1 row with a missing covariate (line 6).",
        "The texts are in English (92%). Dropped 191 stop words, by the English list.",
        "Column 'age' has numbers from 20 to 31.",
        "Column 'side' is a label, taken to be binary, with 2 levels: 'a', 'b'.",
    ]
    printed = capsys.readouterr().err
    assert printed.count(str(fit.account_)) == printed.count("Read ") == 1
    assert str(corpus.account) == before and "left out" in repr(corpus)


def test_the_rows_add_up_after_a_selection(corpus, capsys):
    fit = estimator().fit(corpus[:9])
    account = fit.account_
    assert account.rows_read - account.rows_left_out == fit.schema_.n_documents == 7
    assert "Left out 3 rows outside the selection." in str(account)
    assert capsys.readouterr().err == ""


def test_a_saved_model_keeps_the_counts_and_names_no_row(frame, tmp_path):
    fit = estimator().fit(frame.assign(id=[f"person{row}" for row in range(13)]))
    assert "with no known word (id 'person2')" in str(fit.account_)
    fit.save(tmp_path)
    assert b"person" not in pickle.dumps(fit) + (tmp_path / "model.json").read_bytes()
    loaded = ps.load(tmp_path).account_
    assert "Left out 1 row with no known word.\n" in str(loaded)
    assert (loaded.rows_read, loaded.rows_left_out) == (13, 3)
    assert (loaded.columns, loaded.notes) == (fit.account_.columns, fit.account_.notes)


@pytest.mark.parametrize("name", ["format_1/covariates", "format_2/fast"])
def test_an_older_model_tells_its_columns_and_claims_no_rows(name, tmp_path):
    ps.load(Path(__file__).parents[1] / name).save(tmp_path)
    account = ps.load(tmp_path).account_
    assert account.rows_read is None and "Read" not in str(account)
    assert any("levels" in reading for reading in account.columns.values())


def test_a_table_of_results_notes_what_it_lacks(frame):
    fit = estimator(content="side", unseen_levels="average").fit(frame)
    notes = ["Left out 1 row of totals (row '12').", "Left out 1 row with no known word (row '2')."]
    assert fit.shares(frame).attrs["notes"] == fit.documents(frame).attrs["notes"] == notes
    [note] = fit.transform(frame[:2].assign(side=["a", "c"])).attrs["notes"]
    assert "'side' has no effect" in note and "'c' in row '1'" in note


def test_a_refusal_names_a_row_as_its_file_does(frame, tmp_path):
    frame = frame[:12].assign(age=[20, 21, 22, None, *range(24, 32)])
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    frame.assign(id=range(100, 112)).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "shards").mkdir()
    frame[:2].to_csv(tmp_path / "shards/1.csv", index=False)
    frame[2:].to_csv(tmp_path / "shards/2.csv", index=False)
    names = {"a.csv": "line 5", "a.xlsx": "row 7", "a.parquet": "id '103'"}
    for name, row in (names | {"shards": "line 3 of 2.csv"}).items():
        with pytest.raises(ps.InputError, match=f"'age' is missing in {row}\\."):
            quick(2, steps=1, prevalence="age").fit(ps.Corpus.read(tmp_path / name)[1:])


def test_each_use_of_a_column_is_described():
    rows = np.arange(12)
    corpus = plant(12).corpus(
        party=["Whig", "whig", "Tory"] * 4,
        day=[f"{day}/03/2019" for day in range(10, 22)],
        size=rows % 5 + 1,
        ayes=np.where(rows < 2, np.nan, rows % 2),
        voters=rows % 3 + 2,
        wait=rows + 0.5,
        open=rows < 3,
        unused=rows,
    )
    labels = {"ayes": Binomial("voters"), "wait": Weibull("open")}
    fit = quick(steps=1, prevalence="party + s(day) + log(size)", content="party", labels=labels)
    assert fit.fit(corpus).account_.columns == {
        "party": "has 2 levels: 'Tory', 'Whig', also spelled 'whig'",
        "day": "has dates from 2019-03-10 to 2019-03-21, with the day first",
        "size": "has numbers from 1 to 5",
        "ayes": "is a label with numbers from 0 to 1, and is blank in 2 rows",
        "voters": "has numbers from 2 to 4 for 'ayes'",
        "wait": "is a label with numbers from 0.5 to 11.5",
        "open": "says where 'wait' is censored",
    }


def test_the_report_and_its_methods_use_the_same_counts(corpus, tmp_path):
    estimator().fit(corpus).report(tmp_path / "report.html")
    page = " ".join((tmp_path / "report.html").read_text(encoding="utf-8").split())
    assert (
        "We read 13 rows, and left out 1 row of totals, 1 row with no known word and 1 row with a "
        "missing covariate."
    ) in page
    assert "In reading: Left out 1 row of totals." in page
