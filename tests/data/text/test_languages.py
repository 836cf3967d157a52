"""Stems, scripts with no spaces, and the marks and links among words."""

from pathlib import Path

import numpy as np
import pytest
from planted import quick, vectorize

import pyro_scholar as ps
from pyro_scholar.data.text.vectorizer import Vectorizer

GERMAN = "Die Regierung hat das Gesetz mit den Stimmen der Opposition und der Länder beschlossen"
ENGLISH = "The government has passed the law with the votes of the opposition and the states"
pytestmark = pytest.mark.filterwarnings("error::pyro_scholar.ScholarWarning")


def fitted(texts, **options):
    return vectorize(texts, min_df=1, **options)


def tokens(text, **options):
    """As the fast count finds them, which must be as the plain tokeniser does."""
    vectorizer = fitted([text], **options)[0]
    plain = vectorizer._build_tokenizer()(text)
    assert sorted(set(plain)) == vectorizer.vocabulary
    return " ".join(plain)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vote pic.twitter.com/xYzAbc bit.ly/qwerty", "vote"),
        ("vote (t.co/abcdef), Example.org. youtu.be/abc?t=1 bbc.co.uk/news today", "vote today"),
        ("China/Russia trade.Next ended.community", "china russia trade next ended community"),
        ("Kund:innen Kund*innen Kund_innen Kund/-innen Kund(innen) KundInnen", "kundinnen " * 6),
        ("Lehrer*innenzimmer Lehrer:in", "lehrerinnenzimmer lehrerin"),
        ("étudiant·e·s étudiant.e.s étudiant•e•s", "étudiantes " * 3),
        ("note:internal plan/industry", "note internal plan industry"),
        ("immi-\ngration immi\xad\ngration immi\u200bgration", "immigration " * 3),
        ("<b>Im</b>migration immi<wbr>gration tax<br>cut", "immigration immigration tax cut"),
        ("short-\nand long-term", "short long term"),
        ("за́мок замок \u045cерка к\u0301ерка", "замок замок \u045cерка \u045cерка"),
        ("كَتَبَ كتب", "كتب كتب"),
        ("#MeToo @JoeBiden 🔥 vote", "metoo joebiden vote"),
        (
            "東京で新しい経済政策について話し合いました https://t.co/abc",
            "東京 新しい 経済 政策 話し合い",
        ),
        ("รัฐบาลประกาศนโยบายเศรษฐกิจในวันนี้และจะมี", "รัฐบาล ประกาศ นโยบาย เศรษฐกิจ วัน"),
        ("我們已經討論了經濟和政策", "討論 經濟 政策"),
        ("我们已经讨论了经济和政策", "讨论 经济 政策"),
    ],
)
def test_tokens(text, expected):
    assert tokens(text) == expected.strip()


def test_text_that_is_already_cut_can_be_left_so():
    assert tokens("房间 脏 服务态度", segmenter="spaces") == "房间 脏 服务态度"


def test_hashtags_handles_and_emoji_are_kept_when_named():
    text = "#MeToo! (@Joe_Biden) #covid19 #1 👍🏽👍 vote❤️ jo@example.org t.co/a#top 🇺🇸 東京 #経済"
    assert tokens(text, keep=["hashtags", "handles", "emoji"]) == (
        "#metoo @joe_biden #covid19 👍 👍 vote ❤ 🇺🇸 東京 #経済"
    )
    assert tokens("#MeToo #vote @joe", keep="hashtags", extra_stop_words=["#Vote"]) == "#metoo joe"
    with pytest.raises(ps.InputError, match="keep= must be"):
        ps.Preprocessing(keep=["links"])


def test_a_stop_word_that_is_typed_with_marks_goes():
    text, typed = (
        "COVID-19 and covid 19 hit New York, #metoo e-mail cases",
        ["covid-19", "New York"],
    )
    assert tokens(text, extra_stop_words=[*typed, "#MeToo", "e-mail", "!"]) == "hit cases"
    assert tokens("new covid cases", extra_stop_words=typed) == "new covid cases"


def test_a_stem_is_shown_as_its_commonest_word_in_new_texts_too():
    vectorizer, counts = fitted(["Häuser Häuser Haus", "Häusern Katze"], stem="German")
    assert vectorizer.vocabulary == ["häuser", "katze"]
    assert counts.matrix.toarray().tolist() == [[3, 0], [1, 1]]
    again = Vectorizer.from_json(vectorizer.to_json())
    assert again.count(ps.Corpus.from_texts(["Hauses Katzen Haus"])).matrix.toarray().tolist() == [
        [2, 1]
    ]
    with pytest.raises(ps.InputError, match="stem= must be one of"):
        ps.Preprocessing(stem="klingon")


def test_topics_that_are_languages_are_pointed_out():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(text.split(), 20)) for text in [GERMAN, ENGLISH] * 40]
    fit = quick(2, steps=100)
    with pytest.warns(ps.ScholarWarning, match="hold one language each: . in (German|English); "):
        fit.fit(texts)


@pytest.mark.usefixtures("recwarn")
def test_keywords_are_spelled_as_the_texts_are(tmp_path):
    texts = ["illegal immigrants cross borders", "taxes rise, tax cuts"] * 10
    options = ps.Preprocessing(phrases=["illegal immigrants"], stem="english")
    keywords = {"keywords": [["Illegal immigrants", "border"], ["taxing"]]}
    quick(2, steps=2, model="seeded", model_options=keywords, preprocessing=options).fit(
        texts
    ).save(tmp_path)
    fit = ps.load(tmp_path)
    seeded = [list(np.array(fit.vocabulary_)[row]) for row in fit.model_.keywords.mask.numpy()]
    assert seeded == [["borders", "illegal_immigrants"], ["tax"]]


def test_a_model_of_the_first_release_keeps_its_tokeniser(tmp_path):
    ps.load(Path(__file__).parents[2] / "format_1/scholar").save(tmp_path)
    tokenize = ps.load(tmp_path).state_.vectorizer._build_tokenizer()
    assert tokenize("Kund:innen bit.ly/qwerty 経済政策") == [
        "kund",
        "innen",
        "bit",
        "qwerty",
        "経済政策",
    ]
