import gzip
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_scholar.data.text.vectors import load_vectors
from pyro_scholar.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
TABLE = {"Cat": [9, 9], "cat": [0.5, -1], "CAFÉ": [2, 3], "Café": [8, 8], "new_york": [4, 5]}


def glove(table, end="\n"):
    lines = (" ".join([word, *map(str, values)]) + end for word, values in table.items())
    return "".join(lines).encode()


def header(table):
    return f"{len(table)} {len(next(iter(table.values())))}\n".encode()


def binary(table, end=b"\n"):
    records = (f"{w} ".encode() + np.array(v, "<f4").tobytes() + end for w, v in table.items())
    return header(table) + b"".join(records)


FORMS = {
    "glove": glove,
    "word2vec": lambda table: header(table) + glove(table),
    "fasttext": lambda table: header(table) + glove(table, " \n"),
    "windows": lambda table: b"\xef\xbb\xbf" + header(table) + glove(table, "\r\n"),
    "binary": binary,
    "packed": lambda table: binary(table, b""),
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors.bin"

    def load(content, vocabulary=("cat",)):
        path.write_bytes(content)
        return load_vectors(path, vocabulary)

    return load


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_vectors(load, form, pack):
    vocabulary = ["new york", "dog", "cat", "cafe\u0301"]
    for vectors, covered in (
        load(pack(FORMS[form](TABLE)), vocabulary),
        load_vectors(TABLE, vocabulary),
    ):
        assert vectors.dtype == np.float32
        assert vectors.tolist() == [[4, 5], [0, 0], [0.5, -1], [2, 3]]
        assert covered.tolist() == [True, False, True, True]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.sampled_from(sorted(FORMS)),
    st.dictionaries(
        st.text("aB7é猫.\xa0", min_size=1, max_size=4),
        st.lists(st.floats(-8, 8, width=32), min_size=3, max_size=3),
        min_size=1,
    ),
)
def test_round_trip(load, form, table):
    assert load(FORMS[form](table), list(table))[0].tolist() == list(table.values())


def test_a_binary_file_longer_than_the_buffer(load):
    truth = np.random.default_rng(0).normal(size=(2000, 300)).astype(np.float32)
    table = {f"w{i}": row for i, row in enumerate(truth)}
    np.testing.assert_array_equal(load(binary(table), list(table))[0], truth)


def test_text_with_the_length_of_binary_records(load):
    assert load(b"2 2\ncat 0.5 0.25\n\xe9t\xe9 1.5 1.25\n")[0].tolist() == [[0.5, 0.25]]


def test_phrases_with_spaces(load):
    content = b"new york 1.0 2.0\napollo 11 3.0 4.0\n. . . 5.0 6.0\n"
    assert load(content, ["new_york", "apollo_11", "new"])[0].tolist() == [[1, 2], [3, 4], [0, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cat 1 2\ndog 1", "Line 2"),
        (b"cat 1 2\ndog 1 2 3\n", "Line 2"),
        (b"cat 1.0 2.0\ndog 1.0 2.0 3.0\n", "Line 2"),
        (b"cat 1 2\nnew york 1\n", "Line 2"),
        (b"1 2\ncat 0.500000\n", "Line 2"),
        (b"1 2\ncat 0,5 0,25\n", "Line 2"),
        (b"dog 1 2\ncat 1 x\n", "line 2.*not a number"),
        (b"cat 1 nan\n", "finite"),
        (b"3 2\ncat 1 2\n", "promises 3 words"),
        (b"cat 1 2\n" + b"x" * 2**21, "Line 2.*longer"),
        (b"1 99999999\n", "Line 1"),
        (b"", "Line 1"),
        (binary(TABLE)[:-4], "cut short.*word 5"),
        (gzip.compress(glove(TABLE))[:-12], "cut short"),
        (pickle.dumps(TABLE), "pickle"),
        (gzip.compress(pickle.dumps(TABLE)), "pickle"),
        (b"\x93NUMPY\x01\x00", "NumPy"),
        ((793712314).to_bytes(4, "little"), "fastText model"),
        (b"dog 1 2\n", "No word of the vocabulary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"cat": [1, 2], "dog": [1]}, "'dog'.*others have 2"),
        ({"cat": 1}, "one row"),
        (np.eye(2), "not ndarray"),
        ("data/absent.txt", "Cannot read"),
    ],
)
def test_bad_sources(source, message):
    with pytest.raises(InputError, match=message):
        load_vectors(source, ["cat", "dog"])
