import inspect
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import plant

import pyro_scholar as ps
from pyro_scholar import cli, datasets
from pyro_scholar.cli import settings
from pyro_scholar.cli.console import with_flags
from pyro_scholar.errors import Option, model_option
from pyro_scholar.fitting import definitions
from pyro_scholar.fitting.search_plan import SCORES

QUICK = ["-k", "3", "--steps", "8", "--text", "answer", "--id", "case", "--quiet"]
FAMILY = """
import pyro.distributions as dist
from pyro_scholar.families import Family

class Laplace(Family):
    def distribution(self, x, shared):
        return dist.Laplace(x[..., 0], 1.0)

def split(text):
    return text.split()
"""


def survey():
    planted = plant(size=60, n_topics=3, length=30)
    words = np.array([f"wörd{a}{b}" for a in "abcdef" for b in "abcdefgh"])
    texts = [" ".join(words.repeat(counts)) for counts in planted.counts]
    return pd.DataFrame(
        {
            "case": ["007", "-3", "=1+1", *(f"c{row}" for row in range(57))],
            "answer": [*texts[:4], "", *texts[5:]],
            "party": ["left", "right"] * 30,
            "Q1: mood": ["low", "mid", "high"] * 20,
            "tags": ["a;b", "b", "a", "c;a"] * 15,
            "age": np.linspace(20.5, 70, 60),
        }
    )


def run(*words):
    return cli.main([str(word) for word in words])


def table(path):
    return pd.read_csv(path, dtype={"id": str})


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def in_a_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    survey().to_csv("data.csv", index=False)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    survey().to_csv(folder / "data.csv", index=False)
    labels = ["--label", "Q1: mood:ordinal=low,mid,high", "--label", "tags:multilabel=;"]
    covariates = ["--content", "party", "--interactions", "party"]
    assert run("fit", folder / "data.csv", *QUICK, *labels, *covariates, "-o", folder) == 0
    return folder


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(ps.Scholar, "fit", lambda *args, **more: pytest.fail("It trained."))


def test_help_needs_no_heavy_import():
    script = """
import contextlib, sys
from pyro_scholar import cli
for words in [["--version"], ["--help"], *([name, "--help"] for name in cli.COMMANDS)]:
    with contextlib.suppress(SystemExit):
        cli.main(words)
sys.exit(" ".join({"torch", "pandas", "sklearn", "numpy"} & set(sys.modules)) or None)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"pyro-scholar {ps.__version__}\n")
    assert all(f"usage: pyro-scholar {name}" in done.stdout for name in cli.COMMANDS)
    assert all(family in done.stdout for family in ps.families.BY_NAME)


def test_every_option_of_the_library_has_a_flag():
    flags = vars(cli.make_parser().parse_args(["fit", "data.csv", "-o", "out"]))
    makers = ps.Scholar, ps.Preprocessing, ps.Corpus.read
    options = {name for maker in makers for name in inspect.signature(maker).parameters}
    assert options - set(flags) == {"path", "preprocessing", "verbose"}


def test_flags_become_settings(tmp_path):
    def made(line):
        args = cli.make_parser().parse_args(["fit", "data.csv", "-o", "out", *line.split()])
        return settings.estimator(args, ps.Corpus.read("data.csv", "answer")).get_params()

    assert made("") == ps.Scholar(preprocessing=ps.Preprocessing()).get_params()
    (tmp_path / "stops").write_text("\ufeffüber\n\nund\n", encoding="utf-8")
    expected = ps.Scholar(
        labels={"age": None, "party": "binary"},
        sparsity={"topics": "laplace", "content": "horseshoe", "interactions": "laplace"},
        background=False,
        model_options={"seeds": {"war": ["army"]}, "time": "year", "flag": True},
        recipe=ps.Recipe.paper(steps=5, dropout=0.5),
        preprocessing=ps.Preprocessing(
            ["über", "und"], ["a", "b"], min_df=1, max_df=0.5, max_words=None, phrases=True
        ),
    )
    assert expected.get_params() == made(
        "--label age --label party:binary --sparsity laplace --sparsity content=horseshoe "
        '--no-background --model-option seeds={"war":["army"]} --model-option time=year '
        "--model-option flag=True --recipe paper --steps 5 --recipe-option dropout=0.5 "
        "--stop-words stops --extra-stop-words a,b --min-df 1 --max-df 0.5 --max-words 0 --phrases"
    )


def test_fit_writes_the_model_and_its_tables(results):
    fit, documents = ps.load(results / "model"), table(results / "documents.csv")
    assert list(documents)[:6] == ["id", "status", *fit.topic_names_, "predicted_Q1: mood"]
    assert documents["id"].tolist() == ["007", "-3", "'=1+1", *survey()["case"][3:]]
    assert documents["status"].tolist() == ["ok"] * 4 + ["empty"] + ["ok"] * 55
    assert fit.schema_.outcomes["Q1: mood"].levels == ["low", "mid", "high"]
    assert fit.schema_.outcomes["tags"].levels == ["a", "b", "c"]
    own = fit.interaction_words(among=80, data=survey())["word"].tolist()
    assert table(results / "interaction_words.csv")["word"].tolist() == own != []
    for name in ("topics", "covariate_words"):
        assert table(results / f"{name}.csv")["word"].tolist() == list(getattr(fit, name)()["word"])
    assert table(results / "history.csv")["step"].tolist() == list(range(8))
    assert not list(results.glob("*checkpoint*"))


def test_apply_reads_the_fitted_columns_and_agrees_with_fit(results, tmp_path, capsys):
    assert run("apply", results / "model", "data.csv", "-o", "new.csv") == 0
    assert (tmp_path / "new.csv").read_bytes() == (results / "documents.csv").read_bytes()
    assert "Left out 1 row with no known word (id 'c1')." in capsys.readouterr().err
    survey()[["answer", "party"]][:3].to_csv("bare.csv", sep="\t", index=False, encoding="utf-16")
    command = ["apply", results / "model", "bare.csv", "-o", "new.csv"]
    assert run(*command) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert run(*command, "--overwrite", "--encoding", "utf-16", "--sep", "tab") == 0
    assert "its ids are row numbers" in capsys.readouterr().err
    assert table("new.csv")["id"].tolist() == ["0", "1", "2"]


def test_apply_can_allow_odd_rows(results, capsys):
    survey()[:5].assign(party=["left", "green", None, "left", "own"]).to_csv("odd.csv")
    command = ["apply", results / "model", "odd.csv", "-o", "new.csv"]
    assert run(*command, "--missing-covariates", "drop") == 2
    assert "training: 'green' in" in capsys.readouterr().err
    assert run(*command, "--missing-covariates", "drop", "--unseen-levels", "average") == 0
    assert table("new.csv")["status"].tolist() == ["ok", "ok", "missing_covariate", "ok", "empty"]
    survey()[4:5].to_csv("odd.csv")
    assert run(*command, "--overwrite") == 0
    assert table("new.csv")["status"].tolist() == ["empty"]


def test_evaluate_prints_the_librarys_measures(results, capsys):
    survey()[:20].to_csv("other.csv")
    fit = ps.load(results / "model")
    assert run("evaluate", results / "model", "data.csv", "--json") == 0
    assert json.loads(capsys.readouterr().out) == pytest.approx(fit.evaluate(survey()))
    expected = fit.evaluate(survey(), survey()[:20])
    assert run("evaluate", results / "model", "data.csv", "--reference", "other.csv") == 0
    printed = dict(line.rsplit(None, 1) for line in capsys.readouterr().out.splitlines())
    assert {name: float(v) for name, v in printed.items()} == pytest.approx(expected, abs=1e-4)


def test_demo_prints_topics_and_says_each_thing_once(monkeypatch, capsys):
    few = survey().rename(columns={"answer": "text", "age": "year"})
    few["party"], few["president"] = ["Democratic", "Republican"] * 30, [*range(30)] * 2
    monkeypatch.setattr(datasets, "state_of_the_union", lambda: ps.Corpus.from_frame(few))
    monkeypatch.setattr(ps.Recipe, "count_steps", lambda self, size: 3)
    assert run("demo") == 0
    output, notes = capsys.readouterr()
    fit = ps.load("demo/model")
    assert " ".join(fit.topics().query("topic == 19")["word"]) in output
    assert f"{fit.verdict_}\n" in output and str(fit.verdict_) not in notes
    assert "\nParty: " in output and "\nTime: " in output
    assert "The State of the Union" in Path("demo/report.html").read_text()
    assert notes.count("no known word") == 1
    assert "Warning" not in notes
    assert run("demo") == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv -o out", "no file or folder 'absent.csv'"),
        ("fit data.csv -o out", "'tags', 'age'. Name the right one with --text."),
        ("fit data.csv --text answer -o out -k 1", "-k must be a whole number"),
        ("fit data.csv --text answer -o out --label mood:binary", "no column 'mood'"),
        ("fit data.csv --text answer -o out --label age:gauss", "no family 'gauss'"),
        ("fit data.csv --text answer -o out --label age --label age:normal", "'age' twice"),
        ("fit data.csv --text answer -o out --stop-words no.txt", "directory: 'no.txt'"),
        ("fit data.csv --text answer -o out --recipe-option rate=1", "has no 'rate'"),
        ("fit data.csv --text answer -o out --recipe-option learning_rate=1e30", "not finite"),
        ("apply . data.csv -o out.csv", "not a saved model"),
        ("apply . data.csv -o out.xlsx", "must end in .csv"),
        ("apply . data.csv -o data.csv --overwrite", "would replace the input"),
        ("new mine.py --from absent", "no model or guide 'absent'"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(line, message, tmp_path, capsys):
    before = snapshot(tmp_path)
    assert run(*line.split()) == 2
    assert message in capsys.readouterr().err.partition("Error: ")[2]
    assert snapshot(tmp_path) == before and not (tmp_path / "out").exists()


@pytest.mark.usefixtures("no_training")
def test_the_folder_is_checked_before_training(results, tmp_path, capsys):
    survey().to_csv("documents.csv")
    (tmp_path / "taken" / "topics.csv").mkdir(parents=True)
    (tmp_path / "shards").mkdir()
    survey().to_csv("shards/documents.csv")
    for words, message in [
        (["data.csv", "-o", "data.csv/out"], "Cannot write in 'data.csv'"),
        (["data.csv", "-o", results], "add --overwrite"),
        (["data.csv", "-o", results, "--resume"], "add --overwrite"),
        (["shards", "-o", "shards", "--overwrite"], "Choose an -o outside it"),
        (["shards", "-o", "shards/results"], "Choose an -o outside it"),
        (["data.csv", "-o", "taken", "--overwrite"], "is not a file"),
        (["documents.csv", "-o", tmp_path, "--overwrite"], "would replace the input"),
    ]:
        assert run("fit", *words, *QUICK) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["csv", "txt"])
def test_scores_do_not_join_shards_read_by_the_fits_text_column(suffix, results, tmp_path, capsys):
    (tmp_path / "shards").mkdir()
    survey().to_csv(f"shards/first.{suffix}", index=False)
    before = snapshot(tmp_path)
    assert run("apply", results / "model", "shards", "-o", "shards/scores.csv") == 2
    assert "Choose an -o outside it" in capsys.readouterr().err
    assert snapshot(tmp_path) == before


def test_overwrite_removes_old_results_only_once_the_model_is_saved(tmp_path, monkeypatch, capsys):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    assert run("fit", "data.csv", *QUICK, "--content", "party", "-o", "out") == 0
    (tmp_path / "out" / "notes.csv").write_text("mine")
    before = snapshot(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        assert run("fit", "data.csv", *QUICK, "-o", "out", "--overwrite") == 2
    assert "Error: No space left on device: 'out/model/weights-" in capsys.readouterr().err
    assert snapshot(tmp_path) == before
    assert run("fit", "data.csv", *QUICK, "-o", "out", "--overwrite") == 0
    tables = {path.stem for path in tmp_path.glob("out/*.csv")}
    assert tables == {"topics", "documents", "history", "notes"}


def test_ctrl_c_and_resume_end_with_the_unbroken_model(tmp_path, monkeypatch, capsys):
    def interrupt(self, step, *lengths, original=ps.Recipe.rate_factor):
        if step == 3:
            signal.raise_signal(signal.SIGINT)
        return original(self, step, *lengths)

    command = ["fit", "data.csv", *QUICK, "-o"]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    with monkeypatch.context() as patch:
        patch.setattr(ps.Recipe, "rate_factor", interrupt)
        assert run(*command, "out") == 130
    signal.signal(signal.SIGINT, handler)
    assert "run the same command with --resume" in capsys.readouterr().err
    assert run(*command, "out") == 2
    assert "Add --resume" in capsys.readouterr().err
    assert run(*command, "out", "--resume", "--seed", "1") == 2
    assert "other data, settings" in capsys.readouterr().err
    stopped = (tmp_path / "out/checkpoint.safetensors").read_bytes()
    assert run(*command, "out", "--resume") == run(*command, "whole", "--resume") == 0
    assert np.array_equal(ps.load("out/model").components_, ps.load("whole/model").components_)
    assert not list(tmp_path.glob("*/checkpoint*"))
    (tmp_path / "out/checkpoint.safetensors").write_bytes(stopped)
    assert run(*command, "out", "--overwrite", "--seed", "1") == 0


def test_a_closed_pipe_and_an_ascii_terminal_do_not_end_a_fit(tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with (
        os.fdopen(writer, "w") as closed,
        (tmp_path / "screen").open("w", encoding="ascii") as screen,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stderr", closed)
        patch.setattr(sys, "stdout", screen)
        assert run("fit", "data.csv", *QUICK[:-1], "-o", "out") == 0
    assert r"w\xf6rd" in (tmp_path / "screen").read_text()


@pytest.mark.parametrize("kind", ["model", "guide"])
def test_every_copy_of_a_builtin_is_the_users_own_definition(kind):
    for name in definitions.builtin_names(kind):
        assert run("new", f"{name}.py", "--from", name) == 0
        copy = definitions.describe(kind, definitions.find(kind, f"{name}.py"))
        assert copy["class"] == definitions.find(kind, name).__name__
        assert run("new", f"{name}.py", "--from", name) == 2


def test_own_code_is_fitted_and_must_be_named_again(tmp_path, capsys):
    (tmp_path / "own.py").write_text(FAMILY)
    assert run("new", "m.py") == run("new", "g.py", "--from", "amortized") == 0
    own = ["--model", "m.py", "--guide", "g.py", "--tokenizer", "own.py:split"]
    assert run("fit", "data.csv", *QUICK, *own, "--label", "age:own.py:Laplace", "-o", "out") == 0
    command = ["apply", "out/model", "data.csv", "-o", "new.csv"]
    assert run(*command) == 2
    assert "Name it: --model FILE.py." in capsys.readouterr().err
    assert run(*command, *own) == 2
    assert "Name it: --family age=FILE.py:Laplace." in capsys.readouterr().err
    assert run(*command, *own, "--family", "age=own.py:Laplace") == 0
    assert (tmp_path / "new.csv").read_bytes() == (tmp_path / "out/documents.csv").read_bytes()


@pytest.mark.parametrize(
    ("option", "python", "flag"),
    [
        (
            Option("missing_covariates", "drop"),
            "missing_covariates='drop'",
            "--missing-covariates drop",
        ),
        (Option("sep", ";"), "sep=';'", "--sep ';'"),
        (Option("header", 2), "header=2", "--header 2"),
        (Option("random_state"), "random_state=", "--seed"),
        (Option("missing", python="`missing=`"), "`missing=`", "--missing"),
        (Option("recipe_options", "steps", "its steps"), "its steps", "--recipe-option steps"),
        (
            model_option("time", '"year"'),
            'model_options={"time": "year"}',
            """--model-option 'time="year"'""",
        ),
        (Option("level"), "level=", "level="),  # which `fit` does not have
    ],
)
def test_messages_name_flags_and_leave_the_users_text(option, python, flag):
    flags = vars(cli.make_parser().parse_args(["fit", "data.csv", "-o", "out"]))
    typed = "In runs/id=3, id=3.csv, n_topics=3 or 'b\\' id=', pass "
    error = ps.InputError("Wrapped. ", ps.InputError(typed, option), ".")
    for message in (error, pickle.loads(pickle.dumps(error))):
        assert str(message) == f"Wrapped. {typed}{python}."
        assert with_flags(message, flags) == f"Wrapped. {typed}{flag}."
    assert with_flags(UserWarning(typed), flags) == typed


@pytest.mark.parametrize(
    ("cells", "flags", "expected"),
    [
        (["a;b|c", "b|a", "c;a"], ["--label", "y"], "Name one: --label 'y:multilabel="),
        (["a", "b", "c"], ["--label", "y:ordinal"], "Give it: --label y:ordinal=low,mid,high."),
        (["a", "b", None], ["--prevalence", "y"], "Pass --missing-covariates drop to"),
        (["1", "2", "?!"], ["--prevalence", "s(y)"], "read the file with --missing 'y=?!'."),
        (["a", "b", "c"], ["--segmenter", "x"], "your own function as --tokenizer."),
        (["a", "b", "c"], ["--model", "dynamic"], """dates: --model-option 'time="year"',"""),
        (["a", "b", "c"], ["--model", "see n_topics=3 .py"], "see n_topics=3 .py"),
    ],
)
def test_real_refusals_name_flags(cells, flags, expected, capsys):
    survey().assign(y=cells * 20).to_csv("other.csv", index=False)
    assert run("fit", "other.csv", *QUICK, *flags, "-o", "out") == 2
    assert expected in capsys.readouterr().err


def test_a_note_that_a_search_stored_names_its_flag_again(capsys):
    survey().to_csv("other.csv", index=False)
    command = ["search", "other.csv", *QUICK, "--seeds", "2", "-o", "out"]
    assert run(*command) == 0
    path = Path("out/k3-seed0", SCORES)
    notes = ["Plain steps=3.", ["Raise ", vars(Option("steps", 9)), "."]]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"notes": notes}))
    assert run(*command) == 0
    assert "Note: Plain steps=3.\nNote: Raise --steps 9.\n" in capsys.readouterr().err
