"""`legacy preprocess`, `legacy npmi`, and processed folders as a `Corpus`."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.cli.scripts.tokenizer import stop_words

TRAIN = [
    {"id": "b,1", "text": "wheat wheat barley", "party": "R", "year": 10},
    {"id": "007", "text": "the and", "party": "D", "year": 9},
    {"id": "a", "text": "steel\u2028wheat coal", "party": "R", "year": 9},
]
TEST = [{"text": "coal steel steel", "party": "D", "year": 11}]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def legacy(words):
    return cli.main(["legacy", *words.split()])


def preprocess(flags="", train=TRAIN, test=TEST):
    for name, records in (("train", train), ("test", test)):
        lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        Path(f"{name}.jsonlist").write_text("".join(lines), "utf-8")
    return legacy(f"preprocess train.jsonlist out {flags}")


def words_of(text, flags):
    assert preprocess(flags, [{"text": text}, {"text": "zzzzzz"}]) == 0
    corpus = ps.Corpus.read("out")
    return np.repeat(corpus.vocabulary, corpus.counts.toarray()[0]).tolist()


@pytest.mark.parametrize(
    ("text", "flags", "tokens"),
    [
        ("U.S.A. farmer's co-op_plan ends.Here", "", "usa farmers plan endshere"),
        ("red<hr>fox &quot; <open", "", "red fox quot open"),
        ("red<hr>fox &quot; <open", "--strip-html", "redfox quot open"),
        ("@ann met @bob at joe@example.org tail@", "", "ann met tail"),
        (" @ann left", "", "left"),
        ("The Hell hell we'd", "--no-lower", "The Hell"),
        ("mp3 3rd 1999 naïve émigré plain", "", "plain"),
        ("mp3 3rd 1999 naïve émigré plain", "--keep-num", "mp3 1999 naïve plain"),
        ("3rd émigré «yes» no", "--keep-alpha", "3rd émigré «yes»"),
        ("an ox ate", "--min-l 2", "ox ate"),
        ("the seven swans", "--stopwords None", "the seven swans"),
        ("the seven swans", "--stopwords mallet", "swans"),
    ],
)
def test_tokens_follow_the_scripts_rules(text, flags, tokens):
    assert words_of(text, flags) == sorted(tokens.split())


def test_stop_lists(capsys):
    assert (len(stop_words("snowball")), len(stop_words("mallet"))) == (178, 523)
    assert preprocess("--stopwords mine") == 2
    assert "mine_stopwords.txt" in capsys.readouterr().err
    Path("stopwords").mkdir()
    for name in ("mine", "snowball"):
        Path(f"stopwords/{name}_stopwords.txt").write_bytes(b"swans\r\nwe'll\r\n")
        assert words_of("the swans", f"--stopwords {name}") == ["the"]
        assert "match nothing" in capsys.readouterr().err


def test_files_have_the_scripts_layout(capsys):
    assert preprocess("--test test.jsonlist --label party,year") == 0
    assert "'007'" in capsys.readouterr().out  # the document with no word
    texts = {
        path.name: path.read_bytes() for path in Path("out").iterdir() if path.suffix != ".npz"
    }
    assert texts == {
        "train.vocab.json": b'[\n  "barley",\n  "coal",\n  "steel",\n  "wheat"\n]',
        "train.ids.json": b'[\n  "b,1",\n  "007",\n  "a"\n]',
        "test.ids.json": b'[\n  "0"\n]',
        "train.party.csv": b',D,R\n"b,1",0,1\n007,1,0\na,0,1\n',
        "train.party_vector.csv": b',party\n"b,1",1\n007,0\na,1\n',
        "train.year.csv": b',9,10,11\n"b,1",0,1,0\n007,1,0,0\na,1,0,0\n',
        "test.party.csv": b",D,R\n0,1,0\n",
        "test.party_vector.csv": b",party\n0,0\n",
        "test.year.csv": b",9,10,11\n0,0,0,1\n",
    }
    with np.load("out/train.npz") as arrays:
        assert {key: (str(value.dtype), value.tolist()) for key, value in arrays.items()} == {
            "row": ("int32", [0, 0, 2, 2, 2]),
            "col": ("int32", [0, 3, 1, 2, 3]),
            "data": ("int64", [1, 2, 1, 1, 1]),
            "shape": ("int64", [3, 4]),
        }


@pytest.mark.parametrize(
    ("flags", "vocabulary"),
    [
        ("--min-doc-count 2", "wheat"),
        ("--min-doc-count 2 --test test.jsonlist", "coal steel wheat"),
        ("--max-doc-freq 0.25 --test test.jsonlist", "barley"),
        ("--vocab-size 3", "barley steel wheat"),  # a tie goes to the word that came first
    ],
)
def test_vocabulary_limits(flags, vocabulary):
    assert preprocess(flags) == 0
    assert ps.Corpus.read("out").vocabulary == vocabulary.split()


@pytest.mark.parametrize(
    ("record", "flags", "status", "message"),
    [
        ({"body": "oats"}, "", 2, "Line 4"),
        ({"text": "oats", "party": ["D"]}, "--label party", 2, "Line 4"),
        ({"text": "oats", "party": 1}, "--label party", 2, "mixes strings and numbers"),
        ({"text": "oats"}, "--label parti", 2, "No document has a value for 'parti'"),
        ({"text": "oats"}, "--min-doc-count 9", 2, "No words are left"),
        ({"text": "oats"}, "--test test.jsonlist --test-prefix train", 2, "must differ"),
        ({"text": "oats"}, "", 0, "named for their lines"),
        ({"text": None, "id": "a"}, "", 0, "repeats the ids 'a'"),
        ({"text": "oats", "id": "z"}, "--label party", 0, "train.party.csv are zeros: 'z'"),
    ],
)
def test_odd_input_gets_a_message(capsys, record, flags, status, message):
    assert preprocess(flags, [*TRAIN, record]) == status
    assert message in "".join(capsys.readouterr())
    assert Path("out").exists() == (status == 0)


def test_one_missing_id_leaves_the_others():
    preprocess("", [*TRAIN, {"text": "oats"}])
    assert list(ps.Corpus.read("out").ids) == ["b,1", "007", "a", "line-4"]


def test_files_that_no_longer_match_are_moved_aside():
    preprocess("--test test.jsonlist --label party")
    stale = Path("out/test.npz").read_bytes()
    preprocess("", [{"text": "four other words here"}])  # a vocabulary of the same size
    [place] = Path("out").glob("outdated-*")
    names = ["test.npz", "train.party.csv", "train.party_vector.csv"]
    assert sorted(path.name for path in place.iterdir()) == names
    assert (place / "test.npz").read_bytes() == stale and not Path("out/test.npz").exists()


def test_corpus_reads_a_processed_folder():
    preprocess("--test test.jsonlist --label party,year --train-prefix old")
    Path("out/old.score.csv").write_text(",z\n0,0.5\n1,\n2,-2\n")
    Path("out/old.flags.csv").write_text(",a,b\n1,True,True\n2,False,True\n3,False,False\n")
    Path("out/test.flags.csv").write_text(",a,b\n0,1,0\n")
    train, test = ps.Corpus.read("out"), ps.Corpus.read("out/test.npz")
    assert list(train.ids) == ["b,1", "007", "a"]
    assert train.vocabulary == test.vocabulary == ["barley", "coal", "steel", "wheat"]
    assert train.counts.toarray().tolist() == [[1, 0, 0, 2], [0, 0, 0, 0], [0, 1, 1, 1]]
    assert train.metadata["party"].tolist() == ["R", "D", "R"]
    assert train.metadata["year"].tolist() == ["10", "9", "9"]
    assert train.metadata["flags.b"].tolist() == [1, 1, 0]
    np.testing.assert_equal(train.metadata["score"].to_numpy(), [0.5, np.nan, -2])
    assert test.counts.toarray().tolist() == [[0, 1, 2, 0]]
    assert test.metadata.loc[0, ["year", "flags.a", "flags.b"]].tolist() == ["11", 1, 0]


@pytest.mark.parametrize(
    ("ids", "keys", "name", "values"),
    [
        (["a", "b", "c"], "c a b", "", [1, 2, 0]),
        (["a", "b", "c"], "c z a b", "", [2, 3, 0]),
        ([30, 10, 20], "10 20 30", "", [2, 0, 1]),
        ([2, 0, 1], "0 1 2", "id", [2, 0, 1]),
        (["0", "1", "2"], "2 0 1", "id", [1, 2, 0]),
        (["a", "b", "c"], "1 2 3", "", [0, 1, 2]),
        (["0", "1", "2"], "0 2 5", "", [0, 1, 2]),
        (["09", "07", "08"], "9 7 8", "", [0, 1, 2]),
        (["a", "b", "c"], "x y z", "", None),
        ([2, 0, 1], "0 1 2", "", None),
        (["0", "1", "2"], "2 0 1", "", None),
        (["a", "a", "b"], "a b a", "", None),
        (["a", "b", "c"], "b c d", "", None),
        (["a", "b", "c"], "a b", "", None),
    ],
)
@pytest.mark.filterwarnings("error")
def test_rows_never_drift_from_their_documents(ids, keys, name, values):
    preprocess()
    Path("out/train.ids.json").write_text(json.dumps(ids))
    index = pd.Index(keys.split(), name=name)
    pd.DataFrame({"x": range(len(index))}, index).to_csv("out/train.x.csv")
    if values is None:
        corpus = ps.Corpus.read("out")
        assert "x" not in corpus.metadata
        assert re.search(r"Left out 1 file .*(with certainty|2 rows)", str(corpus.account))
    else:
        assert ps.Corpus.read("out").metadata["x"].tolist() == values
        masked = ps.Corpus.read("out", missing={"x": ["2"]}).metadata["x"]
        assert masked.isna().tolist() == [value == 2 for value in values]


def test_counts_from_scipy_are_read_and_damaged_ones_refused():
    preprocess()
    counts = np.arange(12).reshape(3, 4)
    for kind in (sparse.coo_matrix, sparse.csr_matrix):
        sparse.save_npz("out/train.npz", kind(counts))
        assert (ps.Corpus.read("out").counts.toarray() == counts).all()
    sparse.save_npz("out/train.npz", sparse.coo_matrix(counts[:, :3]))
    with pytest.raises(ps.InputError, match="3 columns"):
        ps.Corpus.read("out")
    np.savez("out/train.npz", row=[0], col=[0], data=np.array([1], object), shape=[3, 4])
    with pytest.raises(ps.InputError, match="not a whole matrix"):
        ps.Corpus.read("out")


def test_npmi_by_hand(capsys):
    texts = ["ant bee bee", "ant bee", "ant cow", "cow", "dog"]
    preprocess("", [{"text": text} for text in texts])
    Path("keys.txt").write_text("0\t0.5\tant bee cow\n1\t0.5\tdog yak ant\n")
    assert legacy("npmi keys.txt out/train.npz out/train.vocab.json -c 2 -n 2,3 -o npmi.txt") == 0
    ant_bee, ant_cow = math.log(10 / 6) / math.log(5 / 2), math.log(5 / 6) / math.log(5)
    expected = [[2, ant_bee / 2], [3, (ant_bee + ant_cow) / 3 / 2]]
    np.testing.assert_allclose(np.loadtxt("npmi.txt"), expected)
    shown = capsys.readouterr()
    assert "0.0: dog yak\n" in shown.out
    assert "'yak'" in shown.err


def test_help_and_preprocess_need_no_torch():
    preprocess()
    script = """
import contextlib, sys
from pyro_scholar import cli
for command in "preprocess", "run", "npmi":
    with contextlib.suppress(SystemExit):
        cli.main(["legacy", command, "--help"])
assert "numpy" not in sys.modules
sys.exit(cli.main(["legacy", "preprocess", "train.jsonlist", "out"]) or "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--l1-interactions" in done.stdout
