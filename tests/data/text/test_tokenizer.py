import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_scholar.data.text.languages import stop_lists
from pyro_scholar.data.text.preprocessing import Preprocessing
from pyro_scholar.data.text.tokenizer import Tokenizer
from pyro_scholar.errors import InputError

ENGLISH = Tokenizer(stop_lists()["english"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The QUICK fox, an ox; 1984 b2b covid19!", "quick fox"),
        ("tax-free and/or snake_case end.Start", "tax free snake case end start"),
        ("We'll do well; she'll sell a shell. I'll be ill", "well sell shell ill"),
        ("We’ll say the senator’s bill won’t pass, but it won", "say senators bill pass won"),
        ("they couldn't, wouldn't, dont and shouldn't've", ""),
        ("'quoted' O'Brien rock`n`roll don´t", "quoted obrien rocknroll"),
        ("l'état d’urgence qu'elle aujourd'hui dell'arte", "état urgence elle aujourdhui arte"),
        ("café cafe\u0301 CAFE\u0301", "café café café"),
        ("co\u00adoper\u200date one\u200b two ﬁnal Ｗｉｄｅ", "cooperate one two final wide"),
        ("Windows™ footnote² love❤️you", "windows footnote love"),
        ("हिन्दी भाषा। सरकार", "हिन्दी भाषा सरकार"),
        ("كَتَبَ الكـــتاب، می\u200cخواهم", "كتب الكتاب میخواهم"),
        ('שָׁלוֹם צה"ל', "שלום צהל"),
        ("İstanbul istanbul i\u0307stanbul I\u0307STANBUL", "istanbul " * 4),
        ("ΛΌΓΟΣ λόγος λόγοσ", "λόγος " * 3),
        ("한국 경제 " + unicodedata.normalize("NFD", "학교"), "한국 경제 학교"),
        ("酒店 很 好", "酒店 很 好"),
        ("Straße col·lecció", "straße collecció"),
        ('one<br />two<a href="page.html" rel>link</A><p>', "one two link"),
        ("<style>p {color: red}</style>shown<!-- hidden -->", "shown"),
        ("caf&eacute;&nbsp;fish&amp;chips senator&#39;s R&notes", "café fish chips senators notes"),
        ("tea&parasols; caf&amp;eacute; &#x63;at", "tea parasols café cat"),
        ("apple < banana and cherry > date", "apple banana cherry date"),
        ("apple<banana and cherry>date", "apple banana cherry date"),
        ("mail <jo.ann+x@mail.example.org> see (https://example.org/a?page=two)", "mail see"),
        ("visit www.example.org, HTTP://EXAMPLE.ORG @handle #topic", "visit handle topic"),
    ],
)
def test_default_tokens(text, expected):
    assert ENGLISH(text) == expected.split()


def test_turkish_keeps_its_two_letters_i_apart():
    assert Tokenizer(turkish=True)("IŞIK ışık İNSAN insan") == ["ışık", "ışık", "insan", "insan"]


def test_stop_lists_are_short_and_named():
    assert len(stop_lists()["english"]) < 200
    assert stop_lists()["english"].isdisjoint({"bill", "interest", "well", "won"})
    assert Tokenizer(stop_lists()["french"])("Nous sommes dans l'été d'une nation")[-1] == "nation"
    assert Tokenizer(stop_lists()["german"])("Über den Fluss") == ["fluss"]
    with pytest.raises(InputError, match=r"'klingon'.*'english'.*'turkish'"):
        Preprocessing(stop_words="klingon")


def test_phrases_take_the_longest_match_and_stop_at_punctuation():
    phrases = ["New York", "new york times", "bill of rights", "covid-19"]
    tokenize = Tokenizer(stop_lists()["english"], phrases=phrases)
    tokens = tokenize("The Bill of Rights, New-York Times, COVID-19 in New York. Brand new. York")
    assert " ".join(tokens) == "bill_of_rights new_york_times covid_19 new_york brand new york"


def test_a_custom_splitter_keeps_case_and_digits():
    tokenize = Tokenizer(["the"], split=str.split)
    assert tokenize("The B2B ox ... ， 好") == ["B2B", "好"]
    with pytest.raises(InputError, match="list of strings"):
        Tokenizer(split=str.lower)("text")


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(st.sampled_from("abeIİıéΣσςάकिा한 '’-.,1\u0301\u00ad\n"), max_size=30))
def test_tokens_do_not_depend_on_composition(text):
    assert ENGLISH(unicodedata.normalize("NFD", text)) == ENGLISH(
        unicodedata.normalize("NFC", text)
    )


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(max_size=40))
def test_any_text_gives_clean_tokens(text):
    for token in ENGLISH(text):
        assert token.split() == [token]
        assert not any(letter.isdecimal() for letter in token)
