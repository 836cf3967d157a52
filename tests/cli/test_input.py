"""Input as people have it, followed through a fit to the table of documents."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from planted import quick

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.data.text import segmenters
from pyro_scholar.data.text.vectorizer import Vectorizer

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.errors.ScholarWarning")

TEXTS = ["apple pear apple", " ", "café fig fig", "the and of", "zebra", "apple café pear fig"]
STATUS = ["ok", "empty", "ok", "no_known_words", "no_known_words", "ok"]
HOTEL = ["房间很干净，服务也很好。<br>WiFi很方便", "我们的房间太小了，服务不好，wifi不方便", ""]


def shares(table):
    return table[["topic_0", "topic_1"]].to_numpy(float)


@pytest.fixture(scope="module")
def frame():
    columns = {"text": TEXTS, "group": [1, 3, 2, 3, 3, 2], "y": list("aabbab")}
    return pd.DataFrame(columns, index=[7, 2, 7, 0, 2, 1])


@pytest.fixture(scope="module")
def fitted(frame):
    return quick(2, 5, prevalence="C(group)", labels="y").fit(frame)


def test_rows_keep_their_metadata(frame, fitted):
    table = fitted.documents()
    assert (list(table.id), list(table.status)) == (list(frame.index), STATUS)
    assert list(np.isnan(shares(table)).all(1)) == [status != "ok" for status in STATUS]
    assert fitted.schema_.categories == {"group": [1, 2]}
    order = [5, 3, 0, 1, 2, 4]
    moved = fitted.documents(frame.iloc[order])
    np.testing.assert_allclose(shares(moved), shares(table)[order], atol=1e-5)


@pytest.mark.parametrize("dtype", [str, float, "category"])
def test_a_level_is_the_same_in_any_type(frame, fitted, dtype):
    retyped = fitted.documents(frame.astype({"group": dtype}))
    np.testing.assert_array_equal(shares(retyped), shares(fitted.documents()))


def test_new_counts_are_aligned_by_word(frame, fitted):
    counts = ps.Corpus.from_counts([[1, 9, 2]], ["pear", "kiwi", "apple"], frame[["group"]][:1])
    with pytest.warns(ps.ScholarWarning, match="75% of the tokens are outside"):
        aligned = fitted.transform(counts)
    np.testing.assert_allclose(aligned, fitted.transform(frame[:1]), atol=1e-5)


def test_the_command_gives_a_spreadsheets_file_the_clean_result(tmp_path, capsys):
    ids = ["007", "7", "NA", "1.0", "None", "1e3"]
    clean = pd.DataFrame({"id": ids, "text": TEXTS, "x": [0.5, 1, 1.5, 2, 2, -1.25]})
    clean.assign(day=[f"2020-02-{day:02}" for day in (1, 2, 3, 4, 5, 25)]).to_csv(
        tmp_path / "clean.csv", index=False
    )
    saved = clean.assign(day=[f"{day}.2.2020" for day in (1, 2, 3, 4, 5, 25)])
    saved = saved.rename(columns=lambda name: f" {name.title()}")
    content = saved.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (tmp_path / "saved.csv").write_bytes(f"Survey;;;\r\n\r\n{content};;;\r\n".encode("cp1252"))

    def run(name, *flags):
        files = [str(tmp_path / f"{name}.csv"), "-o", str(tmp_path / name)]
        settings = ["-k", "2", "--prevalence", "x + day", "--recipe-option", "steps=5", "-q"]
        return cli.main(["fit", *files, *settings, *flags])

    assert run("saved") == 2
    assert "--encoding cp1252" in capsys.readouterr().err
    assert run("saved", "--encoding", "cp1252") == run("clean") == 0
    results = [tmp_path / name / "documents.csv" for name in ("clean", "saved")]
    assert results[0].read_bytes() == results[1].read_bytes()
    table = pd.read_csv(results[0], dtype=str, keep_default_na=False)
    assert (list(table.id), list(table.status)) == (ids, STATUS)


def test_the_segmenter_is_saved_and_keeps_quiet(tmp_path, monkeypatch, capfd):
    pytest.importorskip("jieba")
    assert {"房间", "方便", "服务"} <= set(quick(2, 5).fit(HOTEL).vocabulary_)
    options = ps.Preprocessing(segmenter="chinese")
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.tempdir", str(tmp_path))
        segmenters.SEGMENTERS["chinese"].cache_clear()
        Vectorizer.fit(ps.Corpus.from_texts(HOTEL), options)
    assert (capfd.readouterr(), list(tmp_path.iterdir())) == (("", ""), [])
    fitted = quick(2, 5, preprocessing=options).fit(HOTEL)
    assert fitted.vocabulary_ == ["wifi", "房间", "方便", "服务"]
    fitted.save(tmp_path / "model")
    pd.testing.assert_frame_equal(ps.load(tmp_path / "model").documents(HOTEL), fitted.documents())


def test_the_segmenters_short_words_and_stop_words_can_be_kept():
    pytest.importorskip("jieba")

    def words(**options):
        options = ps.Preprocessing(segmenter="chinese", min_df=1, **options)
        return set(Vectorizer.fit(ps.Corpus.from_texts(HOTEL), options)[0].vocabulary)

    assert "很" in words(min_length=2) - words()
    assert "我们" in words(stop_words=None) - words()


def test_the_missing_extra_is_named(monkeypatch):
    segmenters.SEGMENTERS["chinese"].cache_clear()
    monkeypatch.setitem(sys.modules, "jieba", None)
    with pytest.raises(ps.InputError, match=r"pyro-scholar\[chinese\]"):
        quick(2, 5, preprocessing=ps.Preprocessing(segmenter="chinese")).fit(HOTEL)


PROGRAM = """
import json, locale, sys
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.data.text.vectorizer import Preprocessing, Vectorizer
locale.setlocale(locale.LC_ALL, "")
for path in sys.argv[1:]:
    corpus = Corpus.read(path)
    options = Preprocessing({"the", "and", "of"}, phrases=True, min_df=1, max_words=4)
    fitted, counts = Vectorizer.fit(corpus, options)
    print(json.dumps([list(corpus.ids), fitted.to_json(), counts.matrix.toarray().tolist()]))
design = Design.fit("party*side + s(day) + (1|party:side)", corpus.metadata)
print(json.dumps([design.to_json(), design.encode(corpus.metadata)], default=lambda a: a.tolist()))
"""


def test_results_depend_on_neither_the_hash_seed_nor_the_locale(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"text": [f"São Paulo. {text} İstanbul" for text in TEXTS * 4]})
    frame["id"] = [f"{letter}{row}" for row, letter in enumerate("éZa" * 8)]
    frame["party"], frame["side"] = rng.choice(list("éZaİ"), 24), rng.choice(["left", "ı"], 24)
    frame["day"] = [f"{day} May 2020" for day in range(1, 25)]
    frame.to_csv(tmp_path / "a.csv", index=False)
    for row in frame.itertuples():
        (tmp_path / f"{row.id}.txt").write_bytes(row.text.encode())
    command = [sys.executable, "-c", PROGRAM, tmp_path, tmp_path / "a.csv"]
    ascii_only = {"PYTHONHASHSEED": "1", "LC_ALL": "C", "PYTHONUTF8": "0"}
    unicode = {"PYTHONHASHSEED": "2", "LC_ALL": "C.UTF-8"}
    first, second = (
        subprocess.check_output(command, env=os.environ | env) for env in (ascii_only, unicode)
    )
    assert first == second
    assert b"s\\u00e3o_paulo" in first
