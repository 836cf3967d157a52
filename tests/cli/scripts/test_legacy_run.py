"""`legacy run`: what its files mean, and the scripts' faults that it does not have."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import plant
from scipy import sparse
from scipy.special import softmax

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.analysis.fitted import scorers, to_score
from pyro_scholar.core.sites import unwrap

# Scoring with the levels that a minimum count left out.
pytestmark = pytest.mark.filterwarnings("ignore:Column .* not seen in training")
EVERYTHING = (
    "--test test --label kind --topic-covars place,size,flags --prior-covars size,place,side "
    "--interactions --covars-predict --min-topic-covar-count 12 --dev-folds 7 --dev-fold 6 "
    "--l1-topics 0.5 --l2-prior-covars 0.001 --epochs 60"
)


def run(data, output, flags=""):
    words = f"-k 3 --epochs 2 -l 0.05 -m 0.9 --emb-dim 16 --seed 1 {flags}".split()
    return cli.main(["legacy", "run", str(data), "-o", str(output), *words])


def table(folder, prefix, name):
    return pd.read_csv(folder / f"{prefix}.{name}.csv", index_col=0)


def arrays(path):
    with np.load(path, allow_pickle=False) as file:
        return dict(file)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """150 training and 30 test documents. Document d3 is empty, and every tenth unlabelled."""
    folder, rng = tmp_path_factory.mktemp("processed"), np.random.default_rng(0)
    planted = plant(180, n_topics=3, block=8, spare=6)
    planted.counts[3] = 0
    ids = [f"d{row}" for row in range(180)]
    kind = np.eye(4, dtype=int)[planted.theta.argmax(axis=1) + 1]  # nothing has the first class
    kind[::10] = 0
    places = np.eye(4, dtype=int)[rng.choice(4, 180, p=[0.4, 0.04, 0.4, 0.16]), :3]
    tables = {
        "kind": pd.DataFrame(kind, ids, ["none", "10", "9", "z"]),
        "place": pd.DataFrame(places, ids, ["west", "rare", "east"]),
        "side": pd.DataFrame(np.eye(2)[rng.choice(2, 180)], ids, ["east", "up"]),
        "size": pd.DataFrame({"size": rng.normal(300, 100, 180)}, ids),
        "flags": pd.DataFrame(rng.choice(2, (180, 2)), ids, ["a", "b"]).assign(one=1),
    }
    (folder / "train.vocab.json").write_text(json.dumps(planted.words))
    for prefix, rows in (("train", slice(150)), ("test", slice(150, 180))):
        sparse.save_npz(folder / f"{prefix}.npz", sparse.coo_matrix(planted.counts[rows]))
        (folder / f"{prefix}.ids.json").write_text(json.dumps(ids[rows]))
        for name, values in tables.items():
            values[rows].to_csv(folder / f"{prefix}.{name}.csv")
    return folder


@pytest.fixture(scope="module")
def output(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("output")
    assert run(data, folder, EVERYTHING) == 0
    return folder


@pytest.fixture
def copy(data, tmp_path):
    return shutil.copytree(data, tmp_path / "processed")


def test_files_have_the_scripts_keys_shapes_and_types(output):
    expected = {
        "beta": {"beta": (3, 30)},
        "bg": {"bg": (30,)},
        "beta_c": {"beta": (6, 30), "names": (6,)},
        "beta_ci": {"beta": (18, 30), "names": (18,)},
        "prior_w": {"weights": (6, 3), "names": (6,)},
        "topics_to_labels": {"probs": (3, 4), "label": (4,)},
    }
    for split, size in (("train", 126), ("dev", 23), ("test", 30)):
        expected[f"theta.{split}"] = {"theta": (size, 3), "ids": (size,)}
        expected[f"pred_probs.{split}"] = {"pred_probs": (size, 4)}
    found = {path.stem: arrays(path) for path in output.glob("*.npz")}
    assert {n: {k: a.shape for k, a in file.items()} for n, file in found.items()} == expected
    for key, array in (item for file in found.values() for item in file.items()):
        assert array.dtype.kind == "U" if key in ("ids", "names", "label") else array.dtype == "f4"
    names = ["west", "east", "size", "a", "b", "one"]
    assert found["beta_c"]["names"].tolist() == names
    assert found["beta_ci"]["names"].tolist() == [f"{k}:{c}" for k in range(3) for c in names]
    assert found["prior_w"]["names"].tolist()[1:] == [
        "west",
        "rare",
        "place.east",
        "side.east",
        "up",
    ]

    texts = {path.stem: path.read_text() for path in output.glob("*.txt")}
    measures = "accuracy.train accuracy.dev accuracy.test perplexity.dev perplexity.test"
    assert set(texts) == {"topics", "maw", "sparsity", *measures.split()}
    beta, words = found["beta"]["beta"], json.loads((output / "vocab.json").read_text())
    assert texts["maw"] == f"{np.abs(beta).mean():.4f}"
    for line, row in zip(texts["topics"].split("\n"), beta, strict=True):
        assert line.split() == [words[i] for i in np.argsort(-row) if row[i] > 1e-5]


def test_files_give_the_saved_models_own_distributions(data, output):
    fit, test = ps.load(output / "model"), ps.Corpus.read(data / "test.npz")
    (scorer,) = scorers(fit, to_score(fit, test).data)
    sites = scorer.centre()
    place, size, flags, side = (table(data, "test", n) for n in ("place", "size", "flags", "side"))
    c = np.column_stack([place[["west", "east"]], size, flags])
    theta, bg = arrays(output / "theta.test.npz")["theta"], arrays(output / "bg.npz")["bg"]
    beta, beta_c, beta_ci = (arrays(output / f"beta{x}.npz")["beta"] for x in ("", "_c", "_ci"))
    crossed = (theta[:, :, None] * c[:, None, :]).reshape(len(c), -1)
    parts = theta @ beta, c @ beta_c, crossed @ beta_ci
    assert min(part.std() for part in parts) > 0.02
    own = unwrap(sites["words"]["fn"]).probs
    np.testing.assert_allclose(softmax(bg + sum(parts), axis=1), own, rtol=1e-4)
    prior_mean = np.column_stack([size, place, side]) @ arrays(output / "prior_w.npz")["weights"]
    np.testing.assert_allclose(prior_mean, sites["r"]["fn"].mean, atol=1e-5)


def test_dev_split_and_background(data, output):
    ids = np.array([f"d{row}" for row in range(150) if row != 3])
    held = ids[np.random.RandomState(1).permutation(149)[6 * 21 :]]
    assert arrays(output / "theta.dev.npz")["ids"].tolist() == held.tolist()
    trained = [id for id in ids if id not in held]
    assert arrays(output / "theta.train.npz")["ids"].tolist() == trained
    counts = sparse.load_npz(data / "train.npz").toarray()[[int(id[1:]) for id in trained]].sum(0)
    expected = np.log((counts + 1) / (counts + 1).sum())
    np.testing.assert_allclose(arrays(output / "bg.npz")["bg"], expected, rtol=1e-5)


def test_a_corpus_smaller_than_a_batch_is_learned(data, output):
    truth, probabilities = table(data, "test", "kind"), arrays(output / "pred_probs.test.npz")
    chosen = truth.columns[probabilities["pred_probs"].argmax(axis=1)]
    right = (chosen == truth.idxmax(axis=1))[truth.any(axis=1)]
    assert float((output / "accuracy.test.txt").read_text()) == right.mean() > 0.7
    assert not probabilities["pred_probs"][:, 0].any()
    by_topic = arrays(output / "topics_to_labels.npz")
    assert by_topic["label"].tolist() == list(truth)
    np.testing.assert_allclose(by_topic["probs"].sum(axis=1), 1, rtol=1e-5)
    counts = sparse.load_npz(data / "test.npz").toarray().sum(axis=0)
    unigram = np.exp(-counts @ arrays(output / "bg.npz")["bg"] / counts.sum())
    assert 1 < float((output / "perplexity.test.txt").read_text()) < unigram


def test_apply_opens_the_model(data, output, tmp_path):
    words = ["apply", output / "model", data / "test.npz", "-o", tmp_path / "scores.csv"]
    assert cli.main(list(map(str, words))) == 0
    scores, saved = pd.read_csv(tmp_path / "scores.csv"), arrays(output / "theta.test.npz")
    assert scores["id"].tolist() == saved["ids"].tolist()
    fit, corpus = ps.load(output / "model"), ps.Corpus.read(data / "test.npz")
    np.testing.assert_allclose(fit.transform(corpus), saved["theta"], atol=1e-4)
    np.testing.assert_allclose(scores.filter(like="topic_"), fit.shares(corpus), atol=1e-4)


def test_rows_and_columns_are_matched_by_name(data, copy, tmp_path):
    for name in ("kind", "place", "flags"):
        table(data, "train", name)[::-1].to_csv(copy / f"train.{name}.csv")
        table(data, "test", name).iloc[:, ::-1].to_csv(copy / f"test.{name}.csv")
    for source, name in ((data, "clean"), (copy, "mixed")):
        flags = "--test test --label kind --topic-covars place,flags"
        assert run(source, tmp_path / name, flags) == 0
    for path in (tmp_path / "clean").glob("*.*"):
        assert path.read_bytes() == (tmp_path / "mixed" / path.name).read_bytes()


def test_runs_without_a_seed_hold_out_different_folds(data, tmp_path):
    held = []
    for fold in "01":
        words = f"legacy run {data} -o {tmp_path} -k 2 --epochs 1 --dev-folds 2 --dev-fold {fold}"
        assert cli.main(words.split()) == 0
        held += arrays(tmp_path / "theta.dev.npz")["ids"].tolist()
    assert len(set(held)) == len(held) == 149


def test_each_strength_shrinks_its_own_weights(data, tmp_path):
    def sizes(flags):
        shared = "--topic-covars side --interactions --prior-covars size --epochs 25 -l 0.02"
        assert run(data, tmp_path, f"{shared} {flags}") == 0
        files = {"beta": "beta", "beta_c": "beta", "beta_ci": "beta", "prior_w": "weights"}
        return np.array([abs(arrays(tmp_path / f"{n}.npz")[k]).mean() for n, k in files.items()])

    weak = sizes("--l1-topics 0.01 --l1-topic-covars 0.01 --l1-interactions 0.01")
    first = sizes("--l1-interactions 100 --l2-prior-covars 1e8") / weak
    second = sizes("--l1-topics 100 --l1-topic-covars 100") / weak
    assert (first < 0.3).tolist() == [False, False, True, True]
    assert (second < 0.3).tolist()[:3] == [True, True, False]


def test_idle_flags_get_notes_and_earlier_files_go(data, output, tmp_path, capsys):
    folder = shutil.copytree(output, tmp_path / "again")
    (folder / "mine.txt").write_text("kept")
    words = json.loads((data / "train.vocab.json").read_text())
    vectors = np.random.default_rng(0).normal(size=(30, 4)).astype("<f4")
    rows = (word.encode() + b" " + row.tobytes() for word, row in zip(words, vectors, strict=True))
    (tmp_path / "vectors.bin").write_bytes(b"30 4\n" + b"\n".join(rows))
    idle = [
        "--interactions",
        "--covars-predict",
        "--l1-topic-covars 2",
        "--l1-interactions 2",
        "--dev-fold 1",
        "--l2-prior-covars 1",
        "--min-prior-covar-count 1",
        "--min-topic-covar-count 1",
    ]
    flags = f"{' '.join(idle)} -r --no-bg --alpha 0.5 --batch-size 50 --w2v {tmp_path}/vectors.bin"
    assert run(data, folder, flags) == 0
    notes = capsys.readouterr().err
    assert all(f"{flag.split()[0]} has no effect" in notes for flag in idle)
    assert all(part in notes for part in ("-r sets", "--emb-dim had no effect", "'d3'"))
    left = (
        "beta.npz bg.npz maw.txt mine.txt model sparsity.txt theta.train.npz topics.txt vocab.json"
    )
    assert sorted(path.name for path in folder.iterdir()) == left.split()
    assert not arrays(folder / "bg.npz")["bg"].any()
    fit = ps.load(folder / "model")
    assert (fit.sparsity, fit.recipe.alpha, len(fit.history_)) == ({"topics": "laplace"}, 0.5, 4)
    np.testing.assert_array_equal(fit.schema_.word_vectors, vectors)


@pytest.mark.parametrize(
    ("flags", "edit", "message"),
    [
        ("--labels size", None, "To predict a quantity"),
        ("--labels flags", None, "several 1s"),
        ("--labels side --topic-covars side", None, "predict itself"),
        ("--labels nothing", None, "train.nothing.csv"),
        ("--dev-folds 3 --dev-fold 3", None, "counts from 0"),
        ("--test test --labels side", ("test.side", ",up", ",down"), "has 'down'"),
        ("--topic-covars side", ("train.side", ",up", ",East"), "only in case"),
        ("--topic-covars side", ("train.side", ",up", ",east"), "repeats the column"),
        ("--topic-covars size", ("train.size", "\nd1,", "\nd1,x"), "Line 3"),
        ("--topic-covars flags", ("train.flags", ",1\nd1,", ",\nd1,"), "documents 'd0'"),
    ],
)
def test_refusals_come_before_training(copy, tmp_path, capsys, flags, edit, message):
    if edit:
        path = copy / f"{edit[0]}.csv"
        path.write_text(path.read_text().replace(*edit[1:]))
    assert run(copy, tmp_path / "out", flags) == 2
    shown = capsys.readouterr().err
    assert message in shown
    assert "Fitting" not in shown
    assert not Path(tmp_path, "out").exists()


def test_an_unusable_output_folder_is_refused(data, tmp_path, capsys):
    (tmp_path / "documents.csv").touch()
    (tmp_path / "model").mkdir()
    assert run(data, tmp_path / "documents.csv" / "out") == run(data, tmp_path) == 2
    shown = capsys.readouterr().err
    assert "Cannot write" in shown
    assert "holds a result" in shown
