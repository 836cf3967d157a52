import copy
import json
import pickle

import numpy as np
import pytest
from planted import vectorize
from scipy import sparse

from pyro_scholar.data.corpus import Corpus, as_corpus
from pyro_scholar.data.text.vectorizer import Preprocessing, Vectorizer
from pyro_scholar.errors import InputError, ScholarWarning

TEXTS = ["pear apple apple", " ", "the and of", "zebra", "Apple pear fig", "fig fig fig fig apple"]


def reload(vectorizer, tokenizer=None):
    return Vectorizer.from_json(json.loads(json.dumps(vectorizer.to_json())), tokenizer)


def dense(vectorizer, data):
    return vectorizer.count(as_corpus(data)).matrix.toarray().tolist()


def test_every_row_keeps_its_place():
    vectorizer, counts = vectorize(TEXTS)
    assert vectorizer.vocabulary == ["apple", "fig", "pear"]
    expected = [[2, 0, 1], [0, 0, 0], [0, 0, 0], [0, 0, 0], [1, 1, 1], [1, 4, 0]]
    assert counts.matrix.toarray().tolist() == dense(reload(vectorizer), TEXTS) == expected
    assert list(counts.status) == ["ok", "empty", "no_known_words", "no_known_words", "ok", "ok"]
    assert counts.unknown_share == pytest.approx(1 / 12)
    assert isinstance(counts.matrix, sparse.csr_matrix)
    assert counts.matrix.dtype == np.int32
    assert counts.matrix.indices.tolist() == [0, 2, 0, 1, 2, 0, 1]


@pytest.mark.parametrize(
    ("texts", "rows"), [([], []), ([""], [[0, 0, 0]]), (["kiwi"], [[0, 0, 0]])]
)
def test_counting_nothing_known(texts, rows):
    assert dense(vectorize(TEXTS)[0], texts) == rows


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_df": 1}, "apple fig pear zebra"),
        ({"min_df": 0.5}, "apple"),
        ({"max_df": 2}, "fig pear"),
        ({"max_df": 0.4}, "fig pear"),
        ({"max_words": 1}, "apple"),  # by documents: "fig" has more tokens
        ({"max_words": 2}, "apple fig"),  # a tie goes to the earlier word
        ({"min_length": 4}, "apple pear"),
        ({"extra_stop_words": ["FIG"]}, "apple pear"),
        ({"stop_words": {"apple"}, "min_df": 1}, "and fig pear the zebra"),
        ({"stop_words": None, "min_df": 1, "max_df": 1}, "and the zebra"),
    ],
)
def test_vocabulary_limits(options, words):
    assert vectorize(TEXTS, **options)[0].vocabulary == words.split()


@pytest.mark.parametrize(
    "options",
    [
        {"min_df": -1},
        {"min_df": True},
        {"max_df": 1.5},
        {"max_df": "half"},
        {"max_words": 0},
        {"min_length": 2.5},
        {"stop_words": "elvish"},
        {"stop_words": [1]},
        {"extra_stop_words": "word"},
        {"phrases": "new york"},
        {"tokenizer": "jieba"},
        {"segmenter": "thai"},
        {"segmenter": "chinese", "tokenizer": list},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}="):
        Preprocessing(**options)


def test_options_copy_and_pickle():
    options = Preprocessing(stop_words=["a"], phrases=["b c"], tokenizer=str.split)
    assert copy.deepcopy(options) == pickle.loads(pickle.dumps(options)) == options


def test_an_empty_vocabulary_names_its_cause():
    with pytest.raises(InputError, match="min_df="):
        vectorize(["apple", "pear"])
    with pytest.raises(InputError, match="stop words"):
        vectorize(["the", ""])


def test_saved_state_holds_stop_words_and_phrases():
    vectorizer, _ = vectorize(["the state of the union"] * 2, phrases=["State of the Union"])
    assert "the" in vectorizer.to_json()["stop_words"]
    assert vectorizer.vocabulary == ["state_of_the_union"]
    assert dense(reload(vectorizer), ["STATE of the union", "state union"]) == [[1], [0]]


def test_learned_phrases_are_the_planted_ones():
    rng = np.random.default_rng(0)
    words = ["new york", *(letter * 3 for letter in "abcdefghij")]
    texts = [" ".join(rng.choice(words, 20)) for _ in range(50)]
    vectorizer, counts = vectorize(texts, phrases=True)
    assert vectorizer.vocabulary == [*words[1:], "new_york"]
    assert dense(reload(vectorizer), texts) == counts.matrix.toarray().tolist()


def test_your_own_tokenizer_is_needed_at_load():
    texts = ["房间很干净，服务很好", "房间太小了"]
    vectorizer, _ = vectorize(texts, tokenizer=list)
    assert vectorizer.vocabulary == ["房", "间"]
    assert dense(reload(vectorizer, list), ["房房"]) == [[2, 0]]
    assert dense(reload(vectorizer), [["间"]]) == [[0, 1]]
    with pytest.raises(InputError, match=r"load.*tokenizer="):
        dense(reload(vectorizer), texts)
    with pytest.raises(InputError, match="default tokeniser"):
        reload(vectorize(TEXTS)[0], list)


def test_tokens_are_used_as_given():
    documents = [["The", "a", "rare"], [], ["a", "The", "a"]]
    vectorizer, counts = vectorize(documents)
    assert vectorizer.vocabulary == ["The", "a"]
    assert counts.matrix.toarray().tolist() == [[1, 1], [0, 0], [1, 2]]
    assert list(counts.status) == ["ok", "empty", "ok"]
    with pytest.warns(ScholarWarning, match="extra_stop_words= has no effect"):
        vectorize(documents, extra_stop_words=["a"])


def test_counts_are_kept_as_given_and_aligned_by_word():
    vectorizer, _ = vectorize(Corpus.from_counts([[1, 2, 0]], ["the", "ox", "never"]))
    assert vectorizer.vocabulary == ["the", "ox", "never"]
    new = Corpus.from_counts([[3, 4, 1], [0, 2, 0], [0, 0, 0]], ["ox", "other", "the"])
    counts = vectorizer.count(new)
    assert counts.matrix.toarray().tolist() == [[1, 3, 0], [0, 0, 0], [0, 0, 0]]
    assert list(counts.status) == ["ok", "no_known_words", "empty"]
    assert counts.unknown_share == pytest.approx(0.6)
    assert dense(reload(vectorizer), ["The ox, the end"]) == [[2, 1, 0]]


def test_a_bare_matrix_is_matched_by_position():
    vectorizer, _ = vectorize(np.eye(3))
    assert vectorizer.vocabulary == ["0", "1", "2"]
    row = sparse.csr_array([[1, 0, 2]])
    assert dense(vectorizer, row) == dense(vectorize(TEXTS)[0], row) == [[1, 0, 2]]
    with pytest.raises(InputError, match="2 columns but the model has 3"):
        dense(vectorizer, np.eye(2))
    with pytest.raises(InputError, match="no word names"):
        dense(reload(vectorizer), ["1 apple"])
