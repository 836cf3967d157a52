"""The HTML report: what it says, and how it behaves in a real browser."""

import base64
import html
import re

import numpy as np
import pandas as pd
import pytest
from browser import launch
from planted import exact, plant, quick
from shown import overprinted, read

import pyro_scholar as ps
from pyro_scholar.analysis import views
from pyro_scholar.analysis.metrics import topic_measures
from pyro_scholar.report import evidence

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")

MARKUP = "</script><img src=x onerror=boom()>"
WORD = "<b>&amp;</b>"
SIDE = np.resize([MARKUP, "plain"], 400)
TRUTH = plant(shift=np.outer(SIDE == "plain", [1.5, 0, 0, 0]))


def tokens(text):
    return [word for word in text.split() if word == WORD or re.fullmatch(r"w\d+", word)]


@pytest.fixture(scope="module")
def frame():
    words = np.array([WORD, *TRUTH.words[1:]])
    texts = [
        f"{MARKUP} {{{{ 7*7 }}}} {' '.join(words.repeat(row))} {'and so on ' * 10} Café{leader}"
        for row, leader in zip(TRUTH.counts, TRUTH.theta.argmax(axis=1), strict=True)
    ]
    return pd.DataFrame(
        {
            "id": [f'"><img src={row}>' for row in range(400)],
            "text": ["", *texts[1:]],
            "side": SIDE,
            "the year": np.arange(400) // 20 + 1990,
            "speaker": np.resize(list("abcdefghijk"), 400),
            "tone": np.where(TRUTH.theta[:, 1] > 0.3, f"z{MARKUP}", "anti"),
            "largest": TRUTH.theta.argmax(axis=1),
            "size": 50 * TRUTH.theta[:, 2],
        }
    )


@pytest.fixture(scope="module")
def fit(frame):
    fit = quick(
        labels=["tone", "largest", "size"],
        label_weight=1,
        prevalence="side + s(`the year`) + (1|speaker)",
        content="side + embed(speaker, 2)",
        interactions="side",
        preprocessing=ps.Preprocessing(tokenizer=tokens),
    ).fit(frame)
    fit.name_topics({0: MARKUP, 1: "Zebra", 2: "Apple"})
    return fit


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    return fit.report(tmp_path_factory.mktemp("page") / "new" / "report.html", title=MARKUP)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with launch("chromium", tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def browser(running, page):
    running.open(page)
    yield running
    assert running.complaints() == []


def test_default_effects_are_those_of_prevalence_clustered_by_its_group(fit, page):
    found, text = fit.effects("side + s(`the year`)", cluster="speaker"), read(page, "effects")
    assert "by 'speaker' (11 clusters), the model's own grouping" in text
    assert found.notes and all(note in text for note in found.notes)
    for row in found.table.itertuples():
        numbers = f"{100 * row.estimate:+.2f} {100 * row.lower:.2f} to {100 * row.upper:.2f}"
        assert numbers.replace("-", "−") in text
    assert "Expected shares by the year" in read(page, "trends")


def test_the_page_has_wording_labels_diagnostics_and_methods(fit, page):
    wording, labels = read(page, "wording"), read(page, "labels")
    for heading in ("differ by side", "either side of side", "map of embed(speaker, 2)"):
        assert heading in wording
    assert "likeliest levels of largest" in labels and "mean of size" in labels
    assert f"{fit.topic_labels(label='tone')['estimate'][1]:.0%}" in labels
    diagnostics = read(page, "diagnostics")
    assert "would flatter its predictions" in diagnostics and "perplexity" not in diagnostics
    assert f"{topic_measures(fit, fit.state_.counts.matrix[1:])['npmi']:.3f}" in diagnostics
    assert str(fit.verdict_) in diagnostics and "1 of 400 documents are empty" in diagnostics
    methods = read(page, "methods")
    for fact in (fit.state_.origin.data_sha256, "from the seed 0", ps.__version__, fit.prevalence):
        assert fact in methods
    assert [path.name for path in page.parent.iterdir()] == ["report.html"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effects": "tone"}, "trained to predict 'tone'"),
        ({"effects": "side +"}, "operator"),
        ({"cluster": "nobody"}, "no column 'nobody'"),
    ],
)
def test_a_refusal_becomes_a_note(fit, tmp_path, options, message):
    with pytest.warns(ps.ScholarWarning, match=message):
        path = fit.report(tmp_path / "r.html", **options)
    assert message in read(path, "effects")


def test_a_treatment_of_0_or_1_comes_first_and_has_its_wording(fit, frame, tmp_path):
    data = frame.assign(treated=(frame["side"] == "plain").astype(int), age=np.arange(400) % 7 / 7)
    text = fit.report(tmp_path / "a.html", data, "treated + age").read_text(encoding="utf-8")
    assert text.index("treated: 1 vs 0") < text.index("age: per") and "treated = 1" in text


def test_effects_may_be_passed_ready_made(fit, frame, tmp_path):
    found = fit.effects("side", frame[:100], weights=np.arange(100.0))
    text = read(fit.report(tmp_path / "r.html", effects=found), "effects")
    assert "99 documents, with survey weights. Errors are" in text
    with pytest.raises(ps.InputError, match="its own cluster"):
        fit.report(tmp_path / "r.html", effects=found, cluster="speaker")
    with pytest.raises(ps.InputError, match="is a folder"):
        fit.report(tmp_path)


def test_a_loaded_model_reports_with_or_without_data(fit, frame, page, tmp_path):
    fit.save(tmp_path)
    loaded = ps.load(tmp_path, tokenizer=tokens)
    alone = loaded.report(tmp_path / "alone.html")
    assert "saved model alone" in read(alone) and "Zebra" in read(alone, "labels")
    assert "Top documents" not in read(alone).replace("Top documents have", "")
    again = loaded.report(tmp_path / "again.html", frame)
    for section in ("topics", "effects", "wording", "labels", "diagnostics"):
        assert read(again, section) == read(page, section)
    new = frame.assign(text=frame["text"] + " " + frame["text"].shift(-1).fillna(""))[1:11]
    measures = read(loaded.report(tmp_path / "other.html", new), "diagnostics")
    assert "measured on 10 documents that the model was not trained on" in measures
    assert "Root mean squared error" in measures and "Coverage of 90% intervals" in measures


def test_a_large_corpus_is_sampled_with_its_weights(fit, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_DOCUMENTS", 150)
    rows, weights = evidence.sample_rows(400, 150), np.arange(1.0, 401)
    path = fit.report(tmp_path / "r.html", effects="side", weights=weights)
    assert "random sample of 150 of the 400 documents" in read(path)
    found = fit.effects("side", frame.iloc[rows], "speaker", weights[rows])
    assert f"{100 * found.table['estimate'].max():+.2f}" in read(path, "effects")
    # A sample of the training documents is no way round the guard on labels.
    assert "trained to predict" in read(fit.report(path, effects="tone"), "effects")


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "nvdm", "n_topics": 2},
        {"model": "dynamic", "model_options": {"time": "date"}},
        {"prevalence": "rw(date)", "recipe": ps.Recipe.paper(steps=3)},
    ],
)
def test_any_model_reports_on_counts(settings, tmp_path):
    dates = pd.Timestamp("2001-01-01") + pd.to_timedelta(np.arange(400) // 10, "D")
    path = quick(steps=3, **settings).fit(TRUTH.corpus(date=dates)).report(tmp_path / "r.html")
    assert re.search(r"w\d{3} ×\d+", read(path, "topics"))
    assert "Needs a look" in read(path) and "The report has no" not in read(path)
    if "prevalence" in settings:
        assert "2001-01-" in read(path, "trends")


def test_users_text_stays_text_and_nothing_is_fetched(browser, page):
    assert browser.run("document.querySelectorAll('img, script, .words b').length") == 1
    assert browser.run("document.title") == MARKUP
    for selector in ("h1", ".name", ".text", ".about", ".panel h3", ".sides th", "#labels h3"):
        everything = f"[...document.querySelectorAll({selector!r})].map(e => e.textContent).join()"
        assert MARKUP in browser.run(everything), selector
    text = browser.run("document.body.textContent")
    assert WORD in text and "{{ 7*7 }}" in text and '"><img src=' in text
    requests = browser.heard("Network.requestWillBeSent")
    assert [request["request"]["url"] for request in requests] == [page.as_uri()]


def test_the_policy_stops_any_other_script(running, page):
    running.open(page)
    added = "Object.assign(document.createElement('script'), {text: 'window.ran = 1'})"
    assert running.run(f"document.body.append({added}); window.ran") is None
    assert "Content Security Policy" in str(running.complaints())


def test_the_page_fits_a_phone_and_follows_the_colour_scheme(browser, page):
    browser.open(page, width=320)
    browser.run("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert browser.run("document.documentElement.scrollWidth") <= 320
    # A card clips what runs over its edge, so the page's own width does not show it.
    cells = "all('main :is(td:not(.on-paper), th.n, .ref span, .rated > span, .own label)')"
    edge = "(e.closest('#cards, .panel') ?? document.body).getBoundingClientRect().right"
    cut = "e => !e.offsetWidth || e.scrollWidth > e.offsetWidth + 1"
    cut += f" || e.getBoundingClientRect().right > {edge}"
    assert browser.run(f"{cells}.filter({cut}).map(e => e.outerHTML)") == []
    browser.run("document.querySelector('#wording .side tbody tr:nth-child(4)').scrollIntoView()")
    heading = "document.querySelector('#wording .side thead')"
    assert 0 < browser.run(f"{heading}.getBoundingClientRect().top") < 60

    def brightness(scheme, media):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.call("Emulation.setEmulatedMedia", media=media, features=features)
        return int(re.search(r"\d+", browser.run("getComputedStyle(document.body).background"))[0])

    assert brightness("dark", "screen") < 60
    assert min(brightness("dark", "print"), brightness("light", "screen")) > 240


def test_print_opens_the_documents_and_repeats_headings(browser):
    browser.call("Emulation.setEmulatedMedia", media="print")
    browser.run("dispatchEvent(new Event('beforeprint'))")
    assert browser.run("all('.document, .forest').every(e => e.checkVisibility())")
    assert "side: plain vs" in browser.run("document.querySelector('#effects thead').innerText")
    assert browser.run("getComputedStyle(all('thead')[0]).display") == "table-header-group"
    browser.run("dispatchEvent(new Event('afterprint'))")
    browser.call("Emulation.setEmulatedMedia", media="")
    assert browser.run("all('.topic[open]').length") == 0


def test_no_text_is_printed_over_other_text(running, fit, tmp_path):
    running.open(fit.report(tmp_path / "r.html", effects="speaker + `the year`"))
    for height in (11.69, 9.4):  # A4, and another, so that pages break inside different tables
        pdf = running.call("Page.printToPDF", paperWidth=8.27, paperHeight=height, pageRanges="1-9")
        (tmp_path / "r.pdf").write_bytes(base64.b64decode(pdf["data"]))
        assert overprinted(tmp_path / "r.pdf") == []


def test_the_sides_of_a_topic_are_the_words_of_the_table(fit, page):
    table, text = fit.interaction_words(6, among=80), read(page, "wording")
    assert len(table)
    for row in table.itertuples():
        assert f"{row.word} ({views.rate(row.rate)} : {views.rate(row.other_rate)})" in text
        assert f"{row.n_documents} documents, {row.n_tokens:,} tokens" in text


def test_a_topic_has_its_own_effects_and_wording(fit, page):
    card = re.search(
        r'id="topic-0".*?(?=<details class="topic"|</section>)', page.read_text(), re.S
    )
    text = " ".join(html.unescape(re.sub("<[^>]*>", "", card[0].replace("</td>", " "))).split())
    row = fit.effects("side + s(`the year`)", cluster="speaker").table.iloc[0]
    assert f"{100 * row.estimate:+.2f}".replace("-", "−") in text
    assert "share of tokens by the year" in text
    words = fit.wording("side", "plain", MARKUP, topic=0, cluster="speaker")
    leads = fit.shares().to_numpy().argmax(axis=1) == 0
    leads[0] = False  # it is empty
    tokens = [TRUTH.counts[leads & (level == SIDE)].sum() for level in ("plain", MARKUP)]
    word = words.iloc[0]
    rates = views.rate(1e4 * word.count_a / tokens[0]), views.rate(1e4 * word.count_b / tokens[1])
    assert f"{word.word} {rates[0]} ({word.count_a}) {rates[1]} ({word.count_b})" in text
    assert all(f"{total:,} tokens" in text for total in tokens)


def test_axes_are_put_in_words(page):
    text = read(page)
    assert "more with plain →" in text
    assert "words in the vocabulary" in text and "More with plain" in text


def test_a_models_own_latents_have_their_intervals_under_the_exact_recipe(frame, page, tmp_path):
    assert 'id="latents"' not in page.read_text(encoding="utf-8")
    fit = exact(steps=5, prevalence="(1|speaker)").fit(TRUTH.corpus(speaker=frame["speaker"]))
    page = fit.report(tmp_path / "r.html")
    row = fit.posterior_summary(sites="prevalence.(1|speaker)").iloc[0]
    assert f"{row.lower:.3g} to {row.upper:.3g}".replace("-", "−") in read(page, "latents")
