"""Large input takes the path that small input does, so here the thresholds are made small."""

import copy
import gzip
import json
import pickle
import resource
import subprocess
import sys
import tempfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyro_scholar.data import scratch
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.files import records
from pyro_scholar.data.text import blocks, vectorizer
from pyro_scholar.data.text.texts import Texts
from pyro_scholar.data.text.vectorizer import Preprocessing, Vectorizer
from pyro_scholar.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
WORDS = [a + b + c for a in "bcdé" for b in "aeiou" for c in "kpx"]


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(scratch, "IN_MEMORY", 64)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 50)
    monkeypatch.setattr(records, "BLOCK_CELLS", 30)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, size)) for size in rng.integers(0, 20, 100)]
    texts[0], texts[50], texts[-1] = "", " ".join(WORDS * 2), ""
    return pd.DataFrame({"id": [f"{row:03}" for row in range(100)], "text": texts, "x": "NA"})


@pytest.fixture
def matrix():
    dense = np.random.default_rng(0).poisson(0.5, (40, 30))
    dense[[0, 7, 8, 39]] = 0
    return blocks.stack_rows([sparse.csr_matrix(dense[:9]), sparse.csr_matrix(dense[9:])])


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.jsonl.gz"])
def test_a_streamed_file_is_counted_exactly(tmp_path, frame, name):
    path = tmp_path / name
    if "csv" in name:
        frame.to_csv(path, index=False)
    else:
        frame.to_json(path, orient="records", lines=True)
    corpus = Corpus.read(path)
    path.write_bytes(b"changed")
    assert corpus.texts == frame.text.tolist()
    assert corpus.metadata.to_dict("list") == frame[["id", "x"]].to_dict("list")
    fitted, counts = Vectorizer.fit(corpus, Preprocessing(max_words=40))
    tallies = [Counter(text.split()) for text in frame.text]
    expected = [[tally[word] for word in fitted.vocabulary] for tally in tallies]
    assert counts.matrix.toarray().tolist() == expected
    assert counts.matrix.has_canonical_format
    assert (counts.matrix != fitted.count(corpus).matrix).nnz == 0
    total = sum(tally.total() for tally in tallies)
    assert counts.unknown_share == pytest.approx(1 - np.sum(expected) / total)
    assert list(counts.status == "empty") == [not text for text in frame.text]


def test_json_types_do_not_depend_on_where_a_block_ends(tmp_path):
    rows = [{"text": "a", "n": 2**60 + 1}] * 40 + [{"text": 7, "late": "x"}] * 40
    rows += [{"n": "word", "late": 1}]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    corpus = Corpus.read(path)
    assert corpus.texts == ["a"] * 40 + ["7"] * 40 + [""]
    assert corpus.metadata.n.dropna().tolist() == [2**60 + 1] * 40 + ["word"]
    assert corpus.metadata.late.dropna().tolist() == ["x"] * 40 + [1]


def test_a_late_fault_has_its_line(tmp_path):
    rows = "".join(f'{row},"two\nlines"\n' for row in range(100))
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(f"id,text\n{rows}3,x".encode()))
    with pytest.raises(InputError, match=r"Line 202 .* repeats the id '3' of line 8"):
        Corpus.read(path)


def test_texts_act_as_a_list(frame):
    plain = frame.text.tolist()
    texts = Texts.of(plain)
    assert (len(texts), texts[np.int64(3)], texts[-2]) == (100, plain[3], plain[-2])
    assert texts[90:2:-7] == plain[90:2:-7]
    assert texts.take([5, 1, 5]).take([1, 2]) == [plain[1], plain[5]]
    assert pd.Series(texts).tolist() == list(texts) == plain == copy.deepcopy(texts)
    assert texts != plain[:-1]
    with pytest.raises(IndexError):
        texts[100]
    assert pickle.loads(part := pickle.dumps(texts[:3])) == plain[:3]
    assert len(part) < 500


def test_block_sums_are_scipys(matrix):
    dense = matrix.toarray()
    assert blocks.word_counts(matrix).tolist() == dense.sum(0).tolist()
    assert blocks.document_counts(matrix).tolist() == (dense > 0).sum(0).tolist()
    assert blocks.document_lengths(matrix).tolist() == dense.sum(1).tolist()
    weights = sparse.random(3, 40, 0.5, "csr", random_state=0)
    np.testing.assert_allclose(blocks.weighted_counts(weights, matrix), weights @ dense)


def test_leaving_out_empty_rows_copies_no_cell(matrix):
    dense = matrix.toarray()
    for mask, shared in [(dense.any(1), True), (np.arange(40) % 3 == 0, False)]:
        kept = blocks.keep_rows(matrix, mask)
        assert kept.toarray().tolist() == dense[mask].tolist()
        assert np.shares_memory(kept.data, matrix.data) == shared
        assert np.shares_memory(kept.indices, matrix.indices) == shared
    assert blocks.keep_rows(matrix, np.zeros(40, bool)).shape == (0, 30)


def test_phrases_are_learned_from_the_whole_corpus_by_a_sample(monkeypatch, frame):
    monkeypatch.setattr(vectorizer, "PHRASE_SAMPLE", 50)
    texts = [text + ". new york" * (row >= 50) for row, text in enumerate(frame.text)]
    fitted, counts = Vectorizer.fit(Corpus.from_texts(texts), Preprocessing(phrases=True))
    assert counts.matrix[:, fitted.vocabulary.index("new_york")].sum() == 50


def test_a_full_temporary_folder_is_named():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        with pytest.raises(OSError, match="TMPDIR") as caught:
            Texts.of(["word " * 1000])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert tempfile.gettempdir() in str(caught.value)


GROWTH = """
import re, sys
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.text.vectorizer import Preprocessing, Vectorizer
for path in sys.argv[1:]:
    Vectorizer.fit(Corpus.read(path), Preprocessing())
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's own count")
def test_resident_memory_does_not_follow_the_size_of_the_texts(tmp_path):
    paths = [tmp_path / "20MB.csv", tmp_path / "80MB.csv"]
    for path, rows in zip(paths, (2000, 8000), strict=True):
        with path.open("w") as file:
            file.writelines(["x,text\n", *["1," + ("word" * 12 + "s ") * 200 + "\n"] * rows])
    output = subprocess.check_output([sys.executable, "-c", GROWTH, *paths])
    small, large = map(int, output.split())
    assert large - small < 25_000  # kB, of the 60,000 that were added
    paths[1].unlink()
