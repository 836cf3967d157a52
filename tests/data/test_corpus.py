from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest
import torch
from scipy import sparse
from sklearn.model_selection import train_test_split

from pyro_scholar.data.corpus import Corpus, as_corpus
from pyro_scholar.errors import InputError, ScholarWarning


@pytest.fixture
def frame():
    return pd.DataFrame({" Text": ["a", None, "c", "d"], "x": [1, 2, 3, 4]}, index=[9, 3, 9, 0])


def test_a_frame_keeps_its_index_as_ids_and_is_left_alone(frame):
    before = frame.copy()
    corpus = Corpus.from_frame(frame)
    assert (corpus.texts, list(corpus.ids)) == (["a", "", "c", "d"], [9, 3, 9, 0])
    assert (corpus.text_column, corpus.id_column) == (" Text", None)
    pd.testing.assert_frame_equal(corpus.metadata, pd.DataFrame({"x": [1, 2, 3, 4]}))
    assert repr(corpus) == "<Corpus of 4 texts; metadata: 'x'>"
    corpus.metadata.loc[0, "x"] = 7
    pd.testing.assert_frame_equal(frame, before)


def test_an_id_column_gives_the_ids_and_stays(frame):
    corpus = Corpus.from_frame(frame.assign(ID=list("wxyz")))
    assert (list(corpus.ids), list(corpus.metadata)) == (list("wxyz"), ["x", "ID"])
    assert list(Corpus.from_frame(frame, id="x").ids) == [1, 2, 3, 4]
    with pytest.raises(InputError, match=r"'key'.*'x'.*id="):
        Corpus.from_frame(frame, id="key")


@pytest.mark.parametrize(
    "rows", [[2, 3], [-2, -1], slice(2, None), np.array([False, False, True, True]), range(2, 4)]
)
def test_rows_move_together(frame, rows):
    part = Corpus.from_frame(frame)[rows]
    assert (part.texts, list(part.ids)) == (["c", "d"], [9, 0])
    assert part.metadata.x.to_dict() == {0: 3, 1: 4}
    assert Corpus.from_tokens(map(list, "abcd")).take(rows).tokens == [["c"], ["d"]]
    assert Corpus.from_counts(np.eye(4), list("abcd")).take(rows).counts.indices.tolist() == [2, 3]


def test_odd_selections(frame):
    corpus = Corpus.from_frame(frame)
    assert len(corpus.take([])) == 0
    with pytest.raises(InputError, match="mask has 1"):
        corpus.take([True])
    with pytest.raises(InputError, match="positions"):
        corpus["x"]
    train, test = train_test_split(corpus, test_size=1, shuffle=False)
    assert (len(train), test.texts) == (3, ["d"])


def test_metadata_is_matched_by_index_or_else_by_position():
    texts = pd.Series(["a", "b"], index=[5, 6])
    assert list(Corpus.from_texts(texts).ids) == [5, 6]
    corpus = Corpus.from_texts(texts, pd.DataFrame({"id": ["p", "q"]}))
    assert list(corpus.ids) == list(corpus.with_metadata(pd.DataFrame({"x": [1, 2]})).ids)
    assert list(corpus.ids) == ["p", "q"]
    reversed_ = pd.DataFrame({"x": [1, 2]}, index=[6, 5])
    assert list(Corpus.from_texts(texts, reversed_).metadata["x"]) == [2, 1]
    with pytest.raises(InputError, match="2 documents but 1 rows"):
        Corpus.from_texts(texts, pd.DataFrame({"x": [1]}))


def test_counts_are_tidied_in_a_copy():
    given = sparse.csr_matrix((np.int32([1, 0, 2, 3]), [2, 1, 0, 2], [0, 4]), shape=(1, 3))
    corpus = Corpus.from_counts(given, {"c": 2, "a": 0, "b": 1})
    assert corpus.vocabulary == ["a", "b", "c"]
    assert (corpus.counts.indices.tolist(), corpus.counts.data.tolist()) == ([0, 2], [2, 4])
    assert (given.indices.tolist(), given.data.tolist()) == ([2, 1, 0, 2], [1, 0, 2, 3])


@pytest.mark.parametrize(
    ("counts", "words", "message"),
    [
        ([[1, 0], [0, 0.5]], "ab", "row 1, column 1 is fractional"),
        ([[1, -1]], "ab", "negative"),
        ([[1, np.nan]], "ab", "not finite"),
        ([[1, np.inf]], "ab", "not finite"),
        ([[1, 2**40]], "ab", "too large"),
        ([[1, 1]], "aa", "repeated.*'a'"),
        ([[1, 1]], "abc", "2 columns.*3 words"),
        ([1, 1], "ab", "shape"),
        ([[1], [1, 2]], "ab", "matrix of numbers"),
    ],
)
def test_bad_counts_are_refused(counts, words, message):
    with pytest.raises(InputError, match=message):
        Corpus.from_counts(counts, list(words))


def test_as_corpus_knows_each_form():
    for texts in (
        ["a", "b"],
        pd.Series(["a", "b"]),
        np.array(["a", "b"]),
        np.array([["a"], ["b"]]),
    ):
        assert as_corpus(texts).texts == ["a", "b"]
    assert as_corpus(["a", 42, np.nan, pd.NA]).texts == ["a", "42", "", ""]
    assert as_corpus([["a"], []]).tokens == [["a"], []]
    assert as_corpus(sparse.coo_array(np.eye(2))).counts.shape == (2, 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a text", "Corpus.read"),
        (Path("file.csv"), "Corpus.read"),
        (None, "NoneType"),
        ({"a", "b"}, "set"),
        ([1, 2], "must hold texts"),
        ([b"a"], "bytes"),
        ([["a"], "b"], "Row 1"),
        ([[1, 2]], "from_counts"),
        (pd.DataFrame({"body": ["a"]}), "'text'.*'body'"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "repeats"),
        ([[(0, 2)]], "gensim.*from_counts"),
    ],
)
def test_as_corpus_refuses(data, message):
    with pytest.raises(InputError, match=message):
        as_corpus(data)


@pytest.mark.filterwarnings("error")
def test_comparing_a_files_column_with_a_number_does_what_it_says(tmp_path):
    (tmp_path / "a.csv").write_text("text,treated,gaps,odd,id\na,1,1,1,1\nb,0,NA,0,2\nc,1,0,no,3")
    corpus = Corpus.read(tmp_path / "a.csv")
    assert corpus[corpus.metadata.treated != 1].texts == ["b"]
    for mask in (corpus.metadata.gaps != 1, (corpus.metadata.gaps != 1).to_numpy()):
        assert corpus[mask].texts == ["c"]
    with pytest.raises(InputError, match=r"'odd' holds text.*'no'"):
        corpus[corpus.metadata.odd != 1]
    with pytest.warns(ScholarWarning, match="'id' holds text") as caught:
        corpus[corpus.metadata.id != 1]
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_a_mask_beside_a_shuffled_frame_is_matched_rightly_or_refused():
    frame = pd.DataFrame({"text": list("abcdef"), "x": [1, 1, 1, 0, 0, 0], "y": 1})
    corpus = Corpus.from_frame(shuffled := frame.iloc[[5, 0, 3, 1, 4, 2]])
    for table in (shuffled, corpus.metadata, corpus.typed_metadata()):
        assert corpus[(table.x == 1) & (table.y == 1)].texts == ["a", "b", "c"]
    assert corpus[frame.x == 1].texts == ["a", "b", "c"]
    with pytest.raises(InputError, match="another order"):
        corpus[(frame.x == 1) & (frame.y == 1)]
    # The whole's metadata counts from 0, and those are not the part's labels.
    with pytest.raises(InputError, match="another order"):
        corpus[:4][corpus.metadata.x == 1]


def test_a_tables_own_names_say_which_column_is_which_word():
    table = pd.DataFrame({"b": [1, 0], "a": [2, 3]}, index=["p", "q"])
    metadata = pd.DataFrame({"ID": ["q", "p"], "x": [20, 10]})
    corpus = Corpus.from_counts(table, ["a", "b"], metadata)
    assert corpus.counts.toarray().tolist() == [[2, 1], [3, 0]]
    assert (list(corpus.ids), list(corpus.metadata.x)) == (["p", "q"], [10, 20])
    assert Corpus.from_counts(polars.from_pandas(table), None).vocabulary == ["b", "a"]
    assert Corpus.from_counts(table, ["u", "v"]).counts.toarray().tolist() == [[1, 2], [0, 3]]
    with pytest.raises(InputError, match="'b', 'c'"):
        Corpus.from_counts(table, ["a", "c"])


def test_tensors_and_gensims_pairs_are_counts():
    counts = [[0, 0, 0], [2, 0, 1]]
    tensor = torch.tensor(counts, dtype=torch.float, requires_grad=True)
    for given in (tensor, tensor.detach().to_sparse()):
        assert as_corpus(given).counts.toarray().tolist() == counts
    corpus = Corpus.from_counts(iter([[], [(0, 2), (2, 1)]]), {2: "c", 0: "a", 1: "b"})
    assert (corpus.counts.toarray().tolist(), corpus.vocabulary) == (counts, ["a", "b", "c"])


def test_a_table_that_converts_itself_as_a_hugging_face_dataset_does(frame):
    class Dataset(list):
        column_names = tuple(frame)

        def to_pandas(self):
            return frame

    assert as_corpus(Dataset()).texts == ["a", "", "c", "d"]
