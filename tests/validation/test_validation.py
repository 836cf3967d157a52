"""Blind tasks, answered by simulated coders whose skill is known."""

import json
import re
from collections import Counter
from copy import copy

import numpy as np
import openpyxl
import pandas as pd
import pytest
from planted import quick
from shown import survey
from statsmodels.stats.inter_rater import fleiss_kappa
from statsmodels.stats.proportion import proportion_confint

import pyro_scholar as ps
from pyro_scholar.analysis.topics.name_files import file_rows
from pyro_scholar.validation import scores
from pyro_scholar.validation.folder import read_key

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
FRAME, TRUTH, WORDS = survey(600)
FRAME["text"] = "=1+1 \x07" + FRAME["text"]
BLOCK = {word: place // 24 for place, word in enumerate(WORDS)}
CATEGORY = pd.Series(np.where(TRUTH.theta[:, 0] > 0.4, "First", "Other"), FRAME["id"])


@pytest.fixture(scope="module")
def fit():
    return quick().fit(FRAME)


@pytest.fixture(scope="module")
def folder(fit, tmp_path_factory):
    return fit.make_tasks(tmp_path_factory.mktemp("tasks"), categories=["First", "Other"])


def sheet(folder, kind):
    path = folder / f"for_coders/{kind}.xlsx"
    return pd.read_excel(path, header=1, dtype=str, engine="openpyxl").fillna("")


def simulated_coder(folder, skill=1.0, seed=0):
    """Reads the spreadsheets alone, knows the planted topics, and otherwise guesses."""
    random, rows = np.random.default_rng(seed), []
    truth = dict(zip(FRAME["text"].str.replace("\x07", " "), CATEGORY, strict=True))
    for kind in ("words", "topics", "codes"):
        for task in sheet(folder, kind).to_dict("records"):
            options = {letter: task[letter] for letter in "ABCDE" if task.get(letter)}
            seen = task.get("text", "").split()[1:] or options.values()
            counts = Counter(BLOCK[word] for word in seen)
            fits = {letter: counts[BLOCK[words.split(",")[0]]] for letter, words in options.items()}
            best = min(fits, key=fits.get) if fits else truth[task["text"]]
            guess = random.choice(list(options) or ["first", "OTHER"])
            rows.append((task["task"], best if random.random() < skill else guess))
    return pd.DataFrame(rows, columns=["task", "answer"])


def test_a_coder_who_knows_the_truth_finds_every_intruder_and_a_guesser_does_not(folder):
    found = ps.score_tasks(folder, simulated_coder(folder))
    assert found.overall["score"][0] == 1 and found.overall["score"][1] >= 0.95
    assert found.table["n_tasks"].tolist() == [5] * 8 and found.agreement.empty
    row = found.table.iloc[0]
    assert (row.lower, row.upper) == pytest.approx(proportion_confint(5, 5, method="wilson"))
    assert (
        found.coded.equals(CATEGORY[found.coded.index].astype(object)) and len(found.coded) == 200
    )
    guessed = ps.score_tasks(folder, [simulated_coder(folder, 0, seed) for seed in range(8)])
    assert guessed.overall.eval("lower < chance < upper").all()
    assert guessed.agreement["alpha"].abs().max() < 0.1


def test_nothing_that_coders_get_tells_the_answer(fit, folder, tmp_path):
    tasks = read_key(folder)[0]
    words = [task for task in tasks.values() if task.kind == "words"]
    assert len({task.intruder for task in words}) == 5
    for topic in range(4):
        shown = [word for task in words if task.topic == topic for word in task.options]
        assert len(set(shown)) == 25
    page = (folder / "for_coders/tasks.html").read_text(encoding="utf-8")
    assert json.loads(re.search("data-json='(.*?)'", page)[1]).keys() == {"store"}
    assert "intruder" not in page and not re.search(r"\bd\d+\b", page.split("<body>")[1])
    book = openpyxl.load_workbook(folder / "for_coders/topics.xlsx")
    assert (book["topics"]["C3"].data_type, book["topics"]["C3"].value[:4]) == ("s", "=1+1")
    assert set(sheet(folder, "words")["answer"]) == {""}
    with pytest.raises(ps.InputError, match="already there"):
        fit.make_tasks(folder)
    with pytest.raises(ps.InputError, match="another folder of tasks"):
        ps.score_tasks(fit.make_tasks(tmp_path, random_state=1), simulated_coder(folder))


@pytest.mark.parametrize("concentration", [0.5, 3, 1000])
def test_intervals_cover_though_some_tasks_are_harder(concentration):
    random, covered = np.random.default_rng(0), []
    for _ in range(12):
        truth = random.uniform(0.3, 0.9, 20).repeat(5)
        ease = random.beta(concentration * truth, concentration * (1 - truth))
        each = pd.DataFrame({"topic": np.arange(100) // 5, "size": 4, "chance": 0.2})
        each["score"] = random.binomial(4, ease) / 4
        likeness = scores._likeness(each, each["topic"])
        for topic, own in each.groupby("topic"):
            _, lower, upper, *_ = scores._score(own, likeness, 0.95)
            covered.append(lower <= truth[5 * topic] <= upper)
    assert 0.92 <= np.mean(covered) <= 0.99


def test_agreement_is_krippendorffs_alpha(folder):
    found = ps.score_tasks(folder, [simulated_coder(folder, 0.8, seed) for seed in range(3)])
    codes = found.answers.query("kind == 'codes'")
    kappa = fleiss_kappa(pd.crosstab(codes["task"], codes["answer"]))
    row = found.agreement.set_index("kind").loc["codes"]
    assert row.alpha == pytest.approx(1 - (1 - kappa) * 599 / 600)  # with no answer missing
    assert row.lower < row.alpha < row.upper and (row.n_tasks, row.n_coders) == (200, 3)
    # By hand: 7 pairable answers, of which 3 match their task's others, and 4 a's and 3 b's.
    uneven = pd.DataFrame({"task": list("11222334"), "answer": list("aaabbaba")})
    assert scores._agreement(uneven, 0.95)[0] == pytest.approx(1 - (4 / 7) / (24 / 42))


def test_the_coded_sample_goes_straight_into_effects(fit, folder):
    coded = ps.score_tasks(folder, simulated_coder(folder)).coded
    shuffled = FRAME.sample(frac=1, random_state=0)
    found = fit.effects("treated", shuffled, coded=coded).table
    column = fit.effects("treated", shuffled.assign(code=shuffled["id"].map(coded)), coded="code")
    pd.testing.assert_frame_equal(found, column.table)
    means = (CATEGORY == "First").groupby(FRAME["treated"].to_numpy()).mean()
    assert found["lower"][0] < means[1] - means[0] < found["upper"][0]
    with pytest.raises(ps.InputError, match="ids that these documents lack"):
        fit.effects("treated", FRAME[:300], coded=coded)


def test_a_workbook_is_read_as_a_coder_fills_it_in(folder, tmp_path):
    book = openpyxl.load_workbook(folder / "for_coders/words.xlsx")
    rows, tasks = book["words"], read_key(folder)[0]
    first, second = (tasks[rows[cell].value] for cell in ("A3", "A4"))
    rows["B3"], rows["B4"] = f" {'abcde'[first.intruder]} ", second.options[second.intruder].upper()
    for coder in ("one", "two"):
        (tmp_path / coder).mkdir()
        book.save(tmp_path / coder / "words.xlsx")
    found = ps.score_tasks(folder, tmp_path)
    assert found.overall[["score", "n_answers"]].to_numpy().tolist() == [[1, 4]]
    rows["B5"] = "A or B"
    book.save(tmp_path / "one/words.xlsx")
    with pytest.raises(ps.InputError, match="with 'A or B', which is not one of"):
        ps.score_tasks(folder, tmp_path)


def test_scores_take_the_names_that_topics_were_given_since(fit, folder, tmp_path):
    names = pd.DataFrame(file_rows(fit)).assign(name=["war", "", "", "tax"])
    found = ps.score_tasks(folder, simulated_coder(folder), names=names).table["name"][:4]
    captions = [", ".join(words.split(", ")[:3]) for words in names["words"]]
    assert found.tolist() == ["war", *captions[1:3], "tax"]
    with pytest.raises(ps.InputError, match="another fit"):
        ps.score_tasks(folder, simulated_coder(folder), names=names.assign(fit="fit-00000000"))
    merged = copy(fit)
    merged.merge_topics({"both": [1, 2]})
    merged.make_tasks(tmp_path, n_documents=0)
    assert read_key(tmp_path, names.assign(merged_as=["", "pair", "pair", ""]))[1][4] == "pair"


def test_one_person_is_one_coder(folder):
    answers = simulated_coder(folder, 0.5)
    once = answers.assign(coder=["Ana", *[""] * (len(answers) - 1)])
    assert set(ps.score_tasks(folder, once).answers["coder"]) == {"Ana"}
    with pytest.raises(ps.InputError, match="twice"):
        ps.score_tasks(folder, [once, answers.assign(coder="ana")])
    with pytest.warns(ps.ScholarWarning, match=f"the same {len(answers)} answers"):
        ps.score_tasks(folder, [answers, answers])


def test_a_sheet_in_another_encoding_gets_a_remedy(folder, tmp_path):
    assert pd.read_excel(folder / "for_coders/words.xlsx", engine="openpyxl").columns[0].isascii()
    (tmp_path / "a.csv").write_text("task,answer\nx,é\n", encoding="cp1252")
    with pytest.raises(ps.InputError, match=r'"CSV UTF-8" in Excel\.$'):
        ps.score_tasks(folder, tmp_path / "a.csv")


def test_repeats_are_refused_and_ties_and_skips_are_noted(folder):
    answers = simulated_coder(folder)
    with pytest.raises(ps.InputError, match="twice"):
        ps.score_tasks(folder, [answers.assign(coder="x")] * 2)
    with pytest.warns(ps.ScholarWarning, match="Nobody coded 'code-1-"):
        ps.score_tasks(folder, answers.drop(40))
    contrary = answers.replace({"First": "Other", "Other": "First"})
    with pytest.warns(ps.ScholarWarning, match="evenly split on 200"):
        assert 70 < (ps.score_tasks(folder, [answers, contrary]).coded == "First").sum() < 130


def test_tasks_that_could_not_be_written_can_be_made_again(fit, tmp_path):
    (tmp_path / "for_coders").write_text("a file that is in the way")
    with pytest.raises(OSError):
        fit.make_tasks(tmp_path, n_documents=5, per_topic=1)
    (tmp_path / "for_coders").unlink()
    assert read_key(fit.make_tasks(tmp_path, n_documents=5, per_topic=1))[0]
