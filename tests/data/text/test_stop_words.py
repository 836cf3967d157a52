"""Stop words follow the corpus's languages, with a list or without one."""

import codecs
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from planted import quick, vectorize

import pyro_scholar as ps
from pyro_scholar.data.text import languages
from pyro_scholar.data.text.languages import guess_languages, stop_lists

GERMAN = "Die Regierung hat das Gesetz mit den Stimmen der Opposition und der Länder beschlossen"
ENGLISH = "The government has passed the law with the votes of the opposition and the states"


def fitted(texts, **options):
    return vectorize(texts, min_df=1, **options)[0]


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("german", GERMAN, "regierung gesetz stimmen opposition länder beschlossen"),
        ("polish", "Rząd jest przeciw, ale nie może tego zmienić", "rząd przeciw zmienić"),
        (
            "finnish",
            "Hallitus päätti, että verot ovat liian korkeat",
            "hallitus päätti verot korkeat",
        ),
        ("bulgarian", "Това е закон, който защитава всеки живот", "закон защитава живот"),
        ("catalan", "Aquest estat té molt poder però també deutes", "estat poder deutes"),
        ("greek", "Η κυβέρνηση δεν έχει σχέδιο για την οικονομία", "κυβέρνηση σχέδιο οικονομία"),
        ("ukrainian", "Це закон, який має захищати наші права", "закон захищати права"),
        ("romanian", "Această lege este pentru ţară şi pentru popor", "lege ţară popor"),
        ("turkish", "IŞIK ve enerji için yeni bir yasa çıktı", "ışık enerji yeni yasa çıktı"),
    ],
)
def test_the_list_is_that_of_the_texts(language, text, words):
    vectorizer = fitted([text] * 3)
    assert vectorizer.vocabulary == sorted(words.split())
    described = vectorizer.rules
    assert (described["languages"], described["stop_lists"]) == ({language: 1}, [language])


def test_lists_keep_the_words_that_topics_are_about():
    nouns = {
        "english": "state work world research",
        "german": "recht zeit mensch gott",
        "french": "avions été état",
        "spanish": "estado trabajo poder",
        "slovenian": "pravo leto",
        "persian": "مردم خدمات",
        "malay": "kerajaan ekonomi ibu",
    }
    for language, words in nouns.items():
        assert stop_lists()[language].isdisjoint(words.split()), language


def test_every_language_has_a_name():
    assert set(languages._identifier().labels) - {"zxx"} == languages._TABLES["names"].keys()
    assert guess_languages([GERMAN, ENGLISH, "12", ""]) == ["german", "english", None, None]


def test_a_choice_is_respected():
    assert "und" in fitted([GERMAN], stop_words="english").vocabulary
    assert "und" in fitted([GERMAN], stop_words=None).vocabulary
    assert "und" not in fitted([GERMAN], stop_words="English + german").vocabulary


def test_a_mixed_corpus_loses_both_lists_and_keeps_an_english_war():
    english = ["The war and the army cost more than that"] * 20 + [ENGLISH] * 70
    vectorizer = fitted([*english, *[GERMAN] * 4, "Das war nicht gut für die Länder"])
    assert vectorizer.rules["stop_lists"] == ["english", "german"]
    assert {"war", "the", "und", "die", "nicht"} & set(vectorizer.vocabulary) == {"war"}


def test_answers_of_a_word_or_two_get_the_list_of_the_longer_ones():
    assert "die" not in fitted(["die Steuern", "Geld", "Miete"] * 9 + [GERMAN]).vocabulary
    assert fitted(["army", "the", "ok"]).vocabulary == ["army"]


def test_without_a_list_function_words_are_found_by_their_use():
    """English in another alphabet's order is a language with no list, whose truth is known."""
    plain = list(ps.datasets.state_of_the_union()[::12].texts)
    vectorizer = fitted([codecs.encode(text, "rot13") for text in plain])
    learned = {codecs.encode(word, "rot13") for word in vectorizer.rules["learned_stop_words"]}
    uses = Counter(" ".join(plain).lower().split())
    listed = {word for word in stop_lists()["english"] if len(word) > 2}
    assert sum(uses[word] for word in learned & listed) > 0.85 * sum(uses[w] for w in listed)
    subjects = "government congress tax peace law treaty army navy trade bank jobs world"
    assert learned.isdisjoint(subjects.split())


@pytest.mark.parametrize("length", [8, 60])
def test_planted_function_words_go_and_frequent_topic_words_stay(length):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("qxzvwkaeu"), 4)) + end for end in "bdfg" * 35]
    function, topics = words[:20], np.reshape(words[20:], (4, 30))
    shares = np.r_[np.full(20, 0.45 / 20), np.full(30, 0.55 / 30)]
    texts = [
        " ".join(rng.choice([*function, *topics[i % 4]], length, p=shares)) for i in range(800)
    ]
    assert fitted(texts).vocabulary == sorted(set(topics.ravel()))
    assert len(fitted([" ".join(rng.choice(words, length)) for _ in range(800)]).vocabulary) == 140


def test_a_saved_model_keeps_its_list(tmp_path):
    fit = quick(2, steps=1).fit([GERMAN, "Die Steuern sind zu hoch für die Länder"] * 5)
    fit.save(tmp_path)
    vectorizer = ps.load(tmp_path).state_.vectorizer
    assert vectorizer.rules == fit.state_.vectorizer.rules
    assert vectorizer._build_tokenizer()("the law und die Länder") == ["the", "law", "länder"]
    released = ps.load(Path(__file__).parents[2] / "format_2/fast").state_.vectorizer
    assert released.rules["stop_lists"] == ["english"]
    assert released._build_tokenizer()("the law und Kund:innen") == ["law", "und", "kundinnen"]
