"""What the page and a paper's files say of a fit: products, caveats, documents and methods."""

import re
from copy import copy
from dataclasses import replace

import docx
import numpy as np
import pandas as pd
import pytest
from planted import quick
from shown import read, survey

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.analysis.topics.boilerplate import find_boilerplate
from pyro_scholar.analysis.views import captions, caveats, directions
from pyro_scholar.report import methods
from pyro_scholar.report.sections import effects

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
FRAME, TRUTH, WORDS = survey()
FRAME = pd.DataFrame({f"extra{n}": n for n in range(8)}, FRAME.index).join(FRAME)
FRAME["town"] = [f"town {row % 15}" for row in range(300)]


@pytest.fixture(scope="module")
def fit():
    return quick(prevalence="treated * age").fit(FRAME)


@pytest.fixture
def no_figures(monkeypatch):
    """For a test that reads only a paper's tables and texts."""
    monkeypatch.setattr("pyro_scholar.report.paper._figure", lambda draw: {})


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    return fit.report(tmp_path_factory.mktemp("page") / "report.html")


def test_a_product_of_the_prevalence_is_tested_and_has_a_curve_for_each_level(fit, page):
    for row in fit.effects("treated * age").table.itertuples():
        assert row.term in (text := read(page, "effects"))
        assert f"{100 * row.lower:.2f} to {100 * row.upper:.2f}".replace("-", "−") in text
    assert "by age and treated" in (text := read(page, "trends")) and text.count("treated = 1") == 4
    assert 'id="latents"' not in page.read_text(encoding="utf-8")


def test_a_product_that_cannot_be_estimated_is_dropped_with_a_note(fit, tmp_path):
    data = FRAME.assign(age=FRAME["age"] * FRAME["treated"])
    text = read(fit.report(tmp_path / "r.html", data), "effects")
    assert "The report has no interactions" in text and "treated: 1 vs 0" in text


def test_a_document_shows_only_the_columns_that_were_used(page):
    assert re.search(r"Top documents \d+% \S+ treated \d age \d\d", read(page, "topics"))
    assert "town" not in read(page, "topics")


@pytest.mark.usefixtures("no_figures")
def test_a_curve_and_its_table_come_from_one_regression(fit, tmp_path):
    data = FRAME.assign(lean=TRUTH.theta[:, 0], year=TRUTH.theta[:, 0] + np.arange(300) / 300)
    adjusted = copy(fit)
    settings = fit.state_.origin.settings | {"prevalence": "lean + year"}
    adjusted.state_ = replace(fit.state_, origin=replace(fit.state_.origin, settings=settings))
    folder = adjusted.publish(tmp_path, data)
    slopes = pd.read_csv(folder / "effects.csv").query("term == 'year: per 0.1'")["estimate"]
    curves = pd.read_csv(folder / "trends-2-year.csv").query("part == 'curve'").groupby("topic")
    rises = [np.polyfit(curve["year"], curve["estimate"], 1)[0] for _, curve in curves]
    np.testing.assert_allclose(rises, 10 * slopes, atol=1e-6)


def test_every_comparison_is_shown_or_named(fit, tmp_path, monkeypatch):
    terms = fit.effects("town").table["term"].unique()
    path = fit.report(tmp_path / "r.html", effects="town")
    assert path.read_text(encoding="utf-8").count('id="effect-0-') == len(terms) == 14
    monkeypatch.setattr(effects, "MAX_ROWS", 0)
    text = read(fit.report(path, effects="town + treated"), "effects")
    shown, named = text.split("no room for 7 comparisons")
    assert "treated: 1 vs 0" in shown and "pyro-scholar effects" in named
    assert all((term in shown) != (term in named) for term in terms)


@pytest.mark.usefixtures("no_figures")
def test_each_caveat_is_said_once_and_marks_its_numbers_on_the_cards(fit, tmp_path):
    doubted = copy(fit)
    doubted.state_ = replace(fit.state_, verdict=replace(fit.verdict_, dead_topics=[2]))
    group = np.arange(300) % 4
    data = FRAME.assign(lean=TRUTH.theta[:, 0], group=group, arm=np.array(list("aabc"))[group])
    data.loc[0, "text"] = ""
    path = doubted.report(tmp_path / "r.html", data, "arm + lean", cluster="group")
    source = path.read_text(encoding="utf-8")
    cards = re.findall(r'<details class="topic".*?</details>', source, re.S)
    for card in cards:
        rows = dict(re.findall(r'<a href="#effect-0-\d">(.*?)</a>(.*?)</td>', card))
        assert "No interval" in rows["arm: b vs a"] and "Rough" in rows["lean: per 0.1"]
        assert "Rough" not in rows["arm: b vs a"] and "No interval" not in rows["lean: per 0.1"]
    assert len(cards) == 4 and read(path).count("have no known word, and are left out") == 1
    assert read(path, "effects").count("wide and rough") == 1
    assert read(path, "trends").count("There is no interval") == 1
    found = fit.effects("lean", data, cluster="group")
    curves = [found.curve("lean", points=points) for points in (3, 50)]
    assert [len(caveats(curve)) for curve in curves] == [1, 1]  # each has its own only
    assert "curve of" not in read(path, "effects")
    figures = re.findall(r"<figure><figcaption>.*?#topic-(\d)(.*?)</figure>", source, re.S)
    assert [k for k, figure in figures if "Unused" in figure] == ["2"]
    table = doubted.publish(tmp_path / "paper", data, "arm", cluster="group") / "effects.tex"
    assert "arm: b vs a. No interval" in table.read_text(encoding="utf-8")


def test_effects_open_on_the_two_largest_levels(fit, tmp_path):
    data = FRAME.assign(party=np.resize(["Whig", "Tory", "Whig", "Tory", "Green"], 300))
    source = fit.report(tmp_path / "r.html", data, "age + party").read_text(encoding="utf-8")
    opened = re.findall(r'id="effect-\S+ open>\s*<summary><h3>(.*?)<', source)
    assert opened == ["party: Whig vs Tory"] and source.count('id="effect-0-') == 4
    for row in fit.effects("age + party", data).contrast("party", "Whig", "Tory").itertuples():
        interval = f"{100 * row.lower:.2f} to {100 * row.upper:.2f}".replace("-", "−")
        assert interval in read(tmp_path / "r.html", "effects")


def test_a_corpus_with_a_date_has_trends_unasked(fit, tmp_path):
    days = pd.Series(pd.date_range("2001-01-01", periods=300, freq="W").strftime("%Y-%m-%d"))
    data = FRAME.assign(birth_date=days, sent=days, year=1990 + FRAME.index // 30)
    path = fit.report(tmp_path / "r.html", data, "treated")
    assert "Expected shares by sent" in read(path, "trends") and "“s(sent)”" in read(
        path, "methods"
    )
    assert "birth" not in read(path) and "2001-01" not in read(path)
    assert "sent" not in read(fit.report(path, data, "treated + year"), "trends")
    assert 'id="trends"' not in fit.report(
        path, data.drop(columns=["sent", "year"]), "treated"
    ).read_text("utf-8")


@pytest.mark.usefixtures("no_figures")
def test_captions_and_methods_say_how_much_each_analysis_rests_on(fit, tmp_path):
    codes = pd.Series(np.where(TRUTH.theta[:, 0] > 0.3, "yes", "no"))
    data = FRAME.assign(code=codes[10:].sample(120, random_state=0), town=FRAME.index % 30)
    data.loc[:2, "text"] = ""
    data["arm"] = data["treated"].mask(data.index.isin([3, 4, 5, 6]))
    folder = fit.publish(tmp_path, data, "arm", cluster="town", coded="code")
    caption = docx.Document(folder / "effects-coded.docx").paragraphs[0].text
    assert "120 documents was coded" in caption and "Egami" in caption and "in 296 doc" in caption
    text = (folder / "methods.txt").read_text(encoding="utf-8").split("\n\n")[1]
    for fact in [
        "by least squares in 293 of 300 documents. We left out those that have no known word (3) "
        "and those that lack a value of the formula (4). Errors are clustered by 'town' (30 ",
        "in 296 of 300 documents. We left out those that lack a value of the formula (4).",
        "those that have another value of arm, or none (4)",
        *("CR2", "Satterthwaite", "Holm", "Benjamini"),
    ]:
        assert fact in text
    page = fit.report(tmp_path / "r.html", data, "arm", cluster="town", coded="code")
    assert text in read(page, "methods")


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("party: Whig vs Tory", ("more with Tory", "more with Whig")),
        ("party: Whig vs Tory, at year = 3", ("more with Tory", "more with Whig")),
        ("age: per 10", ("more with lower age", "more with higher age")),
        ("case: Roe vs Wade vs other", ("negative", "positive")),
    ],
)
def test_an_axis_says_which_way_is_which(term, expected):
    assert directions(term) == expected


def test_boilerplate_is_pointed_out_only_where_it_fills_a_topic(page, tmp_path):
    footer = " contact senator smith press office washington telephone newsletter"
    assert "Boilerplate" not in read(page)
    texts = FRAME["text"].where(FRAME.index % 5 > 0, FRAME["text"].str[:40] + footer * 3)
    fit = quick(5).fit(FRAME.assign(text=texts))
    text = read(fit.report(tmp_path / "r.html"), "topics")
    assert text.count("Boilerplate") == 1 and footer.strip() in text and "--extra-stop" in text
    assert find_boilerplate([t + footer for t in FRAME["text"]], WORDS[:10], str.split) is None


def test_the_methods_say_all_that_repeats_the_fit(tmp_path):
    frame = FRAME.assign(mood=np.resize(["low", "mid", "high"], 300))
    frame.to_csv(file := tmp_path / "data.csv", index=False)
    options = ps.Preprocessing(min_df=10, max_df=0.6, max_words=80, extra_stop_words=["aid"])
    labels = {"mood": ps.families.Ordinal(["low", "mid", "high"]), "treated": None}
    settings = {"preprocessing": options, "sparsity": {"topics": "laplace"}, "random_state": 3}
    fit = quick(steps=5, labels=labels, prevalence=["age"], **settings).fit(ps.Corpus.read(file))
    fit.save(tmp_path)
    text = methods.paragraph(loaded := ps.load(tmp_path), "tokens")
    for fact in [
        *("at least 10 documents and at most 60% of the documents, up to the 80", "“aid”"),
        *("English stop list", f"pyro-scholar {ps.__version__}", "“age”", "family Binary"),
        *("Ordinal(order=['low', 'mid', 'high'])", "laplace", "for 5 steps from the seed 3"),
    ]:
        assert fact in text
    assert "None" not in text + methods.call(loaded)
    exec(methods.call(loaded), scope := {"FILE": file})
    np.testing.assert_array_equal(scope["fit"].components_, fit.components_)


def test_the_methods_repeat_how_the_file_was_read(tmp_path):
    frame = FRAME.assign(age=FRAME["age"].mask(FRAME.index < 30, -99))
    frame.to_csv(file := tmp_path / "data.csv", index=False, encoding="cp1252", errors="replace")
    corpus = ps.Corpus.read(file, encoding="cp1252", missing=[-99])
    quick(steps=5, prevalence="age", missing_covariates="drop").fit(corpus).save(tmp_path)
    loaded = ps.load(tmp_path)
    assert "“-99” meant a missing value" in methods.paragraph(loaded, None)
    exec(methods.call(loaded), scope := {"FILE": file})
    assert scope["fit"].schema_.n_documents == loaded.schema_.n_documents == 270


def test_the_methods_say_how_chinese_was_cut_and_measured():
    fit = quick(2, steps=1).fit(["经济发展很重要", "北京大学的学生"] * 5)
    text = methods.paragraph(fit, None)
    assert "by the dictionaries of ICU" in text and "katakana counting as two" in text


@pytest.mark.parametrize("options", [{"segmenter": "spaces"}, {"tokenizer": str.split}])
def test_the_methods_say_that_short_words_of_texts_already_cut_are_kept(options):
    options = ps.Preprocessing(stop_words=None, **options)
    fit = quick(2, steps=1, preprocessing=options).fit(["猫 经济 发展", "狗 北京 学生"] * 5)
    assert "猫" in fit.schema_.vocabulary
    assert "(Chinese, Japanese and Korean exempt)" in methods.paragraph(fit, None)


@pytest.mark.usefixtures("no_figures")
def test_captions_say_what_the_numbers_rest_on(fit, page, tmp_path):
    (kept := copy(fit)).merge_topics(junk=[3])
    folder = kept.publish(tmp_path, effects="treated * age")
    caption = (folder / "effects.tex").read_text(encoding="utf-8")
    assert "among kept topics" in caption and "those of independent documents" in caption
    assert "averaged over" in caption and "averaged over" in read(page, "effects")
    assert "rescaled without" in (folder / "methods.txt").read_text(encoding="utf-8")
    assert "kept topics" not in read(page, "effects")


def test_the_columns_of_names_may_have_spaces_and_others_are_noted(fit):
    table = {"topic": [0, 1, 2], "name": "", "Merged as": ["a", "a", ""], "set-aside": [0, 0, 1]}
    with pytest.warns(ps.ScholarWarning, match="not read: 'junk'"):
        (named := copy(fit)).name_topics(pd.DataFrame(table | {"junk": 1}))
    assert (named.state_.merged, named.state_.junk) == ({"a": [0, 1]}, [2])


def test_a_merge_with_no_name_is_called_after_the_members_that_it_has(fit):
    named = copy(fit)
    table = pd.DataFrame(
        {"topic": [0, 1, 2], "name": ["war", "", "tax"], "merged_as": "topic_0+1+2"}
    )
    named.name_topics(table)
    assert captions(named)[4] == ", ".join(named.topics(3).query("topic == 4")["word"])
    named.name_topics(table.assign(merged_as=["topic_0+1+2", "", "topic_0+1+2"]))
    assert captions(named)[4] == "war + tax" and list(named.shares())[-1] == "topic_0+2"
    assert "Topics 0 and 2 were merged." in methods.paragraph(named, None)
    named.name_topics(table.assign(merged_as=["army", "army", ""], set_aside=["yes", "", ""]))
    assert list(named.shares()) == ["army", "tax", "topic_3"]


def test_a_merged_topic_may_take_the_name_of_a_member_only(fit):
    named = copy(fit)
    named.name_topics({0: "war", 3: "tax"})
    named.merge_topics({"war": [0, 1]})
    assert set(named.top_documents("war")["topic"]) == {4}
    with pytest.raises(ps.InputError, match="both topic 3 and 4"):
        named.merge_topics({"Tax": [0, 1]})


def test_a_papers_files_hold_the_librarys_numbers(fit, tmp_path, request):
    (named := copy(fit)).name_topics({0: "=50% & $more_"})
    (tmp_path / "topics-mine.csv").write_text("mine")
    folder = named.publish(tmp_path, effects="treated + age", weights="age")
    expected = named.effects("treated + age", weights="age")
    table = pd.read_csv(folder / "effects.csv")
    np.testing.assert_allclose(table[["estimate", "upper"]], expected.table[["estimate", "upper"]])
    shares = pd.read_csv(folder / "topics.csv", index_col="topic")["share"].sort_index()
    np.testing.assert_allclose(shares, fit.shares().mean(), rtol=1e-5)
    curve = pd.read_csv(folder / "trends-1-age.csv").query("part == 'curve'")
    np.testing.assert_allclose(curve["estimate"], expected.curve("age")["estimate"])
    words = pd.read_csv(folder / "wording-1-treated.csv")
    assert words["word"].tolist() == fit.wording("treated", 0, 1, n_words=12)["word"].tolist()
    points = f"{100 * expected.table['estimate'][0]:.2f}".replace("-", "−")
    cell = docx.Document(folder / "effects.docx").tables[0].cell
    found = [cell(1, 0).text, cell(2, 0).text, cell(2, 1).text]
    assert found == ["treated: 1 vs 0", "=50% & $more_ (0)", points]
    latex = (folder / "effects.tex").read_text(encoding="utf-8")
    assert rf"=50\% \& \$more\_ (0) & {points.replace('−', '$-$')}" in latex
    assert "survey weights" in latex and r"\endhead" in latex
    for figure in folder.glob("*.pdf"):
        assert figure.with_suffix(".csv").exists() and figure.with_suffix(".png").exists()
        assert b"/FontFile2" in figure.read_bytes() and b"/Type3" not in figure.read_bytes()
    with pytest.raises(ps.InputError, match="overwrite=True"):
        fit.publish(folder)
    request.getfixturevalue("no_figures")
    fit.publish(folder, effects="treated", overwrite=True)
    assert not list(folder.glob("trends*")) and (folder / "topics-mine.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["topics.csv", "files.txt"])
def test_publishing_refuses_to_replace_another_file(fit, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ps.InputError, match="in the way"):
        fit.publish(tmp_path, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "content",
    [
        "topic,name\n0,war\n1,\n2,007\n",
        "My names\n\nTopic; Name ;notes\n2;007;\n;;\ntopic_0; war ;x\n",
    ],
)
def test_a_file_of_names_is_read_as_people_type_it(fit, tmp_path, content):
    (tmp_path / "names.csv").write_text(content)
    (named := copy(fit)).merge_topics({"both": [1, 3]})
    named.name_topics(tmp_path / "names.csv")
    assert list(named.shares().columns) == ["war", "007", "both"]
    named.name_topics(pd.DataFrame({"topic": [4, 0], "name": ["pair", None]}))
    assert list(named.shares().columns) == ["topic_0", "007", "pair"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("topic,name\n0,a\n4,b\n", "from 0 to 3"),
        ("topic,name\n0,a\n0,b\n", "two rows"),
        ("topic,name\n0,a\n1,A\n", "both topic"),
        ("topic,label\n0,a\n", r"no column 'name'.*'label'\.$"),
        ("topic,name,merged_as\n0,a,b\n", "two topics or more"),
        ("topic,name,set_aside\n0,a,perhaps\n", "true or false"),
        ("topic,name,fit\n0,a,fit-00000000\n", "another fit"),
    ],
)
def test_a_faulty_file_of_names_changes_nothing(fit, tmp_path, content, message):
    (tmp_path / "names.csv").write_text(content)
    with pytest.raises(ps.InputError, match=message):
        fit.name_topics(tmp_path / "names.csv")
    assert fit.topic_names_[0] == "topic_0"


@pytest.mark.usefixtures("no_figures")
def test_the_commands_carry_names_and_codes_to_a_page_and_a_table(
    fit, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    fit.save("model")
    FRAME.to_csv("data.csv", index=False)
    (tmp_path / "names.csv").write_text("topic,name\n1,Zebra\n")

    def run(line):
        command, _, rest = line.partition(" ")
        given = "" if command == "score" else "model data.csv --names names.csv"
        assert cli.main(f"{command} {given} {rest}".split()) == 0

    run("tasks --n-documents 80 --categories yes,no -o tasks")
    sheet = pd.read_excel("tasks/for_coders/codes.xlsx", header=1, engine="openpyxl")
    sheet.assign(answer=np.where(sheet["text"].str.contains("aid"), "yes", "no")).to_csv("a.csv")
    run("score tasks a.csv -o scores")
    pd.read_excel("tasks/for_coders/words.xlsx", header=1, engine="openpyxl").assign(
        answer="A"
    ).to_csv("w1.csv")
    run("score tasks w1.csv --names names.csv -o words")
    assert pd.read_csv("words/scores.csv")["name"][1] == "Zebra"
    for path, message in [("score/coded.csv", "does not exist"), ("scores", "is a folder")]:
        assert cli.main(f"effects model data.csv --formula treated --coded {path}".split()) == 2
        assert message in capsys.readouterr().err
    run("report --formula treated --coded scores/coded.csv -o r.html")
    found = fit.effects("treated", coded=ps.score_tasks("tasks", "a.csv").coded).table
    text = read(tmp_path / "r.html", "effects")
    assert "Zebra" in text and f"yes {100 * found['estimate'][1]:+.2f}" in text
    run("wording --contrast treated 1 0 --topic Zebra -o w.csv")
    expected = fit.wording("treated", 1, 0, topic=1)["estimate"]
    np.testing.assert_allclose(pd.read_csv("w.csv")["estimate"], expected)
    run("effects --formula treated -o e.docx")
    assert docx.Document("e.docx").tables[0].cell(2, 1).text == "Zebra"
    run("publish --formula treated -o paper")
    assert "Zebra" in (tmp_path / "paper/topics.tex").read_text(encoding="utf-8")
