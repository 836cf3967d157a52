"""Rows that are no documents are left out if that is certain, and otherwise refused."""

import io

import numpy as np
import pandas as pd
import pytest

from pyro_scholar import Corpus, InputError

pytestmark = pytest.mark.filterwarnings("error")
ANSWERS = [["2024-01-01", "R_1", "one", "1"], ["2024-01-02", "R_2", "two", "0"]]
QUALTRICS = [
    ["StartDate", "ResponseId", "Q1", "Q2"],
    ["Start Date", "Response ID", "What matters?\nSay why.", "Your group"],
    ['{"ImportId":"startDate"}', '{"ImportId":"_recordId"}', *['{"ImportId":"QID1"}'] * 2],
]
ROWS = "".join(f"{'ab'[age % 2]},answer,{age}\n" for age in range(20, 26))


@pytest.fixture(params=["file", "frame"])
def read(request, tmp_path):
    def read(content, text="text", sep=","):
        if request.param == "frame":
            return Corpus.from_frame(pd.read_csv(io.StringIO(content), sep=sep), text)
        (tmp_path / "a.csv").write_text(content, encoding="utf-8")
        return Corpus.read(tmp_path / "a.csv", text)

    return read


@pytest.mark.parametrize(
    "rows",
    [
        QUALTRICS + ANSWERS,
        QUALTRICS[:2] + ANSWERS,
        [row[2:] for row in QUALTRICS + ANSWERS],
        [*QUALTRICS, ANSWERS[0], *QUALTRICS, ANSWERS[1]],
        [QUALTRICS[0], ["", "", "Open-Ended Response", "Response"], *ANSWERS],
        [QUALTRICS[0], ["Startdatum", "Antwort-ID", "Warum?", "Gruppe"], *ANSWERS],
        [["V8", "V1", "Q1", "Q2"], ["StartDate", "ResponseID", "Why?", "Who"], *ANSWERS],
        [["Respondent ID", "Collector ID", "Q1", "Q2"], ["", "", "A", "B"], *ANSWERS],
        [["", "Q1", "Q2"], [0, "one", 1], ["", "Q1", "Q2"], [0, "two", 0]],
    ],
)
def test_a_surveys_headings_are_left_out(read, rows):
    corpus = read(pd.DataFrame(rows).to_csv(index=False, header=False), "Q1")
    assert (list(corpus.texts), list(corpus.metadata["Q2"])) == (["one", "two"], [1, 0])
    [entry] = corpus.account.left_out
    assert (entry.reason, entry.count + 2) == ("of headings", corpus.account.rows_read)


def test_headings_are_found_in_a_shuffled_frame_and_a_series_still_matches():
    frame = pd.DataFrame(QUALTRICS[1:] + ANSWERS, columns=QUALTRICS[0]).iloc[[3, 1, 2, 0]]
    corpus = Corpus.from_frame(frame, "Q1")
    assert corpus.account.left_out[0].where == "rows '1', '0'"
    assert (corpus.texts, corpus[frame["Q2"] == "1"].texts) == (["two", "one"], ["one"])


def test_words_above_a_column_of_figures_are_refused(read):
    with pytest.raises(InputError, match=r"(line 2|row '0') has 'Your age' .* headings"):
        read("group,text,age\nYour group,Why?,Your age\n" + ROWS)
    for blank in ("n/a", "-"):
        assert len(read(f"group,text,age\na,first,{blank}\n{ROWS}")) == 7


@pytest.mark.parametrize(
    "row",
    [",Total,135", ",Total (6),", "Grand total:,,135", "a,SUMME,135", "Total,all,135", ",,135"],
)
def test_certain_totals_are_left_out(read, row):
    for content in (f"{ROWS}{row}\n", f"{row}\n{ROWS}"):
        corpus = read("group,text,age\n" + content)
        assert list(corpus.metadata["age"]) == list(range(20, 26))
        assert corpus.account.left_out[0].reason == "of totals"


def test_totals_are_found_among_the_rows_and_with_decimal_commas(read):
    rows = ["a;one;1.000,5", "b;two;2", ";Total;1.009,5", "a;three;3", "b;four;4", "a;five;0"]
    assert len(read("\n".join(["group;text;x", *rows]), sep=";")) == 5


@pytest.mark.parametrize("row", [",Yhteensä,135", "a,Total,140", ",Average,22.5"])
def test_doubtful_totals_are_refused(read, row):
    with pytest.raises(InputError, match=r"(line 8|row '6') looks like a row of totals"):
        read(f"group,text,age\n{ROWS}{row}\n")


@pytest.mark.parametrize("row", ["a,Total,31", "b,average,22", "Total,total war,19"])
def test_an_answer_that_only_says_total_is_a_document(read, row):
    assert len(read(f"group,text,age\n{ROWS}{row}\n")) == 7


def test_short_answers_with_random_numbers_are_all_documents():
    rng = np.random.default_rng(0)
    for size in rng.integers(4, 60, 150):
        columns = {
            "text": rng.choice(["fine", "average", "bad"], size),
            "sign": rng.choice([-1, 1], size),
            "flag": rng.integers(2, size=size),
            "scale": rng.integers(1, 8, size),
            "z": rng.normal(size=size),
        }
        assert len(Corpus.from_frame(pd.DataFrame(columns))) == size
