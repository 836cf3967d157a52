"""Working in the pages, in both browsers, against the model's own numbers."""

import json
from copy import copy

import numpy as np
import pytest
from browser import launch
from planted import quick
from shown import order_of, survey

import pyro_scholar as ps
from pyro_scholar.analysis import views

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
FRAME, TRUTH, WORDS = survey()
SHOWN = "[...document.querySelectorAll('.topic')].filter(t => t.offsetHeight)"


@pytest.fixture(scope="module")
def fit():
    frame = FRAME.assign(text="She said so. " * 40 + FRAME["text"] + " The end, in 1990.")
    options = ps.Preprocessing(extra_stop_words=["said", "end"])
    return quick(prevalence="treated * age", preprocessing=options).fit(frame)


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    return fit.report(tmp_path_factory.mktemp("page") / "report.html")


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def running(request, tmp_path_factory):
    with launch(request.param, tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def browser(running, page):
    running.open(page)
    yield running
    assert running.complaints() == []
    running.run("window.localStorage.clear()")


def choose(browser, selector, value):
    browser.run(
        f"{{ const c = document.querySelector({selector!r}); c.value = {str(value)!r};"
        "for (const k of ['input', 'change']) c.dispatchEvent(new Event(k, {bubbles: true})); }"
    )
    return browser.run(f"{SHOWN}.map(t => +t.dataset.number)")


def text(browser, selector):
    return browser.run(f"document.querySelector({selector!r}).innerText").strip()


def click(browser, selector):
    browser.run(f"document.querySelector({selector!r}).click()")


def texts(browser, selector):
    return browser.run(f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)")


def merge(browser, k, *others):
    for other in others:
        choose(browser, f"#topic-{k} [name=partner]", other)
        click(browser, f"#topic-{k} [name=add]")
    return members(browser, k)


def members(browser, k):
    return list(map(int, texts(browser, f"#topic-{k} .members b")))


def saved(browser, fit):
    named = copy(fit)
    named.name_topics(browser.download("save"))
    return named


def open_topic(browser, k):
    browser.run(f"document.querySelector('#topic-{k} summary').focus()")
    browser.press("Enter")
    browser.wait(f"document.querySelector('#topic-{k} select').length")


def test_topics_can_be_sorted_and_ranked(browser, fit):
    assert choose(browser, "#sort", "number") == [0, 1, 2, 3]
    assert choose(browser, "#sort", "share") == np.argsort(-fit.shares().mean().to_numpy()).tolist()
    for by in ("frex", "probability"):
        choose(browser, "#ranking", by)
        expected = fit.topics(8, by=by).query("topic == 3")["word"].tolist()
        assert text(browser, "#topic-3 .title").split(", ") == expected


def test_a_search_gives_the_topic_that_weighs_the_word_most(browser, fit):
    typed = {word: word for word in [*WORDS[:96:7], "北京", "שלום"]} | {"CAFE": "café"}
    for query, word in typed.items():
        weights = fit.components_[:, fit.vocabulary_.index(word)]
        assert choose(browser, "#search", query)[0] == weights.argmax()
        found = text(browser, f"#topic-{weights.argmax()} .found")
        assert f"Weighs {word} most" in found and f"weight {weights.max():.2g}" in found


def test_a_search_matches_whole_words_and_says_what_it_lacks(browser):
    assert choose(browser, "#search", "sai") == choose(browser, "#search", ".*(") == []
    choose(browser, "#search", "aid")
    marked = "[...document.querySelectorAll('.found mark')]"
    before = browser.run(f"{marked}.map(m => m.previousSibling?.textContent.at(-1) ?? ' ')")
    assert set(before) == {" "}
    assert text(browser, "#unknown") == ""
    assert len(choose(browser, "#search", "said")) == 4
    assert "stop word" in text(browser, "#unknown") and "In a document" in text(browser, ".found")
    assert choose(browser, "#search", "cafés") == []
    assert "not in the vocabulary" in text(browser, "#unknown")
    browser.run("document.querySelector('#unknown button').click()")
    assert browser.run("document.getElementById('search').value") == "café"


STEMMED = {
    "immigrants": ["immigration", "Immigrant", "IMMIGRATION."],
    "tariff": [
        "tariff,",
        '"tariff"',
        "“Tariffs”",
        "tariff’s",
        "the tariff",
        "xy tariff",
        "#tariff",
    ],
    "studies": ["study", "studied", "studying"],
    "health_care": ["health care", "Health-care?", "health cares", "health_care"],
    "北京": ["“北京”。"],
}


@pytest.fixture(scope="module")
def stemmed():
    """Each topic has a word in several forms. Only one text, never quoted, has "tariffed"."""
    forms = ["immigrants immigrants immigration", "tariff tariff tariffs", "studies studies study"]
    leads = np.array([*forms, "health care health care health cares"])[TRUTH.theta.argmax(axis=1)]
    documents = leads + " " + FRAME["text"]
    documents[0] = "tariffed studied studying Zanzibar"
    options = ps.Preprocessing(stem="english", phrases=["health care", "health cares"])
    return quick(preprocessing=options).fit(FRAME.assign(text=documents))


def test_a_search_reads_a_query_as_the_fit_would(browser, stemmed, tmp_path):
    browser.open(page := stemmed.report(tmp_path / "r.html"))
    for word, queries in STEMMED.items():
        topic = stemmed.components_[:, stemmed.vocabulary_.index(word)].argmax()
        for query in queries:
            assert choose(browser, "#search", query)[:1] == [topic], query
            assert f"Weighs {word} most" in text(browser, f"#topic-{topic} .found"), query
            assert text(browser, "#unknown") == ""
    for other in ("student", "tarif", "health"):  # they only look alike
        choose(browser, "#search", other)
        assert "not in the vocabulary" in text(browser, "#unknown")
    choose(browser, "#search", "immigrant")
    assert set(texts(browser, ".document mark")) == {"immigrants", "immigration"}
    source = page.read_text(encoding="utf-8").lower()
    assert "tariffed" not in source and "zanzibar" not in source


def test_a_hit_in_a_folded_text_is_shown_when_its_card_opens(browser):
    topic = choose(browser, "#search", "1990.")[0]
    click(browser, f"#topic-{topic} summary")
    hit = f"document.querySelector('#topic-{topic} .document mark')"
    box = browser.run(f"{hit}.getBoundingClientRect().toJSON()")
    assert box["width"] > 0 and 0 < box["top"] < browser.run("window.innerHeight")
    assert browser.run(f"{hit}.textContent") == "1990"
    choose(browser, "#search", "")
    assert texts(browser, ".document mark, .whole") == []


def test_an_excerpt_is_the_passage_with_the_topic_and_can_be_widened(browser):
    browser.run("document.getElementById('open').click()")
    assert text(browser, ".text").count("She said so") < 3
    browser.run("document.querySelector('.more').click()")
    assert text(browser, ".text").count("She said so") > 30


def test_names_by_keyboard_survive_a_reload_and_reach_the_library(browser, page, fit):
    name = '=war, "peace" <b>&'
    open_topic(browser, 0)
    browser.press("Tab", name)
    open_topic(browser, 1)
    choose(browser, "#topic-1 [name=name]", name.upper())
    assert "taken" in text(browser, "#topic-1 .fault")
    merge(browser, 1, 2)
    choose(browser, "#topic-1 [name=merged]", "经济")
    open_topic(browser, 3)
    browser.press("Tab", "Tab", " ")
    browser.run("document.querySelector('#topic-0 [name=aside]').click()")
    assert "two topics must be left" in text(browser, "#topic-0 .fault")
    browser.open(page)
    assert (
        text(browser, "#topic-0 .name") == text(browser, '#effects [href="#topic-0"] span') == name
    )
    together = fit.shares().iloc[:, 1:3].sum(axis=1).mean()
    assert text(browser, "#topic-2 .status") == f"Merged as “经济”: 1, 2 ({together:.1%} together)"
    assert "before you merged" in text(browser, "#stale")
    assert choose(browser, "#search", "PEACE") == [0]
    (named := copy(fit)).name_topics(browser.download("save"))
    assert named.topic_names_ == [name, "topic_1", "topic_2", "topic_3"]
    assert (named.state_.merged, named.state_.junk) == ({"经济": [1, 2]}, [3])

    browser.open(named.report(page.with_name("named.html")))
    assert browser.run("document.getElementById('changed').hidden")
    open_topic(browser, 4)
    choose(browser, "#topic-4 [name=merged]", "money")
    assert text(browser, '#effects [href="#topic-4"] span') == "money"


def test_a_refused_name_leaves_nothing_of_what_was_typed(browser):
    for k in range(2):
        open_topic(browser, k)
    choose(browser, "#topic-0 [name=name]", "war")
    choose(browser, "#topic-1 [name=name]", "wa")
    choose(browser, "#topic-1 [name=name]", "war")
    assert text(browser, "#topic-1 .name") == ""


def test_a_merge_is_a_list_whose_name_follows_its_members(browser, page, fit):
    for k, name in enumerate(["war", "trade", "banks"]):
        open_topic(browser, k)
        choose(browser, f"#topic-{k} [name=name]", name)
    choose(browser, "#topic-0 [name=partner]", 3)
    assert members(browser, 0) == []  # a choice alone adds nothing
    assert merge(browser, 0, 1, 2) == members(browser, 2) == [0, 1, 2]
    earlier = saved(browser, fit)
    assert views.captions(earlier)[4] == "war + trade + banks"
    click(browser, "#topic-0 [name=remove][value='0']")
    assert (members(browser, 0), members(browser, 1)) == ([], [1, 2])
    assert views.captions(saved(browser, fit))[4] == "trade + banks"

    browser.open(earlier.report(page.with_name("merged.html")))
    open_topic(browser, 4)
    click(browser, "#topic-4 [name=remove][value='1']")
    assert text(browser, '#effects [href="#topic-4"] span') == "war + banks"
    merge(browser, 4, 3)
    assert text(browser, "#topic-4 .status") == "Merges 0, 1, 2, and will merge 0, 2, 3"
    assert saved(browser, fit).state_.merged == {"topic_0+2+3": [0, 2, 3]}
    click(browser, "#topic-4 [name=remove][value='0']")
    assert text(browser, "#topic-4 .status") == "Split up since it merged 0, 1, 2"


def test_a_merge_may_take_a_members_name_and_outlasts_setting_it_aside(browser, fit):
    for k in range(2):
        open_topic(browser, k)
    choose(browser, "#topic-0 [name=name]", "war")
    merge(browser, 1, 0, 2)
    choose(browser, "#topic-1 [name=merged]", "war")
    assert list(saved(browser, fit).shares().columns) == ["topic_3", "war"]
    click(browser, "#topic-0 [name=aside]")
    named = saved(browser, fit)
    assert (named.state_.merged, named.state_.junk) == ({"war": [1, 2]}, [0])
    click(browser, "#topic-0 [name=aside]")
    assert saved(browser, fit).state_.merged == {"war": [0, 1, 2]}
    click(browser, "#topic-1 [name=remove][value='0']")  # its name leaves with it
    assert saved(browser, fit).state_.merged == {"topic_1+2": [1, 2]}


def test_the_page_shows_whether_changes_are_saved(browser, page):
    open_topic(browser, 0)
    assert browser.run("document.getElementById('changed').hidden")
    choose(browser, "#topic-0 [name=name]", "war")
    browser.open(page)
    assert text(browser, "#state") == "Unsaved changes"
    browser.download("save")
    browser.open(page)
    assert text(browser, "#state") == "Downloaded as names.csv"
    open_topic(browser, 0)
    choose(browser, "#topic-0 [name=name]", "")
    assert text(browser, "#state") == "Unsaved changes"


def test_back_returns_to_the_same_place(browser):
    link = "document.querySelector('#trends a[href=\"#topic-2\"]')"
    shown = choose(browser, "#search", "0")
    browser.run(f"{link}.scrollIntoView({{block: 'center'}}); {link}.focus()")
    before = browser.run(place := f"{link}.getBoundingClientRect().top")
    browser.press("Enter")
    browser.wait("location.hash === '#topic-2' && document.getElementById('topic-2').open")
    assert 0 < browser.run("document.getElementById('topic-2').getBoundingClientRect().top") < 99
    browser.run("window.history.back()")
    browser.wait(f"Math.abs({place} - {before}) < 2")
    assert browser.run(f"document.activeElement === {link}")
    assert browser.run(f"{SHOWN}.map(t => +t.dataset.number)") == shown


def test_a_simulated_coder_answers_in_the_page(browser, fit, tmp_path):
    folder = fit.make_tasks(tmp_path, categories=["=a", "b"], n_documents=3, per_topic=1)
    browser.open(page := folder / "for_coders/tasks.html")
    browser.run("document.querySelector('[name=coder]').focus()")
    browser.press("simulated")
    sets = "[...document.querySelectorAll('fieldset')]"
    options = browser.run(f"{sets}.map(f => [...f.querySelectorAll('bdi')].map(b => b.innerText))")
    for place, words in enumerate(options[:4]):
        blocks = [list(WORDS).index(word) // 24 for word in words]
        odd = min(range(5), key=lambda at: blocks.count(blocks[at]))
        browser.run(f"{sets}[{place}].elements[{odd}].click()")
    browser.run(f"{sets}.slice(-3).forEach(f => f.elements[0].click())")
    browser.open(page)
    assert text(browser, "#count") == "7 of 11 answered"
    scores = ps.score_tasks(folder, browser.download("save"))
    assert (
        scores.table["score"].tolist() == [1] * 4 == [k in order_of(fit, WORDS) for k in range(4)]
    )
    assert scores.coded.tolist() == ["=a"] * 3 and set(scores.answers["coder"]) == {"simulated"}

    store = "JSON.parse(document.getElementById('data').dataset.json).store"
    other_tab = f"{{ const kept = JSON.parse(window.localStorage.getItem({store}));"
    other_tab += f"kept.answers.push([{sets}[4].elements[0].name, 'A']);"
    other_tab += f"window.localStorage.setItem({store}, JSON.stringify(kept));"
    browser.run(other_tab + "window.dispatchEvent(new Event('storage')); }")
    browser.run(f"{sets}[5].elements[0].click()")
    assert len(ps.score_tasks(folder, browser.download("save")).answers) == 9


@pytest.fixture
def coding(browser, fit, tmp_path):
    """The page of tasks, with the first task and the last one answered."""
    folder = fit.make_tasks(tmp_path / "tasks", n_documents=1, per_topic=1)
    browser.open(folder / "for_coders/tasks.html")
    choose(browser, "[name=coder]", "Ana")
    click(browser, "fieldset [value=B]")
    choose(browser, "fieldset.codes input", '=war, "peace"')
    return browser


def answer_questions(browser, reply):
    script = f"(question) => (window.asked = question, {json.dumps(reply)})"
    browser.run(f"{{ window.asked = null; window.confirm = {script} }}")


def test_answers_are_erased_only_after_a_question(coding):
    coding.run("{ window.URL.createObjectURL = () => { throw Error() } }")
    click(coding, "#save")
    assert "failed" in text(coding, "#message") and text(coding, "#state") == "Unsaved changes"
    answer_questions(coding, False)
    click(coding, "#clear")
    assert "Erase 2 answers" in (asked := coding.run("window.asked")) and "not all saved" in asked
    assert text(coding, "#count") == "2 of 9 answered"
    answer_questions(coding, True)
    click(coding, "#clear")
    assert text(coding, "#count") == "0 of 9 answered"


def test_saved_answers_can_be_loaded_again(coding, tmp_path):
    def load(content):
        (tmp_path / "answers.csv").write_text(content, encoding="utf-8")
        coding.run("document.getElementById('message').textContent = ''")
        coding.upload("file", tmp_path / "answers.csv")
        return coding.wait("document.getElementById('message').textContent || window.asked")

    content = coding.download("save").read_text(encoding="utf-8")
    assert text(coding, "#state") == ""
    answer_questions(coding, True)
    click(coding, "#clear")
    answer_questions(coding, False)
    assert load(content) == "Loaded 2 answers."
    assert coding.download("save").read_text(encoding="utf-8") == content

    first, second = coding.run(
        "[0, 1].map(n => document.querySelectorAll('fieldset')[n].elements[0].name)"
    )
    assert load(f"Task;Answer;Coder\n{second};c;ana\n;;\n") == "Loaded 1 answer."
    assert "other tasks" in load("task,answer\nword-1-00000,A\n")
    assert "not one of the choices" in load(f"task,answer\n{first},Z\n")
    assert "Replace 1 answer" in load(f"task,answer\n{first},A\n")
    assert text(coding, "#count") == "3 of 9 answered"
    assert coding.run("document.querySelector('fieldset [value=B]').checked")


def test_the_page_leads_to_unanswered_tasks(coding):
    sets = "[...document.querySelectorAll('fieldset')]"
    place = f"{sets}.findIndex(f => f.contains(document.activeElement))"
    visited = []
    for _ in range(8):
        click(coding, "#next")
        visited.append(coding.run(place))
        assert (
            0
            < coding.run("document.activeElement.closest('fieldset').getBoundingClientRect().top")
            < 800
        )
    assert visited == [1, 2, 3, 4, 5, 6, 7, 1]
