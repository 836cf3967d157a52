"""Working in the pages, in both browsers, against the model's own numbers."""

from copy import copy

import numpy as np
import pytest
from browser import launch
from planted import quick
from shown import order_of, survey

import pyro_scholar as ps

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
    choose(browser, "#topic-1 [name=partner]", 2)
    choose(browser, "#topic-1 [name=merged]", "经济")
    open_topic(browser, 3)
    browser.press("Tab", "Tab", "Tab", " ")
    browser.run("document.querySelector('#topic-0 [name=aside]').click()")
    assert "two topics must be left" in text(browser, "#topic-0 .fault")
    browser.open(page)
    assert (
        text(browser, "#topic-0 .name") == text(browser, '#effects [href="#topic-0"] span') == name
    )
    together = fit.shares().iloc[:, 1:3].sum(axis=1).mean()
    assert text(browser, "#topic-2 .status") == f"Merged as “经济”: 1, 2, {together:.1%} together"
    assert "before you merged" in text(browser, "#changed")
    assert choose(browser, "#search", "PEACE") == [0]
    (named := copy(fit)).name_topics(browser.download("save"))
    assert named.topic_names_ == [name, "topic_1", "topic_2", "topic_3"]
    assert (named.state_.merged, named.state_.junk) == ({"经济": [1, 2]}, [3])

    browser.open(named.report(page.with_name("named.html")))
    assert browser.run("document.getElementById('changed').hidden")
    open_topic(browser, 4)
    choose(browser, "#topic-4 [name=merged]", "money")
    assert text(browser, '#effects [href="#topic-4"] span') == "money"


def test_an_edit_leaves_nothing_of_what_it_passed_through(browser, page, fit):
    for k in range(4):
        open_topic(browser, k)
    choose(browser, "#topic-0 [name=name]", "war")
    choose(browser, "#topic-1 [name=name]", "wa")
    choose(browser, "#topic-1 [name=name]", "war")
    assert text(browser, "#topic-1 .name") == ""
    choose(browser, "#topic-1 [name=partner]", 2)
    choose(browser, "#topic-1 [name=merged]", "money")
    for partner in ("", 0, 3):  # as an arrow key goes through them
        choose(browser, "#topic-2 [name=partner]", partner)
    (named := copy(fit)).name_topics(browser.download("save"))
    assert (named.topic_names_[:2], named.state_.merged) == (
        ["war", "topic_1"],
        {"money": [1, 2, 3]},
    )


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
    other_tab += f"kept[{sets}[4].elements[0].name] = 'A';"
    other_tab += f"window.localStorage.setItem({store}, JSON.stringify(kept));"
    browser.run(other_tab + "window.dispatchEvent(new Event('storage')); }")
    browser.run(f"{sets}[5].elements[0].click()")
    assert len(ps.score_tasks(folder, browser.download("clear")).answers) == 9
    browser.open(page)
    assert text(browser, "#count") == "0 of 11 answered"
